"""One search of a pool: draw the rows, propose candidates, test them all at once, and choose among those that pass."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from biaslens.core.stats import effective_count
from biaslens.core.vectors import chunks, codes, strided
from biaslens.discover.describe.known_groups import KnownGroups
from biaslens.discover.propose.candidates import MAX_SHARE, MIN_SIZE, THING, Candidates, Material, Proposer
from biaslens.discover.propose.carried import Discriminants
from biaslens.discover.propose.proposers import ALL, Proposers
from biaslens.discover.selection import Finding, Selection
from biaslens.discover.test.scopes import ACROSS, Scope, family_test
from biaslens.inputs.captions import Caption

MOST_FITTED = 4000  # rows of a class that are searched, and rows that a proposer is fitted on
_FEWEST_SEARCHED = 60  # of a class, however many classes there are
_MOST_SEARCHED = 120_000  # in all classes
_FIRST_SHARE = 0.8  # of alpha
_MOST_CARRIED = 20  # splits, the strongest
_MOST_ACROSS = 16_000  # and for the known groups of a class


class Search:
    def __init__(
        self, material: Material, known: KnownGroups, alpha: float, rng: np.random.Generator, proposers: Proposers = ALL
    ) -> None:
        self._material, self._alpha, self._rng = material, alpha, rng
        self._records = records = material.records
        # One of each set of near-duplicates. Unlike their mean, it varies as any other image does.
        independent = np.sort(np.unique(codes(records.duplicate_ids, records.classes), return_index=True)[1])
        by_class = independent[np.argsort(records.classes[independent], kind="stable")]
        everyone = dict(enumerate(np.split(by_class, np.cumsum(np.bincount(records.classes[independent]))[:-1])))
        most = int(np.clip(_MOST_SEARCHED // len(everyone), _FEWEST_SEARCHED, MOST_FITTED))
        searched = {label: self._drawn(rows, most) for label, rows in everyone.items()}
        pool = np.sort(np.concatenate(list(searched.values())))
        if records.images is not None:
            pool = pool[np.unique(records.duplicate_ids[pool], return_index=True)[1]]
        elif len(everyone) > 1:
            everyone[ACROSS], searched[ACROSS] = independent, strided(pool, _MOST_ACROSS)

        self._searched, self._pool = searched, pool
        self._shared = self._proposed(proposers.of_the_pool, pool)
        self.scopes = []
        for label, rows in searched.items():
            if len(rows) >= 2 * MIN_SIZE:
                own = proposers.of_a_small_class if len(rows) <= MAX_SHARE * len(pool) and label != ACROSS else ()
                sources = [*self._shared, *self._proposed([*own, *proposers.of_each_scope], rows)]
                self.scopes.append(Scope.of(records, label, rows, sources))
                if len(known):
                    rows = known.sample(everyone[label], _MOST_ACROSS, rng)
                    self.scopes.append(Scope.of(records, label, rows, [known.candidates]))
        self._test = family_test(self.scopes, alpha, rng)

    def _drawn(self, rows: np.ndarray, most: int) -> np.ndarray:
        """Of a large class, a third of the sample is its lowest scores, so that a rare weak slice is in it.

        The draw sees no picture. So if scores are unrelated to the pictures, they are so in the sample. That fails
        with many groups, as those that score low would shape the clusters.
        """
        if len(rows) <= most:
            return rows
        rows = self._rng.permutation(rows)
        favoured = 0 if self._records.has_many_groups else most // 3
        lowest = np.argsort(self._records.confidence[rows], kind="stable")[:favoured]
        return np.sort(np.r_[rows[lowest], np.delete(rows, lowest)[: most - len(lowest)]])

    def _proposed(self, proposers: Iterable[Proposer], rows: np.ndarray) -> list[Candidates]:
        fit = strided(rows, MOST_FITTED)
        return [found for each in proposers if len(fit) >= 2 * MIN_SIZE and (found := each(self._material, fit))]

    @cached_property
    def candidates(self) -> int:
        return sum(len(scope.candidates) for scope in self.scopes)

    def findings(self) -> list[Finding]:
        """What sways one class often sways another, as a shortcut does.

        So the splits that were found are then tested in the other classes, as a second and far smaller family.
        """
        selection = Selection(self._material)
        selection.choose(self.scopes, self._test, self._alpha, _FIRST_SHARE)
        if scopes := list(self._carried(selection.findings)):
            selection.choose(scopes, family_test(scopes, self._alpha, self._rng), self._alpha, 1 - _FIRST_SHARE)
        return selection.findings

    def _carried(self, findings: Sequence[Finding]) -> Iterator[Scope]:
        rows = self._searched
        splits = [
            (each.label, rows[each.label], each.members[rows[each.label]])
            for each in findings
            if each.is_split and each.label != ACROSS and not each.known
        ][:_MOST_CARRIED]
        if splits and self._records.images is None:  # with several labels, every class has the same images already
            carried = Discriminants(self._material, strided(self._pool, MOST_FITTED), splits)
            for label, own in rows.items():
                if label != ACROSS and len(own) >= 2 * MIN_SIZE and any(each[0] != label for each in splits):
                    yield Scope.of(self._records, label, own, [carried.candidates(label, own)])

    def named_sets(self) -> list[tuple[Caption, np.ndarray]]:
        """The marks and the groups of people, whether or not they passed, with masks of all rows."""
        rows = np.arange(len(self._records))
        return [
            pair
            for each in self._shared
            if each.names
            for pair in zip(each.names, np.hstack([each.among(rows[part]) for part in chunks(len(rows))]), strict=True)
        ]

    def known_p_values(self) -> dict[tuple[str, int], float]:
        """Of the user's groups, by name and scope, where they could be tested."""
        return {
            (each.name.text, scope.label): min(p / _FIRST_SHARE, 1)
            for scope in self.scopes
            for each, p in zip(
                scope.candidates, self._test.p_values(np.abs(scope.plain.z) + scope.bonus).tolist(), strict=True
            )
            if each.source.kind == "known" and each.name
        }

    def detectable_gaps(self) -> dict[int, float | None]:
        """For each class that was tested: the gap at which a distinct tenth of it passes 4 times in 5.

        By the normal approximation. None where no fall is enough.
        """
        records = self._records
        bar = self._test.bar(self._alpha * _FIRST_SHARE) - np.log(THING)
        gaps: dict[int, float | None] = {}
        for scope in (each for each in self.scopes if each.candidates and each.label != ACROSS):
            scores, count = records.confidence[scope.rows], effective_count(records.independent[scope.rows])
            skew = -np.mean(scope.scores**3) * 0.8 / np.sqrt(0.1 * 0.9 * count)
            needed = bar + skew * (bar**2 - 1) / 6 + ndtri(0.8)
            # The slice adds to the spread that it is judged by.
            room = 0.1 * 0.9 * (count - needed**2)
            gap = float(needed * scores.std() / np.sqrt(room)) if room > 0 else np.inf
            is_whole = len(scope.rows) == len(np.unique(records.duplicate_ids[records.classes == scope.label]))
            fewest = bar**2 if records.has_many_groups else MIN_SIZE  # the signs of n groups give at most √n
            possible = is_whole and 0 < gap < scores.mean() and count / 10 >= fewest
            gaps.setdefault(scope.label, gap if possible and not scope.is_of_kind("known").any() else None)
        return gaps
