"""Statistics of sets of rows against the rest of their strata, on the normal scale.

Both tests have the same three members:

- `z`: each set's statistic, negative where its members score low.
- `evidence`: the independent observations on the smaller side of each set.
- `null(count, rng)`: (sets, count) statistics, where the scores have nothing to do with the sets.
"""

import numpy as np

from biaslens.core.response import ranks
from biaslens.core.vectors import centred, codes, sums_by, unit
from biaslens.discover.test.max_t import sign_flips


class Permuted:
    """A permutation test within strata, for independent rows."""

    def __init__(self, members: np.ndarray, scores: np.ndarray, strata: np.ndarray) -> None:
        self._members, self._strata = members, strata
        self._scores = scores = centred(scores, strata)
        sizes = np.bincount(strata)
        inside = sums_by(strata, members.T).T
        share = inside / sizes
        variance = (inside * (1 - share)) @ (np.bincount(strata, scores**2) / np.maximum(sizes - 1, 1))
        third = (inside * (1 - share) * (1 - 2 * share)) @ (np.bincount(strata, scores**3) / sizes)
        self.spread = np.sqrt(np.maximum(variance, 1e-6)).astype(np.float32)
        self._skew = (third / self.spread**3).astype(np.float32)[:, None]
        self.evidence = np.minimum((inside * (share < 1)).sum(axis=1), ((sizes - inside) * (share > 0)).sum(axis=1))
        self.z = self._statistics(scores[:, None])[:, 0]

    def null(self, count: int, rng: np.random.Generator) -> np.ndarray:
        scores = np.empty((count, len(self._scores)), np.float32)
        for rows in np.split(np.argsort(self._strata, kind="stable"), np.cumsum(np.bincount(self._strata))[:-1]):
            scores[:, rows] = rng.permuted(np.tile(self._scores[rows], (count, 1)), axis=1)
        return self._statistics(scores.T)

    def _statistics(self, scores: np.ndarray) -> np.ndarray:
        """Each set's standardised sum of each column of scores, with its skew taken out.

        In the scores' long tail, small sets would reach far by chance and set the critical value for all. That tail
        gets Wilson and Hilferty's cube root, and the short one Cornish and Fisher's first term. The permutations
        decide what passes, so an error here costs only power.
        """
        z = self._members.astype(np.float32) @ scores / self.spread[:, None]
        tilt = self._skew * z
        root = np.cbrt(1 + np.maximum(tilt, 0) / 2)
        return z * (3 / (1 + root + root * root) - np.clip(tilt / 6, -0.5, 0)) + self._skew / 6


class Flipped:
    """A sign-flip test, in which each group has one vote in a stratum. It needs symmetric scores, so it uses ranks."""

    def __init__(self, members: np.ndarray, scores: np.ndarray, strata: np.ndarray, groups: np.ndarray) -> None:
        cells = codes(groups, strata)
        weights = (1 / np.bincount(cells)[cells]).astype(np.float32)
        scores = (ranks(scores, strata, weights) * weights).astype(np.float32)
        dense = members.T.astype(np.float32)
        votes = sums_by(groups, centred(dense, strata, weights) * scores[:, None]).T
        self._votes = unit(votes * (np.abs(votes) > 1e-6))
        inside = sums_by(groups, dense)
        self.evidence = np.minimum((inside > 0).sum(axis=0), (inside < np.bincount(groups)[:, None]).sum(axis=0))
        self.z = self._votes.sum(axis=1)

    def null(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._votes @ sign_flips(self._votes.shape[1], count, rng)
