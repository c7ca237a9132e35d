"""Logistic regressions that can score their own training images as if they had not seen them."""

from dataclasses import dataclass

import numpy as np

from biaslens.core.vectors import codes

FOLDS = 5
_PENALTY = 2.0


@dataclass(frozen=True)
class Linear:
    weights: np.ndarray
    bias: float
    held_out: np.ndarray  # the logit of each image that was given to `fit`, from the folds that left it out

    @classmethod
    def fit(cls, values: np.ndarray, target: np.ndarray, used: np.ndarray, units: np.ndarray) -> "Linear":
        """The mean of one fit a fold, each on the `used` rows. The columns' scales are the prior on their weights."""
        from sklearn.linear_model import LogisticRegression

        fold = folds(target, units)
        fits = np.zeros((FOLDS, values.shape[1] + 1), np.float32)
        held_out = np.zeros(len(values))
        for number, fitted in enumerate(fits):
            rows = used & (fold != number)
            if 0 < target[rows].sum() < rows.sum():
                model = LogisticRegression(C=1 / _PENALTY, class_weight="balanced", max_iter=1000)
                model.fit(values[rows], target[rows])
                fitted[:] = np.r_[model.coef_[0], model.intercept_]
            held_out[fold == number] = values[fold == number] @ fitted[:-1] + fitted[-1]
        mean = fits.mean(axis=0)
        return cls(mean[:-1], float(mean[-1]), held_out)


def folds(target: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Each row's fold. A unit stays in one, and the units that hold a target are dealt out evenly."""
    index = codes(units)
    order = np.random.default_rng(0).permutation(index.max() + 1)
    order = order[np.argsort(np.bincount(index, target)[order] == 0, kind="stable")]
    return np.argsort(order)[index] % FOLDS
