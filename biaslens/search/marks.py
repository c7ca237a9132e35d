"""Correct a group's members from a person's marks. No score of the classifier is read until the members are settled."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from biaslens.core.errors import BiaslensError, listing
from biaslens.core.records import Records
from biaslens.core.results import Correction, Slice
from biaslens.core.vectors import chunks, product, single, strided, unit
from biaslens.search.answers import answers
from biaslens.search.matches import Matches
from biaslens.seeing.relevance import dual_weights

MOST_MARKS = 1000

_REACH = 2.5  # how far marks may move the log odds of a like image, as a standard deviation
_SAMPLE = 2000


def corrected(records: Records, found: Slice, inside: Sequence[str], outside: Sequence[str]) -> Slice:
    """The group after the marks, as a query's result. Earlier marks stand, unless these overrule them."""
    marks = merged(records, found, inside, outside)
    if not (marks.inside or marks.outside):
        raise BiaslensError("No image is marked, so there is nothing to correct. Give names as inside= or outside=.")
    matches = replace(learnt(records, found, marks), has_a_rest=not found.no_gap_because)
    results = answers(records, matches, found.names[0], _scope(records, found, marks))
    if not results:
        raise BiaslensError("These marks leave no image in the group. Mark at least one as in.")
    return replace(results[0], category=found.category, named_by=found.named_by, correction=marks)


def merged(records: Records, found: Slice, inside: Sequence[str], outside: Sequence[str]) -> Correction:
    """The new marks with the earlier ones, checked."""
    if not isinstance(found, Slice) or not found.members or not records.row_of.keys() >= set(found.members):
        raise BiaslensError("Only a slice of this run, or a result of its search, can be corrected. Give one of those.")
    if unknown := [name for name in dict.fromkeys([*inside, *outside]) if name not in records.row_of]:
        raise BiaslensError(f"The run has no image {listing(unknown)}. Give names as a slice's members have them.")
    if both := sorted(set(inside) & set(outside)):
        raise BiaslensError(f"{listing(both)} cannot be both in and out. Mark each image once.")
    is_stored = found.id.startswith("s")
    before = found.correction or Correction(
        query=found.review.name if found.review and found.source == "query" else found.names[0],
        slice_id=found.id if is_stored else None,
        inside=[],
        outside=[],
    )
    marks = dict.fromkeys(before.inside, True) | dict.fromkeys(before.outside, False)
    marks |= dict.fromkeys(map(str, inside), True) | dict.fromkeys(map(str, outside), False)
    if len(marks) > MOST_MARKS:
        raise BiaslensError(
            f"{len(marks):,} images are marked, and the limit is {MOST_MARKS:,}. Scan with the group as an --attribute."
        )
    return replace(
        before, inside=[name for name in marks if marks[name]], outside=[name for name in marks if not marks[name]]
    )


def _scope(records: Records, found: Slice, marks: Correction) -> str | None:
    """The class of the corrected group. An image of another class makes it one across classes."""
    if found.label is None:
        return None
    strangers = set(marks.inside) - set(records.names[records.labels == found.label].tolist())
    if strangers and records.images is not None:
        raise BiaslensError(
            f'{listing(sorted(strangers))}: not of the class "{found.label}", so it cannot be in this group.'
        )
    return None if strangers else found.label


def learnt(records: Records, found: Slice, marks: Correction) -> Matches:
    """The members after the marks, with their log odds. Images follow the marked ones that they resemble.

    People mark mistakes more than right answers, so the marks say nothing of how large the group should be. They
    therefore move only like images, and neither the cut-off nor the slope as the judge's verdicts do.
    """
    rows = records.first_rows if found.label is None else np.flatnonzero(records.labels == found.label)
    marked = records.rows([*marks.inside, *marks.outside])
    verdicts = dict(zip(records.image_of[marked].tolist(), np.arange(len(marked)) < len(marks.inside), strict=True))
    log_odds = _prior(records, rows, np.isin(records.image_of[rows], records.image_of[records.members(found)]))
    places = np.flatnonzero(np.isin(records.image_of[rows], list(verdicts)))
    if len(places) and records.embeddings.shape[1]:
        mean = single(records.embeddings[strided(rows, _SAMPLE)]).mean(axis=0)
        vectors = unit(single(records.embeddings[rows[places]]) - mean)

        def kernel(part: np.ndarray) -> np.ndarray:
            cosines = unit(single(records.embeddings[part]) - mean) @ vectors.T
            return _REACH**2 * cosines * np.abs(cosines)

        targets = np.array([verdicts[image] for image in records.image_of[rows[places]].tolist()], float)
        weights = dual_weights(kernel(rows[places]), log_odds[places], targets)
        log_odds = log_odds + np.concatenate([kernel(rows[part]) @ weights for part in chunks(len(rows))])
    score = records.by_image(log_odds, rows, -np.inf)
    sure = float(np.abs(log_odds).max()) + 1
    score[np.isin(records.image_of, records.image_of[marked[: len(marks.inside)]])] = sure
    score[np.isin(records.image_of, records.image_of[marked[len(marks.inside) :]])] = -sure
    return Matches(score > 0, score)


def _prior(records: Records, rows: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Log odds that are positive exactly for the members, and small where an image resembles the other side."""
    sides = np.where(inside, 1.0, -1.0)
    if inside.all() or not inside.any() or not records.embeddings.shape[1]:
        return sides
    ours, theirs = (single(records.embeddings[strided(rows[side], _SAMPLE)]).mean(axis=0) for side in (inside, ~inside))
    likeness = product(records.embeddings, ours - theirs, rows).astype(float)
    beyond = (likeness - np.quantile(likeness, 1 - inside.mean())) / max(likeness.std(), 1e-9)
    return sides * np.logaddexp(0, 2 * sides * beyond)
