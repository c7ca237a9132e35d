"""Propose candidate slices, blind to the scores, so that every image can then serve the test."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import centred, unit
from biaslens.discover.propose.candidates import (
    ANY_CLASS,
    Candidates,
    best_cut,
    distinct,
    principal_axes,
    separation,
    well_sized,
    whitened,
)
from biaslens.discover.propose.cuts import named_tails, nested_cuts, valley_cuts
from biaslens.discover.propose.seeds import broad_seeds, cluster_seeds, most_skewed, top_seeds

_KEPT_COMPONENTS = 192
_POOL_COMPONENTS = 96
_CLASS_COMPONENTS = 24
_OWN_SEARCH_FROM = 60  # images that a class needs to be searched alone
_AXES = 12
_CAPTION_SEEDS = 300

_ROUNDS = 5
_MOST_IN_POOL = 400
_MOST_IN_CLASS = 100
_SAME = 0.7  # the Jaccard index above which two candidates are variants of one
_CONJUNCTION_PARENTS = 16


def propose(records: Records, residual: np.ndarray, fit: np.ndarray, captions: np.ndarray | None) -> Candidates:
    """Candidates over all images, fitted on the rows in `fit`. `captions` holds the bank's directions.

    Nothing here is random, so a pool always gets the same candidates.
    """
    classes = records.classes
    fitted = np.isin(np.arange(len(classes)), fit)
    cues = np.empty((0, len(classes)), np.float32) if captions is None else captions @ residual.T
    # Every search below looks at leading components only, and finds them far sooner among these.
    compact = residual @ unit(principal_axes(residual[fit], _KEPT_COMPONENTS, 1).T).T
    within_groups = cues[:0]
    if records.groups is not None:
        # Groups tend to be the strongest clusters. What varies inside them can be a slice.
        axes = whitened(centred(compact, records.groups), fit, _AXES).T
        within_groups = np.r_[axes, -axes]

    def search(rows: np.ndarray, home: int) -> Candidates:
        return _search(
            compact, np.r_[most_skewed(cues, rows[fitted[rows]], _CAPTION_SEEDS), within_groups], rows, fitted, home
        )

    clusters = search(np.arange(len(classes)), ANY_CLASS)
    parts = []
    if records.measures is not None:
        tails = named_tails(records.measures)
        clusters = Candidates.join([valley_cuts(tails, fit), clusters])
        parts.append(nested_cuts(tails, classes))
    pooled = _pruned(clusters, cues, residual, _MOST_IN_POOL)
    parts += [pooled, crossings(pooled)[0]]
    for label in np.flatnonzero(np.bincount(classes[fit]) >= _OWN_SEARCH_FROM) if classes.any() else []:
        parts.append(_pruned(search(np.flatnonzero(classes == label), int(label)), cues, residual, _MOST_IN_CLASS))
    return Candidates.join(parts)


def _search(residual: np.ndarray, cues: np.ndarray, rows: np.ndarray, fitted: np.ndarray, home: int) -> Candidates:
    """Seed and sharpen candidates among `rows`."""
    fit = np.flatnonzero(fitted[rows])
    space = whitened(residual[rows], fit, _POOL_COMPONENTS if home == ANY_CLASS else _CLASS_COMPONENTS)
    points = residual[rows[fit]]
    cues = cues[:, rows[fit]]
    seeds = np.concatenate([cluster_seeds(points, space[fit]), top_seeds(cues), broad_seeds(space[fit, :_AXES])])
    found = sharpen(space, fit, seeds)
    members = np.zeros((len(found), len(residual)), bool)
    members[:, rows] = found.members
    return replace(found, members=members, home=np.full(len(found), home))


def sharpened(
    points: np.ndarray, members: np.ndarray, rounds: int = _ROUNDS
) -> Iterator[tuple[Candidates, np.ndarray, np.ndarray]]:
    """Project on the members' mean in whitened space, cut where two means fit best, and repeat.

    Yields candidates with their directions and cuts, after an early round and after the last. Early rounds keep
    attributes that shade into their surroundings, and that later rounds would drift from.
    """
    own_pull = np.square(points).sum(axis=1)
    for step in range(rounds):
        members = _unique(members[well_sized(members)])
        dense = members.astype(np.float32)
        directions = dense @ points
        # An image does not vote for itself: otherwise any few images would hold together in so many dimensions.
        dense *= own_pull
        values = directions @ points.T
        values -= dense
        cuts = best_cut(values, members)
        members = values > cuts[:, None]
        if step in (1, rounds - 1):
            sized = well_sized(members)
            yield Candidates.of(members, separation(values, members, cuts)).take(sized), directions[sized], cuts[sized]


def sharpen(space: np.ndarray, fit: np.ndarray, members: np.ndarray) -> Candidates:
    """Candidates sharpened on the `fit` rows, and applied to the others."""
    kept = []
    for found, directions, cuts in sharpened(space[fit], members):
        applied = directions @ space.T > cuts[:, None]
        applied[:, fit] = found.members
        kept.append(replace(found, members=applied))
    return Candidates.join(kept)


def crossings(found: Candidates) -> tuple[Candidates, np.ndarray]:
    """Where two of the cleanest candidates cross, as in "dark and on a street"; and the rows of the two parents."""
    parents = distinct(found.members, 0.4, _CONJUNCTION_PARENTS)
    pairs = np.array(list(combinations(parents, 2)), dtype=int).reshape(-1, 2)
    members = found.members[pairs].all(axis=1)
    sizes = found.members.sum(axis=1)
    kept = (members.sum(axis=1) <= 0.6 * sizes[pairs].min(axis=1)) & well_sized(members)
    crossed = Candidates.of(members, 0.9 * found.separation[pairs].min(axis=1))
    return replace(crossed, meaning=found.meaning[pairs].min(axis=1)).take(kept), pairs[kept]


def by_prior_weight(found: Candidates, most: int) -> np.ndarray:
    """Rows, the best first. Small candidates cannot show as deep a valley, so each competes with those of its size."""
    band = np.log2(found.members.sum(axis=1)).astype(int)
    order = np.lexsort((-found.prior_weight, band))
    place = np.arange(len(order)) - np.searchsorted(band[order], band[order])
    rows = order[np.argsort(place, kind="stable")[:most]]
    return rows[np.argsort(-found.prior_weight[rows], kind="stable")]


def _pruned(found: Candidates, cues: np.ndarray, residual: np.ndarray, most: int) -> Candidates:
    """The distinct candidates of the highest prior weight. `cues` has each caption's match with each residual."""
    rows = found.members.any(axis=0)
    dense = found.members[:, rows].astype(np.float32)
    lengths = np.maximum(np.linalg.norm(dense @ residual[rows], axis=1), 1e-9)
    found = replace(found, meaning=(dense @ cues[:, rows].T).max(axis=1, initial=0) / lengths)
    found = found.take(by_prior_weight(found, 4 * most))
    return found.take(distinct(found.members[:, rows], _SAME, most))


def _unique(members: np.ndarray) -> np.ndarray:
    rows = {packed.tobytes(): row for row, packed in enumerate(np.packbits(members, axis=1))}
    return members[list(rows.values())]
