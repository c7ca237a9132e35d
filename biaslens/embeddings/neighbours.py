"""Nearest neighbours, by FAISS where it can share a process with torch."""

import sys

import numpy as np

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


def roughly_nearest(points: np.ndarray, count: int) -> np.ndarray:
    """For each point, the rows of some `count` near ones, in a time that grows little faster than their number."""
    if sys.platform == "darwin":
        return _nearest_in_cells(points, count)
    import faiss
    from faiss.contrib.ivf_tools import add_preassigned, search_preassigned

    cells = min(int(1.5 * np.sqrt(len(points))), len(points) // 40)
    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(points.shape[1]), points.shape[1], cells)
    index.cp.niter = 3
    index.cp.max_points_per_centroid = 40
    index.nprobe = 2 if len(points) <= _MOST_IN_TWO_CELLS else 1
    index.train(points)
    # The points are their own queries, so their cells are looked up once, for both.
    distances, homes = index.quantizer.search(points, index.nprobe)
    add_preassigned(index, points, np.ascontiguousarray(homes[:, 0]))
    rows = search_preassigned(index, points, count, homes, distances)[1]
    return np.where(rows < 0, np.arange(len(points))[:, None], rows)


def _nearest_in_cells(points: np.ndarray, count: int) -> np.ndarray:
    cells = nearest(points[:: int(np.sqrt(len(points)))], 1, points)[1][:, 0]
    rows = np.repeat(np.arange(len(points))[:, None], count, axis=1)
    for own in filter(len, np.split(np.argsort(cells), np.cumsum(np.bincount(cells)))):
        rows[own, : len(own)] = own[nearest(points[own], count)[1]]
    return rows
