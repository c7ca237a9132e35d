"""Westfall–Young max-T: each statistic is judged against the largest that permuted scores give to any candidate."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from biaslens.core.vectors import centred, codes, sums_by, unit
from biaslens.discover.propose.candidates import ANY_CLASS, LARGE, MAX_SHARE, MIN_SIZE
from biaslens.discover.propose.memberships import Memberships
from biaslens.discover.test.observations import ACROSS, Observations
from biaslens.discover.test.saddlepoint import Saddlepoint

_RANK_WEIGHT = 0.4
_DRAWS = 999


@dataclass(frozen=True)
class Pick:
    """A candidate that passed, in one class or across them."""

    candidate: int
    scope: int
    z: float
    critical: float
    p_value: float


@dataclass(frozen=True)
class Outcome:
    """Statistics of every candidate in every class and across them, and the maxima that chance gave."""

    z: np.ndarray  # (candidates, classes + 1); zero where untestable, negative where the members score low
    bonus: np.ndarray  # added to a candidate's statistic: a weighting of the hypotheses, fixed before any score is seen
    maxima: np.ndarray  # ascending
    alpha: float

    @property
    def critical(self) -> np.ndarray:
        """The size that each candidate's statistic must exceed."""
        allowed = max(int(self.alpha * (len(self.maxima) + 1)), 1)
        return self.maxima[-allowed] - self.bonus + 1e-4

    @property
    def passed(self) -> np.ndarray:
        return (np.abs(self.z) > self.critical[:, None]) & (self.z != 0)

    def p_value(self, candidate: int, scope: int) -> float:
        reached = abs(self.z[candidate, scope]) + self.bonus[candidate] - 1e-4
        return float(np.sum(self.maxima >= reached) + 1) / (len(self.maxima) + 1)

    def pick(self, candidate: int, scope: int) -> Pick:
        z = float(self.z[candidate, scope])
        critical = float(self.critical[candidate])
        return Pick(candidate, scope, z, critical, self.p_value(candidate, scope))


