"""Where a model's preprocessing is assumed, see whether a usual other one is clearly more accurate."""

import copy
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy.special import bdtrc

from biaslens.core.doubts import Doubt
from biaslens.core.errors import BiaslensError
from biaslens.core.stats import wilson
from biaslens.inputs.images.decoding import USUAL_SIDE
from biaslens.inputs.intake import Intake
from biaslens.inputs.scores.probabilities import Scores
from biaslens.models.scorer import Scorer
from biaslens.pipeline.process import score_images
from biaslens.pipeline.reading import DecodedImage, decode_images

_ALPHA = 0.01  # shared by the alternatives
_PROMISING = 3  # more right answers in the first sample, from which more images are scored


def better_preprocessing(
    intake: Intake, scorer: Scorer, sample: Sequence[DecodedImage], scores: Scores, more: Sequence[int]
) -> list[Doubt]:
    """A doubt if the best alternative passes a sign test on the `sample`, with the rows of `more` if that is close."""
    steps = getattr(scorer.model, "steps", None)
    if steps is None or intake.task == "unlabelled":
        return []
    ours = _right(intake, scores, sample)
    if np.sum(~ours) < _PROMISING:
        return []
    tried = []
    for other, options in steps.alternatives():
        rival = copy.copy(scorer)
        rival.model = scorer.model.fed(other)
        with suppress(BiaslensError):  # the network takes no other size
            tried.append((_scored(intake, rival, sample), rival, options))
    # A broken one may give the commonest answer throughout, and so be right more often than a sound model is.
    least = max(
        _balanced(intake, ours, sample), 0.5 if intake.truth else 1 / len({intake.pool.labels[e.row] for e in sample})
    )
    if not (better := [each for each in tried if _balanced(intake, each[0], sample) > least]):
        return []
    theirs, rival, options = max(better, key=lambda each: each[0].sum())

    def is_clear() -> bool:
        gains = theirs.sum(axis=1) - ours.sum(axis=1)
        wins, losses = np.sum(gains > 0), np.sum(gains < 0)
        return bool(wins and bdtrc(wins - 1, wins + losses, 0.5) < _ALPHA / len(tried) / 2)

    is_open = not is_clear() and theirs.sum() - ours.sum() >= _PROMISING
    if is_open and (images := list(decode_images(intake.pool, list(more), [], USUAL_SIDE))):
        ours, theirs = np.r_[ours, _scored(intake, scorer, images)], np.r_[theirs, _scored(intake, rival, images)]
    if not is_clear():
        return []
    problem = (
        f"Its preprocessing is assumed, and another is clearly more accurate on {len(ours)} images: {_share(ours)} as "
        f"assumed, and {_share(theirs)} with {str(rival.model.steps).replace(' (assumed)', '')}."
    )
    return [Doubt(problem, f"Give the preprocessing of its validation. That one is {options}.")]


def _scored(intake: Intake, scorer: Scorer, images: Sequence[DecodedImage]) -> np.ndarray:
    return _right(intake, score_images(intake.pool, scorer, images), images)


def _right(intake: Intake, scores: Scores, images: Sequence[DecodedImage]) -> np.ndarray:
    """Whether each answer is right, as (images, labels). An unknown label counts as right."""
    rows = [each.row for each in images]
    if intake.truth is None:
        return (np.array(intake.pool.labels)[rows] == scores.predicted)[:, None]
    answers = intake.truth.answers[rows]
    return ((scores.confidence >= 0.5) == answers) | (answers < 0)


def _balanced(intake: Intake, right: np.ndarray, images: Sequence[DecodedImage]) -> float:
    """The mean of the classes' accuracies. With several labels, the classes are "present" and "absent"."""
    rows = [each.row for each in images]
    classes = intake.truth.answers[rows] if intake.truth else np.array(intake.pool.labels)[rows, None]
    return float(np.mean([right[classes == each].mean() for each in np.unique(classes) if each != -1]))


def _share(right: np.ndarray) -> str:
    low, high = wilson(float(right.mean()), len(right))
    return f"{right.mean():.0%} ({low:.0%} to {high:.0%})"
