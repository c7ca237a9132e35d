"""Nearest neighbours, by FAISS where it can share a process with torch."""

import sys

import numpy as np

from biaslens.core.vectors import codes, means_by, strided

CLOSEST = 3  # neighbours that say how unusual an image is
_FITTED_A_CELL = 40
_ROUNDS = 3
_MOST_IN_TWO_CELLS = 250_000  # points, up to which each is also looked for in the second nearest cell


def nearest(points: np.ndarray, count: int, queries: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Euclidean distances to, and rows of, the `count` points nearest to each query (by default, to each point)."""
    points = np.ascontiguousarray(points, dtype=np.float32)
    count = int(min(count, len(points)))
    queries = points if queries is None else np.ascontiguousarray(queries, dtype=np.float32)
    if sys.platform == "darwin":
        # The macOS wheels of FAISS and torch each bring an OpenMP runtime, and the two can abort the process.
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points).kneighbors(queries)
    import faiss

    squared, rows = faiss.knn(queries, points, count)
    return np.sqrt(np.maximum(squared, 0)), rows


def best_matches(points: np.ndarray, query: np.ndarray, count: int) -> np.ndarray:
    """The rows of the unit vectors most like one query, the best first."""
    return nearest(points, count, query[None])[1][0] if len(points) else np.zeros(0, int)


def distance_to_closest(cosines: np.ndarray) -> np.ndarray:
    """The mean cosine distance to the closest few images, along the last axis."""
    count = min(CLOSEST, cosines.shape[-1])
    return 1 - np.partition(cosines, -count, axis=-1)[..., -count:].mean(axis=-1)


def roughly_nearest(points: np.ndarray, count: int) -> np.ndarray:
    """For each point, the rows of some `count` near ones, in a time that grows little faster than their number.

    They are sought in its own cell of a k-means partition, and in the next. A point with too few lists itself.
    """
    everyone = np.arange(len(points))
    cells = min(int(1.5 * np.sqrt(len(points))), len(points) // _FITTED_A_CELL)
    fitted = points[strided(everyone, cells * _FITTED_A_CELL)]
    centres = fitted[::_FITTED_A_CELL]
    for _ in range(_ROUNDS):
        centres = means_by(codes(nearest(centres, 1, fitted)[1][:, 0]), fitted)
    probed = nearest(centres, 2 if len(points) <= _MOST_IN_TWO_CELLS else 1, points)[1]

    # Each cell's queries go together, as one matrix product.
    distances = np.full((probed.size, count), np.inf, np.float32)
    rows = np.repeat(everyone, probed.shape[1] * count).reshape(-1, count)
    for own, probes in zip(_by_cell(probed[:, 0], len(centres)), _by_cell(probed.ravel(), len(centres)), strict=True):
        if len(own):
            apart, found = nearest(points[own], count, points[probes // probed.shape[1]])
            distances[probes, : len(own)], rows[probes, : len(own)] = apart, own[found]
    best = np.argsort(distances.reshape(len(points), -1), axis=1, kind="stable")[:, :count]
    return np.take_along_axis(rows.reshape(len(points), -1), best, axis=1)


def _by_cell(cells: np.ndarray, count: int) -> list[np.ndarray]:
    return np.split(np.argsort(cells, kind="stable"), np.cumsum(np.bincount(cells, minlength=count))[:-1])
