"""The two ways to set B's scores against A's: image by image, or between two samples of like images.

Both have the same members, which `Paired` documents. Masks and rows are those of `blind`: the images, with scores that
do not tell which model gave them, so that choosing slices on them biases no test. Images in different `strata` are not
compared with each other.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from biaslens.core.records import Records
from biaslens.core.response import ranks
from biaslens.core.stats import Estimate, effective_count, figure, gap_estimate, mean_estimate
from biaslens.core.types import Figure
from biaslens.core.vectors import centred, codes
from biaslens.discover.compare.results import Flip, Flips, Measure

Scores = Mapping[Measure, np.ndarray]  # each row's probability of the true class; and whether it is right, if known

_EXAMPLES = 6


class Paired:
    """Both models on the `shared` images, which are B's. `before` and `answers` are A's, and `after` is B's."""

    def __init__(self, shared: Records, before: Scores, after: Scores, answers: np.ndarray | None = None) -> None:
        self._answers = answers, shared.predicted
        self.measures = list(after)
        self.blind = replace(shared, confidence=np.minimum(before["confidence"], after["confidence"]), predicted=None)
        self._sides = before, after
        self._changes = {each: after[each].astype(float) - before[each] for each in after}
        # On this scale, a probability near one varies about as much as one near a half.
        old, new = (np.arcsin(np.sqrt(side["confidence"].clip(0, 1))) for side in self._sides)
        self._contributions: Scores = {**self._changes, "confidence": new - old}

    def contributions(self, measure: Measure, tests: np.ndarray, rows: np.ndarray, strata: np.ndarray) -> np.ndarray:
        """What each row adds to the statistic of its test. Negative where B is worse; of random sign if neither is."""
        return self._contributions[measure][rows]

    def change(self, measure: Measure, members: np.ndarray, strata: np.ndarray) -> tuple[float, Estimate | None]:
        """The change in the mean, with its estimate if it has an error."""
        values, units = self._changes[measure][members], self.blind.independent[members]
        estimate = mean_estimate(values, units)
        return float(values.mean()), _never_exact(estimate, units) if measure == "errors" else estimate

    def accuracies(self, members: np.ndarray) -> tuple[Figure, Figure]:
        a, b = (figure(side["errors"][members], self.blind.independent[members]) for side in self._sides)
        return a, b

    def flipped(self, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that B fixed, and those that it broke. The largest changes of confidence come first."""
        rows = np.flatnonzero(members & (self._changes.get("errors", 0) != 0))
        rows = rows[np.argsort(-np.abs(self._changes["confidence"][rows]), kind="stable")]
        is_fixed = self._changes["errors"][rows] > 0 if len(rows) else np.zeros(0, bool)
        return rows[is_fixed], rows[~is_fixed]

    def flips(self, members: np.ndarray) -> Flips | None:
        """How many images B fixed and broke. None where errors are unknown."""
        if "errors" not in self.measures:
            return None
        sides = self.flipped(members)
        fixed, broken = (
            [self._flip(row, answers) for row in rows[:_EXAMPLES]]
            for rows, answers in zip(sides, self._answers, strict=True)
        )
        return Flips(fixed=len(sides[0]), broken=len(sides[1]), fixed_examples=fixed, broken_examples=broken)

    def _flip(self, row: int, answers: np.ndarray | None) -> Flip:
        return Flip(
            file=str(self.blind.names[row]),
            label=str(self.blind.labels[row]),
            answer=None if answers is None else str(answers[row]),
            confidence_a=float(self._sides[0]["confidence"][row]),
            confidence_b=float(self._sides[1]["confidence"][row]),
        )

    def sizes(self, members: np.ndarray) -> None:
        """The counts in A and in B, if those are different images."""
        return None

    def worst(self, members: np.ndarray) -> np.ndarray:
        """The members' names in B, the worst first. The images that B broke lead."""
        keys = [self._changes[each][members] for each in ("confidence", "errors") if each in self.measures]
        return self.blind.names[members][np.lexsort(keys)]


class Unpaired:
    """Two runs' images as one pool. The test is a sign-flip score test of the run's effect on the ranks."""

    def __init__(self, a: Records, b: Records, of_a: Scores, of_b: Scores) -> None:
        self.measures = list(of_b)
        self.blind = _joined(a, b)
        self._scores = {each: np.r_[of_a[each], of_b[each]] for each in of_b}
        self._in_b = np.arange(len(self.blind)) >= len(a)

    def contributions(self, measure: Measure, tests: np.ndarray, rows: np.ndarray, strata: np.ndarray) -> np.ndarray:
        cells = codes(tests, strata[rows])
        # Flipping signs needs scores that are symmetric, as ranks are and probabilities are not.
        scores = ranks(self._scores[measure][rows].astype(float), cells)
        return scores * centred(self._in_b[rows].astype(float), cells)

    def change(self, measure: Measure, members: np.ndarray, strata: np.ndarray) -> tuple[float, Estimate | None] | None:
        units = self.blind.independent[members]
        found = gap_estimate(self._scores[measure][members].astype(float), self._in_b[members], strata[members], units)
        if found is None:
            return None
        return found.value, _never_exact(found, units) if measure == "errors" else found

    def accuracies(self, members: np.ndarray) -> tuple[Figure, Figure]:
        sides = members & ~self._in_b, members & self._in_b
        a, b = (figure(self._scores["errors"][side], self.blind.independent[side]) for side in sides)
        return a, b

    def flips(self, members: np.ndarray) -> None:
        return None

    def sizes(self, members: np.ndarray) -> tuple[int, int]:
        return int(np.sum(members & ~self._in_b)), int(np.sum(members & self._in_b))

    def worst(self, members: np.ndarray) -> np.ndarray:
        own = members & self._in_b
        return self.blind.names[own][np.argsort(self.blind.confidence[own], kind="stable")]


Design = Paired | Unpaired


def _never_exact(change: Estimate | None, units: np.ndarray) -> Estimate | None:
    """A change of accuracy whose error allows for one more changed answer, as it has no spread without any."""
    return change and replace(change, error=float(np.hypot(change.error, 1 / effective_count(units))))


def _joined(a: Records, b: Records) -> Records:
    """A's rows, then B's, with what both have. No id of a duplicate, group or image is in both."""

    def numbered(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.r_[one, other + one.max() + 1]

    def stacked(one: np.ndarray | None, other: np.ndarray | None) -> np.ndarray | None:
        return None if one is None or other is None or one.shape[1:] != other.shape[1:] else np.r_[one, other]

    grouped = a.has_many_groups or b.has_many_groups
    return Records(
        names=np.r_[a.names, b.names],
        labels=np.r_[a.labels, b.labels],
        confidence=np.r_[a.confidence, b.confidence],
        predicted=None,
        embeddings=np.r_[a.embeddings, b.embeddings],
        duplicate_ids=numbered(a.duplicate_ids, b.duplicate_ids),
        groups=numbered(a.independent, b.independent) if grouped else None,
        measures=stacked(a.measures, b.measures),
        patches=stacked(a.patches, b.patches),
        images=None if a.images is None or b.images is None else numbered(a.images, b.images),
    )
