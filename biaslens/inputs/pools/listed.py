"""Pools listed in a table of labels."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from biaslens.core.errors import BiaslensError
from biaslens.inputs.paths import clean, images_among, matched_rows, walk
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.pools.shards import embedded_names, name_in, split_of
from biaslens.inputs.tables.table import Columns, Table
from biaslens.inputs.tables.titles import LABEL, TRUTH, key

_EDGE = 16  # columns at each end of a wide table. Between those, fractions are scores
_ROW_NUMBERS = ("index", "unnamed: 0", "#", "row")  # they would make a repeated row look like a contradiction


def pool_from_tables(
    tables: Sequence[Table], root: Path | None, columns: Columns, folders: Sequence[Path | None] = ()
) -> Pool:
    """The images that the tables list. A table found in one of `folders` names files relative to that folder."""
    images = images_among(walk(root)) if root else {}
    paths = [_path(table, folder, root) for table, folder in zip(tables, folders or [root], strict=True)]
    parts: dict[Table, Pool] = {}
    notes = []
    for table, path, embedded in zip(tables, paths, embedded_names(tables, paths), strict=True):
        split = split_of(path if embedded else posixpath.dirname(path)) if len(tables) > 1 else ""
        column = table.named(columns.label) if columns.label else table.find(LABEL)
        if split and column is not None and columns.task is None and not any(table.texts(column)):
            notes.append(f'{len(table)} images of the split "{split}" have no labels, and are left out.')
            continue
        parts[table] = _listed(table, root, posixpath.dirname(path) or ".", images, columns, embedded)
        if split:
            parts[table].columns.setdefault("split", [split] * len(table))
    origin = ", ".join(table.source for table in tables)
    if not parts:
        raise BiaslensError(f"{origin} have no labels. Give a split that has them, or --no-labels.")
    pool = _joined(list(parts.values()))

    def where(row: int) -> str:
        return [table.where(each) for table in parts for each in range(len(table))][row]

    def said(row: int) -> list[str]:
        return [pool.labels[row].casefold(), *(cells[row] for cells in pool.columns.values())]

    first: dict[str, int] = {}
    for row, name in enumerate(pool.names):
        if first.setdefault(name, row) != row and said(first[name]) != said(row):
            raise BiaslensError(f'{where(first[name])} and {where(row)} disagree about "{name}". Keep the right one.')
    files = zip(pool.names, pool.sources or [], strict=False)
    absent = {
        name: None for name, file in files if name not in images and hasattr(file, "exists") and not file.exists()
    }
    if len(absent) > len(first) / 2:
        name = next(iter(absent))
        raise BiaslensError(
            f'{where(first[name])}: "{name}" is not in {root}, nor are {len(absent) - 1} other listed images. '
            "Give as POOL the folder that the file names are relative to."
        )
    if repeats := len(pool) - len(first):
        pool = pool.take(first.values())
        notes.append(f"{repeats} repeated rows of labels count once.")
    if unlisted := len(images.keys() - first.keys()):
        notes.append(f"{unlisted} image files in the pool's folder have no row in the label table, and are left out.")
    ordered = len(tables) == 1 and not repeats
    return replace(pool, origin=origin, root=root, ordered=ordered, notes=notes).with_one_spelling()


def _joined(parts: list[Pool]) -> Pool:
    titles = dict.fromkeys(title for part in parts for title in part.columns)
    return replace(
        parts[0],
        names=[name for part in parts for name in part.names],
        labels=[label for part in parts for label in part.labels],
        sources=[source for part in parts for source in part.sources or []] or None,
        columns={t: [cell for part in parts for cell in part.columns.get(t, [""] * len(part))] for t in titles},
    )


def _path(table: Table, folder: Path | None, root: Path | None) -> str:
    """A table's path relative to the pool, as if it lay in the folder that its file names start from."""
    return posixpath.join(folder.relative_to(root).as_posix() if root and folder else ".", Path(table.source).name)


def _label_column(table: Table, columns: Columns) -> int | None:
    found = table.named(columns.label) if columns.label else table.find(LABEL)
    if found is not None and not columns.label and key(table.header[found]) not in TRUTH:
        _refuse_rivals(table, found)
    others = [column for column, title in table.titles.items() if title]
    return others[0] if found is None and len(others) == 1 and columns.task is None else found


def _refuse_rivals(table: Table, chosen: int) -> None:
    """Refuse a second column that could hold the labels. "label" wins, unless the other has its values too."""
    for other in (column for column, name in enumerate(table.header) if key(name) in LABEL and column != chosen):
        ours, theirs = table.texts(chosen), table.texts(other)
        is_recoded = len(set(ours)) == len(set(theirs)) == len(set(zip(ours, theirs, strict=True)))
        if not is_recoded and (key(table.header[chosen]) != "label" or set(ours) <= set(theirs)):
            raise BiaslensError(
                f'{table.source}: either "{table.header[chosen]}" or "{table.header[other]}" could hold the labels, '
                "and they differ. Name one with --label-column."
            )


def _listed(
    table: Table, root: Path | None, folder: str, images: dict[str, Path], columns: Columns, embedded: list[str]
) -> Pool:
    """The pool of one table, with any repeated rows. Its file names start from `folder`, inside `root`."""
    label_column = _label_column(table, columns)
    labels = [""] * len(table) if label_column is None else table.texts(label_column)
    cells = table.cells(table.file_column)
    sources: list[Any] = [cell.get("bytes") if isinstance(cell, dict) else None for cell in cells]
    names = [name_in(cell) if sources[row] is None else embedded[row] for row, cell in enumerate(cells)]
    # In a list of labels, a blank means that none applies.
    may_be_blank = label_column is None or columns.task or any(";" in label or "|" in label for label in labels)
    for row, (name, label) in enumerate(zip(names, labels, strict=True)):
        if not name or not (label or may_be_blank):
            blank = "file name" if not name else f'label of "{name}"'
            none = "; or give --multi-label if a blank means that no label applies" * bool(name)
            raise BiaslensError(f"{table.where(row)}: the {blank} is blank. Fill it in, or remove the row{none}.")
    if root is not None:
        known = [name for name in images if folder == "." or name.startswith(f"{folder}/")]
        on_disk = (name if source is None else "" for name, source in zip(names, sources, strict=True))
        for row, found in enumerate(matched_rows(on_disk, known, table.where)):
            if sources[row] is None:
                names[row] = clean(posixpath.join(folder, names[row])) if found is None else known[found]
                sources[row] = images.get(names[row]) or root / names[row]
    middle = range(_EDGE, len(table.header) - _EDGE) if table.is_wide else ()
    others = {
        title: table.texts(column)
        for column, title in table.titles.items()
        if title.casefold() not in ("", *_ROW_NUMBERS)
        and column != label_column
        and not (column in middle and table.has_fractions(column))
    }
    whose = table.source if label_column is None else f'the column "{table.header[label_column]}" of {table.source}'
    return Pool(table.source, names, labels, None if None in sources else sources, others, label_source=whose)
