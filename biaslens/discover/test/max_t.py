"""Westfall–Young max-T: each statistic is judged against the largest that resampled scores give to any test."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

_BATCH = 250  # draws
_ROUNDING = 1e-4  # must not break a tie with a draw that changes nothing


@dataclass(frozen=True)
class MaxT:
    maxima: np.ndarray  # ascending

    def bar(self, alpha: float) -> float:
        """The critical value: the chance that any statistic exceeds it falsely is at most alpha."""
        return float(self.maxima[-max(int(alpha * (len(self.maxima) + 1)), 1)]) + _ROUNDING

    def p_values(self, statistics: np.ndarray) -> np.ndarray:
        reached = len(self.maxima) - np.searchsorted(self.maxima, statistics - _ROUNDING)
        return (reached + 1) / (len(self.maxima) + 1)


def max_t(null: Callable[[int], Iterable[np.ndarray]], draws: int) -> MaxT:
    """The null distribution of the largest statistic. `null(count)` gives new draws, as tables of (tests, count)."""
    maxima = np.full(draws, -np.inf)
    for batch in np.split(maxima, range(_BATCH, draws, _BATCH)):
        for table in null(len(batch)):
            np.maximum(batch, table.max(axis=0, initial=-np.inf), out=batch)
    return MaxT(np.sort(maxima))


def sign_flips(units: int, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(np.array([-1, 1], np.float32), (units, count))
