"""Nearest neighbours, by FAISS where it can share a process with torch."""

import sys

import numpy as np


def nearest(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Euclidean distances to, and rows of, each point's `count` nearest points. The point itself is among them."""
    points, count = np.ascontiguousarray(points, dtype=np.float32), int(min(count, len(points)))
    if sys.platform == "darwin":
        # The macOS wheels of FAISS and torch each bring an OpenMP runtime, and the two can abort the process.
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points).kneighbors(points)
    import faiss

    squared, rows = faiss.knn(points, points, count)
    return np.sqrt(np.maximum(squared, 0)), rows
