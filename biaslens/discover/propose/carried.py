"""Splits that were found in one class, as candidates in another. They owe nothing to that other class's scores."""

from collections.abc import Sequence

import numpy as np

from biaslens.core.vectors import means_by
from biaslens.discover.propose.candidates import Candidates, Material, upper_tails
from biaslens.discover.space import principal_axes

_COMPONENTS = 48
_RIDGE = 0.2


class Discriminants:
    """Each split's linear discriminant, in the whitened embeddings and the pixel measures.

    A split is its class's number, some rows of that class, and whether each is a member. `fit` has rows of all classes.
    """

    def __init__(
        self, material: Material, fit: np.ndarray, splits: Sequence[tuple[int, np.ndarray, np.ndarray]]
    ) -> None:
        self._material = material
        records = material.records
        self._axes = principal_axes(material.residuals(fit), _COMPONENTS)
        measures = np.zeros((len(records), 0), np.float32) if records.measures is None else records.measures
        measures = measures - means_by(records.blocks, measures)[records.blocks]
        self._measures = measures / np.maximum(measures[fit].std(axis=0), 1e-6)
        self._labels = np.array([label for label, _, _ in splits])
        self._directions = np.array([self._discriminant(rows, members) for _, rows, members in splits], np.float32)

    def candidates(self, label: int, fit: np.ndarray) -> Candidates:
        """Both tails of the other classes' discriminants, as what is usual in one class can be rare in the next."""
        directions = self._directions[self._labels != label]
        directions = np.r_[directions, -directions]
        return upper_tails(lambda which, rows: directions[which] @ self._features(rows).T, len(directions), fit)

    def _features(self, rows: np.ndarray) -> np.ndarray:
        return np.c_[self._material.residuals(rows) @ self._axes, self._measures[rows]]

    def _discriminant(self, rows: np.ndarray, members: np.ndarray) -> np.ndarray:
        features = self._features(rows)
        features -= features.mean(axis=0)
        ridge = _RIDGE * len(rows) * np.eye(features.shape[1])
        return np.linalg.solve(features.T @ features + ridge, features.T @ members)
