"""Clusters of the embeddings: the nodes of two trees, each refined until a hyperplane parts it from the rest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from biaslens.core.cuts import best_cut, separation
from biaslens.core.vectors import unit
from biaslens.discover.propose.candidates import (
    MAX_SHARE,
    MIN_SIZE,
    WELL_SEPARATED,
    Candidates,
    Material,
    distinct,
    well_sized,
)
from biaslens.discover.space import principal_axes

_DENSITY_COMPONENTS = 16  # in more, all densities are alike and HDBSCAN's tree has hardly a branch
_IMAGES_A_COMPONENT = 32  # for further ones: a rare kind of picture is in none of the first
_MOST = 400
_CROSSED = 12
_CROSSING = 0.99 * WELL_SEPARATED  # the separation of an intersection, so that it is listed only for what it adds


def ward_nodes(points: np.ndarray) -> np.ndarray:
    """Every node of Ward's tree, which covers all images and all sizes."""
    from scipy.cluster.hierarchy import ward
    from scipy.spatial.distance import squareform

    points = unit(points)
    tree = ward(np.sqrt(np.maximum(2 - 2 * squareform(points @ points.T, checks=False), 0)))
    nodes = np.eye(2 * len(points) - 1, len(points), dtype=bool)
    for node, (left, right) in enumerate(tree[:, :2].astype(int).tolist(), len(points)):
        nodes[node] = nodes[left] | nodes[right]
    return nodes[nodes.sum(axis=1) > MIN_SIZE]


def density_nodes(points: np.ndarray) -> np.ndarray:
    """Every node of HDBSCAN's condensed tree: dense cores, without the strays that Ward's nodes have."""
    from hdbscan import HDBSCAN

    count = len(points)
    reduced = unit(points[:, :_DENSITY_COMPONENTS]).astype(np.float64)
    tree = HDBSCAN(MIN_SIZE, min_samples=MIN_SIZE - 1, algorithm="generic").fit(reduced).condensed_tree_.to_numpy()
    nodes = np.zeros((tree["parent"].max() + 1 - count, count), bool)
    leaves = tree["child"] < count
    nodes[tree["parent"][leaves] - count, tree["child"][leaves]] = True
    for edge in np.sort(tree[~leaves], order="child")[::-1]:
        nodes[edge["parent"] - count] |= nodes[edge["child"] - count]
    return nodes


@dataclass(frozen=True)
class Clusters:
    """Proposes the refined nodes of `trees` after each of `rounds`: an early one keeps sets that later ones merge."""

    components: int
    trees: Sequence[Callable[[np.ndarray], np.ndarray]] = (ward_nodes, density_nodes)
    rounds: Sequence[int] = (2, 6)

    def __call__(self, material: Material, fit: np.ndarray) -> Candidates | None:
        residuals = material.residuals(fit)
        axes = principal_axes(residuals, max(self.components, len(fit) // _IMAGES_A_COMPONENT))
        if not axes.size:
            return None
        centre = residuals.mean(axis=0)
        points = (residuals - centre) @ axes
        seeds = np.concatenate([tree(points / np.linalg.norm(axes, axis=0)) for tree in self.trees])
        found, apart, directions, cuts = map(np.concatenate, zip(*self._refined(points, seeds), strict=True))
        kept = distinct(found, apart)[:_MOST]
        found, directions, cuts = found[kept], directions[kept], cuts[kept]
        duplicate_ids = material.records.duplicate_ids
        by_id = np.argsort(duplicate_ids[fit])

        def inside(which: np.ndarray, rows: np.ndarray) -> np.ndarray:
            """Masks by the hyperplanes. Fitted images and their near-duplicates keep their leave-one-out side."""
            places = by_id[np.searchsorted(duplicate_ids[fit], duplicate_ids[rows], sorter=by_id) % len(fit)]
            masks = found[which][:, places]
            new = duplicate_ids[fit][places] != duplicate_ids[rows]
            masks[:, new] = directions[which] @ ((material.residuals(rows[new]) - centre) @ axes).T > cuts[which, None]
            return masks

        pairs = _with_crossings(found, apart[kept])

        def members(which: np.ndarray, rows: np.ndarray) -> np.ndarray:
            needed, places = np.unique(pairs[which], return_inverse=True)
            return np.logical_and(*inside(needed, rows)[places.reshape(-1, 2).T])

        return Candidates("cluster", members, np.where(pairs[:, 0] == pairs[:, 1], apart[kept][pairs[:, 0]], _CROSSING))

    def _refined(self, points: np.ndarray, members: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Project on the members' mean in whitened space, cut between two means, and repeat.

        Yields the members, their separations, and the directions and cuts.
        """
        own_vote = np.square(points).sum(axis=1)
        for step in range(1, max(self.rounds) + 1):
            members = members[well_sized(members)]
            members = members[list({bits.tobytes(): row for row, bits in enumerate(np.packbits(members, 1))}.values())]
            directions = members.astype(np.float32) @ points
            # With its own vote, any few images would hold together in so many dimensions.
            values = directions @ points.T - members * own_vote
            cuts = best_cut(values, members)
            members = values > cuts[:, None]
            if step in self.rounds:
                sized = well_sized(members)
                yield members[sized], separation(values, members)[sized], directions[sized], cuts[sized]


def _with_crossings(found: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """Pairs of rows: each cluster with itself, and well-separated ones that cross, as "dark" does "on a street"."""
    clear = np.flatnonzero(apart >= WELL_SEPARATED)
    pairs = np.array(list(combinations(clear[distinct(found[clear], apart[clear], 0.4)[:_CROSSED]], 2)), int)
    pairs = pairs.reshape(-1, 2)
    both = found[pairs].all(axis=1)
    crossing = well_sized(both) & (both.sum(axis=1) <= MAX_SHARE * found.sum(axis=1)[pairs].min(axis=1))
    return np.r_[np.arange(len(found)).repeat(2).reshape(-1, 2), pairs[crossing]]
