"""Choose among the candidates that pass: the splits that each add to the others, and the distinct things in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from biaslens.core.stats import interval_of, rate_interval
from biaslens.core.types import Interval
from biaslens.core.vectors import centred, codes, unit
from biaslens.discover.propose.candidates import CLEAREST, THING, Material
from biaslens.discover.test.contrasts import Permuted
from biaslens.discover.test.max_t import MaxT
from biaslens.discover.test.scopes import ACROSS, Candidate, Scope
from biaslens.inputs.captions import Caption

_SEPARATION_WEIGHT = 3  # in the choice among candidates, against its weight in the test
_LARGEST_PART = 0.7  # of the whole
_SAME_DIRECTION = 0.8  # the cosine from which a part differs from its class as the rest of the whole does
_SMALL_CLASS = 50
_ALIKE = 0.1  # the p-value from which one gap fits all classes


@dataclass(eq=False)
class Finding:
    label: int
    members: np.ndarray  # a mask of all rows
    gap: float
    ci: Interval
    p_value: float
    candidate: Candidate
    is_split: bool  # chosen for what it adds to the earlier ones. Otherwise it is a part, or the rest of a sure one
    other_side: "Finding | None" = None
    name: Caption | None = None  # that it was proposed under
    parent: "Finding | None" = None

    @cached_property
    def size(self) -> int:
        return int(self.members.sum())

    @property
    def known(self) -> bool:
        return self.candidate.source.kind == "known"


class Selection:
    def __init__(self, material: Material) -> None:
        self._material = material
        self._records = material.records
        self.findings: list[Finding] = []

    def choose(self, scopes: Sequence[Scope], test: MaxT, alpha: float, share: float) -> None:
        """Forward selection: take the best, hold it fixed, and test the others again. Then list the parts.

        The family has this `share` of alpha.
        """
        bar = test.bar(alpha * share)
        passing = [scope.take(np.abs(scope.plain.z) + scope.bonus > bar) for scope in scopes]
        rivals = [_Rivals(self._material, scope, bar) for scope in passing if scope.candidates]

        def measured(among: _Rivals, index: int, *, is_split: bool = False, rest: bool = False) -> Finding | None:
            """Over all rows, and not only those that were tested. None if its interval reaches zero."""
            records, scope = self._records, among.scope
            candidate, z, bonus = scope.candidates[index], float(scope.plain.z[index]), float(scope.bonus[index])
            rows = np.flatnonzero((records.classes == scope.label) | (scope.label == ACROSS))
            members = np.zeros(len(records), bool)
            members[rows] = candidate.among(rows)
            if rest:  # it is the same test. Blocks with only a stray member are no part of it
                counts = np.bincount(records.blocks, members)
                members = ~members & (counts > counts.max() / 10)[records.blocks]
            gap = records.gap_in_blocks(records.confidence, members, rows)
            if gap is None or not (ci := interval_of(gap, -z if rest else z, bar - bonus)):
                return None
            p_value = float(test.p_values(np.array(abs(z) + bonus))) / share
            name = None if rest else candidate.name
            return Finding(scope.label, members, gap.value, ci, p_value, candidate, is_split, name=name)

        def hold(found: Finding) -> None:
            for each in rivals:
                if each.scope.label == found.label or ACROSS in (each.scope.label, found.label):
                    each.hold(found)

        for earlier in self.findings:
            hold(earlier)
        while rivals and (among := max(rivals, key=lambda each: each.merit.max())).merit.any():
            index = among.best()
            among.open[index] = False
            among.merit[index] = 0
            if found := measured(among, index, is_split=True):
                # If the first split of a class is a sure one, the errors are in what it leaves out.
                is_first = found.gap > 0 and not found.known and not among.holds_any
                weak = measured(among, index, rest=True) if is_first else None
                sides = [found]
                if weak and self._errs_more(weak, found):
                    weak.other_side = found
                    sides.append(weak)
                for each in sides:
                    self.findings.append(each)
                    hold(each)
        for among in rivals:
            for index in among.parts():
                if self._is_new(among, index) and (found := measured(among, index)):
                    self.findings.append(found)
        for found in self.findings:
            own = (each for each in rivals if each.scope.label == found.label and found.is_split and found.gap < 0)
            for among in own:
                if not found.other_side and (sure := among.mirror(found)) is not None:
                    found.other_side = measured(among, sure)

    def _errs_more(self, weak: Finding, sure: Finding) -> bool:
        records = self._records
        right = records.confidence > 0.5 if records.correct is None else records.correct
        sides = (records.in_pool(each.members) for each in (weak, sure))
        ours, theirs = (rate_interval(right[rows], records.independent[rows]) for rows in sides)
        return ours[1] < theirs[0]

    def _is_new(self, among: "_Rivals", index: int) -> bool:
        """Whether a part mostly misses the other parts, and is no other cut of a broader or narrower finding."""
        scope = among.scope
        members = scope.members[index]
        is_plain = scope.candidates[index].source.kind == "cluster" and scope.separation[index] >= CLEAREST
        for found in self.findings:
            if found.label in (scope.label, ACROSS) and found.gap * scope.plain.z[index] > 0:
                theirs = found.members[scope.rows]
                shared, sizes = np.sum(members & theirs), (members.sum(), theirs.sum())
                may_nest = found.is_split or found.other_side is not None or is_plain
                if shared > min(sizes) / 2 and not (may_nest and shared <= _LARGEST_PART * max(sizes)):
                    return False
        return True


class _Rivals:
    """The candidates of one scope that passed, and how they stand given the findings so far."""

    def __init__(self, material: Material, scope: Scope, bar: float) -> None:
        self._material, self.scope, self._bar = material, scope, bar
        self._dense = scope.members.astype(np.float32)
        self._sizes = self._dense.sum(axis=1)
        self._signs = np.sign(scope.plain.z)
        self._measures, self._known = scope.is_of_kind("measure"), scope.is_of_kind("known")
        self._things = scope.is_of_kind("cluster") & (scope.separation >= THING)
        self._strata = scope.blocks
        self._eligible = self._hold_across() if scope.label == ACROSS else np.ones(len(self._dense), bool)
        self._parts = np.zeros(len(self._dense), bool)
        self.open = self._eligible.copy()
        self.holds_any = False
        self._retest()

    def _retest(self) -> None:
        """The largest statistic alone favours unions of real slices, which are less well separated."""
        z = self._signs * self.scope.contrasts(self.scope.members, self._strata).z
        self._adds = (z > 0) & (z + self.scope.bonus > self._bar)
        # Of the two sides of a split, the weak one leads; and the user's weak group before a cluster that is like it.
        preference = _SEPARATION_WEIGHT * self.scope.bonus - self._signs / 100
        self.merit = self.open * self._adds * (z + preference) * (1 + self._known * (self._signs < 0))

    def best(self) -> int:
        """A pixel measure gives way if the things that go with it account for the gap better."""
        index = int(self.merit.argmax())
        inside = self._dense @ self._dense[index] > self._sizes / 2
        things = np.flatnonzero(self._things & inside & (self._signs == self._signs[index]) & (self.merit > 0))
        if not self._measures[index] or not len(things):
            return index

        def strength(members: np.ndarray) -> float:
            return float(self._signs[index] * self.scope.contrasts(members[None], self._strata).z[0])

        things = things[np.argsort(-self.merit[things], kind="stable")]
        union = self.scope.members[things[0]]
        for members in self.scope.members[things[1:]]:
            union = max(union, union | members, key=strength)
        return int(things[0]) if strength(union) > strength(self.scope.members[index]) else index

    def hold(self, found: Finding) -> None:
        """What lies mostly in a finding, or overlaps much of it, is no longer one. It may be a part."""
        if not self.open.any() and found.label not in (self.scope.label, ACROSS):
            return
        whole = found.members[self.scope.rows]
        self.holds_any |= found.label == self.scope.label
        self._strata = codes(self._strata, whole.astype(int))
        shared = self._dense @ whole.astype(np.float32)
        same_way = self._signs * found.gap > 0
        inside = same_way & (shared > self._sizes / 2)
        if not found.known:  # a column that only goes with a slice must not hide it
            self.open &= ~(inside | (same_way & (4 * shared > self._sizes + whole.sum())))
        self._retest()
        parts = inside & self._eligible & (shared <= _LARGEST_PART * whole.sum())
        parts &= self._things | (self._adds & ~(self._measures & (found.candidate.source.kind == "measure")))
        if found.label in (self.scope.label, ACROSS) and (parts := np.flatnonzero(parts)).size:
            self._parts[parts] |= self._differ_from_the_rest(parts, whole) | self._known[parts]

    def _differ_from_the_rest(self, parts: np.ndarray, whole: np.ndarray) -> np.ndarray:
        """Whether each leaves its class in another direction than the rest of the whole does."""
        vectors = centred(self._material.residuals(self.scope.rows), self.scope.blocks, ~whole)[whole]
        sums = self._dense[parts][:, whole] @ vectors
        return np.sum(unit(sums) * unit(vectors.sum(axis=0) - sums), axis=1) < _SAME_DIRECTION

    def parts(self) -> list[int]:
        """The best separated first, so that things come before lumps of them."""
        order = np.lexsort((-np.abs(self.scope.plain.z), -self.scope.bonus, ~self._things))
        return order[self._parts[order]].tolist()

    def mirror(self, weak: Finding) -> int | None:
        """The sure candidate that is most of what a weak finding leaves."""
        rest = ~weak.members[self.scope.rows]
        shared = self._dense @ rest.astype(np.float32)
        jaccard = (self._signs > 0) * shared / (self._sizes + rest.sum() - shared)
        return int(jaccard.argmax()) if jaccard.max() > 0.5 else None

    def _hold_across(self) -> np.ndarray:
        """Whether each is one finding about all classes: Cochran's Q finds them alike, or none passes alone.

        It must also hold without its strongest class. The untypical images of any class score low, so a cluster must
        be a thing, unless the classes are too small to have findings of their own.
        """
        scope = self.scope
        classes = scope.records.classes[scope.rows]
        each = [
            Permuted(scope.members[:, own], scope.scores[own], codes(scope.blocks[own]))
            for own in (classes == label for label in np.unique(classes))
        ]
        weights = np.array([one.spread * (one.evidence > 0) for one in each])
        z = np.array([one.z for one in each]) * self._signs * (weights > 0)

        def pooled(weights: np.ndarray) -> np.ndarray:
            return np.sum(z * unit(weights.T).T, axis=0)

        alike = chdtrc(np.sum(weights > 0, axis=0) - 1, np.sum(z**2, axis=0) - pooled(weights) ** 2) > _ALIKE
        elsewhere = pooled(weights * (z < z.max(axis=0))) > 2
        is_something = self._things | ~scope.is_of_kind("cluster") | (len(classes) <= _SMALL_CLASS * len(each))
        return (alike | (z.max(axis=0) + scope.bonus <= self._bar)) & elsewhere & is_something
