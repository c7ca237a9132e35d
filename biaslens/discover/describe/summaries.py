"""The figures that describe a class or a set of images."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from biaslens.core.records import Records
from biaslens.core.results import ClassSummary, Mistake
from biaslens.core.stats import effective_count, figure, mean_estimate, rate_interval
from biaslens.core.types import Figure, Interval
from biaslens.core.vectors import centred, codes, strided
from biaslens.discover.propose.candidates import MIN_SIZE

_CONTRASTS = 4
_POWER_80 = 0.84
_RESAMPLES = 200
_MOST_RESAMPLED = 4000
_MOST_MISTAKES = 200


def accuracy(records: Records, rows: np.ndarray) -> tuple[float | None, Interval | None]:
    if records.correct is None:
        return None, None
    return float(records.correct[rows].mean()), rate_interval(records.correct[rows], records.units[rows])


def class_summary(records: Records, label: str, critical: float | None, titles: Mapping[str, str]) -> ClassSummary:
    """`critical` is the statistic that a slice had to reach, or None if none could be tested in this class."""
    rows = records.classes == records.class_labels.index(label)
    values = records.confidence[rows]
    units = records.units[rows]
    mean = mean_estimate(values, units)
    rate, rate_ci = accuracy(records, rows)
    count = effective_count(units)
    detectable = None
    if mean is not None:
        # Images of one group can be worth anything from one observation to as many as they are.
        count = float(np.clip(values.var() / max(mean.error**2, 1e-12), count, len(values)))
    if critical is not None and count >= 2 * MIN_SIZE and np.ptp(values) > 0:
        inside = max(count / 10, MIN_SIZE)
        detectable = min(float((critical + _POWER_80) * values.std() * np.sqrt(1 / inside + 1 / (count - inside))), 1)
    return ClassSummary(
        label=label,
        size=int(rows.sum()),
        accuracy=rate,
        accuracy_ci=rate_ci,
        confidence=float(values.mean()),
        confidence_ci=mean.interval(low=0) if mean else None,
        detectable_gap=detectable,
        title=titles.get(label),
    )


def slice_figures(records: Records, typical: np.ndarray, unlike: np.ndarray) -> dict[str, Any]:
    """A Slice's figures, from its rows (the most typical first) and the rest's (the least alike first)."""
    rate, rate_ci = accuracy(records, typical)
    rest_rate, rest_ci = accuracy(records, unlike)
    taken_for: Counter[str] = Counter()
    if records.predicted is not None:
        taken_for.update(records.predicted[typical[~np.asarray(records.correct)[typical]]].tolist())
    # Spread over the less alike half, so that the contrast shows the rest of the class and not only its oddities.
    spread = np.unique(np.linspace(0, (len(unlike) - 1) / 2, _CONTRASTS + 1)[1:].astype(int))
    return {
        "size": len(typical),
        "members": records.names[typical].tolist(),
        "observations": len(np.unique(records.units[typical])),
        "accuracy": rate,
        "accuracy_ci": rate_ci,
        "rest_size": len(unlike),
        "rest_accuracy": rest_rate,
        "rest_accuracy_ci": rest_ci,
        "more_often_wrong": rate_ci[1] < rest_ci[0] if rate_ci and rest_ci else None,
        "contrast": records.names[unlike[spread]].tolist(),
        "mistaken_for": dict(taken_for.most_common(3)),
        "histogram": np.histogram(records.confidence[typical], 10, (0, 1))[0].tolist(),
        "rest_histogram": np.histogram(records.confidence[unlike], 10, (0, 1))[0].tolist(),
    }


def stability(
    records: Records, typical: np.ndarray, rest: np.ndarray, needed: float, rng: np.random.Generator
) -> Figure:
    """In how many resamples of the observations the same members keep the `needed` share of their gap.

    A large slice is thinned first, and the resampled gaps' spread is scaled back to its whole size.
    """
    rows = np.r_[strided(typical, _MOST_RESAMPLED), strided(rest, _MOST_RESAMPLED)]
    members = np.arange(len(rows)) < min(len(typical), _MOST_RESAMPLED)
    values = centred(records.confidence[rows], records.classes[rows], ~members)
    units = codes(records.units[rows])
    weights = np.c_[np.ones(units.max() + 1), rng.poisson(1, (units.max() + 1, _RESAMPLES))][units]
    inside, outside = (
        values[side] @ weights[side] / np.maximum(weights[side].sum(axis=0), 1e-9) for side in (members, ~members)
    )
    shares = (inside - outside)[1:] / ((inside - outside)[0] or 1)
    return figure(1 + (shares - 1) * np.sqrt(members.sum() / len(typical)) >= needed)


def mistakes(records: Records) -> tuple[Figure | None, list[Mistake]]:
    """The error rate, and the errors in which the true class has the least probability."""
    if records.predicted is None or records.correct is None:
        return None, []
    rows = np.flatnonzero(~records.correct)
    return figure(~records.correct, records.units), [
        Mistake(
            file=str(records.names[row]),
            label=str(records.labels[row]),
            predicted=str(records.predicted[row]),
            confidence=float(records.confidence[row]),
        )
        for row in rows[np.argsort(records.confidence[rows], kind="stable")[:_MOST_MISTAKES]]
    ]
