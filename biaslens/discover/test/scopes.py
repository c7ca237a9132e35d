"""A scope is one class, or all of them, with the candidates that are tested there. A family of scopes shares alpha."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import chunks, codes
from biaslens.discover.propose.candidates import CLEAREST, MIN_SIZE, Candidates
from biaslens.discover.test.contrasts import Contrasts, contrasts, response
from biaslens.discover.test.max_t import MaxT, max_t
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
        """With those candidates that have enough independent images inside and outside."""
        candidates = [Candidate(source, index) for source in sources for index in range(len(source))]
        members = np.concatenate([np.zeros((0, len(rows)), bool), *(source.among(rows) for source in sources)])
        scope = cls(records, label, rows, candidates, members)
        return scope.take(scope.plain.evidence >= MIN_SIZE)

    def take(self, kept: np.ndarray) -> "Scope":
        return replace(self, candidates=list(compress(self.candidates, kept)), members=self.members[kept])

    def is_of_kind(self, kind: str) -> np.ndarray:
        return np.array([each.source.kind == kind for each in self.candidates], bool)

    @cached_property
    def separation(self) -> np.ndarray:
        return np.array([each.source.separation[each.index] for each in self.candidates], np.float32)

    @cached_property
    def bonus(self) -> np.ndarray:
        """Added to the size of a statistic. Well-separated candidates are few and likelier to be real."""
        return np.log(np.minimum(self.separation, CLEAREST))

    @cached_property
    def blocks(self) -> np.ndarray:
        return codes(self.records.blocks[self.rows])

    @cached_property
    def scores(self) -> np.ndarray:
        return response(self.records.confidence[self.rows], self.blocks)

    @cached_property
    def plain(self) -> Contrasts:
        """Each candidate against the rest of its class."""
        return self.contrasts(self.members, self.blocks)

    def contrasts(self, members: np.ndarray, strata: np.ndarray) -> Contrasts:
        records = self.records
        groups = codes(records.units[self.rows]) if records.has_many_groups else None
        return contrasts(members, self.scores, strata, groups)


def family_test(scopes: Sequence[Scope], alpha: float, rng: np.random.Generator) -> MaxT:
    """Scopes are resampled apart. Where they share images, that can only raise the bar."""

    def null(count: int) -> Iterator[np.ndarray]:
        return (np.abs(each.plain.null(count, rng)) + each.bonus[:, None] for each in scopes if each.candidates)

    return max_t(null, max(_DRAWS, round(20 / alpha) - 1))
