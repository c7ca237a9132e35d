"""CSV in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from biaslens.core.console import printable

CAVEAT = "caveat"
LABEL_ID = "label_id"  # a last column: the label as the pool has it, where `label` has its short name


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]], caveat: str | None = None) -> str:
    """The table as text. A run's `caveat` is the first column, since CSV has no comments."""
    if caveat:
        header, rows = [CAVEAT, *header], ([caveat, *row] for row in rows)
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([header, *(map(_cell, row) for row in rows)])
    return buffer.getvalue()


def csv_start(header: Sequence[str], *optional: str) -> str:
    """A regular expression for the first line of such a table, which may end with the `optional` columns."""
    return f"({CAVEAT},)?{','.join(header)}{''.join(f'(,{name})?' for name in optional)}\n"


def _cell(value: Any) -> Any:
    """The value, after an apostrophe if it starts like a formula: a spreadsheet runs those, quoted or not."""
    if not isinstance(value, str):
        return value
    looks_like_a_formula = value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{printable(value)}" if looks_like_a_formula else printable(value)
