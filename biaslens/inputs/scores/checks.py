"""Check a reading of the scores against the data. A misreading usually gives a model that no one would ship."""

from collections.abc import Sequence

import numpy as np

from biaslens.core.doubts import Doubt
from biaslens.core.errors import BiaslensError
from biaslens.inputs.scores.probabilities import Scores
from biaslens.inputs.scores.scale import FEWEST, are_exclusive

_FEWEST_OF_A_CLASS = 5
_MOSTLY = 0.75


def refuse_sorted_rows(values: np.ndarray, labels: Sequence[str], whose: str) -> None:
    if len(values) < FEWEST or values.shape[1] < 3 or len(set(labels)) < 2 or not np.ptp(values, axis=0).any():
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
    if len(values) < FEWEST or len(names) != 2 or set(names) != set(labels.tolist()):
        return None
    low, high = sorted(names, key=lambda name: values[predicted == name].mean())
    return high if values[predicted == low].max() <= values[predicted == high].min() and np.ptp(values) else None


def lone_score_doubts(scores: Scores, labels: np.ndarray) -> list[Doubt]:
    """Doubts about one score an image that was read as the true class's, where nothing but its name says so."""
    scored = np.isfinite(scores.confidence)
    confidence, truth = scores.confidence[scored], labels[scored]
    classes = len(np.unique(truth))
    if scores.top or scores.is_explicit or len(truth) < FEWEST or classes < 2:
        return []
    if_right = 'If it is the true class\'s, give it in a table as the column "true_class_probability".'
    if scores.predicted is None and (label := scored_class(confidence, truth.tolist(), 0.5)):
        problem = (
            f'As read, the model is wrong on most images that are not "{label}", as if the score were that class\'s.'
        )
        return [Doubt(problem, f"If it is, name its column after that class. {if_right}")]
    errors = len(truth) if scores.predicted is None else np.sum(scores.predicted[scored] != truth)
    if scores.is_by_position or confidence.min() < 1 / classes or errors < FEWEST:
        return []
    problem = (
        f"No confidence falls below one in {classes}, as if it were that of the predicted class and not the true one."
    )
    return [Doubt(problem, f"If it is, give every class's score, or the predicted class and --top-k. {if_right}")]


def softmax_notes(scores: Scores, answers: np.ndarray) -> list[str]:
    """A note on labels that were read as several an image, where neither they nor the scores show that."""
    scored = scores.confidence[np.isfinite(scores.confidence).all(axis=1)]
    counts = np.sum(answers == 1, axis=1)
    if scored.shape[1] < 2 or counts.max() > 1 or not are_exclusive(scored):
        return []
    return [
        "The labels were read as several an image, yet no image has two, and the scores sum to one as a softmax's do. "
        "If each image has one class, give every row one 1 and otherwise 0, or put the classes in one column."
    ]
