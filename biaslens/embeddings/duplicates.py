"""Near-duplicates: copies, re-saves and frames of one shot, which are one observation however many they are."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from biaslens.core.vectors import chunks, product
from biaslens.embeddings.neighbours import nearest, roughly_nearest

_NEIGHBOURS = 16
_EXACT_UP_TO = 5000
_ROUGH_NEIGHBOURS = 5
_ROUGH_WIDTH = 48
# Cosine distances, as shares of the pool's typical one: in a narrow domain such as X-rays, all images are close.
_CLOSE = 0.09
_NEAR = 0.35
_TYPICAL_AT_MOST = 0.5
_ROUNDING = 1e-4
_SIMILAR_LAYOUT = 0.5
_SAME_LAYOUT = 0.75


def near_duplicates(embeddings: np.ndarray, layouts: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """A number for each image, shared by its near-duplicates."""
    count = len(embeddings)
    if not embeddings.shape[1]:
        return np.arange(count)
    first, second = rng.integers(count, size=(2, 2000))
    typical = min(1 - float(np.median(_dots(embeddings, first, second))), _TYPICAL_AT_MOST)
    if count <= _EXACT_UP_TO:
        distances, neighbours = nearest(embeddings, _NEIGHBOURS)
        apart = distances**2 / 2
    else:
        apart, neighbours = _likely_copies(embeddings, (_CLOSE if layouts is None else _NEAR) * typical, rng)
    linked = apart <= max(_CLOSE * typical, _ROUNDING)
    if layouts is not None:
        # The pixels get a say: they link frames that the encoder sees apart, and part look-alikes that it does not.
        textured = layouts.any(axis=1, keepdims=True)
        row, rank = np.nonzero(textured & (apart <= max(_NEAR * typical, _ROUNDING)))
        alike = _dots(layouts, row, neighbours[row, rank])
        linked[row, rank] = alike >= np.where(linked[row, rank], _SIMILAR_LAYOUT, _SAME_LAYOUT)
    row, rank = np.nonzero(linked)
    links = coo_array((np.ones(len(row)), (row, neighbours[row, rank])), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _likely_copies(embeddings: np.ndarray, reach: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Cosine distances to, and rows of, neighbours in a random projection. Only the close ones are measured."""
    projection = rng.normal(0, _ROUGH_WIDTH**-0.5, (embeddings.shape[1], _ROUGH_WIDTH)).astype(np.float32)
    rough = product(embeddings, projection)
    neighbours = roughly_nearest(rough, _ROUGH_NEIGHBOURS)
    guess = np.column_stack([np.square(rough - rough[rows]).sum(axis=1) / 2 for rows in neighbours.T])
    row, rank = np.nonzero((guess <= max(1.5 * reach, _ROUNDING)) & (neighbours != np.arange(len(rough))[:, None]))
    apart = np.ones(neighbours.shape, np.float32)
    for part in chunks(len(row)):
        ours, theirs = embeddings[row[part]].astype(np.float32), embeddings[neighbours[row[part], rank[part]]]
        apart[row[part], rank[part]] = np.square(ours - theirs).sum(axis=1) / 2
    return apart, neighbours


def _dots(vectors: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    parts = chunks(len(first))
    return np.concatenate([np.sum(vectors[first[p]].astype(np.float32) * vectors[second[p]], axis=1) for p in parts])
