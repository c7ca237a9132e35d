"""Open a pool from whatever the user holds: a path, a list, an array, a DataFrame or a data set."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.errors import BiaslensError, listing
from biaslens.inputs.images.decoding import Source
from biaslens.inputs.locations import is_location, locate
from biaslens.inputs.paths import clean
from biaslens.inputs.pools.layouts import label_table, pool_on_disk
from biaslens.inputs.pools.listed import pool_from_tables
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.tables.formats import class_names
from biaslens.inputs.tables.table import Columns, Table, cell_text
from biaslens.inputs.tables.titles import LABEL, key


def is_table(value: Any) -> bool:
    """Whether this is a table or its path, as against a plain sequence of values."""
    return is_location(value) or isinstance(value, Table) or hasattr(value, "columns")


def open_pool(pool: Any, labels: Any, columns: Columns) -> Pool:
    """The given images as a Pool. `labels` is a table, a label for each image, or None where the pool has its own."""
    if is_location(pool):
        if labels is not None and not is_table(labels):
            raise BiaslensError(
                f"{pool} has no order to line a list of labels up with. Pass a list of paths, or a table."
            )
        return pool_on_disk(locate(pool), labels, columns)
    if pool is None:
        if labels is None:
            raise BiaslensError("There is no pool. Give a folder of images, or --labels with --scores.")
        if is_table(labels):
            return pool_from_tables([label_table(labels, columns)], None, columns)
        return _from_items(None, labels, may_be_blank=bool(columns.task))
    if isinstance(pool, dict) or not hasattr(pool, "__len__"):
        kind = f"a mapping of {listing(pool)}" if isinstance(pool, dict) else "a stream, of no length"
        raise BiaslensError(f"The pool is {kind}. Give one data set or list, such as a split that is not streamed.")
    if hasattr(pool, "features") and hasattr(pool, "cast_column"):
        return _from_hugging_face(pool, columns)
    if hasattr(pool, "columns"):
        listed = pool_from_tables([label_table(pool, columns)], None, columns)
        return listed if listed.sources else replace(listed, **_files([Path(name) for name in listed.names]))
    if hasattr(pool, "classes") and hasattr(pool, "samples"):  # torchvision's ImageFolder, read before its transform
        return _from_items([path for path, _ in pool.samples], [pool.classes[index] for _, index in pool.samples])
    if labels is not None:
        if is_table(labels):
            raise BiaslensError("The pool is a list, so its labels must be a list too, with one for each image.")
        return _from_items(pool, labels, may_be_blank=bool(columns.task))
    return _from_pairs(pool)


def _from_pairs(pool: Any) -> Pool:
    """The pool of a sequence of (image, label), such as most torchvision data sets; or of paths in class folders."""
    if len(pool) and isinstance(pool[0], str | os.PathLike):
        return _from_items(pool, [Path(path).parent.name for path in pool])
    if not len(pool) or not isinstance(pool[0], tuple | list) or len(pool[0]) != 2:
        raise BiaslensError("The images have no labels. Pass labels=, with one for each image, or no_labels=True.")
    targets = _values(pool.targets if hasattr(pool, "targets") else [pool[row][1] for row in range(len(pool))])
    labels = [pool.classes[target] for target in targets] if hasattr(pool, "classes") else targets
    if isinstance(pool, list | tuple):
        return _from_items([image for image, _ in pool], labels)
    return _from_items([partial(lambda row: _source(pool[row][0]), row) for row in range(len(pool))], labels)


def _from_hugging_face(dataset: Any, columns: Columns) -> Pool:
    features = dataset.features
    pictures = [name for name, feature in features.items() if type(feature).__name__ == "Image"]
    keys = {key(name): name for name in features}
    image = columns.file or next(iter(pictures), None)
    label = columns.label or next((keys[alias] for alias in LABEL if alias in keys), None)
    if image not in pictures or (label not in features and (label or columns.task != "unlabelled")):
        raise BiaslensError(
            f"Cannot tell which of the data set's columns {listing(features, 12)} hold the images and the labels. "
            "Pass file_column= and label_column=."
        )

    def texts(name: str) -> list[str]:
        names = getattr(getattr(features[name], "feature", features[name]), "names", None)
        return [cell_text(class_names(value, names) if names else value) for value in plain[name]]

    plain = dataset.with_format(None)
    raw = plain.select_columns([image]).cast_column(image, type(features[image])(decode=False))

    def fetch(row: int) -> Source:
        cell = raw[row][image]
        return cell["bytes"] or Path(cell["path"])

    labels = texts(label) if label else [""] * len(dataset)
    pool = _from_items([partial(fetch, row) for row in range(len(dataset))], labels, may_be_blank=bool(columns.task))
    simple = [name for name, feature in features.items() if type(feature).__name__ in ("Value", "ClassLabel")]
    return replace(pool, columns={name: texts(name) for name in simple if name != label})


def _from_items(images: Any, labels: Any, *, may_be_blank: bool = False) -> Pool:
    """The pool of a label for each image. Images that are not files are named by their position."""
    texts = [cell_text(label) for label in _values(labels)]
    if images is not None and len(images) != len(texts):
        raise BiaslensError(f"There are {len(images)} images and {len(texts)} labels. Give one label for each image.")
    if not texts or not (may_be_blank or all(texts)):
        problem = f"Label {texts.index('')} is blank" if texts else "The pool is empty"
        raise BiaslensError(f"{problem}. Give one label for each image.")
    sources = None if images is None else [_source(image) for image in images]
    pool = Pool("the pool", [str(row) for row in range(len(texts))], texts, sources, ordered=True)
    paths = [source for source in sources or [] if isinstance(source, Path)]
    return replace(pool, **_files(paths)) if len(paths) == len(pool) else pool


def _files(paths: list[Path]) -> dict[str, Any]:
    """The fields of a pool of these files, named relative to the deepest folder that holds them all."""
    paths = [path.absolute() for path in paths]
    root = Path(os.path.commonpath([path.parent for path in paths]))
    names = [clean(path.relative_to(root).as_posix()) for path in paths]
    if len(set(names)) < len(names):
        twice = next(name for row, name in enumerate(names) if name in names[:row])
        raise BiaslensError(f"{root / twice} is in the list twice. Keep one, with its label and score.")
    return {"names": names, "sources": paths, "root": root}


def _source(image: Any) -> Source:
    if isinstance(image, str) and "://" in image:
        return lambda: locate(image)  # asked for only when it is read
    if isinstance(image, str | os.PathLike):
        return Path(image)
    return image if isinstance(image, bytes | Image.Image) or callable(image) else np.asarray(image)


def _values(values: Any) -> list[Any]:
    return [value.tolist() if hasattr(value, "tolist") else value for value in values]