def ranks(values: np.ndarray, strata: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The share of its stratum that lies below each value, less a half. Ties share their ranks."""
    tie = codes(strata, values)
    mass = np.bincount(tie, weights)
    totals = np.bincount(strata, weights)
    below = (np.cumsum(mass) - mass / 2)[tie] - (np.cumsum(totals) - totals)[strata]
    return (below / totals[strata] - 0.5).round(9)


def testable(
    memberships: Memberships, home: np.ndarray, observations: Observations, any_share: np.ndarray | bool = False
) -> np.ndarray:
    """Where a candidate has enough independent images inside and outside: (candidates, classes + 1)."""
    [inner] = memberships.sums(observations.classes)
    sizes = np.bincount(observations.classes)[:, None]
    shares = np.vstack(
        [inner / np.maximum(sizes, 1), inner.sum(axis=0) / np.maximum(((inner > 0) * sizes).sum(axis=0), 1)]
    )
    if observations.groups is None:
        mixed = (inner > 0) & (inner < sizes)
        counts = [np.vstack([side, (side * mixed).sum(axis=0)]) for side in (inner, sizes - inner)]
    else:
        members = memberships.dense().T.astype(np.float32)
        scopes = [*(observations.classes == label for label in range(len(sizes))), slice(None)]
        counts = [
            np.array([_group_count(observations.groups[rows], side[rows]) for rows in scopes])
            for side in (members, 1 - members)
        ]
    allowed = ((np.minimum(*counts) >= MIN_SIZE) & ((shares <= MAX_SHARE) | any_share)).T
    allowed[:, ACROSS] &= (home == ANY_CLASS) & ((inner > 0).sum(axis=0) > 1) & observations.across
    return allowed


def _group_count(groups: np.ndarray, members: np.ndarray) -> np.ndarray:
    return (sums_by(groups, members) > 0).sum(axis=0) if len(groups) else np.zeros(members.shape[1], int)


def max_test(
    memberships: Memberships,
    allowed: np.ndarray,
    bonus: np.ndarray,
    observations: Observations,
    strata: np.ndarray,
    alpha: float,
    rng: np.random.Generator,
) -> Outcome:
    """Test candidates within strata: the classes, split further by the slices found so far.

    Independent images are permuted within their stratum. That is exact whatever the strata's variances, so a later
    step is as valid as the first. With groups, each group's contribution has its sign flipped instead. In a
    large sample, where permutations would take minutes, Bonferroni's bound on saddlepoint tail probabilities stands in.
    """
    draws = max(_DRAWS, round(20 / alpha) - 1)
    if observations.groups is None and len(strata) > LARGE:
        z = _by_saddlepoint(memberships, allowed, observations, strata)
        return Outcome(z, bonus, _union_bound(allowed.sum(axis=1), bonus, draws), alpha)
    test = _permuted if observations.groups is None else _flipped
    z = np.zeros(allowed.shape, np.float32)
    maxima = np.zeros(draws, np.float32)
    for scope, rows, table in test(
        _scopes(memberships.dense(), allowed, observations.classes), observations, strata, draws, rng
    ):
        z[rows, scope] = table[:, 0]
        np.maximum(maxima, (np.abs(table[:, 1:]) + bonus[rows, None]).max(axis=0), out=maxima)
    return Outcome(z, bonus, np.sort(maxima), alpha)


def _scores(observations: Observations, strata: np.ndarray) -> np.ndarray:
    """Probabilities show the slices that fall far; ranks, those that crowd against one."""
    return centred(observations.confidence, strata) + _RANK_WEIGHT * ranks(
        observations.confidence, strata, observations.weights
    )


def _by_saddlepoint(
    memberships: Memberships, allowed: np.ndarray, observations: Observations, strata: np.ndarray
) -> np.ndarray:
    scores = _scores(observations, strata)
    z = np.zeros(allowed.shape, np.float32)
    tails = Saddlepoint(scores, strata)
    inner, sums = memberships.sums(strata, scores)
    owners = np.full(len(inner), -2)
    owners[strata] = observations.classes
    for scope in np.flatnonzero(allowed.any(axis=0)):
        own = np.flatnonzero(owners >= 0 if scope == allowed.shape[1] - 1 else owners == scope)
        counts = inner[own].T
        totals = sums[own].sum(axis=0)
        spread = tails.spread(counts, own)
        z[:, scope] = allowed[:, scope] * (spread > 1e-6) * totals / np.maximum(spread, 1e-6)
        # Far out, the saddlepoint's grid ends and the normal approximation is enough.
        if (near := (np.abs(z[:, scope]) > 2) & (np.abs(z[:, scope]) < 100)).any():
            z[near, scope] = tails.normal(totals[near, None], counts[near], own)[:, 0]
    return z


def _union_bound(tests: np.ndarray, bonus: np.ndarray, draws: int) -> np.ndarray:
    """Stands in for the maxima of so many permutations: the quantiles of Bonferroni's bound on the largest."""
    bars = np.linspace(10, 0, 501)
    chances = 2 * ndtr(bonus - bars[:, None]) @ tests
    return np.interp(np.log(np.arange(draws, 0, -1) / (draws + 1)), np.log(chances + 1e-300), bars)


# A scope, the candidates tested there, its images, and their memberships as (images, candidates).
_Scope = tuple[int, np.ndarray, np.ndarray, np.ndarray]
# A scope, the candidates tested there, and their statistics: the observed one first, then one for each draw.
_Table = tuple[int, np.ndarray, np.ndarray]


def _scopes(members: np.ndarray, allowed: np.ndarray, classes: np.ndarray) -> Iterator[_Scope]:
    for scope in (*range(allowed.shape[1] - 1), ACROSS):
        if len(rows := np.flatnonzero(allowed[:, scope])):
            images = np.flatnonzero((classes == scope) | (scope == ACROSS))
            yield scope, rows, images, members[rows].T[images].astype(np.float32)


def _permuted(
    scopes: Iterator[_Scope], observations: Observations, strata: np.ndarray, draws: int, rng: np.random.Generator
) -> Iterator[_Table]:
    scores = _scores(observations, strata)
    tails = Saddlepoint(scores, strata)
    dealt = np.repeat(scores[:, None].astype(np.float32), draws + 1, axis=1)
    for stratum in np.unique(strata):
        dealt[strata == stratum, 1:] = rng.permuted(dealt[strata == stratum, 1:], axis=0)
    for scope, rows, images, dense in scopes:
        present, local = np.unique(strata[images], return_inverse=True)
        yield scope, rows, tails.normal(dense.T @ dealt[images], sums_by(local, dense).T, present)


def _flipped(
    scopes: Iterator[_Scope], observations: Observations, strata: np.ndarray, draws: int, rng: np.random.Generator
) -> Iterator[_Table]:
    assert observations.groups is not None
    weights = observations.weights
    # Flipping signs needs scores that are symmetric, as ranks are and probabilities are not.
    scores = (ranks(observations.confidence, strata, weights) * weights).astype(np.float32)
    signs = rng.choice(np.array([-1, 1], np.float32), (observations.groups.max() + 1, draws + 1))
    signs[:, 0] = 1
    for scope, rows, images, dense in scopes:
        present, local = np.unique(observations.groups[images], return_inverse=True)
        votes = sums_by(local, centred(dense, strata[images], weights[images]) * scores[images, None]).T
        votes[np.abs(votes) < 1e-6] = 0
        yield scope, rows, unit(votes) @ signs[present]
