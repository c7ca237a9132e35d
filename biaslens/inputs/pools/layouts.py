"""Pools on disk: class folders, split folders, and folders with a table of labels."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from biaslens.core.console import log
from biaslens.core.errors import BiaslensError, listing
from biaslens.inputs.images.decoding import is_image_name
from biaslens.inputs.locations import is_location, locate
from biaslens.inputs.paths import SPLITS, images_among, walk
from biaslens.inputs.pools.coco import coco_table, is_coco
from biaslens.inputs.pools.listed import pool_from_tables
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.pools.shards import shards_among
from biaslens.inputs.tables.formats import MAX_TABLE_BYTES, TABLE_SUFFIXES, read_frame
from biaslens.inputs.tables.table import Columns, Table, cell_text
from biaslens.inputs.tables.titles import LABEL
from biaslens.inputs.text import read_text

_TABLE_STEMS = ("metadata", "labels", "annotations", "_classes")
_EXPORTS = ("labels.json", "samples.json", "labels.txt")
_WRAPPERS = {"images", "image", "img", "imgs", "data", "photos", "pictures", "jpegimages", "dataset"}  # no classes
_COMPANIONS = {*TABLE_SUFFIXES, ".txt", ".json", ".xml", ".md", ".db", ".ini", ".yaml", ".npy", ".npz", ".py", ".xmp"}


def pool_on_disk(root: Path, labels: Any, columns: Columns) -> Pool:
    """The pool in a folder, or in a table that holds its images or lies beside them. `labels` is a table or None."""
    if not root.exists():
        raise BiaslensError(f"{root} is not there. Give the folder that holds the images.")
    if root.is_file():
        if str(root).startswith("http") and not root.suffix:
            raise BiaslensError(
                f"{root} is a web page, whose files cannot be listed. Download them, and give the folder."
            )
        if is_image_name(root.name):
            raise BiaslensError(f"{root} is one image. Give the folder that holds the class folders.")
        pool = pool_from_tables([label_table(root, columns)], root.parent, columns)
        return replace(pool, root=root) if root.suffix.lower() == ".parquet" else pool
    if labels is not None:
        return pool_from_tables([label_table(labels, columns)], root, columns)
    files = walk(root)
    shards = shards_among(files)
    if names := shards or (images_among(files) and _tables_among(files)):
        tables = [label_table(files[name], columns) for name in names]
        # Metadata without labels, such as captions, leaves the labels to the folders.
        has_labels = columns.label or columns.task or all(table.find(LABEL) is not None for table in tables)
        if shards or has_labels or not _in_folders(files):
            return pool_from_tables(tables, root, columns, [files[name].parent for name in names])
    return _class_folders(root, files, unlabelled=columns.task == "unlabelled")


def label_table(labels: Any, columns: Columns) -> Table:
    if not is_location(labels):
        return labels if isinstance(labels, Table) else Table.read(labels, "the label table", columns.file)
    if is_coco(locate(labels)):
        return coco_table(locate(labels), every_label=columns.task == "multi-label")
    frame = read_frame(locate(labels))
    first = [text for text in map(cell_text, frame.iloc[0].tolist()) if text] if len(frame) else []
    if frame.columns.dtype.kind == "i" and len(first) == 2 and is_image_name(first[0]):  # a list without a header
        frame = frame.rename(columns=lambda at: [columns.file or "file_name", columns.label or "label", ""][min(at, 2)])
    return Table(str(labels), frame, columns.file)


def _tables_among(files: dict[str, Path]) -> list[str]:
    """The label tables of a folder: one at its top, or one a split."""
    tables = [name for name, path in files.items() if path.suffix.lower() in TABLE_SUFFIXES or is_coco(path)]
    if not tables and not _in_folders(files):
        tables = [name for name in files if name.lower() in _EXPORTS and _lists_images(files[name])]
    usual = [name for name in tables if files[name].stem.lower() in _TABLE_STEMS or is_coco(files[name])]
    usual = ["samples.json"] if "samples.json" in tables else usual
    top = [name for name in usual if "/" not in name]
    chosen = top or [name for name in usual if name.count("/") == 1]
    chosen = chosen or ([] if _in_folders(files) else [name for name in tables if "/" not in name])
    if len({files[name].parent for name in chosen}) < len(chosen):
        raise BiaslensError(
            f"Any of {listing(files[name] for name in chosen)} could hold the labels. Pick one with --labels."
        )
    return chosen


def _lists_images(path: Path) -> bool:
    """Whether a text file names any image. One such as labels.txt often holds just the names of the classes."""
    words = re.split(r"[\s\",]+", read_text(path, MAX_TABLE_BYTES))
    return any(map(is_image_name, words)) or {"labels", "classes"} <= set(words)


def _in_folders(files: dict[str, Path]) -> bool:
    """Whether a folder at the top, or at the top of a split, could be a class."""
    paths = (name.lower().split("/")[:-1] for name in files if is_image_name(name))
    folders = {next((folder for folder in path if folder not in SPLITS), "") for path in paths}
    return bool(folders - {"", *_WRAPPERS})


def _class_folders(root: Path, files: dict[str, Path], *, unlabelled: bool) -> Pool:
    images = images_among(files)
    nested = [name for name in images if "/" in name]
    others = [name for name in files if name not in images and files[name].suffix.lower() not in _COMPANIONS]
    if not images:
        held = f", only files such as {listing(others, 2)}" if others else ""
        raise BiaslensError(f"{root} holds no images{held}. Unpack any archives, or give the folder of the images.")
    notes = []
    if others := [name for name in others if "/" in name or not nested]:
        files_are, are = ("1 file is", "is") if len(others) == 1 else (f"{len(others):,} files are", "are")
        notes.append(f"{files_are} not of an image format that is read, and {are} left out.")
        log.warning("%s For example: %s.", notes[0], listing(others, 3))
    without_labels = Pool(str(root), list(images), [""] * len(images), list(images.values()), root=root, notes=notes)
    if not nested or unlabelled:
        return without_labels
    if {name.split("/")[0].lower() for name in nested} <= SPLITS:  # a test split is often published without labels
        nested = [name for name in nested if name.count("/") > 1] or nested
    # The classes are the first level at which the images branch, under any splits and wrapping folders.
    paths = [name.split("/")[:-1] for name in nested]
    depth = 0
    columns = {}
    while all(len(parts) > depth + 1 for parts in paths):
        level = [parts[depth] for parts in paths]
        if {name.lower() for name in level} <= SPLITS:
            columns["split"] = level
        elif len(set(level)) > 1 or level[0].lower() not in (*_WRAPPERS, root.name.lower()):
            break
        depth += 1
    labels = [parts[depth] for parts in paths]
    if len(set(labels)) == 1 and labels[0].lower() in _WRAPPERS | SPLITS:
        return without_labels
    if len(set(labels)) > 1 and {label.lower() for label in labels} <= SPLITS:
        raise BiaslensError(f"The splits of {root} have no class folders. Give a table of their labels with --labels.")
    if loose := len(images) - len(nested):
        notes.append(f"{loose} images lie outside the class folders, and are left out.")
    pool = Pool(str(root), nested, labels, [images[name] for name in nested], columns, root, notes=notes)
    return replace(pool, label_source="the class folders").with_one_spelling()
