"""Read a table of any format as a DataFrame, whose index has the row numbers that an editor shows.

A format that stores its header gives named columns. The others give a grid of cells, in which `Table` finds the header.
"""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from biaslens.core.errors import BiaslensError, explained
from biaslens.inputs.images.decoding import is_image_name
from biaslens.inputs.tables.json_exports import flattened, records_in
from biaslens.inputs.tables.titles import FILE, key
from biaslens.inputs.text import read_text

if TYPE_CHECKING:
    from pandas import DataFrame

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".xlsx")
MAX_TABLE_BYTES = 2 << 30
MAX_COLUMNS = 50_000
MAX_CELLS = 100_000_000
HEADER_WITHIN = 50  # rows

_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
_START_BYTES = 4 << 20
_CELLS_AT_ONCE = 2_000_000
_SPARSEST = 20  # cells of a table for each value in its records


def read_frame(path: Path) -> "DataFrame":
    suffix = path.suffix.lower()
    if not path.is_file():
        raise BiaslensError(f"{path} is {'a folder, not a table' if path.is_dir() else 'not there'}. Check the path.")
    if suffix in (".xls", ".ods", ".numbers", ".pkl", ".pickle", ".npy", ".npz", ".pt"):
        raise BiaslensError(f"{path}: {suffix} is not a table format that is read. Save it as CSV, .xlsx or Parquet.")
    if suffix in _ARCHIVES:
        raise BiaslensError(f"{path} is an archive. Unpack it, and give the folder or the table that it holds.")
    with explained(f"{path} cannot be read as a table", "Save it again as CSV, JSON Lines, .xlsx or Parquet."):
        if suffix in (".jsonl", ".ndjson"):
            return records_frame(json_records(path))
        return {".parquet": _parquet, ".xlsx": _excel, ".json": _json}.get(suffix, _delimited)(path)


def numbered(frame: "DataFrame") -> "DataFrame":
    """A user's DataFrame, with its index as a column unless that only counts the rows."""
    if frame.index.name is not None or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index()
    return frame.rename(columns=str).set_axis(range(1, len(frame) + 1))


def records_frame(records: Iterable[tuple[int, Mapping[str, Any]]]) -> "DataFrame":
    import pandas as pd

    records = list(records)
    flat = flattened([record for _, record in records])
    keys = len({name for record in flat for name in record})
    if keys * len(flat) > _SPARSEST * sum(map(len, flat)) + 1_000_000:
        raise ValueError(f"its {len(flat):,} records have {keys:,} different keys, where each needs the same")
    return pd.DataFrame(flat, [number for number, _ in records], dtype=object)


def _check_size(path: Path, columns: int, rows: int) -> None:
    if columns > MAX_COLUMNS or columns * rows > MAX_CELLS:
        raise BiaslensError(
            f"{path} is over the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells. For many classes, give the "
            'columns "confidence" (of the true class) and "predicted".'
        )


def _delimited(path: Path) -> "DataFrame":
    """The cells of a text table. Its separator is the one that gives the most of the first rows one number of cells."""
    import pandas as pd

    data = read_text(path, MAX_TABLE_BYTES).encode()
    start = data[:_START_BYTES].decode(errors="ignore")
    readers = {
        each: csv.reader(io.StringIO(start, newline=""), delimiter=each, skipinitialspace=True) for each in ",;\t|"
    }
    widths = {each: list(map(len, islice(rows, HEADER_WITHIN))) for each, rows in readers.items()}
    separator = max(widths, key=lambda each: max(Counter(n for n in widths[each] if n > 1).values(), default=0))
    filled = np.array([n for n in widths[separator] if n] or [1])
    if np.mean(filled > 1) <= 0.5 and key(start.strip().partition("\n")[0]) not in FILE:  # "path label" lines
        rows = {number: _split_at_spaces(line) for number, line in enumerate(data.decode().splitlines(), 1)}
        return _with_widths(_grid(path, rows), list(map(len, rows.values())))
    width = int(filled.max()) + 1  # the spare column shows a cell too many
    _check_size(path, width - 1, data.count(b"\n"))
    parts = pd.read_csv(
        io.BytesIO(separator.encode() * (width - 1) + b"\n" + data),  # a row 0 of the full width, which sets it
        sep=separator,
        header=None,
        usecols=range(width),
        dtype="string[pyarrow]",
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        chunksize=_CELLS_AT_ONCE // width,
    )
    return _with_widths(pd.concat(parts).iloc[1:], widths[separator])


