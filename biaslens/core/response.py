"""A model's scores on the scale on which slices are tested."""

import numpy as np

from biaslens.core.vectors import centred, codes


def ranks(values: np.ndarray, strata: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The share of its stratum that lies below each value, less a half. Ties share their ranks."""
    tie = codes(strata, values)
    mass = np.bincount(tie, weights)
    totals = np.bincount(strata, weights)
    below = (np.cumsum(mass) - mass / 2)[tie] - (np.cumsum(totals) - totals)[strata]
    return (below / totals[strata] - 0.5).round(9)


def response(confidence: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """The scores that are tested: probability plus rank, standardised in each stratum.

    Probabilities show the sets that fall far. High ones crowd against one, where ranks show more.
    """

    def standardised(values: np.ndarray) -> np.ndarray:
        values = centred(values, strata)
        return values / np.maximum(np.sqrt(np.bincount(strata, values**2) / np.bincount(strata)), 1e-6)[strata]

    return standardised(standardised(confidence) + standardised(ranks(confidence, strata))).astype(np.float32)
