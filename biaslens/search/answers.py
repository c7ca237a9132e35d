"""A query's matches as slices, each tested against the rest of its classes."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtr

from biaslens.core.records import Records
from biaslens.core.results import Slice
from biaslens.core.stats import Estimate, effective_count
from biaslens.core.vectors import centred
from biaslens.discover.describe.summaries import slice_figures
from biaslens.discover.propose.candidates import MIN_SIZE
from biaslens.search.matches import Matches

_CLASSES_APART = 12
_WHOLE = 0.85  # of a class. The rest are then mostly images that the encoder missed, and no group to compare with.
_MOST_IN_WHOLE_CLASSES = 0.1  # of the matches, for a gap across classes to be about them


def answers(records: Records, matches: Matches, name: str, label: str | None) -> list[Slice]:
    """A slice of all the matches, or of those in `label`; and then one for each of their commonest classes."""
    labels = records.class_labels
    counts = _by_class(records, np.flatnonzero(matches.inside))
    present = np.flatnonzero(counts)
    if label is not None:
        present = present[present == labels.index(label)]
    # In a multi-label run an image is in a class for each label, and would count several times across them.
    if len(present) < 2 or records.images is not None:
        scopes = [[each] for each in present.tolist()]
    else:
        commonest = np.sort(np.argsort(-counts, kind="stable")[:_CLASSES_APART])
        scopes = [present.tolist(), *([each] for each in commonest.tolist() if counts[each] >= MIN_SIZE)]
    return [_slice(records, matches, scope, name, f"q{number}") for number, scope in enumerate(scopes, 1)]


def _slice(records: Records, matches: Matches, classes: list[int], name: str, slice_id: str) -> Slice:
    rows = np.flatnonzero(np.isin(records.classes, classes, kind="table"))
    ranking = rows[np.argsort(-matches.score[rows])]
    members, others = ranking[matches.inside[ranking]], ranking[~matches.inside[ranking]]
    counts = _by_class(records, members)
    in_pool = _by_class(records, records.in_pool(members))
    is_whole = counts >= _WHOLE * _by_class(records, rows)
    if matches.excluded is not None:
        ruled_out = _by_class(records, rows[matches.excluded[rows]])
        # A query that only rules something out is the other side of one for it, and has a gap whenever that has.
        is_whole &= (ruled_out.sum() if ruled_out.sum() == len(others) else ruled_out) < MIN_SIZE
    whole = not matches.has_a_rest and counts[is_whole].sum() > _MOST_IN_WHOLE_CLASSES * len(members)
    few = min(len(members), len(others)) < MIN_SIZE
    gap = None if whole or few or not matches.is_clear else _gap(records, matches.inside, rows)
    found = Slice(
        id=slice_id,
        label=records.class_labels[classes[0]] if len(classes) == 1 else None,
        direction=("low" if gap.value < 0 else "high") if gap else None,
        names=[name],
        category=None,
        gap=gap.value if gap else None,
        ci=gap.interval() if gap else None,
        p_value=float(2 * stdtr(gap.freedom, -abs(gap.value) / gap.error)) if gap else None,
        source="query",
        by_class={
            records.class_labels[each]: int(in_pool[each]) for each in sorted(classes, key=lambda c: -in_pool[c])
        },
        judged=matches.judged,
        unseen=list(matches.unseen),
        **slice_figures(records, members, others[::-1]),
    )
    reason: Any = "whole class" if whole else "too few" if few or matches.is_clear else "unclear"
    return found if gap else replace(found, no_gap_because=reason, more_often_wrong=None)


def _by_class(records: Records, rows: np.ndarray) -> np.ndarray:
    return np.bincount(records.classes[rows], minlength=len(records.class_labels))


def _gap(records: Records, inside: np.ndarray, rows: np.ndarray) -> Estimate | None:
    if (gap := records.gap(records.confidence, inside, rows)) is None:
        return None
    # A few images that happen to score alike would otherwise get an interval that chance cannot support.
    spread = centred(records.confidence[rows], records.blocks[rows]).std()
    least = float(spread / np.sqrt(effective_count(records.duplicate_ids[rows[inside[rows]]])))
    return replace(gap, error=max(gap.error, least, 1e-9))
