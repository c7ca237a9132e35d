"""CSV in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from biaslens.core.console import printable


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([header, *(map(_cell, row) for row in rows)])
    return buffer.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, quoted or not. An apostrophe makes it text."""
    if not isinstance(value, str):
        return value
    looks_like_a_formula = value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{printable(value)}" if looks_like_a_formula else printable(value)
