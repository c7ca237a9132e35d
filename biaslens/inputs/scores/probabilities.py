"""Reduce probabilities to what an audit needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from biaslens.core.errors import BiaslensError
from biaslens.core.vectors import chunks
from biaslens.inputs.scores.classes import ClassMatch
from biaslens.inputs.scores.scale import SUM_SLACK, Scale, ScoreSource, scale_notes, to_probabilities

DEFAULT_THRESHOLD = 0.5  # from which a yes-or-no score counts as yes
TOP_CLASSES = 3  # that a run keeps for each image


@dataclass(frozen=True)
class Scores:
    """For each image, the probability of its true class and the predicted class (as a label where one matches).

    Without labels, the predicted class stands in for the true one. With several, `confidence` has a column for each.
    """

    confidence: np.ndarray
    predicted: np.ndarray | None
    titles: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    binary: tuple[str, str] | None = None  # the positive and the negative class, where there are no others
    top: dict[str, np.ndarray] = field(default_factory=dict)  # see `top_predictions`; empty without all classes' scores
    reading: str = ""  # what they were taken to be, in words
    is_explicit: bool = False  # whether the user said that they are of the true class
    is_by_position: bool = False  # whether they are a plain array, which is documented to be of the true class
    outputs: list[str] = field(default_factory=list)  # their names in order, where each of several has a score
    scale: Scale | None = None  # where each class has a score
    are_exclusive: bool = True  # whether the classes' probabilities sum to one


def negative_of(label: str) -> str:
    return f"not {label}"


def top_predictions(
    probabilities: np.ndarray, classes: Sequence[str], left_out: Sequence[int] = ()
) -> dict[str, np.ndarray]:
    """The arrays `top_classes` and `top_probabilities` of Records, from the columns that are not `left_out`."""
    columns = np.delete(np.arange(len(classes)), list(left_out))
    ranks = np.arange(min(TOP_CLASSES, len(columns)))
    parts = (probabilities[part][:, columns] for part in chunks(len(probabilities)))
    best = np.concatenate([columns[np.argpartition(-part, ranks)[:, ranks]] for part in parts])
    return {
        "top_classes": np.array([name.encode(errors="backslashreplace") for name in classes])[best],
        "top_probabilities": np.take_along_axis(probabilities, best, axis=1).astype(np.float32),
    }


def top_scores(probabilities: np.ndarray, classes: Sequence[str]) -> Scores:
    """The scores of images without labels: each one's likeliest class, and its probability."""
    if probabilities.shape[1] == 1:
        other = classes[0] if len(classes) == 2 else negative_of(classes[-1])
        probabilities = np.c_[probabilities, 1 - probabilities]
        classes = [classes[-1], other]
    predicted = np.array(classes)[probabilities.argmax(axis=1)]
    return Scores(probabilities.max(axis=1), predicted, top=top_predictions(probabilities, classes))


def sigmoid_scores(values: np.ndarray, scale: Scale, match: ClassMatch, source: ScoreSource) -> Scores:
    """A column for each label, in sorted order. A label that stands for several classes takes the highest."""
    columns = np.column_stack([values[:, own].max(axis=1) for own in match.columns.values()])
    probabilities = np.hstack([to_probabilities(column[:, None], scale, source) for column in columns.T])
    return Scores(probabilities, None, notes=scale_notes(probabilities[:, :1], scale))


def true_class_scores(probabilities: np.ndarray, labels: Sequence[str], match: ClassMatch) -> Scores:
    """The scores of images with one label each, among all the model's classes, whether the pool has them or not."""
    positive = 0 if probabilities.shape[1] == 1 else 1
    if probabilities.shape[1] == 1:
        probabilities = np.c_[probabilities, 1 - probabilities]
    merged = probabilities.copy()
    names = np.array(match.classes, dtype=object)
    confidence = np.zeros(len(labels))
    label_array = np.array(labels)
    for label, columns in match.columns.items():
        total = np.minimum(probabilities[:, columns].sum(axis=1), 1)
        merged[:, columns] = total[:, None]
        names[columns] = label
        rows = label_array == label
        confidence[rows] = total[rows]
    predicted = names[merged.argmax(axis=1)]
    # Where two labels share a class, or two classes tie, the image's own label is not counted as a mistake.
    right = (confidence >= merged.max(axis=1)) & (confidence > merged.min(axis=1))
    repeats = [column for label, own in match.columns.items() for column in np.array(own)[names[own] == label][1:]]
    top = top_predictions(merged, names.tolist(), repeats)
    predicted = np.where(right, label_array, predicted).astype(str)
    scores = Scores(confidence, predicted, match.titles, top=top, outputs=names.tolist() if positive else [])
    if len(names) == len(set(names)) == 2 and np.allclose(probabilities.sum(axis=1), 1, atol=SUM_SLACK):
        scores = replace(scores, binary=(names[positive], names[1 - positive]))
        return replace(scores, predicted=predicted_at(DEFAULT_THRESHOLD, scores, label_array))
    return scores


def predicted_at(threshold: float, scores: Scores, labels: np.ndarray) -> np.ndarray:
    """The predictions of a yes-or-no model that says yes from `threshold`."""
    if scores.binary is None:
        raise BiaslensError(
            "--threshold applies to a score for each of two classes, to one sigmoid, or to --multi-label. Leave it out."
        )
    positive, negative = scores.binary
    present = np.where(labels == positive, scores.confidence, 1 - scores.confidence)
    return np.where(present.round(12) >= threshold, positive, negative)
