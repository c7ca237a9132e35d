"""Rows with a number for each of many classes. As text, ImageNet's scores would take fifteen times the memory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

EDGE = 16  # cells at each end of a row, where names, labels and ids are, that stay as they were written
_WIDE = 100
_KEPT_ROWS = 50  # that may hold titles and the header


class WideRow(Sequence[Any]):
    """Whole numbers may be ids. They too stay as they were written, as do all cells of the `coded` columns."""

    __slots__ = ("_first", "_last", "_written", "middle")

    def __init__(self, cells: Sequence[Any], coded: Iterable[int]) -> None:
        self.middle = np.array(cells[EDGE:-EDGE], np.float32)
        self._first, self._last = tuple(cells[:EDGE]), tuple(cells[-EDGE:])
        whole = np.flatnonzero((np.rint(self.middle) == self.middle) & (self.middle != 0)) + EDGE
        self._written = {column: cells[column] for column in (*whole.tolist(), *coded) if column < len(cells)}

    def repeats(self, header: Sequence[Any]) -> bool:
        return self._first == tuple(header[:EDGE]) and self._last == tuple(header[-EDGE:])

    def __len__(self) -> int:
        return len(self.middle) + 2 * EDGE

    def __getitem__(self, column: Any) -> Any:
        if isinstance(column, slice):
            return [self[each] for each in range(len(self))[column]]
        column = range(len(self))[column]
        if column < EDGE:
            return self._first[column]
        if column >= len(self) - EDGE:
            return self._last[column - len(self)]
        if column in self._written:
            return self._written[column]
        return float(str(self.middle[column - EDGE]))  # the shortest decimal, as it was written


def compacted(rows: Iterable[tuple[int, Sequence[Any]]]) -> Iterator[tuple[int, Sequence[Any]]]:
    coded: Counter[int] = Counter()
    columns: list[int] = []
    for place, (number, cells) in enumerate(rows):
        row: Sequence[Any] | None = None
        if len(cells) >= _WIDE and place < _KEPT_ROWS:
            coded.update(column for column, cell in enumerate(cells) if _is_code(cell))
            columns = [column for column, count in coded.items() if count > 1]  # once may be in the header
        elif len(cells) >= _WIDE:
            with suppress(TypeError, ValueError):  # some cell is no plain number
                row = WideRow(cells, columns)
        yield number, row or tuple(cells)  # the garbage collector leaves tuples of text alone


def _is_code(cell: Any) -> bool:
    """Whether a number would not give it back, as with False or 007."""
    return isinstance(cell, bool) or (isinstance(cell, str) and cell[:1] == "0" and cell[1:2].isdigit())
