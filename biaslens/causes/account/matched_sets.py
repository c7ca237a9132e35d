"""The images that an exchange uses, in matched sets of two members and two other images of their class.

Parts move only within a set, so sets are independent although each image is both a recipient and a donor.
"""

from collections.abc import Callable, Iterable
from itertools import groupby

import numpy as np
from scipy.stats.qmc import Halton

from biaslens.causes.engine.verdicts import LEAST_UNITS
from biaslens.edits.sources import SourceImages

MEMBERS, OTHERS = 0, 1

_SETS = 12
_DRAWN = 128
_FEW_COUPLES = 8  # of members, which then meet fresh images in a second round
_TRIED = 16


class MatchedSets:
    """A slice's matched sets. `rows` has the shape (sets, side, place), with MEMBERS and OTHERS as the sides.

    `size` gives the share of the frame that a row's subject fills, or None if the row is unusable. Subjects of about
    one size go together, so that each covers the hole that another leaves.
    """

    def __init__(self, sources: SourceImages, members: np.ndarray, size: Callable[[int], float | None]) -> None:
        records = sources.records
        self._sources = sources
        self._size = size
        self.tried = self.unusable = 0
        # Images are matched within their block, such as a hospital, unless the members are whole blocks.
        has_rest = np.bincount(records.blocks, ~members)[records.blocks[members]] >= 2
        cells = records.blocks if has_rest.mean() >= 0.5 else records.classes
        drawn = self._across_scores(sources.draw(members, _DRAWN))
        ours = self._usable(drawn, cells, _SETS)
        rounds = 2 if len(ours) <= _FEW_COUPLES else 1
        sets = []
        for cell, own in groupby(ours, lambda couple: cells[couple[0]]):
            couples = [couple for couple in own for _ in range(rounds)]
            others = self._usable(sources.draw(~members & (cells == cell), _DRAWN), cells, len(couples))
            # Too few others are spread over the couples, and not given to the smallest alone.
            places = np.linspace(0, len(couples) - 1, len(others)).round().astype(int)
            sets += [[couples[place], other] for place, other in zip(places, others, strict=True)]
        self.rows = np.array(sets, int).reshape(-1, 2, 2)

    @property
    def are_enough(self) -> bool:
        """Whether there are enough for an interval. Sets that share their two members count once."""
        return len(set(self.rows[:, MEMBERS, 0])) >= LEAST_UNITS and not self._most_are_unusable

    @property
    def sides(self) -> list[list[int]]:
        """The distinct rows of the members, and of the others."""
        return [list(dict.fromkeys(self.rows[:, side].ravel().tolist())) for side in (MEMBERS, OTHERS)]

    @property
    def _most_are_unusable(self) -> bool:
        """Whether so many were passed over that the others would not stand for the slice."""
        return self.tried >= _TRIED and self.unusable > self.tried / 2

    def _usable(self, rows: Iterable[int], cells: np.ndarray, count: int) -> list[list[int]]:
        """The first rows that make so many couples within cells, coupled in the order of their cells and sizes."""
        sizes: dict[int, dict[int, float]] = {}
        for row in rows:
            if self._most_are_unusable or sum(len(each) // 2 for each in sizes.values()) == count:
                break
            self.tried += 1
            if (size := self._size(row)) is None:
                self.unusable += 1
            else:
                sizes.setdefault(cells[row], {})[int(row)] = size
        ordered = [sorted(list(own)[: len(own) // 2 * 2], key=own.__getitem__) for own in sizes.values()]
        return [own[start : start + 2] for own in ordered for start in range(0, len(own), 2)]

    def _across_scores(self, rows: np.ndarray) -> list[int]:
        """The rows, reordered so that any first few span the scores and so have the whole slice's gap."""
        records = self._sources.records
        ranked = records.in_pool(rows[np.argsort(records.confidence[rows], kind="stable")])
        spread = Halton(1, rng=self._sources.seed).random(len(ranked)).ravel()
        return list(dict.fromkeys(ranked[np.argsort(np.argsort(spread))].tolist()))
