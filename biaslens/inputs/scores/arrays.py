"""Arrays of scores, matched to a pool's labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from biaslens.core.errors import BiaslensError, explained, listing
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.scores.checks import refuse_sorted_rows, scored_class
from biaslens.inputs.scores.classes import ClassFinder, ClassMap, ClassMatch, match_classes, stands_for
from biaslens.inputs.scores.probabilities import Scores, negative_of, sigmoid_scores, top_scores, true_class_scores
from biaslens.inputs.scores.scale import ScoreSource, are_exclusive, scale_notes, scale_of, to_probabilities


def scores_from_array(
    values: Any,
    pool: Pool,
    classes: Sequence[str] | None,
    mapping: ClassMap,
    multi_labels: Sequence[str] | None,
    score_type: str | None = None,
) -> Scores:
    """The scores in an array, which has for each image a row of class scores, or the probability of its true class."""
    with explained("The scores are not an array of numbers", "Give one row an image."):
        array = pool.aligned(values, "scores").astype(float).reshape(len(pool), -1)
    source = ScoreSource("the array", lambda row: f"Row {row} of the scores", score_type)
    names = list(classes or map(str, range(array.shape[1])))
    if multi_labels or not pool.labelled:
        return without_one_label(array, names, multi_labels, mapping, source)
    if array.shape[1] == 1 and not classes:
        if label := scored_class(array[:, 0], pool.labels):
            raise BiaslensError(
                f'The scores look like the probability of the class "{label}", and not of each image\'s true class. If '
                f'they are, pass classes=["{label}"]. If not, give a column for each class, and name both in classes=.'
            )
        return replace(true_class_only(array, pool.labels, source), is_by_position=True)
    if classes is None and not all(label.isdigit() for label in pool.labels) and not mapping:
        raise BiaslensError("The columns of the scores have no names. Pass classes=, with a name for each column.")
    refuse_sorted_rows(array, pool.labels, "the scores")
    match = match_outputs(pool.labels, names, array.shape[1], mapping, "the scores")
    return per_class(array, pool.labels, match, source)


def without_one_label(
    values: np.ndarray, classes: list[str], multi_labels: Sequence[str] | None, mapping: ClassMap, source: ScoreSource
) -> Scores:
    """The scores of a multi-label pool, or else of one without labels."""
    check_outputs(classes, values.shape[1], source.name)
    if multi_labels:
        scale = scale_of(values, source, "each alone")
        scores = sigmoid_scores(values, scale, match_classes(multi_labels, classes, mapping, source.name), source)
        return replace(scores, reading=f"{scale} for {listing(classes, 3)}, each on its own")
    probabilities = to_probabilities(values, scale := scale_of(values, source), source)
    notes, reading = scale_notes(probabilities, scale), f"{scale} for {listing(classes, 3)}"
    return replace(top_scores(probabilities, classes), notes=notes, scale=scale, reading=reading)


def check_outputs(classes: Sequence[str], width: int, whose: str) -> None:
    if width != len(classes) and (width, len(classes)) != (1, 2):
        raise BiaslensError(f"There are {width} outputs of {whose} and {len(classes)} class names. Name each output.")


def match_outputs(labels: Sequence[str], classes: list[str], width: int, mapping: ClassMap, whose: str) -> ClassMatch:
    """The labels' columns among `width` outputs. A lone output is the probability of the last class named."""
    check_outputs(classes, width, whose)
    if width == 1 and len(classes) == 2:
        classes = classes[::-1]
    elif width == 1:
        finder = ClassFinder(classes)
        if scored := [label for label in sorted(set(labels)) if finder.find(stands_for(label, mapping)[0])]:
            classes = [classes[0], _other_class(scored[0], labels)]
    return match_classes(labels, classes, mapping, whose)


def _other_class(positive: str, labels: Sequence[str]) -> str:
    """The class that one sigmoid output leaves unnamed: the pool's other label, if there is just one."""
    others = sorted(set(labels) - {positive})
    if len(others) > 1:
        raise BiaslensError(
            f'There is one score an image, for "{positive}", but the labels include {listing(others)}. '
            'Give a score for each class, or the columns "confidence" and "predicted".'
        )
    return others[0] if others else negative_of(positive)


def per_class(values: np.ndarray, labels: Sequence[str], match: ClassMatch, source: ScoreSource) -> Scores:
    """The scores in a column for each class."""
    scale = scale_of(values, source)
    probabilities = to_probabilities(values, scale, source)
    notes = scale_notes(probabilities, scale)
    if values.shape[1] == 1:
        notes.append(
            f'The one score was read as the probability of "{match.classes[0]}", predicted from the threshold.'
        )
    reading = f"{scale} for {listing(match.classes[: values.shape[1]], 3)}"
    scores = true_class_scores(probabilities, labels, match)
    return replace(scores, notes=notes, reading=reading, scale=scale, are_exclusive=are_exclusive(probabilities))


def sigmoid_of(label: str, values: np.ndarray, labels: Sequence[str], source: ScoreSource) -> Scores:
    """The scores in one column, which is of that label's class."""
    return per_class(values, labels, match_outputs(labels, [label], 1, {}, source.name), source)


def true_class_only(values: np.ndarray, labels: Sequence[str], source: ScoreSource) -> Scores:
    """The scores in one column, which is of each image's true class."""
    if len(set(labels)) == 1:
        return sigmoid_of(labels[0], values, labels, source)
    # One logit of many says nothing without the others, so values outside 0 to 1 are errors here.
    probabilities = to_probabilities(values, scale := scale_of(values, source, "some"), source)
    notes = scale_notes(probabilities, scale)
    return Scores(probabilities[:, 0], None, notes=notes, reading="the probability of each image's true class")