def _with_widths(frame: "DataFrame", widths: Sequence[int]) -> "DataFrame":
    """The frame, with a note of how many cells each of the first rows had before it was padded."""
    frame.attrs["widths"] = dict(enumerate(widths[:HEADER_WITHIN], 1))
    return frame


def _split_at_spaces(line: str) -> list[str]:
    """A line's cells: a file name and then numbers, or else one label, which may hold spaces."""
    if not (match := re.fullmatch(r"(.+?\.[A-Za-z]\w{1,4}) +(.+)", line.strip())):
        return line.split()
    return [match[1], *(match[2].split() if re.search(r"(^| )[-+.\d]\S*$", match[2]) else [match[2]])]


def _grid(path: Path, rows: Mapping[int, Sequence[Any]]) -> "DataFrame":
    import pandas as pd

    _check_size(path, max(map(len, rows.values()), default=0), len(rows))
    return pd.DataFrame(list(rows.values()), list(rows), dtype=object)


def json_records(path: Path) -> list[tuple[int, dict[str, Any]]]:
    """The objects of a JSON Lines file, with their line numbers."""
    records = []
    for number, line in enumerate(io.StringIO(read_text(path, MAX_TABLE_BYTES), newline=None), 1):
        if line.strip():
            with explained(f"{path} line {number} is not a JSON object", "Write one object a line."):
                records.append((number, dict(json.loads(line))))
    return records


def _json(path: Path) -> "DataFrame":
    if (records := records_in(json.loads(read_text(path, MAX_TABLE_BYTES)))) is None:
        raise BiaslensError(f"{path} is not a list of JSON objects. Write one object for each image.")
    return records_frame(enumerate(records, 1))


def _excel(path: Path) -> "DataFrame":
    """The sheet that was open, unless only another lists images. pandas would pad each row to the furthest cell."""
    from openpyxl import load_workbook

    def lists_images(sheet: Any) -> bool:
        sheet.reset_dimensions()
        return any(
            is_image_name(str(c)) for row in sheet.iter_rows(max_row=HEADER_WITHIN, values_only=True) for c in row
        )

    with path.open("rb") as file:
        book = load_workbook(file, read_only=True, data_only=True)
        sheet = max(book.worksheets, key=lambda each: (lists_images(each), each is book.active))
        rows = enumerate(sheet.iter_rows(values_only=True), 1)
        return _grid(path, {number: row for number, row in rows if any(str(c).strip() for c in row if c is not None)})


def class_names(value: Any, names: Sequence[str]) -> Any:
    """The name of a Hugging Face ClassLabel, or of each in a list. -1 stands for no label."""
    if isinstance(value, list):
        return [class_names(each, names) for each in value]
    return names[value] if value in range(len(names)) else None


def _parquet(path: Path) -> "DataFrame":
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as stream, ParquetFile(stream) as file:
        _check_size(path, file.metadata.num_columns, file.metadata.num_rows)
        table = file.read()
    frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    # Hugging Face stores class labels as integers, and their names in the schema.
    features = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    for title, feature in features.items():
        feature = feature[0] if isinstance(feature, list) else feature
        inner = feature.get("feature", feature)
        if title in frame and isinstance(inner, dict) and (names := inner.get("names")):
            frame[title] = [class_names(value, names) for value in table[title].to_pylist()]
    return numbered(frame)
