"""Where the matches of a query end. Nothing here sees the classifier's scores."""

from dataclasses import dataclass

import numpy as np

from biaslens.core.vectors import strided
from biaslens.embeddings.index import PoolIndex

SHARE_OF_TOP = 0.6  # of the best matches' score, that a match needs
_TOP_COUNT = 3
_TOP_SHARE = 0.02
_SAMPLE = 4000
_SHRINKAGE = 20  # times the mean variance; with less, feedback learns the seeds and not what they share
_SEEDS = 30
_MOST_SEEDS = 500
_LEAST_FOR_FEEDBACK = 5
_LEAST_FOR_VALLEY = 15
_VALLEY_REACH = 0.6, 1.5  # times the count that the words gave; further off lies the edge of some other group
_VALLEY_DEPTH = 2  # how many times sparser the scores are there than among the matches


@dataclass(frozen=True)
class Matches:
    """For each image, whether it matches, and a score that orders the matches, and the others, among themselves."""

    inside: np.ndarray
    score: np.ndarray
    excluded: np.ndarray | None = None  # the images that show what the query rules out
    unseen: tuple[str, ...] = ()  # the phrases that it rules out, and that no image was found to show

    def take(self, rows: np.ndarray) -> "Matches":
        excluded = None if self.excluded is None else self.excluded[rows]
        return Matches(self.inside[rows], self.score[rows], excluded, self.unseen)


def no_matches(score: np.ndarray) -> Matches:
    return Matches(np.zeros(len(score), bool), score)


def best_rows(values: np.ndarray, count: int) -> np.ndarray:
    """In no order."""
    return np.arange(len(values)) if count >= len(values) else np.argpartition(-values, count)[:count]


def top(values: np.ndarray) -> float:
    """The mean of the best few. They are a share of many values, so that it does not grow with the pool."""
    count = max(_TOP_COUNT, round(_TOP_SHARE * len(values)))
    return float(values[best_rows(values, count)].mean()) if len(values) else -np.inf


class Feedback:
    """Pseudo-relevance feedback: the best matches show, better than the query can, what the others look like."""

    def __init__(self, index: PoolIndex) -> None:
        self._index = index
        sample = index.embeddings[strided(np.arange(len(index)), _SAMPLE)].astype(np.float32)
        self._mean = sample.mean(axis=0)
        self._covariance = (sample - self._mean).T @ (sample - self._mean) / len(sample)
        ridge = _SHRINKAGE * self._covariance.diagonal().mean() + 1e-9
        self._precision = np.linalg.inv(self._covariance + ridge * np.eye(len(self._mean), dtype=np.float32))

    def matches(self, score: np.ndarray, count: int, allowed: np.ndarray | None = None) -> Matches:
        """About the `count` best of the `allowed` rows: more or fewer if a group of images ends near there."""
        allowed = np.arange(len(score)) if allowed is None else allowed
        rows = np.sort(allowed[best_rows(score[allowed], 2 * count + _LEAST_FOR_VALLEY)])
        own = revised = score[rows]
        if count >= _LEAST_FOR_FEEDBACK:
            for seeds in (min(count, _SEEDS), count):
                revised = own + score.std() * self._likeness(rows[best_rows(revised, seeds)], rows)
            count = _valley(np.sort(revised)[::-1], count)
        kept = best_rows(revised, count)
        found = no_matches(score.copy())
        found.inside[rows[kept]] = True
        # Feedback alone would put the most usual matches first, and the words alone the most literal.
        found.score[rows[kept]] = (own[kept] + revised[kept]) / 2
        return found

    def _likeness(self, seeds: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The linear discriminant between the seeds and the pool, in the pool's standard deviations."""
        centre = self._index.embeddings[strided(np.sort(seeds), _MOST_SEEDS)].astype(np.float32).mean(axis=0)
        direction = self._precision @ (centre - self._mean)
        direction /= np.sqrt(max(direction @ self._covariance @ direction, 1e-12))
        return self._index.products(direction, rows) - self._mean @ direction


def _valley(descending: np.ndarray, count: int) -> int:
    """The rank near `count` at which the scores are sparsest, if they are clearly sparse there; otherwise `count`."""
    window = max(3, count // 20)
    first, last = (int(factor * count) for factor in _VALLEY_REACH)
    ranks = np.arange(first, min(last, len(descending) - window))
    if count < _LEAST_FOR_VALLEY or not len(ranks):
        return count
    steps = descending[: -2 * window] - descending[2 * window :]  # around the ranks from `window` on
    rank = int(ranks[np.argmax(steps[ranks - window])])
    if steps[rank - window] <= _VALLEY_DEPTH * np.median(steps[: max(rank - 2 * window, 1)]):
        return count
    near = descending[rank - window : rank + window + 1]
    return rank - window + 1 + int(np.argmax(-np.diff(near)))
