"""Relevance feedback: carry what is known of a few images over to the others."""

import numpy as np
from scipy.special import expit

from biaslens.core.cuts import best_cut, separation
from biaslens.core.vectors import single, strided
from biaslens.embeddings.index import PoolIndex

# How far the verdicts may move the prior, as standard deviations of the log odds.
_SHIFT = 3.0
_SLOPE = 0.5  # as a share of the prior
_ALONG = 2.5  # along any direction in which the images differ
_NEWTON_STEPS = 30
_FEWEST_SEEDS = 5
_MOST_SEEDS = 1000
_FEEDBACK_ROUNDS = 3
_DISTINCT = 6.0  # the separation from which a group of images has an edge of its own


def fitted_relevance(prior: np.ndarray, vectors: np.ndarray, verdicts: np.ndarray) -> tuple[float, float, np.ndarray]:
    """A Bayesian logistic regression, in which an image's log odds are `shift + slope * prior + vector @ direction`.

    Returns those three. `prior` and `verdicts` are log odds, and `vectors` are of about unit length.
    """
    features = np.c_[np.full(len(prior), _SHIFT), _SLOPE * prior, _ALONG * vectors]
    shift, slope, *direction = features.T @ dual_weights(features @ features.T, prior, expit(verdicts))
    return _SHIFT * shift, 1 + _SLOPE * slope, _ALONG * np.array(direction, np.float32)


def dual_weights(kernel: np.ndarray, prior: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Gaussian-process classification: the likeliest log odds are `prior + kernel @ weights`. Targets are 0 to 1."""
    weights = np.zeros(len(prior))
    for _ in range(_NEWTON_STEPS):
        chances = expit(prior + kernel @ weights)
        curvature = np.maximum(chances * (1 - chances), 0.1)  # a floor keeps a step from overshooting
        weights += np.linalg.solve(np.eye(len(prior)) + curvature[:, None] * kernel, targets - chances - weights)
    return weights


def distinct_group(index: PoolIndex, images: np.ndarray, scores: np.ndarray, inside: np.ndarray) -> np.ndarray | None:
    """If the matches among `images` are most of a distinct group, how far inside it each is. Otherwise None.

    This is pseudo-relevance feedback. Without a clear edge it would drift, from pizza to all food.
    """
    seeds = inside
    for _ in range(_FEEDBACK_ROUNDS):
        if min(inside.sum(), (~inside).sum()) < _FEWEST_SEEDS:
            return None
        ours, theirs = (single(index.embeddings[strided(images[side], _MOST_SEEDS)]) for side in (inside, ~inside))
        likeness = index.products(ours.mean(axis=0) - theirs.mean(axis=0), images)
        values = likeness / max(likeness.std(), 1e-9) + scores / scores.std()
        values -= best_cut(values[None], inside[None])[0]
        inside = values > 0
    is_mostly_seeds = 2 * np.sum(seeds & inside) > inside.sum()
    return values if is_mostly_seeds and separation(values[None], inside[None])[0] >= _DISTINCT else None


def expected_f1(log_odds: np.ndarray) -> float:
    """The F1 that the log odds lead one to expect, for the smaller of the two sides that their sign makes."""
    chances = expit(log_odds if np.mean(log_odds > 0) <= 0.5 else -log_odds)
    inside = chances > 0.5
    possible = chances[chances > 0.05]  # or the size of the pool alone would add up to many
    return float(2 * chances[inside].sum() / max(inside.sum() + possible.sum(), 1e-9))
