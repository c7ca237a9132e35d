"""Read a table of any format as numbered rows of cells. What the cells mean is decided in `tables`."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from biaslens.core.errors import BiaslensError, explained
from biaslens.inputs.tables.json_exports import flattened, records_in
from biaslens.inputs.tables.wide_rows import compacted
from biaslens.inputs.text import open_text, read_text

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".xlsx")
MAX_TABLE_BYTES = 2 << 30
MAX_COLUMNS = 50_000
MAX_CELLS = 100_000_000

_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
_ROWS_AT_ONCE = 2000
_SPARSEST = 20  # cells of a table for each value in its records
_SPACED = re.compile(r"([^,;\t|]+?\.[A-Za-z]\w{1,4}) +([^,;\t|]+)")  # a file name, and what follows it

Row = tuple[int, Sequence[Any]]  # the number that an editor shows for it, and its cells


def read_rows(path: Path) -> list[Row]:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise BiaslensError(f"{path} is {'a folder, not a table' if path.is_dir() else 'not there'}. Check the path.")
    if suffix in (".xls", ".ods", ".numbers", ".pkl", ".pickle", ".npy", ".npz", ".pt"):
        raise BiaslensError(f"{path}: {suffix} is not a table format that is read. Save it as CSV, .xlsx or Parquet.")
    if suffix in _ARCHIVES:
        raise BiaslensError(f"{path} is an archive. Unpack it, and give the folder or the table that it holds.")
    readers = {".parquet": _parquet, ".xlsx": _excel, ".jsonl": _json_lines, ".ndjson": _json_lines, ".json": _json}
    with explained(f"{path} cannot be read as a table", "Save it again as CSV, JSON Lines, .xlsx or Parquet."):
        rows: list[Row] = []
        cells = 0
        for number, row in compacted(readers.get(suffix, _delimited)(path)):
            cells += len(row)
            _check_size(path, len(row), cells)
            rows.append((number, row))
        return rows


def frame_rows(frame: Any) -> list[Row]:
    """The rows of a pandas DataFrame, with its index as a column unless that only counts the rows."""
    if frame.index.name is not None or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index()
    parts = (frame.iloc[start : start + _ROWS_AT_ONCE] for start in range(0, len(frame), _ROWS_AT_ONCE))
    rows = (row for part in parts for row in part.to_numpy(object, na_value=None).tolist())
    return list(compacted(enumerate(chain([list(frame.columns)], rows))))


def record_rows(records: Iterable[tuple[int, Mapping[str, Any]]]) -> list[Row]:
    records = list(records)
    flat = list(zip([number for number, _ in records], flattened([record for _, record in records]), strict=True))
    header = list(dict.fromkeys(key for _, record in flat for key in record))
    if len(header) * len(flat) > _SPARSEST * sum(len(record) for _, record in flat) + 1_000_000:
        raise ValueError(f"its {len(flat):,} records have {len(header):,} different keys, where each needs the same")
    return [(0, header), *((number, [record.get(key) for key in header]) for number, record in flat)]


def _check_size(path: Path, columns: int, cells: int) -> None:
    if columns > MAX_COLUMNS or cells > MAX_CELLS:
        raise BiaslensError(
            f"{path} is over the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells. For many classes, give the "
            'columns "confidence" (of the true class) and "predicted".'
        )


def _delimited(path: Path) -> Iterator[Row]:
    from clevercsv import Detector

    with open_text(path, MAX_TABLE_BYTES) as text:
        first = text.readlines(16_000)
        lines = chain(first, text)
        if 2 * sum(bool(_SPACED.fullmatch(line.strip())) for line in first) > len(first):
            yield from enumerate(map(_split_at_spaces, lines), 1)
            return
        dialect = Detector().detect("".join(first)[:200_000], delimiters=[",", ";", "\t", "|"])
        reader = csv.reader(lines, delimiter=(dialect and dialect.delimiter) or ",", skipinitialspace=True)
        yield from ((reader.line_num, row) for row in reader)


def _split_at_spaces(line: str) -> list[str]:
    """After a file name come numbers, or else one label, which may hold spaces."""
    if not (match := _SPACED.fullmatch(line.strip())):
        return line.split()
    return [match[1], *(match[2].split() if re.search(r"(^| )[-+.\d]\S*$", match[2]) else [match[2]])]


def json_records(path: Path) -> list[tuple[int, dict[str, Any]]]:
    """The objects of a JSON Lines file, with their line numbers."""
    records = []
    for number, line in enumerate(io.StringIO(read_text(path, MAX_TABLE_BYTES), newline=None), 1):
        if line.strip():
            with explained(f"{path} line {number} is not a JSON object", "Write one object a line."):
                records.append((number, dict(json.loads(line))))
    return records


def _json_lines(path: Path) -> list[Row]:
    return record_rows(json_records(path))


def _json(path: Path) -> list[Row]:
    content = json.loads(read_text(path, MAX_TABLE_BYTES))
    if (records := records_in(content)) is None:
        raise BiaslensError(f"{path} is not a list of JSON objects. Write one object for each image.")
    return record_rows(enumerate(records, 1))


def _excel(path: Path) -> Iterator[Row]:
    from openpyxl import load_workbook

    with path.open("rb") as file:
        book = load_workbook(file, read_only=True, data_only=True)
        sheet = book.active or book.worksheets[0]
        sheet.reset_dimensions()  # or one stray cell pads every row out to it
        yield from (row for row in enumerate(sheet.iter_rows(values_only=True), 1) if row[1])


def class_names(value: Any, names: Sequence[str]) -> Any:
    """Of a Hugging Face ClassLabel or a list of them. -1 stands for no label."""
    if isinstance(value, list):
        return [class_names(each, names) for each in value]
    return names[value] if value in range(len(names)) else None


def _parquet(path: Path) -> Iterator[Row]:
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as stream, ParquetFile(stream) as file:
        _check_size(path, file.metadata.num_columns, file.metadata.num_columns * file.metadata.num_rows)
        # Hugging Face stores class labels as integers, and their names in the schema.
        schema = file.schema_arrow
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        names = [_label_names(features.get(name)) for name in schema.names]
        yield 0, schema.names
        number = 1
        for batch in file.iter_batches(_ROWS_AT_ONCE):
            columns = [
                [class_names(value, own) for value in column.to_pylist()] if own else column.to_pylist()
                for own, column in zip(names, batch.columns, strict=True)
            ]
            yield from enumerate(zip(*columns, strict=True), number)
            number += len(batch)


def _label_names(feature: Any) -> list[str] | None:
    feature = feature[0] if isinstance(feature, list) else feature or {}
    inner = feature.get("feature", feature)
    return inner.get("names") if isinstance(inner, dict) else None
