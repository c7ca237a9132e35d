"""Put sums of skewed, bounded scores on the normal scale, by the saddlepoint approximation.

A classifier's probabilities pile up near one with a long tail below. Divided by its standard deviation alone, a small
slice reaches -5 by chance and never +2, so it would set the bar for every other slice and could not itself be found
high. Here each sum becomes the normal quantile of its own tail probability. The permutations still decide what passes:
the approximation affects power only.
"""

import numpy as np

# Exponential tilts, in standard deviations of the sum and of one score, spaced to reach far into the tails.
_SUM_TILTS = np.sinh(np.linspace(-5.5, 5.5, 45))
_SCORE_TILTS = np.sinh(np.linspace(-6, 6, 241)) / 4
_BINS = 256


class Saddlepoint:
    """The cumulant generating function of each stratum's scores."""

    def __init__(self, scores: np.ndarray, strata: np.ndarray) -> None:
        self._sizes = np.bincount(strata)
        self._variances = np.bincount(strata, np.square(scores)) / np.maximum(self._sizes, 1)
        self._curves = {}
        by_stratum = np.split(scores[np.argsort(strata, kind="stable")], np.cumsum(self._sizes))
        for stratum in np.flatnonzero(self._variances > 1e-12):
            values, shares = _binned(by_stratum[stratum] / np.sqrt(self._variances[stratum]))
            exponents = np.outer(_SCORE_TILTS, values)
            tops = exponents.max(axis=1)
            tilted = np.exp(exponents - tops[:, None]) * shares
            means = tilted @ values / tilted.sum(axis=1)
            self._curves[stratum] = means, np.maximum(_SCORE_TILTS * means - tops - np.log(tilted.sum(axis=1)), 0)

    def spread(self, inner: np.ndarray, strata: np.ndarray) -> np.ndarray:
        """The standard deviation of each candidate's sum."""
        return np.sqrt((inner * (1 - inner / self._sizes[strata])) @ self._variances[strata])

    def normal(self, sums: np.ndarray, inner: np.ndarray, strata: np.ndarray) -> np.ndarray:
        """Convert a row of sums for each candidate, whose members number `inner` in each of `strata`."""
        sizes = self._sizes[strata]
        variances = self._variances[strata]
        tilts = _SUM_TILTS / np.maximum(self.spread(inner, strata), 1e-9)[:, None]
        reached = np.zeros_like(tilts)
        surprise = np.zeros_like(tilts)
        for stratum, count, size, variance in zip(strata, inner.T, sizes, variances, strict=True):
            if stratum in self._curves and (rows := (count > 0) & (count < size)).any():
                means, rates = self._curves[stratum]
                count = count[rows, None]
                # The sum is a contrast: members weigh 1 - share, and the others -share.
                for images, weight in ((count, 1 - count / size), (size - count, -count / size)):
                    scale = weight * np.sqrt(variance)
                    reached[rows] += images * scale * np.interp(tilts[rows] * scale, _SCORE_TILTS, means)
                    surprise[rows] += images * np.interp(tilts[rows] * scale, _SCORE_TILTS, rates)
        quantiles = np.sign(_SUM_TILTS) * np.sqrt(2 * surprise)
        return np.array([np.interp(*row) for row in zip(sums, reached, quantiles, strict=True)], dtype=np.float32)


def _binned(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values and their shares; many values are pooled in narrow bins."""
    if len(values) <= 4 * _BINS:
        return values, np.full(len(values), 1 / len(values))
    bins = ((values - values.min()) / np.ptp(values) * _BINS).astype(int)
    counts = np.bincount(bins)
    return np.bincount(bins, values)[counts > 0] / counts[counts > 0], counts[counts > 0] / len(values)
