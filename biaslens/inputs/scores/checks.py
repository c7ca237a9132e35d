"""Check a reading of the scores against the data. A misreading usually gives a model that no one would ship."""

from collections.abc import Sequence

import numpy as np

from biaslens.core.errors import BiaslensError
from biaslens.core.stats import rate_interval
from biaslens.inputs.scores.probabilities import Scores

_FEWEST = 20  # images, for a pattern to be no coincidence
_MOSTLY = 0.75


def refuse_sorted_rows(values: np.ndarray, labels: Sequence[str], whose: str) -> None:
    if len(values) < _FEWEST or values.shape[1] < 3 or len(set(labels)) < 2 or not np.ptp(values, axis=0).any():
        return
    if np.all(values[:, :-1] >= values[:, 1:]):
        raise BiaslensError(
            f"Every row of {whose} is sorted in descending order, so its columns are the top-k ranks and not classes. "
            'Give each class its own column, or add the classes of the ranks as "label_0", "label_1" and so on.'
        )


def scored_class(values: np.ndarray, labels: Sequence[str]) -> str | None:
    """The one of two classes whose probability a single column seems to be, as it is low for most of the other."""
    names = sorted(set(labels))
    if len(names) != 2:
        return None
    low, high = sorted(names, key=lambda name: np.nanmean(values[np.array(labels) == name]))
    half = 50 if np.nanmax(values) > 50 else 0.5
    others = values[np.array(labels) == low]
    return high if len(others) >= 5 and np.mean(others < half) >= _MOSTLY else None


def doubts(scores: Scores, labels: Sequence[str]) -> list[str]:
    """Warnings about single-label scores, which could still be right."""
    scored = np.isfinite(scores.confidence)
    truth = np.array(labels)[scored]
    classes = len(np.unique(truth))
    if len(truth) < _FEWEST or classes < 2:
        return []
    if scores.predicted is None:
        if scores.confidence[scored].min() < 1 / classes or scores.is_explicit:
            return []
        return [
            f"No confidence falls below one in {classes}, which is true of the predicted class's by definition. It was "
            "read as the true class's: if it is not, add the predicted class as a column, or give every class's score."
        ]
    predicted = scores.predicted[scored]
    low, high = rate_interval(predicted == truth, np.arange(len(truth)))
    if low > 1 / classes and len(np.unique(predicted)) > 1:
        return []
    accuracy = f"{np.mean(predicted == truth):.0%} ({low:.0%} to {high:.0%}) of {len(truth):,} images"
    problem = "predict one class for every image" if low > 1 / classes else "are not clearly better than chance"
    order = " Numbered folders are sorted as text, 0, 1, 10, 2, by torchvision and Keras." if classes > 10 else ""
    return [
        f"As read, the scores {problem}: right on {accuracy}. A wrong order or meaning of the columns gives a "
        f"plausible but false audit.{order if np.char.isdigit(truth).all() else ''}"
    ]
