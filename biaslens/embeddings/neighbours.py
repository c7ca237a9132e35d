"""Nearest neighbours, by FAISS where it can share a process with torch."""

import sys

import numpy as np


def nearest(points: np.ndarray, count: int, queries: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Euclidean distances to, and rows of, the `count` points nearest to each query (by default, to each point)."""
    points, count = np.ascontiguousarray(points, dtype=np.float32), int(min(count, len(points)))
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
