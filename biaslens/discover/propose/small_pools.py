"""Propose candidate slices, blind to the scores, so that every image can then serve the test."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import centred, unit
from biaslens.discover.propose.candidates import (
    ANY_CLASS,
    MAX_SHARE,
    MIN_SIZE,
    Candidates,
    best_cut,
    distinct,
    separation,
    whitened,
)
from biaslens.discover.propose.seeds import broad_seeds, cluster_seeds, neighbour_seeds, top_seeds

_POOL_COMPONENTS = 96
_CLASS_COMPONENTS = 24
_OWN_SEARCH_FROM = 60  # images that a class needs to be searched alone
_AXES = 12
_ROUNDS = 10
_MOST_IN_POOL = 600
_MOST_IN_CLASS = 150
_SAME = 0.7  # the Jaccard index above which two candidates are variants of one
_CONJUNCTION_PARENTS = 16


def propose(records: Records, fit: np.ndarray, captions: np.ndarray | None, rng: np.random.Generator) -> Candidates:
    """Candidates over all images, fitted on the rows in `fit`. `captions` holds the bank's directions."""
    embeddings = records.embeddings
    classes = records.classes
    measures = records.measures
    fitted = np.zeros(len(classes), bool)
    fitted[fit] = True
    residual = centred(embeddings, classes, fitted)
    cues = np.empty((0, len(classes)), np.float32) if captions is None else captions @ residual.T
    if records.groups is not None:
        # Groups tend to be the strongest clusters. What varies inside them can be a slice.
        inside = whitened(centred(residual, records.groups), fit, _AXES).T
        cues = np.concatenate([cues, inside, -inside])
    parts = []
    if measures is not None:
        tails = np.concatenate([measures.T, -measures.T])
        parts.append(_measure_cuts(tails, fit))
        cues = np.concatenate([cues, tails])
    parts.append(_search(residual, cues, np.arange(len(classes)), fitted, ANY_CLASS, rng))
    pooled = _pruned(Candidates.join(parts), residual, captions, _MOST_IN_POOL)
    parts = [pooled, crossings(pooled)[0]]
    for label in np.flatnonzero(np.bincount(classes[fit]) >= _OWN_SEARCH_FROM) if classes.any() else []:
        rows = np.flatnonzero(classes == label)
        parts.append(
            _pruned(_search(residual, cues, rows, fitted, int(label), rng), residual, captions, _MOST_IN_CLASS)
        )
    return Candidates.join(parts)


def _search(
    residual: np.ndarray, cues: np.ndarray, rows: np.ndarray, fitted: np.ndarray, home: int, rng: np.random.Generator
) -> Candidates:
    """Seed and sharpen candidates among `rows`."""
    fit = np.flatnonzero(fitted[rows])
    space = whitened(residual[rows], fit, _POOL_COMPONENTS if home == ANY_CLASS else _CLASS_COMPONENTS)
    points = residual[rows[fit]]
    cues = cues[:, rows[fit]]
    seeds = np.concatenate(
        [
            cluster_seeds(points, space[fit]),
            neighbour_seeds(points, rng),
            top_seeds(cues),
            broad_seeds(space[fit, :_AXES], rng),
        ]
    )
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
        members = _unique(members[_sized(members)])
        dense = members.astype(np.float32)
        directions = dense @ points
        # An image does not vote for itself: otherwise any few images would hold together in so many dimensions.
        dense *= own_pull
        values = directions @ points.T
        values -= dense
        cuts = best_cut(values, members)
        members = values > cuts[:, None]
        if step in (1, rounds - 1):
            sized = _sized(members)
            yield Candidates.of(members, separation(values, members, cuts)).take(sized), directions[sized], cuts[sized]


def sharpen(space: np.ndarray, fit: np.ndarray, members: np.ndarray) -> Candidates:
    """Candidates sharpened on the `fit` rows, and applied to the others."""
    kept = []
    for found, directions, cuts in sharpened(space[fit], members):
        applied = directions @ space.T > cuts[:, None]
        applied[:, fit] = found.members
        kept.append(replace(found, members=applied))
    return Candidates.join(kept)


