"""Whether a set of images is one thing. Like the candidates themselves, this is judged without the scores."""

import numpy as np

from biaslens.core.vectors import unit

# On real photos, true attributes reach 0.08 to 0.9, and cuts along an arbitrary direction about 0.03.
COHERENT = 0.06
DISTINCT = 0.18  # from which the pictures alone show what they share, so that a slice needs no name


def coherence(members: np.ndarray, residual: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """The mean cosine between two members, in each of `count` classes and across them: (candidates, count + 1).

    `residual` holds embeddings less their class's mean. That mean includes the members, which draws a large set
    towards zero; the result allows for it. Across classes, only pairs from different classes count, so that a cluster
    of each class, with nothing in common, is not one slice.
    """
    points = unit(residual)
    table = np.zeros((len(members), count + 1), np.float32)
    total = np.zeros((len(members), points.shape[1]), np.float32)
    inner = np.zeros(len(members))  # the sum of the cosines within classes, and the number of those pairs
    inner_pairs = np.zeros(len(members))
    for each in np.unique(classes):
        own = members[:, classes == each]
        rows = np.flatnonzero(own.any(axis=1))
        sums = own[rows].astype(np.float32) @ points[classes == each]
        counts = own[rows].sum(axis=1)
        squares = np.square(sums).sum(axis=1)
        table[rows, each] = _corrected(squares - counts, counts * (counts - 1), counts / own.shape[1])
        total[rows] += sums
        inner[rows] += squares
        inner_pairs[rows] += counts**2
    counts = members.sum(axis=1)
    table[:, -1] = _corrected(np.square(total).sum(axis=1) - inner, counts**2 - inner_pairs, counts / len(classes))
    return table


def _corrected(cosines: np.ndarray, pairs: np.ndarray, share: np.ndarray) -> np.ndarray:
    return cosines / np.maximum(pairs, 1) / np.maximum(1 - share, 0.1) ** 2
