"""Rows with a number for each of many classes. As text, ImageNet's scores would take fifteen times the memory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

EDGE = 16  # cells at each end of a row, where names, labels and ids are, that stay as they were written
_WIDE = 100
_KEPT_ROWS = 50  # that may hold titles and the header


class WideRow(Sequence[Any]):
    __slots__ = ("_first", "_last", "middle")

    def __init__(self, cells: Sequence[Any]) -> None:
        self.middle = np.array(cells[EDGE:-EDGE], np.float32)
        self._first, self._last = tuple(cells[:EDGE]), tuple(cells[-EDGE:])

    def __len__(self) -> int:
        return len(self.middle) + 2 * EDGE

    def __getitem__(self, column: Any) -> Any:
        if isinstance(column, slice):
            return [self[each] for each in range(len(self))[column]]
        if 0 <= column < EDGE:
            return self._first[column]
        column = column - len(self) if column >= 0 else column  # from the end
        if column >= 0:
            raise IndexError(column)
        if column >= -EDGE:
            return self._last[column]
        return float(str(self.middle[column + EDGE]))  # the shortest decimal, as it was written


def compacted(rows: Iterable[tuple[int, Sequence[Any]]]) -> Iterator[tuple[int, Sequence[Any]]]:
    for place, (number, cells) in enumerate(rows):
        row: Sequence[Any] | None = None
        if place >= _KEPT_ROWS and len(cells) >= _WIDE:
            with suppress(TypeError, ValueError):  # some cell is no plain number
                row = WideRow(cells)
        yield number, row or tuple(cells)  # the garbage collector leaves tuples of text alone
