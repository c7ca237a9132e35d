"""Pools listed in a table of labels."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from biaslens.core.errors import BiaslensError
from biaslens.inputs.images.decoding import Source
from biaslens.inputs.locations import locate
from biaslens.inputs.paths import Locator, clean, images_among, walk
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.pools.shards import embedded_names, split_of
from biaslens.inputs.tables.table import Columns, Table, cell_text
from biaslens.inputs.tables.titles import LABEL, TRUTH, key

_EDGE = 16  # columns at each end of a wide table. Between those, fractions are scores


@dataclass(slots=True)
class _Entry:
    name: str
    label: str
    source: Source | None
    cells: dict[str, str]
    where: str


def pool_from_tables(
    tables: Sequence[Table], root: Path | None, columns: Columns, folders: Sequence[Path | None] = ()
) -> Pool:
    """The images that the tables list. A table found in one of `folders` names files relative to that folder."""
    images = images_among(walk(root)) if root else {}
    entries: dict[str, _Entry] = {}
    repeats = 0
    notes = []
    bases = folders or [root] * len(tables)
    paths = [_path(table, folder, root) for table, folder in zip(tables, bases, strict=True)]
    for table, path, embedded in zip(tables, paths, embedded_names(tables, paths), strict=True):
        split = split_of(path if embedded else posixpath.dirname(path)) if len(tables) > 1 else ""
        column = table.named(columns.label) if columns.label else table.find(LABEL)
        if split and column is not None and columns.task is None and not any(table.texts(column)):
            notes.append(f'{len(table)} images of the split "{split}" have no labels, and are left out.')
            continue
        for entry in _entries(table, root, posixpath.dirname(path) or ".", images, columns, embedded):
            if split:
                entry.cells.setdefault("split", split)
            earlier = entries.setdefault(entry.name, entry)
            if earlier is not entry and (earlier.label.casefold(), earlier.cells) != (
                entry.label.casefold(),
                entry.cells,
            ):
                raise BiaslensError(
                    f'{earlier.where} and {entry.where} disagree about "{entry.name}". Keep the right one.'
                )
            repeats += earlier is not entry
    origin = ", ".join(table.source for table in tables)
    if not (listed := list(entries.values())):
        raise BiaslensError(f"{origin} have no labels. Give a split that has them, or --no-labels.")
    absent = [
        e for e in listed if e.name not in images and hasattr(e.source, "exists") and not locate(e.source).exists()
    ]
    if len(absent) > len(listed) / 2:
        raise BiaslensError(
            f'{absent[0].where}: "{absent[0].name}" is not in {root}, nor are {len(absent) - 1} other listed images. '
            "Give as POOL the folder that the file names are relative to."
        )
    notes += [f"{repeats} repeated rows of labels count once."] if repeats else []
    if unlisted := len(images.keys() - entries.keys()):
        notes.append(f"{unlisted} image files in the pool's folder have no row in the label table, and are left out.")
    names = dict.fromkeys(name for entry in listed for name in entry.cells)
    sources = [entry.source for entry in listed if entry.source is not None]
    pool = Pool(
        origin,
        names=list(entries),
        labels=[entry.label for entry in listed],
        sources=sources if len(sources) == len(listed) else None,
        columns={name: [entry.cells.get(name, "") for entry in listed] for name in names},
        root=root,
        ordered=len(tables) == 1 and not repeats,
        notes=notes,
        label_source=_label_source(tables[0], columns),
    )
    return pool.with_one_spelling()


def _path(table: Table, folder: Path | None, root: Path | None) -> str:
    """Relative to the pool, as if the table lay in the folder that its file names start from."""
    return posixpath.join(folder.relative_to(root).as_posix() if root and folder else ".", Path(table.source).name)


def _label_column(table: Table, columns: Columns) -> int | None:
    found = table.named(columns.label) if columns.label else table.find(LABEL)
    if found is not None and not columns.label and key(table.header[found]) not in TRUTH:
        _refuse_rivals(table, found)
    others = [column for column, name in enumerate(table.header) if name and column != table.file_column]
    return others[0] if found is None and len(others) == 1 and columns.task is None else found


def _refuse_rivals(table: Table, chosen: int) -> None:
    """Of two different columns, "label" holds the labels unless the other has its values too, as a truth would."""
    for other in (column for column, name in enumerate(table.header) if key(name) in LABEL and column != chosen):
        ours, theirs = table.texts(chosen), table.texts(other)
        is_recoded = len(set(ours)) == len(set(theirs)) == len(set(zip(ours, theirs, strict=True)))
        if not is_recoded and (key(table.header[chosen]) != "label" or set(ours) <= set(theirs)):
            raise BiaslensError(
                f'{table.source}: either "{table.header[chosen]}" or "{table.header[other]}" could hold the labels, '
                "and they differ. Name one with --label-column."
            )


def _label_source(table: Table, columns: Columns) -> str:
    column = _label_column(table, columns)
    return table.source if column is None else f'the column "{table.header[column]}" of {table.source}'


def _entries(
    table: Table, root: Path | None, prefix: str, images: dict[str, Path], columns: Columns, embedded: list[str]
) -> list[_Entry]:
    label_column = _label_column(table, columns)
    others = [
        column for column, name in enumerate(table.header) if name and column not in (table.file_column, label_column)
    ]
    middle = range(_EDGE, len(table.header) - _EDGE) if table.is_wide else ()
    others = [column for column in others if not (column in middle and table.has_fractions(column))]
    texts = {table.header[column]: table.texts(column) for column in [label_column, *others] if column is not None}
    labels = [""] * len(table) if label_column is None else texts.pop(table.header[label_column])
    # In a list of labels, a blank means that none applies.
    may_be_blank = label_column is None or columns.task or any(";" in label or "|" in label for label in labels)
    # A row number says nothing about the image, and would make a repeated row look like a contradiction.
    texts = {
        name: values for name, values in texts.items() if name.casefold() not in ("index", "unnamed: 0", "#", "row")
    }
    known = [name for name in images if prefix == "." or name.startswith(f"{prefix}/")]
    locator = Locator(known)
    entries = []
    for row, (cell, label) in enumerate(zip(table.cells(table.file_column), labels, strict=True)):
        where = table.where(row)
        cells = {name: values[row] for name, values in texts.items()}
        source: Source | None = cell.get("bytes") if isinstance(cell, dict) else None
        name = clean(cell_text(cell.get("path") if isinstance(cell, dict) else cell))
        if source is not None:
            name = embedded[row]
        if not name or not (label or may_be_blank):
            blank = "file name" if not name else f'label of "{name}"'
            none = "; or give --multi-label if a blank means that no label applies" * bool(name)
            raise BiaslensError(f"{where}: the {blank} is blank. Fill it in, or remove the row{none}.")
        if source is None and root is not None:
            found = locator.find(name, where)
            name = clean(posixpath.join(prefix, name)) if found is None else known[found]
            source = images.get(name, root / name)
        entries.append(_Entry(name, label, source, cells, where))
    return entries
