"""A candidate about any one image: its nearest neighbours, sharpened. Nothing here sees a score.

A large pool has too many of these to make them all, so they are made for the images that are asked about.
"""

from dataclasses import dataclass

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import chunks, means_by, single, strided, unit
from biaslens.discover.propose.candidates import MAX_SHARE, MIN_SIZE, principal_axes

SEED_SIZE = 8
VARIANTS = 2  # of an image's candidate: after the first round of sharpening, and after the last

_ROUNDS = 5
_REACH = 400  # images about a seed, among which its candidate lies
_FITTED = 8000
_EVENED_AXES = 64
_BACKGROUND = 300


@dataclass(frozen=True)
class Neighbourhood:
    rows: np.ndarray
    separation: float  # how many standard deviations of the other images lie between their mean and the members'


class Neighbourhoods:
    """Images are alike by the cosine of their embeddings less their class's mean, with the leading axes damped.

    Undamped, what most images vary in would outweigh what only a few have.
    """

    def __init__(self, records: Records, fit: np.ndarray) -> None:
        self._embeddings = records.search_space
        self._blocks = records.blocks
        self._means = means_by(self._blocks, self._embeddings)
        scaled = principal_axes(self._residuals(strided(fit, _FITTED)), _EVENED_AXES)
        lengths = np.linalg.norm(scaled, axis=0)
        self._axes = scaled / lengths
        self._damping = 1 - lengths / lengths.max(initial=0)
        self._lengths = np.concatenate([self._damped_lengths(part) for part in chunks(len(records))])

    def seeds(self, centres: np.ndarray, among: np.ndarray) -> np.ndarray:
        """For each of the `centres`, the rows of `among` that are most like it, itself included."""
        return self._nearest(self._points(centres), among, SEED_SIZE)

    def sharpened(self, seeds: np.ndarray, among: np.ndarray) -> list[list[Neighbourhood]]:
        """For each seed, its variants that are well sized."""
        centres = unit(np.array([self._points(seed).mean(axis=0) for seed in seeds]))
        background = self._points(strided(among, _BACKGROUND))
        return [
            self._sharpen(seed, np.union1d(near, seed), background, len(among))
            for seed, near in zip(seeds, self._nearest(centres, among, _REACH), strict=True)
        ]

    def _sharpen(self, seed: np.ndarray, near: np.ndarray, background: np.ndarray, total: int) -> list[Neighbourhood]:
        """Project on the members' mean, cut between them and the others, and repeat."""
        points = self._points(near)
        members = np.isin(near, seed)
        kept = []
        for step in range(_ROUNDS):
            size = int(members.sum())
            direction = points[members].sum(axis=0)
            values = (points @ direction - members) / (size - members)  # an image does not vote for itself
            others = values[~members] if len(near) == total else background @ direction / size
            outside = np.median(others)
            spread = max(1.48 * np.median(np.abs(others - outside)), 1e-6)
            distance = max(values[members].mean() - outside, 1e-6)
            members = values > outside + distance / 2 + spread**2 * np.log(total / size - 1) / distance
            if not MIN_SIZE <= members.sum() <= min(MAX_SHARE * total, _REACH / 2):
                break
            if step in (0, _ROUNDS - 1):
                kept.append(Neighbourhood(near[members], float(distance / spread)))
        return kept

    def _residuals(self, rows: np.ndarray | slice) -> np.ndarray:
        return single(self._embeddings[rows]) - self._means[self._blocks[rows]]

    def _damped(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - (vectors @ self._axes * self._damping) @ self._axes.T

    def _damped_lengths(self, rows: slice) -> np.ndarray:
        residuals = self._residuals(rows)
        lost = np.square(residuals @ self._axes) @ (1 - np.square(1 - self._damping))
        return np.sqrt(np.maximum(np.einsum("ij,ij->i", residuals, residuals) - lost, 1e-12))

    def _points(self, rows: np.ndarray) -> np.ndarray:
        return self._damped(self._residuals(rows)) / self._lengths[rows, None]

    def _nearest(self, queries: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
        """Damping is symmetric, so it is applied to the few queries again, and not to the many images."""
        queries = self._damped(queries)
        cosines, rows = [], []
        for part in (among[part] for part in chunks(len(among))):
            own = queries @ self._residuals(part).T
            own /= self._lengths[part]
            best = _largest(own, count)
            cosines.append(np.take_along_axis(own, best, axis=1))
            rows.append(part[best])
        return np.take_along_axis(np.hstack(rows), _largest(np.hstack(cosines), count), axis=1)


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    count = min(count, values.shape[1])
    return np.argpartition(values, -count, axis=1)[:, -count:].copy()
