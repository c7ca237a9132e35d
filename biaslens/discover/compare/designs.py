"""The two ways to set B's scores against A's: image by image, or between two samples of like images."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from biaslens.core.records import Records
from biaslens.core.stats import Estimate, gap_estimate, mean_estimate
from biaslens.core.vectors import centred, codes
from biaslens.discover.test.max_t import ranks


class Design(Protocol):
    """Masks and rows are those of `blind`. Images in different `strata` are not compared with each other."""

    @property
    def blind(self) -> Records:
        """The images, with scores that do not tell which model gave them. Choosing slices on these biases no test."""

    def contributions(self, tests: np.ndarray, rows: np.ndarray, strata: np.ndarray) -> np.ndarray:
        """What each row adds to the statistic of its test. Negative where B is worse; of random sign if neither is."""

    def change(self, members: np.ndarray, strata: np.ndarray) -> tuple[float, Estimate | None] | None:
        """In mean confidence, with its estimate if it has an error. None if there is nothing to compare."""

    def sizes(self, members: np.ndarray) -> tuple[int, int] | None:
        """In A and in B, if those are different images."""

    def worst(self, members: np.ndarray) -> np.ndarray:
        """The members' names in B, the worst first."""


class Paired:
    """`after` holds the shared images with B's scores, and `before` A's scores of them."""

    def __init__(self, before: np.ndarray, after: Records) -> None:
        self.blind = replace(after, confidence=np.minimum(before, after.confidence))
        self._change = after.confidence - before
        # On this scale, a probability near one varies about as much as one near a half.
        self._steadied = np.arcsin(np.sqrt(after.confidence.clip(0, 1))) - np.arcsin(np.sqrt(before.clip(0, 1)))

    def contributions(self, tests: np.ndarray, rows: np.ndarray, strata: np.ndarray) -> np.ndarray:
        return self._steadied[rows]

    def change(self, members: np.ndarray, strata: np.ndarray) -> tuple[float, Estimate | None]:
        values = self._change[members]
        return float(values.mean()), mean_estimate(values, self.blind.independent[members])

    def sizes(self, members: np.ndarray) -> None:
        return None

    def worst(self, members: np.ndarray) -> np.ndarray:
        return self.blind.names[members][np.argsort(self._change[members], kind="stable")]


class Unpaired:
    """Two runs' images as one pool. The test is a sign-flip score test of the run's effect on the ranks."""

    def __init__(self, a: Records, b: Records) -> None:
        self.blind = _joined(a, b)
        self._in_b = np.arange(len(self.blind)) >= len(a)

    def contributions(self, tests: np.ndarray, rows: np.ndarray, strata: np.ndarray) -> np.ndarray:
        cells = codes(tests, strata[rows])
        # Flipping signs needs scores that are symmetric, as ranks are and probabilities are not.
        scores = ranks(self.blind.confidence[rows], cells, np.ones(len(rows)))
        return scores * centred(self._in_b[rows].astype(float), cells)

    def change(self, members: np.ndarray, strata: np.ndarray) -> tuple[float, Estimate] | None:
        blind = self.blind
        found = gap_estimate(
            blind.confidence[members], self._in_b[members], strata[members], blind.independent[members]
        )
        return None if found is None else (found.value, found)

    def sizes(self, members: np.ndarray) -> tuple[int, int]:
        return int(np.sum(members & ~self._in_b)), int(np.sum(members & self._in_b))

    def worst(self, members: np.ndarray) -> np.ndarray:
        own = members & self._in_b
        return self.blind.names[own][np.argsort(self.blind.confidence[own], kind="stable")]


def _joined(a: Records, b: Records) -> Records:
    """A's rows, then B's, with what both have. No number of a burst, group or image is in both."""

    def numbered(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.r_[one, other + one.max() + 1]

    def stacked(one: np.ndarray | None, other: np.ndarray | None) -> np.ndarray | None:
        return None if one is None or other is None or one.shape[1:] != other.shape[1:] else np.r_[one, other]

    grouped = any(each.groups is not None and not each.has_few_groups for each in (a, b))
    return Records(
        names=np.r_[a.names, b.names],
        labels=np.r_[a.labels, b.labels],
        confidence=np.r_[a.confidence, b.confidence],
        predicted=None,
        embeddings=np.r_[a.embeddings, b.embeddings],
        bursts=numbered(a.bursts, b.bursts),
        groups=numbered(a.independent, b.independent) if grouped else None,
        measures=stacked(a.measures, b.measures),
        patches=stacked(a.patches, b.patches),
        images=None if a.images is None or b.images is None else numbered(a.images, b.images),
    )
