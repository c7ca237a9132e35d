"""One search of a pool: draw the rows, propose candidates, test them all at once, and choose among those that pass."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from biaslens.core.vectors import codes, strided
from biaslens.discover.describe.known_groups import KnownGroups
from biaslens.discover.propose.candidates import MAX_SHARE, MIN_SIZE, Candidates, Material, Proposer
from biaslens.discover.propose.carried import Discriminants
from biaslens.discover.propose.proposers import ALL, Proposers
from biaslens.discover.selection import Finding, Selection
from biaslens.discover.test.power import detectable_gap
from biaslens.discover.test.scopes import ACROSS, Family, Scope

MOST_FITTED = 4000  # rows of a class that are searched, and rows that a proposer is fitted on
_FEWEST_SEARCHED = 60  # of a class, however many classes there are
_MOST_SEARCHED = 120_000  # in all classes
_FIRST_SHARE = 0.8  # of alpha
_MOST_CARRIED = 20  # splits, the strongest
_MOST_ACROSS = 16_000  # rows that are tested across classes, or for the known groups of a class


def proposed(material: Material, proposers: Iterable[Proposer], rows: np.ndarray) -> list[Candidates]:
    """Each proposer's candidates, fitted on at most a sample of the rows."""
    fit = strided(rows, MOST_FITTED)
    return [found for each in proposers if len(fit) >= 2 * MIN_SIZE and (found := each(material, fit))]


class Search:
    """Proposes and tests the candidates of its `scopes`, which number `candidates`."""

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
        self._shared = proposed(material, proposers.of_the_pool, pool)
        self.scopes = []
        for label, rows in searched.items():
            if len(rows) >= 2 * MIN_SIZE:
                own = proposers.of_a_small_class if len(rows) <= MAX_SHARE * len(pool) and label != ACROSS else ()
                sources = [*self._shared, *proposed(material, [*own, *proposers.of_each_scope], rows)]
                self.scopes.append(Scope.of(records, label, rows, sources))
                if len(known):
                    rows = known.sample(everyone[label], _MOST_ACROSS, rng)
                    self.scopes.append(Scope.of(records, label, rows, [known.candidates]))
        self.candidates = sum(len(scope.candidates) for scope in self.scopes)
        self._family = Family(self.scopes, alpha, _FIRST_SHARE, rng)

    def _drawn(self, rows: np.ndarray, most: int) -> np.ndarray:
        """Up to `most` of a class's rows. A third are its lowest scores, so that a rare weak slice is among them.

        The draw sees no picture. So if scores are unrelated to the pictures, they are so in the sample. That fails
        with many groups, as those that score low would shape the clusters.
        """
        if len(rows) <= most:
            return rows
        rows = self._rng.permutation(rows)
        favoured = 0 if self._records.has_many_groups else most // 3
        lowest = np.argsort(self._records.confidence[rows], kind="stable")[:favoured]
        return np.sort(np.r_[rows[lowest], np.delete(rows, lowest)[: most - len(lowest)]])

    def findings(self) -> list[Finding]:
        """Those of the candidates; and then those of their splits in the other classes, a second and smaller family.

        What sways one class often sways another, as a shortcut does.
        """
        selection = Selection(self._material)
        selection.choose(self._family)
        if scopes := list(self._carried(selection.findings)):
            selection.choose(Family(scopes, self._alpha, 1 - _FIRST_SHARE, self._rng))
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

    def named_sets(self) -> list[Candidates]:
        """The marks and the groups of people, whether or not they passed."""
        return [each for each in self._shared if each.names]

    def known_p_values(self) -> dict[tuple[str, int], float]:
        """The adjusted p-values of the known groups that could be tested, by name and scope."""
        return {
            (each.name.text, scope.label): p
            for scope in self.scopes
            for each, p in zip(scope.candidates, self._family.p_values(scope.statistics).tolist(), strict=True)
            if each.source.kind == "known" and each.name
        }

    def detectable_gaps(self) -> dict[int, float | None]:
        """By the number of each class that was tested."""
        gaps: dict[int, float | None] = {}
        for scope in self.scopes:
            if scope.candidates and scope.label != ACROSS:
                gaps.setdefault(scope.label, detectable_gap(scope, self._family.critical))
        return gaps
