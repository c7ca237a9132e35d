"""What a model's numbers are. A reading is used only if the data, or the numbers' names, rule out the others."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy.special import expit, softmax

from biaslens.core.errors import BiaslensError

ScoreType = Literal["probabilities", "logits", "similarities"]
SCORE_TYPES = get_args(ScoreType)
# What a row holds: a score for each of some rival classes, scores that each stand alone, or a few of a softmax's.
Layout = Literal["classes", "each alone", "some"]

_TOTALS = 1, 100, 255, 1000, 10_000, 65_535  # that rounded and quantised probabilities sum to
_SLACK = 1e-3
_MOST = 0.9  # of the rows, so that one mistyped probability is an error and does not turn a table into logits
_NEAR_ZERO = 0.02
_LOGIT_SPREAD = 3.0  # in a row. CLIP's own factor of 100 gives its similarities about this


class Scale(NamedTuple):
    """The numbers are divided by `unit`. Unless they are probabilities, a softmax or a sigmoid follows."""

    kind: str
    unit: float = 1

    def __str__(self) -> str:
        if self.kind != "probabilities" or self.unit == 1:
            return self.kind
        return "percentages" if self.unit == 100 else f"probabilities out of {self.unit:,g}"


PROBABILITIES, PERCENTAGES, LOGITS = Scale("probabilities"), Scale("probabilities", 100), Scale("logits")


@dataclass(frozen=True)
class ScoreSource:
    """`name` and `row` are for messages. `declared` is --score-type, and `titles` what the source calls its numbers."""

    name: str
    row: Callable[[int], str]
    declared: str | None = None
    titles: str = ""


def scale_of(values: np.ndarray, source: ScoreSource, layout: Layout = "classes") -> Scale:
    """Raises, with the readings that fit, unless there is just one."""
    values = values[np.isfinite(values).all(axis=1)]
    if not len(values):  # the logarithm of zero, or what `to_probabilities` will refuse
        return LOGITS if layout != "some" else PROBABILITIES
    are_rivals = layout == "classes" and values.shape[1] > 1
    if source.declared in ("logits", "similarities"):
        return _declared(values, source, layout, are_rivals)
    if are_rivals and (total := _total(values, source)):
        return Scale("probabilities", total)
    fits = _fitting(values, layout)
    if source.declared or layout == "some":
        return PERCENTAGES if not _within(values, 0, 1) and _within(values, 0, 100) else PROBABILITIES
    if "logit" in source.titles and PROBABILITIES not in fits:
        return LOGITS
    if "prob" in source.titles and _within(values, 0, 1):
        return PROBABILITIES
    if len(fits) == 1 and fits[0].kind != "similarities":
        return fits[0]
    sums = f", and their rows sum to {values.sum(axis=1).min():.3g} to {values.sum(axis=1).max():.3g}" * are_rivals
    raise BiaslensError(
        f"The scores of {source.name} run from {values.min():.3g} to {values.max():.3g}{sums}. That does not prove "
        f"what they are: they could be {' or '.join(map(str, fits or SCORE_TYPES))}. Give --score-type as "
        '"probabilities" (also for percentages), "logits" or "similarities".'
    )


def _total(values: np.ndarray, source: ScoreSource) -> float | None:
    """What most rows sum to, if that proves them to be probabilities. Logits can sum to 100 by chance, but not to 1."""
    sums = np.where(values.min(axis=1) >= -_SLACK, values.sum(axis=1), np.inf)
    totals = _TOTALS[:1] if "logit" in source.titles and not source.declared else _TOTALS
    return next((total for total in totals if np.median(np.abs(sums / total - 1)) <= 0.01), None)


def _fitting(values: np.ndarray, layout: Layout) -> list[Scale]:
    """The readings that the range allows. A model's probabilities come near zero, and somewhere pass a half."""
    if values.shape[1] == 1 or layout == "some":  # one class's score may be high in every image
        return [PROBABILITIES if _within(values, 0, 1) else PERCENTAGES if _spans(values, 100) else LOGITS]
    if _within(values, 0, 1):
        is_plain = values.min() < _NEAR_ZERO or np.ptp(values) > 0.6
        return [PROBABILITIES] if is_plain else [PROBABILITIES, Scale("similarities")]
    if np.abs(values).max() <= 1:
        return [LOGITS, Scale("similarities")]
    if values.min() < 0:
        return [LOGITS]
    if layout == "each alone":  # logits that are all positive would say yes to everything
        return [PERCENTAGES] if _spans(values, 100) else []
    if np.all(values % 1 == 0):  # votes, or bytes
        return []
    return [PERCENTAGES, LOGITS] if _spans(values, 100) else [LOGITS]


def _within(values: np.ndarray, low: float, high: float) -> bool:
    return bool(((values >= low - _SLACK * high) & (values <= high * (1 + _SLACK))).all(axis=1).mean() >= _MOST)


def _spans(values: np.ndarray, top: float) -> bool:
    return _within(values, 0, top) and bool(values.max() > top / 2)


def _declared(values: np.ndarray, source: ScoreSource, layout: Layout, are_rivals: bool) -> Scale:
    if source.declared == "logits" and layout != "some":
        return LOGITS
    if not are_rivals:
        raise BiaslensError(
            f"The {source.declared} of {source.name} give no probability without those of the rival "
            "classes. Give a score for each class, or turn them into probabilities first."
        )
    return Scale("similarities", float(np.median(values.std(axis=1))) / _LOGIT_SPREAD or 1)


def to_probabilities(values: np.ndarray, scale: Scale, source: ScoreSource) -> np.ndarray:
    scaled = values / scale.unit
    bad = np.isnan(values) | np.isposinf(values)
    if scale.kind == "probabilities":
        bad |= (scaled < -_SLACK) | (scaled > 1 + _SLACK)
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise BiaslensError(
            f"{source.row(row)}: the score {values[row, column]:g} is not valid among {scale}. Score that image again."
        )
    if scale.kind == "probabilities":
        return np.clip(scaled, 0, 1, out=scaled)
    return expit(scaled) if values.shape[1] == 1 else softmax(scaled, axis=1)


def are_exclusive(probabilities: np.ndarray) -> bool:
    return bool(probabilities.shape[1] == 1 or np.median(np.abs(probabilities.sum(axis=1) - 1)) <= 0.02)


def scale_notes(probabilities: np.ndarray, scale: Scale) -> list[str]:
    if scale.kind == "similarities":
        return [
            f"The scores are similarities. They were multiplied by {1 / scale.unit:.3g} and put through a softmax, so "
            "errors are exact, and the sizes of gaps depend on that factor."
        ]
    if scale.kind == "logits":
        link = "softmax" if probabilities.shape[1] > 1 else "sigmoid"
        return [f"The scores were read as logits, and put through a {link}."]
    notes = [f"The scores were read as {scale}."] if scale.unit != 1 else []
    if not are_exclusive(probabilities):
        notes.append("The rows of scores do not sum to one. Each was read as a probability of its own class.")
    return notes
