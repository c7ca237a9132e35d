"""Test whether B is worse than A on the pool, a class or any slice, with one chance of a false alarm in all.

Each set is tested for more errors and for lower confidence, as a sharper model can be surer and yet wrong more often.

B's own slices were chosen for being low under B, so they would look worse even between equal models. So what is tested
is chosen without knowing which model gave which score, or for being low under A, which can only favour B.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from biaslens.core.results import UNNAMED, Slice
from biaslens.core.review import marked_name
from biaslens.core.vectors import codes, strided
from biaslens.discover.compare.changes import twin
from biaslens.discover.compare.coverage import least_fall
from biaslens.discover.compare.designs import Design
from biaslens.discover.compare.results import Check, Measure
from biaslens.discover.describe.known_groups import KnownGroups
from biaslens.discover.describe.naming import Namer
from biaslens.discover.propose.candidates import Material
from biaslens.discover.search import Search
from biaslens.discover.test.max_t import max_t, sign_flips
from biaslens.discover.test.scopes import ACROSS, Candidate
from biaslens.embeddings.bank import Bank

WHOLE = "all images"

_DRAWS = 4999
_WEAK_ALPHA = 0.2  # of the search for weak slices, which only chooses what to test
_LISTED_SHARE = 0.5  # of alpha, for the pool, the classes and the weak slices; the candidates have the rest
_MOST_ROWS = 20_000  # on which the candidates are tested
_MOST_REPORTED = 20  # candidates, for each measure
_MOST_TRIMMED = 30  # candidates, the best separated
_TRIMMED = 0.1, 0.6  # the least and the most of a candidate that a weak slice may take out of it
_EXAMPLES = 5


@dataclass(frozen=True)
class _Tested:
    label: str | None
    members: np.ndarray
    p_values: dict[Measure, float]
    alpha: float  # of its intervals
    name: str | None = None
    slice_id: str | None = None


class Gate:
    """Chooses the sets on which B is compared with A, and tests them.

    `known` has the runs' own slices, with their members in `design.blind`. They only lend their ids and names.
    `required` has A's weak slices, and `columns` the known groups. Both are tested, whatever the gate finds itself.
    """

    def __init__(
        self,
        design: Design,
        known: Sequence[tuple[Slice, np.ndarray]],
        required: Sequence[tuple[Slice, np.ndarray]],
        columns: Mapping[str, np.ndarray],
        bank: Bank | None,
        titles: Mapping[str, str],
        alpha: float,
        seed: int,
    ) -> None:
        self._design = design
        self._records = records = design.blind
        self._known = sorted(known, key=lambda pair: (pair[0].source == "query", pair[0].review is None))
        self._required = required
        self._alpha = alpha
        self._rng = np.random.default_rng(seed)
        material = Material(records, bank, [titles.get(label, label) for label in records.class_labels])
        self._search = Search(material, KnownGroups(records, columns), _WEAK_ALPHA, self._rng)
        self._weak = [each for each in self._search.findings() if each.gap < 0 and (each.is_split or each.other_side)]
        # So that a pool with more of a weak slice does not pass for a worse model.
        self._strata = codes(records.classes, *(each.members.astype(int) for each in self._weak))

    def checks(self, tolerance: float) -> list[Check]:
        """The pool, each class, each weak slice, and any other slice that regressed. Those with more errors lead."""
        checks = []
        covered = {measure: np.zeros(len(self._records), bool) for measure in self._design.measures}

        def add(tested: _Tested, check: Check) -> None:
            checks.append(check)
            for measure in check.worse_in:
                covered[measure] |= tested.members

        def is_news(tested: _Tested, measures: Iterable[Measure]) -> bool:
            return any(covered[measure][tested.members].mean() <= 0.5 for measure in measures)

        for tested in self._listed():
            if check := self._check(tested, tolerance):
                add(tested, check)
        reported: Counter[Measure] = Counter()
        for tested in self._passing_candidates():
            wanted = [
                each for each, p in tested.p_values.items() if p <= self._alpha and reported[each] < _MOST_REPORTED
            ]
            if (
                is_news(tested, wanted)
                and (check := self._check(tested, tolerance))
                and is_news(tested, set(check.worse_in) & set(wanted))
            ):
                add(tested, check)
                reported.update(check.worse_in)
        checks.sort(key=lambda check: ("errors" not in check.worse_in, not check.regressed))
        numbers = itertools.count(1)
        return [
            each if each.slice_id or each.name == WHOLE else replace(each, slice_id=f"c{next(numbers)}")
            for each in checks
        ]

    def _listed(self) -> Iterator[_Tested]:
        records = self._records
        groups: list[tuple[str | None, np.ndarray, str | None, str | None]]
        groups = [(None, np.ones(len(records), bool), WHOLE, None)]
        if records.classes.any():
            groups += [(label, records.labels == label, WHOLE, None) for label in records.class_labels]
        groups += [
            (each.label, members, marked_name(each), each.id) for each, members in self._required if members.any()
        ]
        groups += [
            (self._label(each.label), each.members, each.name.text if each.known and each.name else None, None)
            for each in self._weak
            if not twin("low", each.members, self._required)
        ]
        sets = [np.flatnonzero(members) for _, members, *_ in groups]
        _, p_values, alphas = self._test(sets, np.zeros(len(sets)), _LISTED_SHARE)
        for (label, members, *named), own, alpha in zip(groups, p_values.T.tolist(), alphas.tolist(), strict=True):
            yield _Tested(label, members, dict(zip(self._design.measures, own, strict=True)), alpha, *named)

    def _passing_candidates(self) -> Iterator[_Tested]:
        """The candidates on which B is worse, the clearest first. In `blind`, old weaknesses can hide a new one."""
        scopes = self._search.scopes
        share = _MOST_ROWS / max(sum(len(scope.rows) for scope in scopes), 1)
        sets: list[np.ndarray] = []
        tests: list[tuple[int, Candidate]] = []
        for scope in scopes:
            sample = strided(np.arange(len(scope.rows)), int(share * len(scope.rows)) + 1)
            sets += [scope.rows[sample][members] for members in scope.members[:, sample]]
            tests += [(scope.label, candidate) for candidate in scope.candidates]
        if not any(map(len, sets)):
            return
        log_weights = np.concatenate([scope.log_weight for scope in scopes])
        # Where a new weakness overlaps one that B has mended, the two changes cancel. So that part is also left out.
        variants: list[tuple[int, np.ndarray | None]] = [(test, None) for test in range(len(sets))]
        for test in np.argsort(-log_weights, kind="stable")[:_MOST_TRIMMED].tolist():
            for weak in self._weak:
                if _TRIMMED[0] <= np.sum(weak.members[sets[test]]) / max(len(sets[test]), 1) <= _TRIMMED[1]:
                    variants.append((test, weak.members))
                    sets.append(sets[test][~weak.members[sets[test]]])
        statistics, p_values, alphas = self._test(sets, log_weights[[test for test, _ in variants]], 1 - _LISTED_SHARE)
        clearest = np.argsort(statistics.min(axis=0), kind="stable")
        for index in clearest[: np.sum(p_values.min(axis=0) <= self._alpha)]:
            test, left_out = variants[index]
            label, candidate = tests[test]
            members = (self._records.classes == label) | (label == ACROSS)
            members[members] = candidate.among(np.flatnonzero(members))
            name = candidate.name if candidate.source.kind == "known" and left_out is None else None
            yield _Tested(
                self._label(label),
                members if left_out is None else members & ~left_out,
                dict(zip(self._design.measures, p_values[:, index].tolist(), strict=True)),
                float(alphas[index]),
                name.text if name else None,
            )

    def _test(
        self, sets: Sequence[np.ndarray], log_weights: np.ndarray, share: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Westfall–Young: each set of rows against the lowest statistic that random signs give, unit by unit.

        Returns the statistics and the p-values of a family that has this `share` of alpha, with a row for each measure;
        and the alpha of each set's intervals.
        """
        tests = np.repeat(np.arange(len(sets)), [len(rows) for rows in sets])
        rows = np.concatenate(sets)
        units = codes(self._records.independent[rows])
        shape = len(sets), units.max() + 1
        votes = {}
        for measure in self._design.measures:
            values = self._design.contributions(measure, tests, rows, self._strata)
            votes[measure] = csr_array((values.astype(np.float32), (tests, units)), shape)
        lengths = {measure: np.maximum(np.sqrt((each * each).sum(axis=1)), 1e-12) for measure, each in votes.items()}
        counts = np.diff(votes["confidence"].indptr).astype(np.float32)[:, None]

        def statistics(signs: np.ndarray) -> np.ndarray:
            z = {measure: each @ signs / lengths[measure][:, None] for measure, each in votes.items()}
            # Not for errors: their votes are of one size, so that three of one sign would seem a certainty.
            z["confidence"] = _on_the_normal_scale(z["confidence"], counts)
            return np.array(list(z.values())) - log_weights[:, None]

        def worst(count: int) -> np.ndarray:
            return -statistics(sign_flips(shape[1], count, self._rng))

        test = max_t(worst, _DRAWS)
        observed = statistics(np.ones((shape[1], 1), np.float32))[..., 0]
        alphas = 2 * ndtr(log_weights - test.bar(self._alpha * share / 2))
        return observed, np.minimum(test.p_values(-observed) / share, 1), np.minimum(alphas, self._alpha)

    def _check(self, tested: _Tested, tolerance: float) -> Check | None:
        design, members = self._design, tested.members
        changes = {each: change for each in design.measures if (change := design.change(each, members, self._strata))}
        if not changes:
            return None
        intervals = {
            each: estimate.interval(tested.alpha) if estimate else None for each, (_, estimate) in changes.items()
        }
        least: dict[Measure, float] = {"confidence": tolerance}
        accuracy: dict[str, Any] = {}
        if "errors" in changes:
            a, b = design.accuracies(members)
            least["errors"] = least_fall(tolerance, a.value, b.value)
            accuracy = {
                "accuracy_a": a,
                "accuracy_b": b,
                "accuracy_change": changes["errors"][0],
                "accuracy_ci": intervals["errors"],
                "accuracy_p_value": tested.p_values["errors"],
            }
        worse_in = [
            each for each in changes if tested.p_values[each] <= self._alpha and changes[each][0] <= -least[each]
        ]
        same = None if tested.slice_id else twin("low", members, self._known)
        name = tested.name or self._name(members, same)
        return Check(
            label=tested.label,
            name=name,
            slice_id=same.id if same and name != WHOLE else tested.slice_id,
            flips=design.flips(members),
            size=int(members.sum()),
            sizes=design.sizes(members),
            worse_in=worse_in,
            regressed=bool(worse_in),
            **accuracy,
            change=changes["confidence"][0],
            ci=intervals["confidence"],
            p_value=tested.p_values["confidence"],
            examples=design.worst(members)[:_EXAMPLES].tolist() if worse_in else [],
        )

    def _label(self, scope: int) -> str | None:
        return None if scope == ACROSS else self._records.class_labels[scope]

    def _name(self, members: np.ndarray, same: Slice | None) -> str:
        records = self._records
        if np.array_equal(members, np.isin(records.classes, records.classes[members])):
            return WHOLE
        if same:
            return same.names[0]
        marks = [each for each in self._search.named_sets() if each.names[0].category == "spurious"]
        names = Namer(records, None, marks).names(members)
        return names[0].caption.text if names else UNNAMED


def _on_the_normal_scale(z: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Sign-flip statistics as normal ones, by Wallace's approximation. With at most √n, few units could not compete."""
    explained = np.minimum(np.square(z) / np.maximum(counts, 1), 0.999)
    return np.sign(z) * np.sqrt(-np.maximum(counts - 1.5, 0) * np.log1p(-explained))
