"""Choose among the candidates that pass: the splits that each add to the others, and then the parts of those."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from biaslens.core.stats import interval_of, rate_interval
from biaslens.core.types import Interval
from biaslens.core.vectors import centred, codes, unit
from biaslens.discover.overlap import Overlap
from biaslens.discover.propose.candidates import CLEAREST, Material
from biaslens.discover.test.across import holds_across_classes
from biaslens.discover.test.scopes import ACROSS, Candidate, Family, Scope
from biaslens.inputs.captions import Caption

_SEPARATION_WEIGHT = 3  # in the choice among candidates, against its weight in the test
_SAME_DIRECTION = 0.8  # the cosine from which a part differs from its class as the rest of the whole does


@dataclass(eq=False)
class Finding:
    """A candidate that was chosen, before it has names and figures."""

    label: int
    members: np.ndarray  # a mask of all rows
    gap: float
    ci: Interval
    p_value: float
    candidate: Candidate
    is_split: bool  # chosen for what it adds to the earlier ones. Otherwise it is a part, or the rest of a high one
    other_side: "Finding | None" = None
    name: Caption | None = None  # that it was proposed under
    parent: "Finding | None" = None

    @cached_property
    def size(self) -> int:
        return int(self.members.sum())

    @property
    def known(self) -> bool:
        return self.candidate.source.kind == "known"

    def covers(self, label: int) -> bool:
        """Whether it is about that class, alone or with all others."""
        return self.label in (label, ACROSS)


class Selection:
    """Collects the `findings` of one family of tests after another."""

    def __init__(self, material: Material) -> None:
        self._material = material
        self._records = material.records
        self.findings: list[Finding] = []

    def choose(self, family: Family) -> None:
        scopes = (scope.take(scope.statistics > family.critical) for scope in family.scopes)
        passed = [_Passed(self._material, scope, family) for scope in scopes if scope.candidates]
        for earlier in self.findings:
            _condition_on(earlier, passed)
        self._add_splits(passed)
        for among in passed:
            self._add_parts(among)
        for among in passed:
            self._link_high_sides(among)

    def _add_splits(self, passed: Sequence["_Passed"]) -> None:
        """Forward selection: take the best candidate of any scope, hold it fixed, and test the others again."""
        while passed and (among := max(passed, key=lambda each: each.merit.max())).merit.any():
            for found in self._sides(among, among.pop_best()):
                self.findings.append(found)
                _condition_on(found, passed)

    def _sides(self, among: "_Passed", index: int) -> list[Finding]:
        """A split's finding. If the first of a class is a high one, the errors are in its rest, which follows it."""
        if not (found := among.finding(index, is_split=True)):
            return []
        is_first_and_high = found.gap > 0 and not found.known and not among.has_finding
        if is_first_and_high and (low := among.finding(index, rest=True)) and self._errs_more(low, found):
            low.other_side = found
            return [found, low]
        return [found]

    def _errs_more(self, low: Finding, high: Finding) -> bool:
        records = self._records
        right = records.confidence > 0.5 if records.correct is None else records.correct
        sides = (records.in_pool(each.members) for each in (low, high))
        ours, theirs = (rate_interval(right[rows], records.independent[rows]) for rows in sides)
        return ours[1] < theirs[0]

    def _add_parts(self, among: "_Passed") -> None:
        for index in among.parts():
            is_new = not any(among.repeats(index, found) for found in self.findings)
            if is_new and (part := among.finding(index)):
                self.findings.append(part)

    def _link_high_sides(self, among: "_Passed") -> None:
        for found in self.findings:
            if found.label == among.scope.label and found.is_split and found.gap < 0 and not found.other_side:
                found.other_side = among.high_side(found)


def _condition_on(found: Finding, passed: Sequence["_Passed"]) -> None:
    for among in passed:
        # A class's finding can only close candidates across classes, so there is nothing to do once none is open.
        if found.covers(among.scope.label) or (among.scope.label == ACROSS and among.is_open.any()):
            among.condition_on(found)


