"""Estimates with intervals. Images that share a unit (a burst, a patient) count as one observation."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from biaslens.core.results import Interval
from biaslens.core.vectors import codes


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # the standard error
    freedom: float  # degrees of freedom

    def interval(self, alpha: float = 0.05, low: float = -1.0, high: float = 1.0) -> Interval:
        reach = self.error * float(stdtrit(self.freedom, 1 - alpha / 2))
        return max(self.value - reach, low), min(self.value + reach, high)


def effective_count(units: np.ndarray) -> float:
    """How many equal units these uneven ones are worth (Kish)."""
    sizes = np.bincount(codes(units)).astype(float)
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def mean_estimate(values: np.ndarray, units: np.ndarray) -> Estimate | None:
    """The mean, with a jackknife error over units. None for a single unit."""
    index = codes(units)
    if index.max() == 0:
        return None
    sizes, mean = np.bincount(index), float(values.mean())
    pulls = np.bincount(index, values - mean) / (len(values) - sizes)
    error = np.sqrt(np.square(pulls).sum() * (1 - 1 / len(sizes)))
    return Estimate(mean, float(error), max(effective_count(units) - 1, 1))


def rate_interval(hits: np.ndarray, units: np.ndarray) -> Interval:
    """Wilson's 95% interval for a share, at the sample size that the units leave."""
    rate, count = float(hits.mean()), effective_count(units)
    if (estimate := mean_estimate(hits.astype(float), units)) and estimate.error > 0:
        count = float(np.clip(rate * (1 - rate) / estimate.error**2, count, len(hits)))
    z = float(ndtri(0.975))
    reach = z * np.sqrt(rate * (1 - rate) / count + z**2 / (4 * count**2))
    low, high = (rate + z**2 / (2 * count) + np.array([-reach, reach])) / (1 + z**2 / count)
    return float(np.clip(low, 0, rate)), float(np.clip(high, rate, 1))


def gap_estimate(values: np.ndarray, members: np.ndarray, classes: np.ndarray, units: np.ndarray) -> Estimate | None:
    """The members' mean less that of the rest of their classes. None where no class has both."""
    width = classes.max() + 1
    inner, outer = np.bincount(classes, members, width), np.bincount(classes, ~members, width)
    inner *= outer > 0
    if not inner.any():
        return None
    rows = inner[classes] > 0
    values, members, classes, index = values[rows], members[rows], classes[rows], codes(units[rows])
    outer = np.maximum(outer, 1)
    deviation = values - (np.bincount(classes, values * ~members, width) / outer)[classes]
    gap = float(deviation[members].mean())
    # Each image's pull on the gap, enlarged by its unit's leverage as leaving the unit out would show it.
    cell = codes(index, np.where(members, -1, classes))
    leverage = np.bincount(cell)[cell] / np.where(members, inner.sum(), outer[classes])
    weights = np.where(members, 1, -(inner / outer)[classes]) / inner.sum()
    pulls = weights * (deviation - gap * members) / np.maximum(1 - leverage, 0.1)
    freedom = min(effective_count(index[members]), effective_count(index[~members])) - 1
    return Estimate(gap, float(np.sqrt(np.square(np.bincount(index, pulls)).sum())), max(freedom, 1))


def interval_after_selection(gap: Estimate, excess: float, critical: float) -> Interval:
    """A 95% interval for a gap that is reported only because its statistic passed `critical`, by `excess`.

    The end nearer to zero is that of a normal estimate truncated at the pass mark. Just past the mark that end runs
    off to infinity, so it stops at `critical` standard errors, which holds for all candidates at once. Selection
    only ever inflates a gap, so the far end is the usual one.
    """
    plain = float(ndtri(0.975))
    steps = np.linspace(plain, max(critical, plain), 200)
    tails = ndtr(-steps) / ndtr(excess - steps)
    near = float(steps[np.argmax(tails <= 0.025)] if tails[-1] <= 0.025 else steps[-1])
    far = float(stdtrit(gap.freedom, 0.975))
    reach = gap.error * (near + far - plain), gap.error * far
    down, up = reach if gap.value > 0 else reach[::-1]
    return max(gap.value - down, -1.0), min(gap.value + up, 1.0)
