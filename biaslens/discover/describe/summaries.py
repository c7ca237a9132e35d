"""The figures that describe a class or a set of images."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from biaslens.core.records import Records
from biaslens.core.results import ClassSummary, KnownGroup, Mistake
from biaslens.core.stats import Estimate, figure, gap_estimate, mean_estimate, rate_interval, wilson
from biaslens.core.tallies import wrong_answers
from biaslens.core.types import Figure, Interval

_CONTRASTS = 4
_MOST_MISTAKES = 200


def _accuracy(records: Records, rows: np.ndarray, units: np.ndarray) -> tuple[float | None, Interval | None]:
    if records.correct is None or not len(rows):
        return None, None
    rate = float(records.correct[rows].mean())
    low, high = rate_interval(records.correct[rows], units[rows])
    if records.weights is not None:  # right answers are drawn least often, so their number is the least certain
        high = max(high, wilson(rate, len(rows) / records.usual_weight(rows))[1])
    return rate, (low, high)


def class_summary(
    records: Records, label: str, title: str | None, *, tested: bool, detectable_gap: float | None
) -> ClassSummary:
    rows = records.classes == records.class_labels.index(label)
    values = records.confidence[rows]
    mean = mean_estimate(values, records.units[rows])
    rate, rate_ci = _accuracy(records, rows, records.units)
    return ClassSummary(
        label=label,
        size=int(rows.sum()),
        accuracy=rate,
        accuracy_ci=rate_ci,
        confidence=float(values.mean()),
        confidence_ci=mean.interval(low=0) if mean else None,
        detectable_gap=detectable_gap,
        title=title,
        tested=tested and bool(np.ptp(values) > 0),
        mistaken_for=wrong_answers(records, np.flatnonzero(rows)),
    )


def group_summaries(records: Records, column: str, names: Mapping[int, str], alpha: float) -> list[KnownGroup]:
    """Each of a few groups against the others. The gaps' intervals are about these groups, and allow for them all."""
    summaries = []
    for number, name in names.items():
        inside = np.asarray(records.groups) == number
        gap = gap_estimate(records.confidence, inside, records.classes, records.duplicate_ids)
        sides = np.flatnonzero(inside), np.flatnonzero(~inside)
        figures = side_figures(records, *sides, records.duplicate_ids, gap, alpha / len(names))
        size = len(np.unique(records.names[inside]))
        summaries.append(
            KnownGroup(column=column, value=name, label=None, is_group=True, size=size, p_value=None, **figures)
        )
    return summaries


def side_figures(
    records: Records, inside: np.ndarray, rest: np.ndarray, units: np.ndarray, gap: Estimate | None, alpha: float = 0.05
) -> dict[str, Any]:
    """A KnownGroup's figures, from its rows and those of the rest. The gap of a single unit gets no interval."""
    return {
        "gap": gap.value if gap else None,
        "ci": gap.interval(alpha) if gap and len(np.unique(units[inside])) > 1 else None,
        "confidence": figure_of(records.confidence, inside, units),
        "accuracy": figure_of(records.correct, inside, units),
        "rest_confidence": figure_of(records.confidence, rest, units),
        "rest_accuracy": figure_of(records.correct, rest, units),
    }


def figure_of(values: np.ndarray | None, rows: np.ndarray, units: np.ndarray) -> Figure | None:
    return figure(values[rows], units[rows], low=0) if values is not None and len(rows) else None


def slice_figures(records: Records, typical: np.ndarray, unlike: np.ndarray) -> dict[str, Any]:
    """A Slice's figures, from its rows (the most typical first) and the rest's (the least alike first)."""
    inside, outside = records.in_pool(typical), records.in_pool(unlike)
    rate, rate_ci = _accuracy(records, inside, records.independent)
    rest_rate, rest_ci = _matched_accuracy(records, inside, outside)
    # Spread over the less alike half, so that the contrast shows the rest of the class and not only its oddities.
    spread = np.unique(np.linspace(0, (len(unlike) - 1) / 2, _CONTRASTS + 1)[1:].astype(int))
    return {
        "size": len(inside),
        "size_ci": None if records.weights is None else _size_interval(records, inside, outside),
        "members": records.names[typical].tolist(),
        "observations": len(np.unique(records.independent[typical])),
        "accuracy": rate,
        "accuracy_ci": rate_ci,
        "rest_size": len(outside),
        "rest_accuracy": rest_rate,
        "rest_accuracy_ci": rest_ci,
        "more_often_wrong": rate_ci[1] < rest_ci[0] if rate_ci and rest_ci else None,
        "contrast": records.names[unlike[spread]].tolist() if len(unlike) else [],
        "mistaken_for": wrong_answers(records, inside),
        "histogram": np.histogram(records.confidence[inside], 10, (0, 1))[0].tolist(),
        "rest_histogram": np.histogram(records.confidence[outside], 10, (0, 1))[0].tolist(),
    }


def _matched_accuracy(
    records: Records, inside: np.ndarray, outside: np.ndarray
) -> tuple[float | None, Interval | None]:
    """The accuracy of the rest, with each class weighted as it is among the members, as it is in a gap."""
    ours, theirs = (
        np.bincount(records.classes[rows], minlength=len(records.class_labels)) for rows in (inside, outside)
    )
    if records.correct is None or np.count_nonzero(theirs) < 2 or not ours @ theirs:
        return _accuracy(records, outside, records.independent)
    weights = (ours / np.maximum(theirs, 1))[records.classes[outside]]
    weights /= weights.sum()
    rate = min(float(weights @ records.correct[outside]), 1.0)
    return rate, wilson(rate, 1 / np.square(np.bincount(records.independent[outside], weights)).sum())


def _size_interval(records: Records, inside: np.ndarray, outside: np.ndarray) -> Interval:
    both = np.r_[inside, outside]
    low, high = rate_interval(np.arange(len(both)) < len(inside), records.duplicate_ids[both])
    return max(round(low * len(both)), len(np.unique(inside))), round(high * len(both))


def mistakes(records: Records, whole: Records) -> tuple[Figure | None, list[Mistake]]:
    """The `whole` pool's error rate, and the errors of `records` that give the true class the least probability."""
    if records.predicted is None or records.correct is None or whole.correct is None:
        return None, []
    rows = np.flatnonzero(~records.correct)
    return figure(~whole.correct, whole.units), [
        Mistake(
            file=str(records.names[row]),
            label=str(records.labels[row]),
            predicted=str(records.predicted[row]),
            confidence=float(records.confidence[row]),
        )
        for row in rows[np.argsort(records.confidence[rows], kind="stable")[:_MOST_MISTAKES]]
    ]