class _Passed:
    """The candidates of one scope that passed, and how they stand given the findings so far.

    One `is_open` while it may still become a split. Its `merit` ranks it for that, and is zero if it adds nothing.
    """

    def __init__(self, material: Material, scope: Scope, family: Family) -> None:
        self._material, self.scope, self._family = material, scope, family
        self._signs = np.sign(scope.unadjusted.z)
        self._measures, self._known = scope.is_of_kind("measure"), scope.is_of_kind("known")
        self._strata = scope.blocks
        count = len(scope.candidates)
        self._eligible = holds_across_classes(scope, family.critical) if scope.label == ACROSS else np.ones(count, bool)
        self._is_part = np.zeros(count, bool)
        self.is_open = self._eligible.copy()
        self.has_finding = False
        self._retest()

    def finding(self, index: int, *, is_split: bool = False, rest: bool = False) -> Finding | None:
        """A candidate, or its `rest`, over all rows and not only the tested ones. None if its interval reaches zero."""
        scope, records = self.scope, self.scope.records
        candidate, z, prior = scope.candidates[index], float(scope.unadjusted.z[index]), float(scope.log_weight[index])
        rows = np.flatnonzero((records.classes == scope.label) | (scope.label == ACROSS))
        members = np.zeros(len(records), bool)
        members[rows] = candidate.among(rows)
        if rest:  # it is the same test. Blocks with only a stray member are no part of it
            counts = np.bincount(records.blocks, members)
            members = ~members & (counts > counts.max() / 10)[records.blocks]
        gap = records.gap_in_blocks(records.confidence, members, rows)
        if gap is None or not (ci := interval_of(gap, -z if rest else z, self._family.critical - prior)):
            return None
        p_value = float(self._family.p_values(np.array(abs(z) + prior)))
        name = None if rest else candidate.name
        return Finding(scope.label, members, gap.value, ci, p_value, candidate, is_split, name=name)

    def pop_best(self) -> int:
        """Close the candidate with most merit, and return its index."""
        index = int(self.merit.argmax())
        if self._measures[index]:
            index = self._measure_or_cluster(index)
        self.is_open[index] = False
        self.merit[index] = 0
        return index

    def condition_on(self, found: Finding) -> None:
        """Stratify by a finding. What lies in it, or overlaps much of it, is closed, and may be listed as a part."""
        scope = self.scope
        whole = found.members[scope.rows]
        self.has_finding |= found.label == scope.label
        self._strata = codes(self._strata, whole.astype(int))
        overlap = Overlap(scope.members, whole)
        same_way = self._signs * found.gap > 0
        if not found.known:  # a column that only goes with a slice must not hide it
            self.is_open &= ~(same_way & (overlap.is_inside | (overlap.f1 > 0.5)))
        self._retest()
        may_be_part = same_way & overlap.is_part & self._eligible
        is_measure_again = self._measures & (found.candidate.source.kind == "measure")
        parts = np.flatnonzero(may_be_part & (scope.well_separated | (self._adds & ~is_measure_again)))
        if found.covers(scope.label) and len(parts):
            self._is_part[parts] |= self._differ_from_the_rest(parts, whole) | self._known[parts]

    def parts(self) -> list[int]:
        """Those that may be parts. The best separated lead, so that single clusters come before unions of them."""
        scope = self.scope
        order = np.lexsort((-np.abs(scope.unadjusted.z), -scope.log_weight, ~scope.well_separated))
        return order[self._is_part[order]].tolist()

    def repeats(self, index: int, found: Finding) -> bool:
        """Whether a part is a variant of a finding, or is nested with another part. The clearest clusters may nest."""
        scope = self.scope
        if not (found.covers(scope.label) and found.gap * self._signs[index] > 0):
            return False
        overlap = Overlap(*sorted([scope.members[index], found.members[scope.rows]], key=np.count_nonzero))
        is_clearest = scope.well_separated[index] and scope.separation[index] >= CLEAREST
        may_nest = found.is_split or found.other_side is not None or is_clearest
        return bool(overlap.is_inside and not (may_nest and overlap.is_part))

    def high_side(self, low: Finding) -> Finding | None:
        """The high candidate that is most of what a low finding leaves, if one is."""
        jaccard = (self._signs > 0) * Overlap(self.scope.members, ~low.members[self.scope.rows]).jaccard
        return self.finding(int(jaccard.argmax())) if jaccard.max() > 0.5 else None

    def _retest(self) -> None:
        """Rank the open ones given the strata. The statistic alone would favour unions of real slices."""
        z = self._signs * self.scope.contrasts(self.scope.members, self._strata).z
        self._adds = (z > 0) & (z + self.scope.log_weight > self._family.critical)
        # Of the two sides of a split, the low one leads; and the user's low group before a cluster that is like it.
        preference = _SEPARATION_WEIGHT * self.scope.log_weight - self._signs / 100
        self.merit = self.is_open * self._adds * (z + preference) * (1 + self._known * (self._signs < 0))

    def _measure_or_cluster(self, index: int) -> int:
        """A pixel measure; or the best of the well-separated clusters in it, if they account for the gap better."""
        members, sign = self.scope.members, self._signs[index]
        inside = Overlap(members, members[index]).is_inside
        clusters = np.flatnonzero(self.scope.well_separated & inside & (self._signs == sign) & (self.merit > 0))
        if not len(clusters):
            return index

        def strength(mask: np.ndarray) -> float:
            return float(sign * self.scope.contrasts(mask[None], self._strata).z[0])

        best, *others = clusters[np.argsort(-self.merit[clusters], kind="stable")].tolist()
        union = members[best]
        for each in others:
            union = max(union, union | members[each], key=strength)
        return best if strength(union) > strength(members[index]) else index

    def _differ_from_the_rest(self, parts: np.ndarray, whole: np.ndarray) -> np.ndarray:
        """Whether each leaves its class in another direction than the rest of the whole does."""
        vectors = centred(self._material.residuals(self.scope.rows), self.scope.blocks, ~whole)[whole]
        sums = self.scope.members[parts][:, whole].astype(np.float32) @ vectors
        return np.sum(unit(sums) * unit(vectors.sum(axis=0) - sums), axis=1) < _SAME_DIRECTION