def tail_cuts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where to cut off a measure's upper tail, at its valleys and at a few fixed shares, and how clean each cut is."""
    count = len(values)
    ordered = np.sort(values)[::-1]
    sizes = np.round(np.geomspace(min(MIN_SIZE / count, MAX_SHARE), MAX_SHARE, 60) * count).astype(int)
    sizes = np.clip(sizes, 1, count - 1)
    sizes = np.union1d(sizes, np.argsort(np.diff(ordered)[: sizes[-1]], kind="stable")[:8] + 1)
    cuts = (ordered[sizes - 1] + ordered[sizes]) / 2
    members = values > cuts[:, None]
    centre = values.mean()
    clean = separation(np.broadcast_to(values - centre, members.shape), members, cuts - centre)
    order = np.argsort(-clean, kind="stable")
    order = order[_sized(members)[order]]
    order = order[distinct(members[order], 0.6)]
    return cuts[order], clean[order]


def _measure_cuts(tails: np.ndarray, fit: np.ndarray) -> Candidates:
    found = [(values, *tail_cuts(values[fit])) for values in tails]
    return Candidates.join(
        [Candidates.of(values > cuts[:, None], clean, measured=True) for values, cuts, clean in found]
    )


def crossings(found: Candidates) -> tuple[Candidates, np.ndarray]:
    """Where two of the cleanest candidates cross, as in "dark and on a street"; and the rows of the two parents."""
    parents = distinct(found.members, 0.4, _CONJUNCTION_PARENTS)
    pairs = np.array(list(combinations(parents, 2)), dtype=int).reshape(-1, 2)
    members = found.members[pairs].all(axis=1)
    sizes = found.members.sum(axis=1)
    kept = (members.sum(axis=1) <= 0.6 * sizes[pairs].min(axis=1)) & _sized(members)
    crossed = Candidates.of(members, 0.9 * found.separation[pairs].min(axis=1))
    return replace(crossed, meaning=found.meaning[pairs].min(axis=1)).take(kept), pairs[kept]


def by_prior_weight(found: Candidates, most: int) -> np.ndarray:
    """Rows, the best first. Small candidates cannot show as deep a valley, so each competes with those of its size."""
    band = np.log2(found.members.sum(axis=1)).astype(int)
    order = np.lexsort((-found.prior_weight, band))
    place = np.arange(len(order)) - np.searchsorted(band[order], band[order])
    rows = order[np.argsort(place, kind="stable")[:most]]
    return rows[np.argsort(-found.prior_weight[rows], kind="stable")]


def _pruned(found: Candidates, residual: np.ndarray, captions: np.ndarray | None, most: int) -> Candidates:
    """The most promising distinct candidates. Each is the vote of its best variants, which steadies its edge."""
    if captions is not None:
        directions = unit(found.members.astype(np.float32) @ residual)
        found = replace(found, meaning=(directions @ captions.T).max(axis=1))
    found = found.take(by_prior_weight(found, 4 * most))
    leaders = found.take(distinct(found.members, _SAME, most))
    dense = found.members.astype(np.float32)
    shared = leaders.members.astype(np.float32) @ dense.T
    variants = shared > _SAME * (leaders.members.sum(axis=1)[:, None] + dense.sum(axis=1) - shared)
    votes = (variants * np.exp(-np.abs(leaders.prior_weight[:, None] - found.prior_weight) / 0.03)).astype(np.float32)
    return replace(leaders, members=votes @ dense > votes.sum(axis=1, keepdims=True) / 2)


def _sized(members: np.ndarray) -> np.ndarray:
    sizes = members.sum(axis=1)
    return (sizes >= MIN_SIZE) & (sizes <= MAX_SHARE * members.shape[1])


def _unique(members: np.ndarray) -> np.ndarray:
    rows = {packed.tobytes(): row for row, packed in enumerate(np.packbits(members, axis=1))}
    return members[list(rows.values())]
