"""Estimates with intervals. Errors are cluster-robust: images that share a unit, such as a patient, count once."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from biaslens.core.types import Figure, Interval
from biaslens.core.vectors import codes

_LEAST_GAP = 0.005  # anything smaller would be shown as 0.00


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # the standard error
    freedom: float  # degrees of freedom

    def interval(self, alpha: float = 0.05, low: float = -1.0, high: float = 1.0) -> Interval:
        reach = self.error * float(stdtrit(self.freedom, 1 - alpha / 2))
        return max(self.value - reach, low), min(self.value + reach, high)


def effective_count(units: np.ndarray) -> float:
    """Kish's effective sample size: how many equal units these uneven ones are worth."""
    sizes = np.bincount(codes(units)).astype(float)
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def mean_estimate(values: np.ndarray, units: np.ndarray) -> Estimate | None:
    """The mean, with a cluster-robust (jackknife) standard error. None for a single unit."""
    index = codes(units)
    if index.max() == 0:
        return None
    sizes = np.bincount(index)
    mean = float(values.mean())
    influence = np.bincount(index, values - mean) / (len(values) - sizes)
    error = np.sqrt(np.square(influence).sum() * (1 - 1 / len(sizes)))
    return Estimate(mean, float(error), max(effective_count(units) - 1, 1))


def rate_interval(hits: np.ndarray, units: np.ndarray) -> Interval:
    """Wilson's 95% interval for a share, at the sample size that the units leave."""
    rate = float(hits.mean())
    count = effective_count(units)
    if (estimate := mean_estimate(hits.astype(float), units)) and estimate.error > 0:
        count = float(np.clip(rate * (1 - rate) / estimate.error**2, count, len(hits)))
    return wilson(rate, count)


def wilson(rate: float, count: float) -> Interval:
    z = float(ndtri(0.975))
    reach = z * np.sqrt(rate * (1 - rate) / count + z**2 / (4 * count**2))
    low, high = (rate + z**2 / (2 * count) + np.array([-reach, reach])) / (1 + z**2 / count)
    return float(np.clip(low, 0, rate)), float(np.clip(high, rate, 1))


def figure(values: np.ndarray, units: np.ndarray | None = None, low: float = -1.0, high: float = 1.0) -> Figure:
    """A share, for booleans, or else a mean that lies between `low` and `high`."""
    units = np.arange(len(values)) if units is None else units
    if values.dtype == bool:
        return Figure(float(values.mean()), rate_interval(values, units), len(values))
    estimate = mean_estimate(values.astype(float), units)
    return Figure(float(values.mean()), estimate.interval(low=low, high=high) if estimate else None, len(values))


def placements(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of `others` below each value, ties counting a half. Their mean is the area under the ROC curve."""
    others = np.sort(others)
    return (np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")) / (2 * len(others))


def auroc(scores: np.ndarray, positive: np.ndarray, units: np.ndarray) -> Figure | None:
    """The area under the ROC curve, or None without both kinds.

    DeLong's error, by unit, goes into Wilson's interval, which stays inside 0 to 1 and has a width even at 1.
    """
    if positive.all() or not positive.any():
        return None
    sides = [(placements(scores[side], scores[~side]), units[side]) for side in (positive, ~positive)]
    area = float(sides[0][0].mean())
    least = min(effective_count(own) for _, own in sides)
    variance = sum(estimate.error**2 for side in sides if (estimate := mean_estimate(*side)))
    return Figure(area, wilson(area, max(area * (1 - area) / variance, least) if variance else least), len(scores))


def gap_estimate(values: np.ndarray, members: np.ndarray, classes: np.ndarray, units: np.ndarray) -> Estimate | None:
    """The members' mean less that of the rest of their classes. None where no class has both."""
    width = classes.max() + 1
    inner = np.bincount(classes, members, width)
    outer = np.bincount(classes, ~members, width)
    inner *= outer > 0
    if not inner.any():
        return None
    rows = inner[classes] > 0
    values = values[rows]
    members = members[rows]
    classes = classes[rows]
    index = codes(units[rows])
    outer = np.maximum(outer, 1)
    deviation = values - (np.bincount(classes, values * ~members, width) / outer)[classes]
    gap = float(deviation[members].mean())
    # Each image's influence on the gap, enlarged by its unit's leverage as leaving the unit out would show it.
    cell = codes(index, np.where(members, 0, classes + 1))
    leverage = np.bincount(cell)[cell] / np.where(members, inner.sum(), outer[classes])
    weights = np.where(members, 1, -(inner / outer)[classes]) / inner.sum()
    influence = weights * (deviation - gap * members) / np.maximum(1 - leverage, 0.1)
    freedom = min(effective_count(index[members]), effective_count(index[~members])) - 1
    return Estimate(gap, float(np.sqrt(np.square(np.bincount(index, influence)).sum())), max(freedom, 1))


def interval_after_selection(gap: Estimate, excess: float, critical: float) -> Interval:
    """Selective inference: a 95% interval for a gap reported only because its statistic passed `critical` by `excess`.

    The end nearer to zero is that of a normal estimate truncated at the critical value. Just past it that end runs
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


def interval_of(gap: Estimate, z: float, critical: float) -> Interval | None:
    """The interval of a gap that passed its test. That settles its sign, so it stops short of zero.

    None if even the ordinary interval reaches zero: ranks can differ where the probabilities hardly do.
    """
    if np.min(np.sign(z) * np.array(gap.interval())) < _LEAST_GAP:
        return None
    low, high = interval_after_selection(gap, abs(z) - critical, critical)
    return (low, min(high, -_LEAST_GAP)) if z < 0 else (max(low, _LEAST_GAP), high)
