"""One search of a pool: propose candidates, and pick those that pass."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import codes, strided
from biaslens.core.workers import HERE, Workers
from biaslens.discover.describe.known_groups import KnownGroups
from biaslens.discover.propose.candidates import CROSSING_WEIGHT, LARGE, NAMED_WEIGHT, Candidates
from biaslens.discover.propose.proposals import Proposals
from biaslens.discover.test.held_out import fitted_slices
from biaslens.discover.test.max_t import Pick
from biaslens.discover.test.observations import ACROSS, choose_observations, representatives
from biaslens.discover.test.scan_statistic import rare_slices
from biaslens.discover.test.stepwise import Selection
from biaslens.inputs.captions import Caption

BLIND_SHARE = 0.9  # of alpha; the search that sees half of the scores, and that for rare slices, share the rest
_MOST_PICKS = 300
_MOST_RARE = 100


@dataclass(frozen=True)
class Passed:
    """A candidate that passed the test, with its members over all rows."""

    members: np.ndarray
    pick: Pick
    p_value: float
    name: Caption | None = None  # where it was made from one
    known: bool = False  # whether it is a group that the user supplied
    vague: bool = True  # whether its pictures alone leave it open that they share anything
    tested_on: np.ndarray | None = None  # where it was fitted to the scores of the other rows


class Search:
    """`maxima` are those of an earlier search of much the same images, and spare the permutations."""

    def __init__(
        self,
        records: Records,
        proposed: Proposals,
        known: KnownGroups,
        alpha: float,
        rng: np.random.Generator,
        maxima: np.ndarray | None = None,
        workers: Workers = HERE,
    ) -> None:
        self._records = records
        self._space = proposed.space
        self._alpha = alpha
        self._rng = rng
        self._known = len(known)
        self.rows, self.observations = choose_observations(records, rng)
        self._everyone = proposed.memberships(known.members, workers)

        weights = [NAMED_WEIGHT if len(columns) == 1 else CROSSING_WEIGHT for columns, _ in known.groups]
        names = [Caption(known.name(index)) for index in range(len(known))]
        supplied = Candidates.named(
            np.zeros((len(known), proposed.candidates.members.shape[1]), bool), names, np.array(weights)
        )
        sample = strided(np.arange(len(self.rows)), LARGE)
        members = np.ascontiguousarray(self._everyone.dense(self.rows[sample]))
        self._candidates = replace(Candidates.join([supplied, proposed.candidates]), members=members)
        self.memberships = self._everyone.take(self.rows)
        self.selection = Selection(
            self._candidates,
            self.memberships,
            np.arange(len(self._candidates)) < len(known),
            self.observations,
            sample,
            records.search_space[self.rows[sample]].astype(np.float32),
            alpha * BLIND_SHARE,
            rng,
            maxima,
        )
        self.candidates = int(self.selection.allowed.any(axis=1).sum())

    def passed(self, *, fitted_too: bool = True) -> list[Passed]:
        """In the order in which they were picked."""
        found = [
            Passed(
                self.members(pick.candidate, pick.scope),
                pick,
                min(pick.p_value / BLIND_SHARE, 1),
                self._candidates.names[pick.candidate],
                known=pick.candidate < self._known,
                vague=bool(self.selection.vague[pick.candidate, pick.scope]),
            )
            for pick in islice(self.selection.picks(), _MOST_PICKS)
        ]
        if not fitted_too:
            return found
        share = 1 - BLIND_SHARE
        if len(self._records) > LARGE and self._space.shape[1]:
            share /= 2
            found += self._rare(share)
        fitted, picks, held_out = fitted_slices(
            self._space,
            self._records,
            self.rows,
            self.observations,
            self.selection.strata,
            self._alpha * share,
            self._rng,
        )
        self.candidates += len(fitted)
        for pick in picks[:_MOST_PICKS]:
            members = self._within(fitted.members[pick.candidate], pick.scope)
            found.append(Passed(members, pick, min(pick.p_value / share, 1), tested_on=held_out))
        return found

    def _rare(self, share: float) -> list[Passed]:
        units = self.observations.units
        one_each = representatives(units, self.observations.classes * (not self.observations.across), self._rng)
        strata = codes(self.selection.strata[one_each])
        slices, candidates = rare_slices(
            self._records, self.rows[one_each], self.observations.take(one_each), strata, self._alpha * share
        )
        self.candidates += candidates
        records = self._records
        found = []
        for each in slices[:_MOST_RARE]:
            members = self._within(np.isin(records.bursts, records.bursts[each.rows]), each.pick.scope)
            found.append(Passed(members, each.pick, min(each.pick.p_value / share, 1), vague=each.vague))
        return found

    def marks(self) -> list[tuple[Caption, np.ndarray]]:
        """The candidates that share a small mark, whether or not they passed."""
        names = self._candidates.names
        return [
            (name, self._everyone.of(row)) for row, name in enumerate(names) if name and name.category == "spurious"
        ]

    def members(self, candidate: int, scope: int) -> np.ndarray:
        """A mask of all rows: the candidate in one class, or in every class if `scope` is ACROSS."""
        return self._within(self._everyone.of(candidate), scope)

    def known_p_values(self) -> dict[tuple[int, int], float]:
        """Of the user's groups, by group and scope, where they could be tested."""
        allowed = self.selection.allowed[: self._known]
        scopes = [*range(allowed.shape[1] - 1), ACROSS]
        return {
            (group, scopes[column]): min(self.selection.first.p_value(group, column) / BLIND_SHARE, 1)
            for group, column in np.argwhere(allowed).tolist()
        }

    def _within(self, members: np.ndarray, scope: int) -> np.ndarray:
        return members if scope == ACROSS else members & (self._records.classes == scope)
