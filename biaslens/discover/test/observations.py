"""The independent observations that are tested: one image of each burst, and one vote for each group."""

from dataclasses import dataclass, replace

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import codes

ACROSS = -1  # the scope of a slice across classes, and the last column of every (candidates, classes + 1) table
_MOST_GROUPED = 10_000  # images whose signs are flipped by group


@dataclass(frozen=True)
class Observations:
    """The observations that are tested: one image of each burst."""

    confidence: np.ndarray
    classes: np.ndarray  # numbered from zero
    groups: np.ndarray | None  # where images are not independent
    blocks: np.ndarray  # images are compared only within these: the classes, or each class's part of each of few groups
    across: bool = True  # False where one image is in several classes

    @property
    def weights(self) -> np.ndarray:
        """A group has one vote in a class, however many images it has there."""
        if self.groups is None:
            return np.ones(len(self.classes), np.float32)
        cell = codes(self.groups, self.classes)
        return (1 / np.bincount(cell)[cell]).astype(np.float32)

    @property
    def units(self) -> np.ndarray:
        return np.arange(len(self.classes)) if self.groups is None else self.groups

    def take(self, rows: np.ndarray) -> "Observations":
        groups = None if self.groups is None else codes(self.groups[rows])
        return Observations(self.confidence[rows], self.classes[rows], groups, codes(self.blocks[rows]), self.across)

    def within(self, scope: int) -> np.ndarray:
        return (self.classes == scope) | (scope == ACROSS)


def choose_observations(records: Records, rng: np.random.Generator) -> tuple[np.ndarray, Observations]:
    """The rows to test: one of each burst. From 10,000 groups, one of each group, which makes them independent."""
    rows = representatives(records.bursts, records.classes, rng)
    groups = None if records.has_few_groups else records.groups
    observations = Observations(records.confidence, records.classes, groups, records.blocks, records.images is None)
    if groups is not None and len(rows) > _MOST_GROUPED:
        # The classes of a multi-label run are tested apart, so a group may have a row in each.
        cells = groups[rows] if observations.across else codes(groups[rows], records.classes[rows])
        count = len(np.unique(cells))
        rows = rows[_spread_over(cells, max(count, _MOST_GROUPED), rng)]
        observations = replace(observations, groups=None) if count >= _MOST_GROUPED else observations
    return rows, observations.take(rows)


def representatives(bursts: np.ndarray, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One row of each burst and class, drawn at random. Unlike a burst's mean, it varies as any other image does."""
    order = rng.permutation(len(bursts))
    return np.sort(order[np.unique(codes(bursts, classes)[order], return_index=True)[1]])


def _spread_over(groups: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `most` rows, taking one of each group before a second of any."""
    order = rng.permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    turn = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return np.sort(order[np.lexsort((rng.random(len(order)), turn))[:most]])
