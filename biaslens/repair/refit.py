"""Refit a last layer so that it does without some attributes. Plain arrays: no model and no file."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import ridge_regression
from sklearn.model_selection import GroupKFold

from biaslens.core.vectors import centred, codes, sums_by

_FOLDS = 5
_PRIOR_IMAGES = 3  # added to each group's size, so that no one image can outweigh hundreds
_AFFORDABLE = 0.15  # the accuracy that giving up a shortcut may cost, on a pool that rewards it
_SHRINKAGE = 110  # over the root of the effective number of images


@dataclass(frozen=True)
class Counterfactuals:
    """How the features move when a confirmed cause is added, with the units of the images in each pair."""

    moves: np.ndarray
    units: np.ndarray  # (pairs, images in each)


@dataclass(frozen=True)
class Problem:
    features: np.ndarray
    classes: np.ndarray
    has: np.ndarray  # (images, attributes)
    units: np.ndarray
    counterfactuals: Counterfactuals | None = None

    @property
    def weights(self) -> np.ndarray:
        return balancing_weights(self.classes, self.has)

    def take(self, rows: np.ndarray) -> "Problem":
        pairs = self.counterfactuals
        if pairs:
            kept = np.isin(pairs.units, self.units[rows]).all(axis=1)
            pairs = Counterfactuals(pairs.moves[kept], pairs.units[kept])
        return Problem(self.features[rows], self.classes[rows], self.has[rows], self.units[rows], pairs)


def balancing_weights(classes: np.ndarray, has: np.ndarray) -> np.ndarray:
    """Weights of mean one that balance the classes, and within each nearly so the combinations of attributes."""
    cell = codes(classes, *has.T.astype(int))
    weights = 1 / (np.bincount(cell)[cell] + _PRIOR_IMAGES)
    weights /= np.bincount(classes, weights)[classes]
    return weights / weights.mean()


def fit(problem: Problem, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The weight and bias of a linear discriminant on the balanced images, for `width` classes.

    Each image counts as if it were seen both with and without each attribute, whose effect on the features is measured
    within classes. With a dozen images against a shortcut, that and heavy shrinkage matter more than the weights do.
    scikit-learn's discriminant takes neither weights nor the extra scatter.
    """
    features = problem.features.astype(float)
    classes = problem.classes
    weights = problem.weights
    has = centred(problem.has.astype(float), classes)
    effects = np.zeros((0, features.shape[1]))
    if has.size:
        effects = np.atleast_2d(ridge_regression(has, features, 1e-3)).T  # it drops the axis of a single feature
    features -= (problem.has - 0.5) @ effects
    means = np.zeros((width, features.shape[1]))
    present = np.bincount(classes, minlength=width) > 0
    means[: classes.max() + 1] = sums_by(classes, features * weights[:, None])
    means /= np.maximum(np.bincount(classes, weights, width), 1e-9)[:, None]
    residual = features - means[classes]
    scatter = residual.T * weights @ residual / len(weights) + effects.T @ effects / 4
    shrinkage = _SHRINKAGE / np.sqrt(len(weights) / np.square(weights).mean()) * np.trace(scatter) / len(scatter)
    if problem.counterfactuals and len(moves := problem.counterfactuals.moves):
        scatter += moves.T @ moves / len(moves)
    middle = means[present].mean(axis=0)
    weight = np.linalg.solve(scatter + (shrinkage + 1e-9) * np.eye(len(scatter)), (means - middle).T).T
    return weight, np.where(present, -np.sum(weight * (means + middle), axis=1) / 2, -1e9)


def folds(problem: Problem, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows to fit on and to test, with no group in both."""
    splitter = GroupKFold(_FOLDS, shuffle=True, random_state=seed % 2**32)
    return list(splitter.split(problem.features, groups=problem.units))


def cross_fitted(problem: Problem, width: int, seed: int) -> np.ndarray:
    """Each image's logits from a fit that saw nothing of its group."""
    logits = np.zeros((len(problem.units), width))
    for train, test in folds(problem, seed):
        weight, bias = fit(problem.take(train), width)
        logits[test] = problem.features[test] @ weight.T + bias
    return logits


def calibrated(problem: Problem, logits: np.ndarray) -> tuple[float, float]:
    """The factor that makes held-out logits good probabilities on balanced data, and their loss with it."""
    weights = problem.weights
    rows = np.arange(len(logits))

    def loss(exponent: float) -> float:
        likelihoods = log_softmax(np.exp(exponent) * logits, axis=1)[rows, problem.classes]
        return -float(np.mean(weights * np.maximum(likelihoods, -30)))

    best = minimize_scalar(loss, bounds=(-5, 3), method="bounded")
    return float(np.exp(best.x)), float(best.fun)


def affordable(problem: Problem, width: int, seed: int) -> np.ndarray:
    """Which attributes are no part of the classes themselves: doing without those would wreck the model."""

    def accuracy(columns: list[int]) -> float:
        logits = cross_fitted(replace(problem, has=problem.has[:, columns]), width, seed)
        return float(np.mean(logits.argmax(axis=1) == problem.classes))

    plain = accuracy([])
    return np.array([accuracy([each]) >= plain - _AFFORDABLE for each in range(problem.has.shape[1])], bool)


def counterfactuals_help(problem: Problem, width: int, seed: int) -> bool:
    plain = replace(problem, counterfactuals=None)
    with_them, without = (calibrated(each, cross_fitted(each, width, seed))[1] for each in (problem, plain))
    return with_them < without
