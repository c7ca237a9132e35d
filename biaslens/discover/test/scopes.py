"""A scope is one class, or all of them, with the candidates that are tested there. A family of scopes shares alpha."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from biaslens.core.records import Records
from biaslens.core.response import response
from biaslens.core.vectors import chunks, codes
from biaslens.discover.propose.candidates import CLEAREST, MIN_SIZE, WELL_SEPARATED, Candidates, Kind
from biaslens.discover.test.contrasts import Flipped, Permuted
from biaslens.discover.test.max_t import max_t
from biaslens.inputs.captions import Caption

ACROSS = -1  # in the place of a class
_DRAWS = 999


@dataclass(frozen=True)
class Candidate:
    source: Candidates
    index: int

    @property
    def name(self) -> Caption | None:
        return self.source.names[self.index] if self.source.names else None

    def among(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [self.source.members(np.array([self.index]), rows[part])[0] for part in chunks(len(rows))]
        )


@dataclass(frozen=True, eq=False)
class Scope:
    records: Records
    label: int
    rows: np.ndarray  # that are tested
    candidates: Sequence[Candidate]
    members: np.ndarray  # (candidates, rows)

    @classmethod
    def of(cls, records: Records, label: int, rows: np.ndarray, sources: Sequence[Candidates]) -> "Scope":
        """A scope with those of the candidates that have enough independent images inside and outside."""
        candidates = [Candidate(source, index) for source in sources for index in range(len(source))]
        members = np.concatenate([np.zeros((0, len(rows)), bool), *(source.among(rows) for source in sources)])
        scope = cls(records, label, rows, candidates, members)
        return scope.take(scope.unadjusted.evidence >= MIN_SIZE)

    def take(self, kept: np.ndarray) -> "Scope":
        return replace(self, candidates=list(compress(self.candidates, kept)), members=self.members[kept])

    def is_of_kind(self, kind: Kind) -> np.ndarray:
        return np.array([each.source.kind == kind for each in self.candidates], bool)

    @cached_property
    def separation(self) -> np.ndarray:
        return np.array([each.source.separation[each.index] for each in self.candidates], np.float32)

    @cached_property
    def well_separated(self) -> np.ndarray:
        """Whether each candidate is a cluster of one kind of picture."""
        return self.is_of_kind("cluster") & (self.separation >= WELL_SEPARATED)

    @cached_property
    def log_weight(self) -> np.ndarray:
        """The logarithm of each candidate's prior weight. Well-separated ones are few, and likelier to be real."""
        return np.log(np.minimum(self.separation, CLEAREST))

    @cached_property
    def blocks(self) -> np.ndarray:
        return codes(self.records.blocks[self.rows])

    @cached_property
    def scores(self) -> np.ndarray:
        return response(self.records.confidence[self.rows], self.blocks)

    @cached_property
    def unadjusted(self) -> Permuted | Flipped:
        """Each candidate against the rest of its class, with no finding held fixed."""
        return self.contrasts(self.members, self.blocks)

    @property
    def statistics(self) -> np.ndarray:
        """What the test judges: two-sided, and with the prior weights."""
        return np.abs(self.unadjusted.z) + self.log_weight

    def contrasts(self, members: np.ndarray, strata: np.ndarray) -> Permuted | Flipped:
        if self.records.has_many_groups:
            return Flipped(members, self.scores, strata, codes(self.records.units[self.rows]))
        return Permuted(members, self.scores, strata)


class Family:
    """One max-T test of some scopes, with a `share` of alpha. A statistic passes if it exceeds `critical`.

    The scopes are resampled apart. Where they share images, that can only raise the critical value.
    """

    def __init__(self, scopes: Sequence[Scope], alpha: float, share: float, rng: np.random.Generator) -> None:
        def null(count: int) -> Iterator[np.ndarray]:
            tested = (each for each in scopes if each.candidates)
            return (np.abs(each.unadjusted.null(count, rng)) + each.log_weight[:, None] for each in tested)

        self.scopes, self._share = scopes, share
        self._test = max_t(null, max(_DRAWS, round(20 / alpha) - 1))
        self.critical = self._test.bar(alpha * share)

    def p_values(self, statistics: np.ndarray) -> np.ndarray:
        """Adjusted for the family, and for its share of alpha."""
        return np.minimum(self._test.p_values(statistics) / self._share, 1)
