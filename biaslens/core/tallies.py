"""Where a run's errors lie: by class and wrong answer, and in its slices."""

from collections import Counter
from dataclasses import replace

import numpy as np

from biaslens.core.records import Records
from biaslens.core.results import Audit, WeakShare
from biaslens.core.stats import figure


def wrong_answers(records: Records, rows: np.ndarray) -> dict[str, int]:
    """How often each is given for these rows, the commonest first."""
    if records.predicted is None or records.correct is None:
        return {}
    return dict(Counter(records.predicted[rows[~records.correct[rows]]].tolist()).most_common())


def tallied(audit: Audit, records: Records) -> Audit:
    """The audit with its error rate, its classes' wrong answers, and the share of the errors that its slices hold."""
    if records.correct is None:
        return audit
    audit = replace(audit, error_rate=audit.error_rate or figure(~records.correct, records.units))
    if records.correct.all():
        return audit
    if records.weights is None and not any(each.mistaken_for for each in audit.classes):
        classes = [
            replace(each, mistaken_for=wrong_answers(records, np.flatnonzero(records.classes == number)))
            for number, each in enumerate(audit.classes)
        ]
        audit = replace(audit, classes=classes)
    inside = np.zeros(len(records), bool)
    for found in audit.slices:
        if found.direction == "low" and found.source != "query":
            inside[records.members(found)] = True
    if not inside.any():
        return replace(audit, in_weak_slices=None)
    sides = records.in_pool(~records.correct), records.in_pool(slice(None))
    errors, images = (figure(inside[rows], records.independent[rows]) for rows in sides)
    return replace(audit, in_weak_slices=WeakShare(errors=errors, images=images))
