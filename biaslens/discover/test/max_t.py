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

_RANK_WEIGHTS = {-1: 0.15, 1: 0.4}  # by the sign of the gap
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
        [inside] = memberships.sums(observations.blocks)
        outside = np.bincount(observations.blocks)[:, None] - inside
        mixed = (inside > 0) & (outside > 0)
        owners = observations.classes[np.unique(observations.blocks, return_index=True)[1]]
        by_class = [sums_by(owners, side * mixed) for side in (inside, outside)]
        counts = [np.vstack([side, side.sum(axis=0)]) for side in by_class]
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


def statistics(
    memberships: Memberships, allowed: np.ndarray, observations: Observations, strata: np.ndarray
) -> np.ndarray:
    """Each candidate's statistic on the normal scale, within strata: the blocks, split by the slices found so far."""
    if observations.groups is None:
        low, high = (one_sided(memberships, allowed, observations, strata, sign) for sign in (-1, 1))
        return np.where(-low > high, low, high)
    z = np.zeros(allowed.shape, np.float32)
    for scope, rows, images, dense in _scopes(memberships, allowed, observations.classes):
        z[rows, scope] = _votes(dense, images, observations, strata)[0].sum(axis=1)
    return z


def null_maxima(
    memberships: Memberships,
    allowed: np.ndarray,
    bonus: np.ndarray,
    observations: Observations,
    strata: np.ndarray,
    alpha: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """The largest statistic of the whole search in each of many draws where the scores mean nothing, ascending.

    Independent images are permuted within their stratum. With groups, each group's contribution has its sign flipped
    instead. In a large sample, where permutations would take minutes, Bonferroni's bound stands in.
    """
    draws = max(_DRAWS, round(20 / alpha) - 1)
    if observations.groups is None and len(strata) > LARGE:
        return _union_bound(allowed.sum(axis=1), bonus, draws)
    test = _permuted if observations.groups is None else _flipped
    maxima = np.zeros(draws, np.float32)
    for rows, table in test(_scopes(memberships, allowed, observations.classes), observations, strata, draws, rng):
        np.maximum(maxima, (np.abs(table) + bonus[rows, None]).max(axis=0), out=maxima)
    return np.sort(maxima)


def _scores(observations: Observations, strata: np.ndarray, sign: int) -> np.ndarray:
    """Probabilities show the slices that fall far. Those that are high crowd against one, where ranks show more."""
    scores = centred(observations.confidence, strata)
    return scores + _RANK_WEIGHTS[sign] * ranks(observations.confidence, strata, observations.weights)


def one_sided(
    memberships: Memberships, allowed: np.ndarray, observations: Observations, strata: np.ndarray, sign: int
) -> np.ndarray:
    """The statistics of independent images, by the saddlepoint approximation. Zero where they have the other sign."""
    scores = _scores(observations, strata, sign)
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
        if (near := (sign * z[:, scope] > 2) & (np.abs(z[:, scope]) < 100)).any():
            z[near, scope] = tails.normal(totals[near, None], counts[near], own)[:, 0]
    return z * (sign * z > 0)


def _union_bound(tests: np.ndarray, bonus: np.ndarray, draws: int) -> np.ndarray:
    """Stands in for the maxima of so many permutations: the quantiles of Bonferroni's bound on the largest."""
    bars = np.linspace(10, 0, 501)
    chances = 2 * ndtr(bonus - bars[:, None]) @ tests
    return np.interp(np.log(np.arange(draws, 0, -1) / (draws + 1)), np.log(chances + 1e-300), bars)


# A scope, the candidates tested there, its images, and their memberships as (images, candidates).
_Scope = tuple[int, np.ndarray, np.ndarray, np.ndarray]
# The candidates tested in a scope, and their statistics in each draw.
_Table = tuple[np.ndarray, np.ndarray]


def _scopes(memberships: Memberships, allowed: np.ndarray, classes: np.ndarray) -> Iterator[_Scope]:
    for scope in (*range(allowed.shape[1] - 1), ACROSS):
        if len(rows := np.flatnonzero(allowed[:, scope])):
            images = np.flatnonzero((classes == scope) | (scope == ACROSS))
            yield scope, rows, images, memberships.dense(images).T[:, rows].astype(np.float32)


def _permuted(
    scopes: Iterator[_Scope], observations: Observations, strata: np.ndarray, draws: int, rng: np.random.Generator
) -> Iterator[_Table]:
    orders = np.repeat(np.arange(len(strata))[:, None], draws, axis=1)
    for stratum in np.unique(strata):
        orders[strata == stratum] = rng.permuted(orders[strata == stratum], axis=0)
    sides = {sign: _scores(observations, strata, sign) for sign in (-1, 1)}
    tails = {sign: Saddlepoint(scores, strata) for sign, scores in sides.items()}
    for _, rows, images, dense in scopes:
        present, local = np.unique(strata[images], return_inverse=True)
        counts = sums_by(local, dense).T
        for sign, scores in sides.items():
            z = tails[sign].normal(dense.T @ scores.astype(np.float32)[orders[images]], counts, present)
            yield rows, np.maximum(sign * z, 0)


def _flipped(
    scopes: Iterator[_Scope], observations: Observations, strata: np.ndarray, draws: int, rng: np.random.Generator
) -> Iterator[_Table]:
    signs = rng.choice(np.array([-1, 1], np.float32), (np.max(np.asarray(observations.groups)) + 1, draws))
    for _, rows, images, dense in scopes:
        votes, groups = _votes(dense, images, observations, strata)
        yield rows, votes @ signs[groups]


def _votes(
    dense: np.ndarray, images: np.ndarray, observations: Observations, strata: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's contribution to each candidate's statistic, and the groups."""
    weights = observations.weights
    # Flipping signs needs scores that are symmetric, as ranks are and probabilities are not.
    scores = (ranks(observations.confidence, strata, weights) * weights).astype(np.float32)
    groups, local = np.unique(np.asarray(observations.groups)[images], return_inverse=True)
    votes = sums_by(local, centred(dense, strata[images], weights[images]) * scores[images, None]).T
    votes[np.abs(votes) < 1e-6] = 0
    return unit(votes), groups
