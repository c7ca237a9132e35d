"""Near-duplicates: copies, re-saves and frames of one burst, which are one observation however many they are."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from biaslens.core.vectors import codes
from biaslens.embeddings.neighbours import nearest

_NEIGHBOURS = 16
# Cosine distances, as shares of the pool's typical one: in a narrow domain such as X-rays, all images are close.
_CLOSE, _NEAR = 0.09, 0.35
_TYPICAL_AT_MOST, _ROUNDING = 0.5, 1e-4
_SIMILAR_LAYOUT, _SAME_LAYOUT = 0.5, 0.75


def find_bursts(embeddings: np.ndarray, layouts: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """A number for each image, shared by its near-duplicates."""
    count = len(embeddings)
    first, second = rng.integers(count, size=(2, 2000))
    typical = min(1 - float(np.median(np.sum(embeddings[first] * embeddings[second], axis=1))), _TYPICAL_AT_MOST)
    distances, neighbours = nearest(embeddings, _NEIGHBOURS)
    apart = distances**2 / 2
    linked = apart <= max(_CLOSE * typical, _ROUNDING)
    if layouts is not None:
        # The pixels get a say: they link frames that the encoder sees apart, and part look-alikes that it does not.
        textured = np.abs(layouts).sum(axis=1, keepdims=True) > 0
        row, rank = np.nonzero(textured & (apart <= max(_NEAR * typical, _ROUNDING)))
        alike = np.sum(layouts[row] * layouts[neighbours[row, rank]], axis=1)
        linked[row, rank] = alike >= np.where(linked[row, rank], _SIMILAR_LAYOUT, _SAME_LAYOUT)
    row, rank = np.nonzero(linked)
    links = coo_array((np.ones(len(row)), (row, neighbours[row, rank])), shape=(count, count))
    return connected_components(links, directed=False)[1]


def representatives(bursts: np.ndarray, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One row of each burst and class, drawn at random. Unlike a burst's mean, it varies as any other image does."""
    order = rng.permutation(len(bursts))
    return np.sort(order[np.unique(codes(bursts, classes)[order], return_index=True)[1]])
