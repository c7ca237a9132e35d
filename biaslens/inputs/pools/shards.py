"""Hugging Face data sets as Parquet shards that hold their images."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from biaslens.core.errors import explained
from biaslens.inputs.images.decoding import is_image_name
from biaslens.inputs.paths import SPLITS, clean
from biaslens.inputs.tables.table import Table, cell_text


def shards_among(files: Mapping[str, Path]) -> list[str]:
    """The Parquet files that are the pool. A data set's card may bring a few pictures with it."""
    names = [name for name in files if name.lower().endswith(".parquet")]
    images = sum(map(is_image_name, files))
    return names if names and (not images or sum(_images_in(files[name]) for name in names) > images) else []


def _images_in(path: Path) -> int:
    from pyarrow.parquet import ParquetFile

    with explained(f"{path} cannot be read as Parquet", "Download it again."), path.open("rb") as stream:
        file = ParquetFile(stream)
        return file.metadata.num_rows if "bytes" in file.schema.names else 0


def split_of(shard: str) -> str:
    """The split that a path names, as train/0000.parquet and data/train-00000-of-00002.parquet do; or a blank."""
    return next((word for word in reversed(re.split(r"[\W_]+", shard.lower())) if word in SPLITS), "")


def embedded_names(tables: Sequence[Table], shards: Sequence[str]) -> list[list[str]]:
    """The names of the images that each table holds. If shards share any, all are put under their shards' paths."""
    names = [_own_names(table, several=len(tables) > 1) for table in tables]
    if len(set().union(*names)) == sum(map(len, names)):
        return names
    paths = [PurePosixPath(shard).with_suffix("") for shard in shards]
    return [
        [f"{path}/{name.removeprefix(f'{path.name}/')}" for name in own] for path, own in zip(paths, names, strict=True)
    ]


def name_in(cell: Any) -> str:
    """The file name in a cell, which may hold an image with its path."""
    return clean(cell_text(cell.get("path") if isinstance(cell, dict) else cell))


def _own_names(table: Table, *, several: bool) -> list[str]:
    """The names in a file name column, else the images' own paths, else their positions."""
    if not isinstance(table.cells(table.file_column)[0], dict):
        return []
    column = table.find(("filename",))
    names = list(map(name_in, table.cells(table.file_column if column is None else column)))
    if all(names) and len(set(names)) == len(names):
        return names
    return [f"{Path(table.source).stem}/{row}" if several else str(row) for row in range(len(table))]
