"""Check a reading of the scores against the data. A misreading usually gives a model that no one would ship."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from biaslens.core.errors import BiaslensError
from biaslens.core.stats import rate_interval
from biaslens.inputs.scores.probabilities import Scores, are_exclusive

_FEWEST = 20  # images, for a pattern to be no coincidence
_FEWEST_OF_A_CLASS = 5
_MOSTLY = 0.75


def refuse_sorted_rows(values: np.ndarray, labels: Sequence[str], whose: str) -> None:
    if len(values) < _FEWEST or values.shape[1] < 3 or len(set(labels)) < 2 or not np.ptp(values, axis=0).any():
        return
    if np.all(values[:, :-1] >= values[:, 1:]):
        raise BiaslensError(
            f"Every row of {whose} is sorted in descending order, so its columns are the top-k ranks and not classes. "
            'Give each class its own column, or add the classes of the ranks as "label_0", "label_1" and so on.'
        )


def scored_class(values: np.ndarray, labels: Sequence[str], most: float = _MOSTLY) -> str | None:
    """The one of two classes whose probability a single column seems to be, as it is low for most of the other."""
    names = sorted(set(labels))
    if len(names) != 2:
        return None
    low, high = sorted(names, key=lambda name: np.nanmean(values[np.array(labels) == name]))
    half = 50 if np.nanmax(values) > 50 else 0.5
    others = values[np.array(labels) == low]
    return high if len(others) >= _FEWEST_OF_A_CLASS and np.mean(others < half) >= most else None


def thresholded_class(values: np.ndarray, predicted: np.ndarray, labels: np.ndarray) -> str | None:
    """The one of two classes that is predicted wherever a single column is high, and nowhere else: its sigmoid."""
    names = np.unique(predicted).tolist()
    if len(values) < _FEWEST or len(names) != 2 or set(names) != set(labels.tolist()):
        return None
    low, high = sorted(names, key=lambda name: values[predicted == name].mean())
    return high if values[predicted == low].max() <= values[predicted == high].min() and np.ptp(values) else None


def doubts(scores: Scores, labels: Sequence[str]) -> list[str]:
    """Warnings about single-label scores, which could still be right."""
    scored = np.isfinite(scores.confidence)
    truth = np.array(labels)[scored]
    classes = len(np.unique(truth))
    if len(truth) < _FEWEST or classes < 2:
        return []
    if not scores.top and not scores.is_explicit and (warnings := _not_of_the_true_class(scores, truth, scored)):
        return warnings
    if scores.predicted is None:
        return []
    predicted = scores.predicted[scored]
    if warnings := mixed_up_classes(truth, predicted):
        return warnings
    low, high = rate_interval(predicted == truth, np.arange(len(truth)))
    if low > 1 / classes and len(np.unique(predicted)) > 1:
        return []
    accuracy = f"{np.mean(predicted == truth):.0%} ({low:.0%} to {high:.0%}) of {len(truth):,} images"
    problem = "predict one class for every image" if low > 1 / classes else "are not clearly better than chance"
    return [
        f"As read, the scores {problem}: right on {accuracy}. A wrong order or meaning of the columns gives a "
        "plausible but false audit."
    ]


def _not_of_the_true_class(scores: Scores, truth: np.ndarray, scored: np.ndarray) -> list[str]:
    """Warnings about a single score that was read as the true class's."""
    confidence = scores.confidence[scored]
    classes = len(np.unique(truth))
    if scores.predicted is None and (label := scored_class(confidence, truth.tolist(), 0.5)):
        return [
            f'As read, the model is wrong on most images that are not "{label}". If the scores are the probability of '
            f'"{label}", and not of each image\'s true class, this audit is false: name their column after that class.'
        ]
    errors = _FEWEST if scores.predicted is None else np.sum(scores.predicted[scored] != truth)
    if confidence.min() < 1 / classes or errors < _FEWEST:
        return []
    return [
        f"No confidence falls below one in {classes}, which is true of the predicted class's by definition. It was "
        "read as the true class's: if it is not, give every class's score, or the predicted class and --top-k."
    ]


def softmax_doubts(scores: Scores, answers: np.ndarray) -> list[str]:
    """A warning about labels that were read as several an image, where neither they nor the scores show that."""
    scored = scores.confidence[np.isfinite(scores.confidence).all(axis=1)]
    counts = np.sum(answers == 1, axis=1)
    if scored.shape[1] < 2 or counts.max() > 1 or not are_exclusive(scored):
        return []
    return [
        "The labels were read as several an image, yet no image has two, and the scores sum to one as a softmax's do. "
        "If each image has one class, give every row one 1 and otherwise 0, or put the classes in one column."
    ]


def mixed_up_classes(truth: np.ndarray, predicted: np.ndarray) -> list[str]:
    """A warning if a class is nearly always taken for another that fares the same: its column is then misnamed."""
    sizes = Counter(truth.tolist())
    taken_for = {
        label: (answer, times)
        for (label, answer), times in Counter(zip(truth.tolist(), predicted.tolist(), strict=True)).items()
        if label != answer and times >= max(_MOSTLY * sizes[label], _FEWEST_OF_A_CLASS)
    }
    label = next((label for label, (answer, _) in sorted(taken_for.items()) if answer in taken_for), None)
    if label is None:
        return []
    answer, times = taken_for[label]
    as_text = len(sizes) > 10 and all(map(str.isdigit, sizes))
    return [
        f"The classes seem to be in another order than the scores: {times:,} of the {sizes[label]:,} images of "
        f'"{label}" are predicted as "{answer}", and {len(taken_for)} classes are nearly always taken for one other. '
        "Check the names of the outputs, or this audit is false."
        + (" torchvision and Keras sort numbered folders as text: 0, 1, 10, 11, 2." if as_text else "")
    ]
