"""Judge a repair on images that had no say in it: neither in its fit, nor in the choice of what it balances over."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from biaslens.core.records import Records
from biaslens.repair import refit

_SAME = 0.5  # the correlation from which a fold's attribute stands for the one that is reported


def held_out(
    records: Records,
    problem: refit.Problem,
    choose: Callable[[Records], np.ndarray],
    reported: np.ndarray,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's logits, and whether it has the `reported` attribute, both from a fold that left it out.

    `choose` gives the attributes, as (images, attributes). Groups are chosen where the old model failed, so on the
    images that chose them any other model would seem to gain.
    """
    width = len(records.class_labels)
    logits = np.zeros((len(records), width))
    inside = np.zeros(len(records), bool)
    for train, test in refit.folds(problem, seed):
        own = replace(problem, has=choose(_without_scores(records, test, seed)))
        own = replace(own, has=own.has[:, refit.affordable(own.take(train), width, seed)])
        weight, bias = refit.fit(own.take(train), width)
        logits[test] = problem.features[test] @ weight.T + bias
        inside[test] = _counterpart(own.has, reported)[test]
    return logits, inside


def _without_scores(records: Records, rows: np.ndarray, seed: int) -> Records:
    """The records, with the scores of `rows` replaced by those of random other images of their class.

    The rows themselves stay, so that any group that is found can take them in.
    """
    rng = np.random.default_rng(seed)
    donors = np.arange(len(records))
    hidden = np.isin(donors, rows)
    for label in np.unique(records.classes[rows]):
        own = records.classes == label
        others = np.flatnonzero(own & ~hidden)
        donors[own & hidden] = rng.choice(others if len(others) else np.flatnonzero(~hidden), np.sum(own & hidden))
    predicted = None if records.predicted is None else records.predicted[donors]
    return replace(records, confidence=records.confidence[donors], predicted=predicted)


def _counterpart(has: np.ndarray, reported: np.ndarray) -> np.ndarray:
    """The attribute, or its opposite, that is most like `reported`. Nothing has it if none is."""
    if reported.all():
        return reported
    alike = [(np.corrcoef(each, reported)[0, 1], each) for each in np.c_[has, ~has].T if 0 < each.sum() < len(each)]
    correlation, best = max(alike, key=lambda pair: pair[0], default=(0, reported))
    return best & (correlation >= _SAME)
