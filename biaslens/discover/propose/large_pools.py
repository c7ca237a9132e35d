"""Candidates for a large pool: each is a direction and a threshold, fitted on a sample and applied to every image."""

from dataclasses import replace

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import centred, strided, unit
from biaslens.discover.propose.candidates import LARGE, Candidates, distinct
from biaslens.discover.propose.cuts import tail_cuts
from biaslens.discover.propose.memberships import Rules
from biaslens.discover.propose.seeds import cell_seeds, tight_seeds, top_seeds
from biaslens.discover.propose.small_pools import by_prior_weight, crossings, sharpened

_ROUNDS = 6
_MOST = 400
_CAPTION_SEEDS = 100


def sample_size(images: int) -> int:
    return int(np.clip(images // 12, 8000, 48_000))


def propose_rules(
    records: Records, space: np.ndarray, fit: np.ndarray, captions: np.ndarray | None, rng: np.random.Generator
) -> tuple[Candidates, Rules]:
    """Candidates over the `fit` rows, and their rules, which apply to the whitened embeddings and the measures."""
    points = space[fit]
    residual = centred(records.search_space[fit].astype(np.float32), records.classes[fit])
    seeds = [cell_seeds(points, rng), tight_seeds(points)]
    if captions is not None:
        # The captions that a few images have far more of than the others do.
        cues = captions @ strided(residual, 2000).T
        skewed = np.argsort(-np.mean(cues * np.square(cues), axis=1))[:_CAPTION_SEEDS]
        seeds.append(top_seeds(captions[skewed] @ residual.T))
    rules = list(sharpened(points, np.concatenate(seeds), _ROUNDS))
    found = Candidates.join([each for each, _, _ in rules])
    directions, cuts = (np.concatenate([rule[part] for rule in rules]) for part in (1, 2))
    if captions is not None:
        # Whitened points have unit covariance, so this maps a direction back among the embeddings.
        meaning = (unit(directions @ (points.T @ residual)) @ captions.T).max(axis=1, initial=0)
        found = replace(found, meaning=meaning)
    measures = np.zeros((len(space), 0), np.float32) if records.measures is None else records.measures
    directions = np.pad(directions, ((0, 0), (0, measures.shape[1])))
    for axis in np.r_[np.eye(measures.shape[1], dtype=np.float32), -np.eye(measures.shape[1], dtype=np.float32)]:
        values = measures[fit] @ axis
        own, clean = tail_cuts(strided(values, LARGE))
        parts = Candidates.of(values > own[:, None], clean, measured=True)
        found = Candidates.join([found, parts])
        cuts = np.r_[cuts, own]
        directions = np.r_[directions, np.tile(np.r_[np.zeros(space.shape[1], np.float32), axis], (len(own), 1))]
    best = by_prior_weight(found, 2 * _MOST)
    best = best[distinct(found.members[best], 0.7, _MOST)]
    found = found.take(best)
    crossed, parents = crossings(found)
    return Candidates.join([found, crossed]), Rules(directions[best], cuts[best], parents)
