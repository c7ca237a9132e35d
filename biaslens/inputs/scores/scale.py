"""What a model's numbers are. A reading is used only if the data, or the numbers' names, rule out the others."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy.special import expit, softmax

from biaslens.core.arguments import ScoreType
from biaslens.core.errors import BiaslensError

FEWEST = 20  # images, for a pattern to be no coincidence
SUM_SLACK = 0.02  # by which rounded probabilities may miss a sum of one
# What a row holds: a score for each of some rival classes, scores that each stand alone, or a few of a softmax's.
Layout = Literal["classes", "each alone", "some"]

_TOTALS = 1, 100, 255, 1000, 10_000, 65_535  # that rounded and quantised probabilities sum to
_SLACK = 1e-3
_MOST = 0.9  # of the rows, so that one mistyped probability is an error and does not turn a table into logits
_NEAR_ZERO = 0.02
_ROUNDING = 0.01
_EXACT = 1e-4
_NARROW = 0.2  # of the total
_LOGIT_SPREAD = 3.0  # in a row. CLIP's own factor of 100 gives its similarities about this


class Scale(NamedTuple):
    """What scores are. They are divided by `unit`, and unless they are probabilities, a softmax or sigmoid follows."""

    kind: str
    unit: float = 1

    def __str__(self) -> str:
        if self.kind != "probabilities" or self.unit == 1:
            return self.kind
        return "percentages" if self.unit == 100 else f"probabilities out of {self.unit:,g}"


PROBABILITIES, PERCENTAGES, LOGITS = Scale("probabilities"), Scale("probabilities", 100), Scale("logits")
_SIMILARITIES = Scale("similarities")


@dataclass(frozen=True)
class ScoreSource:
    """Where scores come from. `declared` is --score-type, and `titles` what the source calls its numbers."""

    name: str
    row: Callable[[int], str]  # what a message calls a row
    declared: str | None = None
    titles: str = ""


def scale_of(values: np.ndarray, source: ScoreSource, layout: Layout = "classes") -> Scale:
    """The one scale that fits the numbers. Raises, with the readings that fit, unless there is just one."""
    values = values[np.isfinite(values).all(axis=1)]
    if not len(values):  # the logarithm of zero, or what `to_probabilities` will refuse
        return LOGITS if layout != "some" else PROBABILITIES
    are_rivals = layout == "classes" and values.shape[1] > 1
    if source.declared in ("logits", "similarities"):
        return _declared(values, source, layout, are_rivals)
    are_called_similar = not source.declared and re.search("simil|cos|dist(?!rib)", source.titles)
    if are_rivals and not are_called_similar and (total := _total(values, source)):
        return Scale("probabilities", total)
    in_range = PROBABILITIES if _within(values, 1) else PERCENTAGES if _within(values, 100) else None
    if layout == "some" or (source.declared and in_range == PROBABILITIES):
        return in_range or PROBABILITIES
    if source.declared:
        if _spans(values, 100) or _spans(values, 255):
            return in_range or Scale("probabilities", 255)
        raise BiaslensError(
            f"The probabilities of {source.name} are on no usual scale. Divide them to run from 0 to 1."
        )
    fits = [_SIMILARITIES] if are_called_similar else _fitting(values, layout)
    if "logit" in source.titles and not (in_range == PROBABILITIES and _are_spread(values)):
        return LOGITS
    if "prob" in source.titles and in_range and (in_range == PROBABILITIES or values.sum(axis=1).max() <= 101):
        return in_range
    if len(fits) == 1 and fits[0] != _SIMILARITIES:
        return fits[0]
    sums = f", and their rows sum to {values.sum(axis=1).min():.3g} to {values.sum(axis=1).max():.3g}" * are_rivals
    raise BiaslensError(
        f"The scores of {source.name} run from {values.min():.3g} to {values.max():.3g}{sums}. That does not prove "
        f"what they are: they could be {' or '.join(map(str, fits or get_args(ScoreType)))}. Give --score-type as "
        '"probabilities" (also for percentages), "logits" or "similarities".'
    )


def _total(values: np.ndarray, source: ScoreSource) -> float | None:
    """What most rows sum to, if that proves them to be probabilities on a fixed scale.

    Four cosines near a quarter sum to 1 as well, and four of CLIP's logits to 100. Those hardly differ from each other,
    and their sums are not exact.
    """
    sums = np.where(values.min(axis=1) >= -_SLACK, values.sum(axis=1), np.inf)
    usual = float(np.median(sums))
    if not 0 < usual < np.inf:
        return None
    total = next((each for each in _TOTALS if abs(usual / each - 1) <= _ROUNDING), float(f"{usual:.3g}"))
    if np.median(np.abs(sums / total - 1)) > _ROUNDING or (total != 1 and "logit" in source.titles):
        return None
    is_said = source.declared or "prob" in source.titles
    if total in _TOTALS and np.quantile(np.abs(sums / total - 1), _MOST, method="lower") <= _EXACT:
        return total
    is_narrow = len(values) >= FEWEST and values.shape[1] > 2 and 0 < np.ptp(values) / total < _NARROW
    return total if is_said or (not is_narrow if total in _TOTALS else _are_spread(values / total)) else None


def _fitting(values: np.ndarray, layout: Layout) -> list[Scale]:
    """The readings that the range allows."""
    if _within(values, 1):  # a lone class's probability may be high in every image
        return [PROBABILITIES] if values.shape[1] == 1 or _are_spread(values) else [PROBABILITIES, _SIMILARITIES]
    percentages = [PERCENTAGES] if _spans(values, 100) else []
    if values.shape[1] == 1:
        return percentages or ([LOGITS] if values.min() < 0 < values.max() else [])
    if np.abs(values).max() <= 1:
        return [LOGITS, _SIMILARITIES]
    if layout == "each alone" and values.min() >= 0:  # such logits would say yes to everything
        return percentages
    are_counts_or_bytes = np.all(values % 1 == 0) and (values.min() >= 0 or np.ptp(values) > 100)
    return [] if are_counts_or_bytes and len(values) >= FEWEST else [*percentages, LOGITS]


def _are_spread(shares: np.ndarray) -> bool:
    """Whether many are near zero, or they cover most of the range, as probabilities do and similarities do not."""
    low, high = np.quantile(shares, [0.05, 0.95])
    return bool(-_SLACK <= low < _NEAR_ZERO or high - low > 0.6)


def _within(values: np.ndarray, top: float) -> bool:
    return bool(((values >= -_SLACK * top) & (values <= top * (1 + _SLACK))).all(axis=1).mean() >= _MOST)


def _spans(values: np.ndarray, top: float) -> bool:
    return _within(values, top) and bool(values.max() > top / 2)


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
    return bool(probabilities.shape[1] == 1 or np.median(np.abs(probabilities.sum(axis=1) - 1)) <= SUM_SLACK)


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
