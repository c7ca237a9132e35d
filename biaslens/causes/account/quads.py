"""The images that an exchange uses: two members and two other images of their class, again and again.

Parts move only within such a quad, so that quads are independent although each image is both a recipient and a donor.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from scipy.stats.qmc import Halton

from biaslens.edits.patch_encoder import BATCH
from biaslens.edits.sources import SourceImages

MEMBERS, OTHERS = 0, 1

_DRAWN = 128
_MOST_ROUNDS = 2  # in which the members of a small slice meet fresh images


class Quads:
    """Draws quads as they are needed, since `usable`, which picks from rows, can take a network's time."""

    def __init__(self, sources: SourceImages, members: np.ndarray, usable: Callable[[list[int]], list[int]]) -> None:
        records = sources.records
        self._sources = sources
        self._members = members
        self._usable = usable
        # Within one hospital, where there are few, unless the members are whole hospitals.
        has_rest = np.bincount(records.blocks, ~members)[records.blocks[members]] >= 2
        self._cells = records.blocks if has_rest.mean() >= 0.5 else records.classes
        self._others: dict[int, Iterator[int]] = {}
        self._quads = self._draw()
        self._drawn: list[list[list[int]]] = []
        self.tried = 0
        self.unusable = 0

    def first(self, count: int) -> np.ndarray:
        """Up to so many, as rows by quad, side and place."""
        self._drawn += islice(self._quads, max(count - len(self._drawn), 0))
        return np.array(self._drawn[:count], int).reshape(-1, 2, 2)

    def _draw(self) -> Iterator[list[list[int]]]:
        waiting: dict[int, int] = {}
        couples = []
        for row in self._checked(self._across_scores(self._sources.draw(self._members, _DRAWN))):
            if (mate := waiting.pop(self._cells[row], None)) is None:
                waiting[self._cells[row]] = row
            else:
                couples.append([mate, row])
                yield from self._with_others(couples[-1])
        for couple in couples * (_MOST_ROUNDS - 1):
            yield from self._with_others(couple)

    def _with_others(self, couple: list[int]) -> Iterator[list[list[int]]]:
        cell = self._cells[couple[0]]
        if cell not in self._others:
            rows = self._sources.draw(~self._members & (self._cells == cell), _DRAWN)
            self._others[cell] = self._checked(rows.tolist())
        if len(others := list(islice(self._others[cell], 2))) == 2:
            yield [couple, others]

    def _checked(self, rows: list[int]) -> Iterator[int]:
        for batch in (rows[start : start + BATCH] for start in range(0, len(rows), BATCH)):
            usable = self._usable(batch)
            self.tried += len(batch)
            self.unusable += len(batch) - len(usable)
            yield from usable

    def _across_scores(self, rows: np.ndarray) -> list[int]:
        """In an order whose every beginning spans the scores, so that a few members have the whole slice's gap."""
        records = self._sources.records
        ranked = records.in_pool(rows[np.argsort(records.confidence[rows], kind="stable")])
        spread = Halton(1, rng=self._sources.seed).random(len(ranked)).ravel()
        return list(dict.fromkeys(ranked[np.argsort(np.argsort(spread))].tolist()))
