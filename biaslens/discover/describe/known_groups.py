"""The groups that the user supplied as columns: their intersections, figures and error rates."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from biaslens.core.errors import BiaslensError, listing
from biaslens.core.records import Records
from biaslens.core.results import ColumnMatch, ErrorRates, KnownGroup
from biaslens.core.stats import auroc, figure
from biaslens.core.vectors import codes, turns
from biaslens.discover.describe.summaries import figure_of, side_figures
from biaslens.discover.propose.candidates import CLEAREST, Candidates
from biaslens.discover.test.scopes import ACROSS
from biaslens.inputs.captions import Caption

_MOST_GROUPS = 5000
_GOES_WITH = 0.3


def known_columns(records: Records, names: Sequence[str]) -> dict[str, np.ndarray]:
    """The records' attributes, under these names."""
    return {} if records.attributes is None else dict(zip(names, records.attributes.T, strict=False))


class KnownGroups:
    """Every value of every column, and every intersection that has an image. A blank belongs to no group."""

    def __init__(self, records: Records, columns: Mapping[str, np.ndarray]) -> None:
        self._records = records
        self.groups: list[tuple[tuple[str, ...], tuple[str, ...]]] = []  # the columns and their values
        self._cells: list[tuple[np.ndarray, int]] = []
        for chosen in (each for size in range(len(columns)) for each in combinations(columns, size + 1)):
            self._finest = cell = codes(*(columns[name] for name in chosen))
            for number, row in enumerate(np.unique(cell, return_index=True)[1]):
                if all(values := tuple(str(columns[name][row]) for name in chosen)):
                    self.groups.append((chosen, values))
                    self._cells.append((cell, number))
            if len(self.groups) > _MOST_GROUPS:
                raise BiaslensError(
                    f"The columns {listing(columns)} make over {_MOST_GROUPS:,} groups and intersections. Give fewer "
                    "as --attribute; a column of ids belongs to --group."
                )

    def __len__(self) -> int:
        return len(self.groups)

    def name(self, index: int) -> str:
        return " and ".join(map(" = ".join, zip(*self.groups[index], strict=True)))

    @cached_property
    def candidates(self) -> Candidates:
        def members(which: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return np.array([cell[rows] == number for cell, number in map(self._cells.__getitem__, which)])

        return Candidates(
            "known", members, np.full(len(self), CLEAREST), [Caption(self.name(i)) for i in range(len(self))]
        )

    def sample(self, rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
        """Up to `most` of the rows. The smallest intersections take turns, so that a small group is whole in it."""
        rows = rng.permutation(rows)
        cells = self._finest[rows]
        return np.sort(rows[np.lexsort((cells, turns(cells)))[:most]])

    def figures(self, p_values: Mapping[tuple[str, int], float]) -> Iterator[KnownGroup]:
        """Each group in the pool and in each class. `p_values` are by name and scope, of those that were tested."""
        records = self._records
        labels = records.class_labels
        scopes = {scope: np.flatnonzero(records.classes == scope) for scope in range(len(labels))}
        if len(labels) > 1 and records.images is None:
            scopes = {ACROSS: np.arange(len(records))} | scopes
        for index, (cell, number) in enumerate(self._cells):
            for scope, rows in scopes.items():
                if (inside := cell[rows] == number).any():
                    gap = records.gap(records.confidence, cell == number, rows)
                    yield KnownGroup(
                        **self._titles(index),
                        label=None if scope == ACROSS else labels[scope],
                        size=int(inside.sum()),
                        p_value=p_values.get((self.name(index), scope)),
                        **side_figures(records, rows[inside], rows[~inside], records.independent, gap),
                    )

    def rates(self, positives: Mapping[str, str]) -> Iterator[ErrorRates]:
        """For each yes-or-no label, given with the class of its negatives: over the pool, and in each group."""
        records = self._records
        wrong = ~np.asarray(records.correct, bool)
        for label, negative in positives.items():
            both = np.flatnonzero(np.isin(records.labels, [label, negative]))
            parts = [({}, both), *((self._titles(i), both[c[both] == n]) for i, (c, n) in enumerate(self._cells))]
            for titles, rows in (part for part in parts if len(part[1])):
                positive = records.labels[rows] == label
                scores = np.where(positive, records.confidence[rows], 1 - records.confidence[rows]).round(12)
                yield ErrorRates(
                    label=label,
                    **titles,
                    false_negative_rate=figure_of(wrong, rows[positive], records.independent),
                    false_positive_rate=figure_of(wrong, rows[~positive], records.independent),
                    auroc=auroc(scores, positive, records.units[rows]),
                )

    def matches(self, name: str, typical: np.ndarray, rest: np.ndarray) -> list[ColumnMatch]:
        """The supplied values that a slice's name mentions, or that its members have far more often than the rest."""
        found = []
        units = self._records.independent
        typical, rest = self._records.in_pool(typical), self._records.in_pool(rest)
        for (columns, values), (cell, number) in zip(self.groups, self._cells, strict=True):
            if len(columns) > 1:
                break  # the intersections come last
            inside, outside = cell[typical] == number, cell[rest] == number
            named = _mentions(name, columns[0], values[0])
            if named or inside.mean() - outside.mean() >= _GOES_WITH:
                ours, theirs = figure(inside, units[typical]), figure(outside, units[rest])
                agrees = bool(ours.ci and theirs.ci and ours.ci[0] > theirs.ci[1])
                found.append(
                    ColumnMatch(
                        column=columns[0], value=values[0], inside=ours, outside=theirs, named=named, agrees=agrees
                    )
                )
        return sorted(found, key=lambda each: (not each.named, each.outside.value - each.inside.value))[:3]

    def _titles(self, index: int) -> dict[str, Any]:
        return dict(zip(("column", "value"), map(" × ".join, self.groups[index]), strict=True))


def _mentions(name: str, column: str, value: str) -> bool:
    """Whether a slice's name has a column's value in it, or the title of a yes-or-no column."""
    word = column if value.casefold() in ("1", "yes", "true") else value
    return len(word) > 2 and bool(re.search(rf"\b{re.escape(word.replace('_', ' '))}\b", name, re.IGNORECASE))
