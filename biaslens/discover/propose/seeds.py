"""Rough first guesses at slices. Each function returns a (seeds, images) array of memberships."""

import numpy as np

from biaslens.core.vectors import unit
from biaslens.discover.propose.candidates import MIN_SIZE
from biaslens.embeddings.neighbours import nearest

_CORE_NEIGHBOURS = 4
_LOCAL_SIZE = 10
_TIGHT_SEEDS = 150
_TOP_SHARES = (0.03, 0.15)


def cluster_seeds(points: np.ndarray, space: np.ndarray) -> np.ndarray:
    """Every node of HDBSCAN's condensed tree, in the embedding space and in its whitened leading components."""
    return np.concatenate([_condensed_tree(unit(points)), _condensed_tree(unit(space[:, :16]))])


def broad_seeds(axes: np.ndarray) -> np.ndarray:
    """Both halves of each leading component, and Ward's coarse clusters: a large slice is no denser than the rest."""
    from scipy.cluster.hierarchy import fcluster, ward

    tree = ward(axes)
    cells = [fcluster(tree, count, "maxclust") == np.arange(1, count + 1)[:, None] for count in (2, 3, 4, 6, 9)]
    return np.concatenate([axes.T > 0, axes.T < 0, *cells])


def cell_seeds(space: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Both halves of each leading component, and cells of several sizes about random images."""
    seeds = [space[:, :12].T > 0, space[:, :12].T < 0]
    for count, width in ((4, 4), (8, 8), (24, 24), (64, 96)):
        points = unit(space[:, :width])
        centres = points[rng.choice(len(points), count)]
        for _ in range(4):
            cells = (points @ centres.T).argmax(axis=1) == np.arange(count)[:, None]
            centres = unit(cells.astype(np.float32) @ points)
        seeds.append(cells)
    return np.concatenate(seeds)


def tight_seeds(space: np.ndarray) -> np.ndarray:
    """The tightest neighbourhoods that do not overlap. In a large pool, random ones would miss a rare slice."""
    points = unit(space)
    distances, rows = nearest(points, _LOCAL_SIZE, points[::4])
    seeds = []
    taken = np.zeros(len(points), bool)
    for neighbours in rows[np.argsort(distances.mean(axis=1), kind="stable")]:
        if not taken[neighbours].any():
            seeds.append(np.isin(np.arange(len(points)), neighbours))
            # A whole cluster is set aside at once, or the largest would take every seed.
            likeness = points @ unit(points[neighbours].mean(axis=0))
            taken |= seeds[-1] | (likeness > 0.7 * likeness[neighbours].mean())
            if len(seeds) == _TIGHT_SEEDS:
                break
    return np.array(seeds)


def most_skewed(cues: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """The centred cues that a few of these images have far more of than the others do."""
    own = cues[:, rows]
    return cues[np.argsort(-np.mean(own * np.square(own), axis=1), kind="stable")[:count]]


def top_seeds(cues: np.ndarray) -> np.ndarray:
    """For each cue (the likeness to a caption, or a pixel measure), the images that have most of it."""
    count = cues.shape[1]
    sizes = sorted({min(max(round(share * count), MIN_SIZE + 2), count - 1) for share in _TOP_SHARES})
    ordered = np.sort(cues, axis=1)
    return np.concatenate([cues > ordered[:, [-size - 1]] for size in sizes])


def _condensed_tree(points: np.ndarray) -> np.ndarray:
    """The clusters on either side of every split that leaves both at least MIN_SIZE images."""
    from hdbscan import HDBSCAN

    count = len(points)
    model = HDBSCAN(MIN_SIZE, min_samples=_CORE_NEIGHBOURS, algorithm="generic").fit(points.astype(np.float64))
    tree = model.condensed_tree_.to_numpy()
    nodes = np.zeros((tree["parent"].max() + 1 - count, count), bool)
    leaves = tree["child"] < count
    nodes[tree["parent"][leaves] - count, tree["child"][leaves]] = True
    for edge in np.sort(tree[~leaves], order="child")[::-1]:
        nodes[edge["parent"] - count] |= nodes[edge["child"] - count]
    return nodes[1:]
