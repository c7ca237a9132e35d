"""What is known about each image of a pool: the input of discovery, and what a run keeps for later commands."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from biaslens.core.vectors import codes


@dataclass(frozen=True, kw_only=True)
class Records:
    """Arrays with a row for each image, in the order of the names."""

    names: np.ndarray
    labels: np.ndarray
    confidence: np.ndarray  # the probability of the true class
    predicted: np.ndarray | None
    embeddings: np.ndarray  # unit length
    bursts: np.ndarray  # a number shared by near-duplicates
    groups: np.ndarray | None = None  # a number shared by the images of one --group
    measures: np.ndarray | None = None
    digests: np.ndarray | None = None  # SHA-256 of each file
    positions: np.ndarray | None = None  # (x, y) on the pool's map, from 0 to 1

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def classes(self) -> np.ndarray:
        """Each label's position in `class_labels`."""
        return codes(self.labels)

    @cached_property
    def class_labels(self) -> list[str]:
        return np.unique(self.labels).tolist()

    @cached_property
    def units(self) -> np.ndarray:
        """A number shared by images that are not independent."""
        return self.bursts if self.groups is None else self.groups

    @cached_property
    def correct(self) -> np.ndarray | None:
        return None if self.predicted is None else self.predicted == self.labels

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names.tolist())}

    def rows(self, names: list[str]) -> np.ndarray:
        return np.array([self.row_of[name] for name in names], dtype=int)

    def mask(self, names: list[str]) -> np.ndarray:
        members = np.zeros(len(self), bool)
        members[self.rows(names)] = True
        return members
