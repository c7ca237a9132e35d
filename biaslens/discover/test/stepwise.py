"""Choose among the candidates that pass: take the best, hold it fixed, and test the others again."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from biaslens.core.stats import gap_estimate, interval_of
from biaslens.core.vectors import centred, codes, unit
from biaslens.discover.propose.candidates import MIN_SIZE, Candidates
from biaslens.discover.propose.coherence import COHERENT, DISTINCT, coherence
from biaslens.discover.propose.memberships import Memberships
from biaslens.discover.test.max_t import Outcome, Pick, null_maxima, statistics, testable
from biaslens.discover.test.observations import ACROSS, Observations

_MOST_STEPS = 12
_LARGE_SHARE = 0.45
_LESS_PREFERRED = 0.7
# Candidates of high prior weight are few and likelier to be real, so they get more of alpha: up to this many z.
_LARGEST_BONUS = 1.4
_LEAST_WEIGHT = 0.35
_FULL_WEIGHT = 1.05
_CLEAN = 0.6  # the separation from which a candidate is a cluster and not a cut
_SAME_ATTRIBUTE = 0.65  # the cosine between two groups' directions


class Selection:
    """The stepwise test of candidates over the observations. `known` marks the groups that the user supplied.

    Shapes are compared on the rows in `sample`, which `candidates.members` and `embeddings` describe.
    """

    def __init__(
        self,
        candidates: Candidates,
        memberships: Memberships,
        known: np.ndarray,
        observations: Observations,
        sample: np.ndarray,
        embeddings: np.ndarray,
        alpha: float,
        rng: np.random.Generator,
        maxima: np.ndarray | None = None,
    ) -> None:
        self._all = candidates
        self._observations = observations
        self._alpha = alpha
        self._memberships = memberships
        self._sampled = observations.take(sample)
        self._residual = centred(embeddings, self._sampled.blocks)
        bonus = np.interp(candidates.prior_weight, [_LEAST_WEIGHT, _FULL_WEIGHT], [0, _LARGEST_BONUS])
        self.bonus = np.where(candidates.worded, _LARGEST_BONUS, bonus).astype(np.float32)

        alike = coherence(candidates.members, self._residual, self._sampled.classes, observations.classes.max() + 1)
        plainly_one = (candidates.measured | (candidates.separation >= _CLEAN))[:, None]
        self.allowed = testable(memberships, candidates.home, observations, known) & (plainly_one | (alike >= COHERENT))
        self.vague = ~plainly_one & (alike < DISTINCT)

        inner = memberships.sums(observations.classes)[0].T
        sizes = np.maximum(np.bincount(observations.classes), 1)
        shares = np.c_[inner / sizes, inner.sum(axis=1) / sizes.sum()]
        # The largest statistic alone favours unions and complements of real slices, which are large and less clean.
        self._preference = candidates.prior_weight[:, None] * np.where(
            self.vague | (shares > _LARGE_SHARE), _LESS_PREFERRED, 1
        )
        self.strata = observations.blocks
        if maxima is None:
            maxima = null_maxima(memberships, self.allowed, self.bonus, observations, self.strata, alpha, rng)
        self.maxima = maxima
        self.first = self._test(self.allowed)

    def picks(self) -> Iterator[Pick]:
        """Each step takes the best slice across classes, or the best of each class, as classes do not interact."""
        outcome = self.first
        allowed = self.allowed.copy()
        for _ in range(_MOST_STEPS):
            # A slice must also differ from its whole class, as that is the gap which is reported.
            passed = outcome.passed & (np.sign(outcome.z) * self.first.z > 2)
            if not passed.any():
                return
            merit = passed * np.abs(outcome.z) * self._preference
            taken = False
            while merit.any():
                candidate, scope = self._best(outcome, merit)
                if scope == ACROSS and taken:
                    break
                if not self._has_a_gap(outcome.pick(candidate, scope)):
                    merit[candidate, scope] = 0
                    allowed[candidate, scope] = False
                    continue
                yield outcome.pick(candidate, scope)
                self.strata = codes(
                    self.strata, (self._memberships.of(candidate) & self._observations.within(scope)).astype(int)
                )
                allowed[candidate, [scope, ACROSS]] = False
                if scope == ACROSS:
                    break
                merit[:, [scope, ACROSS]] = 0
                taken = True
            outcome = self._test(allowed)

    def _has_a_gap(self, pick: Pick) -> bool:
        observations = self._observations
        members = self._memberships.of(pick.candidate) & observations.within(pick.scope)
        gap = gap_estimate(observations.confidence, members, observations.blocks, observations.units)
        return gap is not None and interval_of(gap, pick.z, pick.critical) is not None

    def _test(self, allowed: np.ndarray) -> Outcome:
        z = statistics(self._memberships, allowed, self._observations, self.strata)
        return Outcome(z, self.bonus, self.maxima, self._alpha)

    def _best(self, outcome: Outcome, merit: np.ndarray) -> tuple[int, int]:
        candidate, scope = (int(index) for index in np.unravel_index(np.argmax(merit), merit.shape))
        scope = ACROSS if scope == merit.shape[1] - 1 else scope
        rivals = merit[:, scope] * (outcome.z[:, scope] * outcome.z[candidate, scope] > 0)
        while self._all.names[candidate] is None and (part := self._part(candidate, scope, rivals)) is not None:
            candidate = part
        alone = np.flatnonzero(merit[candidate, :ACROSS])
        if merit[candidate, ACROSS] and (not len(alone) or self._holds_across(outcome, candidate, alone)):
            return candidate, ACROSS
        return candidate, scope if scope != ACROSS else int(alone[np.argmax(merit[candidate, alone])])

    def _part(self, candidate: int, scope: int, merit: np.ndarray) -> int | None:
        """If the candidate joins two different clusters, as in "cartoons or sketches", the best one that passed."""
        images = self._sampled.within(scope)
        whole = self._all.members[candidate, images]
        points = self._residual[images]
        clusters = self._all.members[self._all.separation >= _CLEAN][:, images]
        # The members of a cut through a pixel measure are known to share something, even if the encoder is blind to it.
        slack = 0 if self._all.measured[candidate] else 0.15
        clean = self._all.separation >= max(self._all.separation[candidate] - slack, _CLEAN)
        for part in sorted(np.flatnonzero(clean & (merit > 0)), key=lambda row: -merit[row]):
            members = self._all.members[part, images]
            shared = (members & whole).sum()
            others = whole & ~members
            if not max(0.9 * members.sum(), 0.15 * whole.sum(), 2 * MIN_SIZE) <= shared <= 0.85 * whole.sum():
                continue
            siblings = clusters[(clusters & members).sum(axis=1) <= 0.1 * shared]
            if not ((siblings & others).sum(axis=1) >= 0.4 * others.sum()).any():
                continue
            one, other = (_what_sets_apart(points[rows], points[~whole]) for rows in (members & whole, others))
            if one @ other < _SAME_ATTRIBUTE:
                return int(part)
        return None

    def _holds_across(self, outcome: Outcome, candidate: int, alone: np.ndarray) -> bool:
        """Whether a candidate that passes both across classes and in the classes `alone` is one finding."""
        z = outcome.z[candidate] * np.sign(outcome.z[candidate, ACROSS])
        if (z[alone] < 0).any():
            return False
        # Where classes are too small to pass alone, the few that do are the lucky ones and not a kind of their own.
        others = np.setdiff1d(np.flatnonzero(self.allowed[candidate, :ACROSS]), alone)
        if len(others) > 2 * len(alone) and z[others].sum() > outcome.critical[candidate] * np.sqrt(len(others)):
            return True
        return self._one_gap_fits(candidate)

    def _one_gap_fits(self, candidate: int) -> bool:
        """Cochran's Q over the classes' gaps."""
        classes = self._observations.classes
        values = self._observations.confidence
        members = self._memberships.of(candidate)
        inner = np.bincount(classes, members)
        outer = np.bincount(classes, ~members)
        if (mixed := (inner > 0) & (outer > 0)).sum() < 2:
            return False
        inner = inner[mixed]
        outer = outer[mixed]
        gaps = (
            np.bincount(classes, values * members)[mixed] / inner
            - np.bincount(classes, values * ~members)[mixed] / outer
        )
        variances = np.bincount(classes, np.square(centred(values, classes)))[mixed] / (inner + outer)
        precisions = 1 / np.maximum(variances, 1e-9) / (1 / inner + 1 / outer)
        deviations = gaps - np.average(gaps, weights=precisions)
        return bool(chdtrc(len(gaps) - 1, deviations**2 @ precisions) > 0.1)


def _what_sets_apart(group: np.ndarray, outsiders: np.ndarray) -> np.ndarray:
    """The direction to a group from the outsiders most like it: dark cats differ from other cats in being dark."""
    group = group[:: len(group) // 200 + 1]
    alike = np.argsort(np.square(outsiders).sum(axis=1) - 2 * group @ outsiders.T, axis=1)[:, :5]
    return unit(group.mean(axis=0) - outsiders[alike].mean(axis=(0, 1)))
