"""Test whether B is worse than A on the pool, a class or any slice, with one chance of a false alarm in all.

B's own slices were chosen for being low under B, so they would look worse even between equal models. Everything that is
tested here is chosen without knowing which model gave which score.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from biaslens.core.results import UNNAMED, Slice
from biaslens.core.vectors import codes, strided
from biaslens.discover.compare.changes import twin
from biaslens.discover.compare.designs import Design
from biaslens.discover.compare.results import Check
from biaslens.discover.describe.known_groups import KnownGroups
from biaslens.discover.describe.naming import Namer
from biaslens.discover.describe.relations import findings_among
from biaslens.discover.propose.proposals import proposals
from biaslens.discover.search import Search
from biaslens.discover.test.observations import ACROSS
from biaslens.embeddings.bank import Bank

WHOLE = "all images"

_DRAWS = 4999
_WEAK_ALPHA = 0.2  # of the search for weak slices, which only chooses what to test
_LISTED_SHARE = 0.5  # of alpha, for the pool, the classes and the weak slices; the candidates have the rest
_MOST_ROWS = 20_000  # on which the candidates are tested
_MOST_REPORTED = 20  # candidates
_MOST_TRIMMED = 30  # candidates, those of the highest prior weight
_TRIMMED = 0.1, 0.6  # the least and the most of a candidate that a weak slice may take out of it
_EXAMPLES = 5


@dataclass(frozen=True)
class _Tested:
    label: str | None
    members: np.ndarray
    p_value: float
    alpha: float  # of its interval


class Gate:
    """`known` has the runs' own slices, with their members in `design.blind`. They only lend their names."""

    def __init__(
        self,
        design: Design,
        known: Sequence[tuple[Slice, np.ndarray]],
        bank: Bank | None,
        titles: Mapping[str, str],
        alpha: float,
        seed: int,
    ) -> None:
        self._design = design
        self._records = records = design.blind
        self._known = sorted(known, key=lambda pair: (pair[0].source == "query", pair[0].review is None))
        self._alpha = alpha
        self._rng = np.random.default_rng(seed)
        proposed = proposals(records, bank, self._rng, [titles.get(label, label) for label in records.class_labels])
        self._search = Search(records, proposed, KnownGroups(records, {}), _WEAK_ALPHA, self._rng)
        self._weak = [each for each in findings_among(self._search.passed(), records) if each.gap < 0]
        # So that a pool with more of a weak slice does not pass for a worse model.
        self._strata = codes(records.classes, *(each.members.astype(int) for each in self._weak))

    def checks(self, tolerance: float) -> list[Check]:
        """The pool, each class, each weak slice, and any other slice that regressed. Those that regressed lead."""
        checks = []
        covered = np.zeros(len(self._records), bool)
        for tested in self._listed():
            if check := self._check(tested, tolerance):
                checks.append(check)
                covered |= tested.members & check.regressed
        most = len(checks) + _MOST_REPORTED
        for tested in self._passing_candidates():
            if covered[tested.members].mean() <= 0.5 and (check := self._check(tested, tolerance)) and check.regressed:
                checks.append(check)
                covered |= tested.members
                if len(checks) == most:
                    break
        return sorted(checks, key=lambda check: not check.regressed)

    def _listed(self) -> Iterator[_Tested]:
        records = self._records
        groups: list[tuple[str | None, np.ndarray]] = [(None, np.ones(len(records), bool))]
        groups += [(label, records.labels == label) for label in records.class_labels if records.classes.any()]
        groups += [(self._label(each.passed.pick.scope), each.members) for each in self._weak]
        sets = [np.flatnonzero(members) for _, members in groups]
        _, p_values, alphas = self._test(sets, np.zeros(len(sets)), _LISTED_SHARE)
        for (label, members), p_value, alpha in zip(groups, p_values.tolist(), alphas.tolist(), strict=True):
            yield _Tested(label, members, p_value, alpha)

    def _passing_candidates(self) -> Iterator[_Tested]:
        """The clearest first. A new weakness need not be a weak slice of `blind`, where the old ones hide it."""
        search = self._search
        candidates, scopes = np.nonzero(search.selection.allowed)
        if not len(candidates):
            return
        scopes[scopes == len(self._records.class_labels)] = ACROSS
        sample = strided(np.arange(len(search.rows)), _MOST_ROWS)
        rows, memberships = search.rows[sample], search.memberships.take(sample)
        classes = self._records.classes[rows]
        sets = [
            rows[memberships.of(int(candidate)) & ((classes == scope) | (scope == ACROSS))]
            for candidate, scope in zip(candidates, scopes, strict=True)
        ]
        bonus = search.selection.bonus[candidates]
        # Where a new weakness overlaps one that B has mended, the two changes cancel. So that part is also left out.
        variants: list[tuple[int, np.ndarray | None]] = [(test, None) for test in range(len(sets))]
        for test in np.argsort(-bonus, kind="stable")[:_MOST_TRIMMED].tolist():
            for weak in self._weak:
                if _TRIMMED[0] <= np.sum(weak.members[sets[test]]) / max(len(sets[test]), 1) <= _TRIMMED[1]:
                    variants.append((test, weak.members))
                    sets.append(sets[test][~weak.members[sets[test]]])
        statistics, p_values, alphas = self._test(sets, bonus[[test for test, _ in variants]], 1 - _LISTED_SHARE)
        for index in np.argsort(statistics, kind="stable")[: np.sum(p_values <= self._alpha)]:
            test, left_out = variants[index]
            members = search.members(candidates[test], scopes[test])
            members = members if left_out is None else members & ~left_out
            yield _Tested(self._label(scopes[test]), members, float(p_values[index]), float(alphas[index]))

    def _test(
        self, sets: Sequence[np.ndarray], bonus: np.ndarray, share: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Westfall–Young: each set of rows against the lowest statistic that random signs give, unit by unit.

        Returns the statistics, the p-values of a family that has this `share` of alpha, and each interval's alpha.
        """
        tests = np.repeat(np.arange(len(sets)), [len(rows) for rows in sets])
        rows = np.concatenate(sets)
        units = codes(self._records.independent[rows])
        values = self._design.contributions(tests, rows, self._strata)
        votes = csr_array((values.astype(np.float32), (tests, units)), (len(sets), units.max() + 1))
        lengths = np.maximum(np.sqrt((votes * votes).sum(axis=1)), 1e-12)[:, None]
        counts = np.diff(votes.indptr).astype(np.float32)[:, None]

        def statistics(signs: np.ndarray) -> np.ndarray:
            return _on_the_normal_scale(votes @ signs / lengths, counts) - bonus[:, None]

        both = np.array([-1, 1], np.float32)
        batches = (self._rng.choice(both, (votes.shape[1], len(part))) for part in np.array_split(range(_DRAWS), 25))
        lowest = np.sort(np.concatenate([statistics(signs).min(axis=0) for signs in batches]))
        observed = statistics(np.ones((votes.shape[1], 1), np.float32))[:, 0]
        p_values = (np.searchsorted(lowest, observed + 1e-5, "right") + 1) / (_DRAWS + 1) / share
        alphas = 2 * ndtr(np.quantile(lowest, self._alpha * share / 2) + bonus)
        return observed, np.minimum(p_values, 1), np.minimum(alphas, self._alpha)

    def _check(self, tested: _Tested, tolerance: float) -> Check | None:
        if (measured := self._design.change(tested.members, self._strata)) is None:
            return None
        change, estimate = measured
        regressed = tested.p_value <= self._alpha and change <= -tolerance
        return Check(
            label=tested.label,
            name=self._name(tested.members),
            size=int(tested.members.sum()),
            sizes=self._design.sizes(tested.members),
            change=change,
            ci=estimate.interval(tested.alpha) if estimate else None,
            p_value=tested.p_value,
            regressed=regressed,
            examples=self._design.worst(tested.members)[:_EXAMPLES].tolist() if regressed else [],
        )

    def _label(self, scope: int) -> str | None:
        return None if scope == ACROSS else self._records.class_labels[scope]

    def _name(self, members: np.ndarray) -> str:
        records = self._records
        if np.array_equal(members, np.isin(records.classes, records.classes[members])):
            return WHOLE
        if same := twin("low", members, self._known):
            return same.names[0]
        names = Namer(records, None, self._search.marks()).names(members)
        return names[0].caption.text if names else UNNAMED


def _on_the_normal_scale(z: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Wallace's approximation. The signs of n units give at most √n, so small slices could not compete otherwise."""
    explained = np.minimum(np.square(z) / np.maximum(counts, 1), 0.999)
    return np.sign(z) * np.sqrt(-np.maximum(counts - 1.5, 0) * np.log1p(-explained))
