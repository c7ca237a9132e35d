"""Candidate slices, what they are fitted on, and the protocol of whatever proposes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from biaslens.core.cuts import best_cut, separation
from biaslens.core.records import Records
from biaslens.core.vectors import means_by, single
from biaslens.embeddings.bank import Bank
from biaslens.inputs.captions import Caption

MIN_SIZE = 5
MAX_SHARE = 0.6  # past this, a set is better described by what it leaves out
WELL_SEPARATED = 5.0  # the separation from which a cluster is one kind of picture, and not a cut through a continuum
CLEAREST = 10.0  # the separation that counts as beyond doubt
_VARIANTS = 0.7  # the Jaccard index above which two sets are one
_FIRST_TAIL = 0.15
_TAIL_ROUNDS = 5

Kind = Literal["cluster", "measure", "named", "known"]


@dataclass(frozen=True)
class Material:
    """All that a proposer may look at. It must not read the records' scores. `words` are those of the classes."""

    records: Records
    bank: Bank | None
    words: Sequence[str]

    def residuals(self, rows: np.ndarray) -> np.ndarray:
        """The rows' vectors less their class's mean, or the clusters would be the classes.

        With several labels an image, nothing is subtracted.
        """
        vectors = single(self.records.search_space[rows])
        return vectors - self._means[self.records.blocks[rows]] if self.records.images is None else vectors

    def shows_a_person(self, rows: np.ndarray) -> np.ndarray:
        """For each of these rows. It is worked out on demand, as a search sees little of a large pool."""
        known = self._people
        if self.bank and len(new := rows[known[rows] < 0]):
            known[new] = self.bank.shows_a_person(self.records.embeddings, new)
        return known[rows] > 0

    def is_of_people(self, members: np.ndarray) -> bool:
        """Whether most of a mask's pictures are of a person."""
        return bool(self.shows_a_person(np.flatnonzero(members)).mean() > 0.5)

    @cached_property
    def _people(self) -> np.ndarray:
        return np.full(len(self.records), -1, np.int8)

    @cached_property
    def _means(self) -> np.ndarray:
        return means_by(self.records.blocks, self.records.search_space)


@dataclass(frozen=True, eq=False)
class Candidates:
    """Sets of images. `members(which, rows)` gives a (which, rows) mask, for any rows of the pool.

    `separation` is the distance between a set and the other images, in standard deviations along the line that parts
    them. A cut through a continuum has 2 to 4.
    """

    kind: Kind
    members: Callable[[np.ndarray, np.ndarray], np.ndarray]
    separation: np.ndarray
    names: Sequence[Caption] = ()

    def __len__(self) -> int:
        return len(self.separation)

    def among(self, rows: np.ndarray) -> np.ndarray:
        return self.members(np.arange(len(self)), rows)


class Proposer(Protocol):
    def __call__(self, material: Material, fit: np.ndarray) -> Candidates | None:
        """Candidates that are fitted on these rows. None if the material lacks what they are made of."""


def well_sized(members: np.ndarray) -> np.ndarray:
    sizes = members.sum(axis=1)
    return (sizes >= MIN_SIZE) & (sizes <= MAX_SHARE * members.shape[1])


def distinct(members: np.ndarray, merit: np.ndarray, overlap: float = _VARIANTS) -> np.ndarray:
    """Rows to keep, the best first, so that no two have a Jaccard index above `overlap`."""
    dense = members.astype(np.float32)
    sizes = dense.sum(axis=1)
    shared = dense @ dense.T
    dropped = np.zeros(len(dense), bool)
    kept = []
    for row in np.argsort(-merit, kind="stable").tolist():
        if not dropped[row]:
            kept.append(row)
            dropped |= shared[row] > overlap * (sizes + sizes[row] - shared[row])
    return np.array(kept, dtype=int)


def upper_tails(
    quantity: Callable[[np.ndarray, np.ndarray], np.ndarray], count: int, fit: np.ndarray, most: int | None = None
) -> Candidates:
    """The images with much of each of `count` quantities, cut off between two means. `quantity` is as `members`."""
    values = quantity(np.arange(count), fit)
    centres = values.mean(axis=1)
    values = values - centres[:, None]
    cuts = np.quantile(values, 1 - _FIRST_TAIL, axis=1)
    for _ in range(_TAIL_ROUNDS):
        cuts = best_cut(values, values > cuts[:, None])
    found = values > cuts[:, None]
    apart = separation(values, found)
    kept = np.flatnonzero(well_sized(found))
    kept = kept[distinct(found[kept], apart[kept])[:most]]
    cuts = (cuts + centres)[kept, None]
    return Candidates("cluster", lambda which, rows: quantity(kept[which], rows) > cuts[which], apart[kept])
