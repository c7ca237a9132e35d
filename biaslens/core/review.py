"""A person's decision on a slice."""

from dataclasses import replace
from datetime import date
from typing import Any

from biaslens.core.errors import BiaslensError, listing
from biaslens.core.explanation import Cell, Explanations, Part
from biaslens.core.records import Records
from biaslens.core.results import MAX_CAPTION_LENGTH, Audit, Cause, Review, Slice

QUERY_ALPHA = 0.05  # which agrees with the interval that is shown

_NO_GAP = {
    "whole class": "are a whole class",
    "too few": "are too few to test",
    "unclear": "cannot be told from the rest",
}


def reviewed(audit: Audit, slice_id: str, *, accept: bool, rename: str | None, dismiss: bool, reason: str) -> Audit:
    """The audit after the decision. Accepting or renaming brings back a dismissed slice, or a minor one."""
    lists = audit.slices, audit.minor_slices, audit.dismissed_slices
    everything = {found.id: found for each in lists for found in each}
    if slice_id not in everything:
        raise BiaslensError(f'The run has no slice "{slice_id}". It has {listing(everything, 30) or "none"}.')
    if accept + dismiss + (rename is not None) != 1:
        raise BiaslensError("Give one of --accept, --rename NAME and --dismiss.")
    name = _checked(rename, reason)
    found = everything[slice_id]
    decision: Any = "dismissed" if dismiss else "renamed"
    if accept:
        decision = "accepted"
    review = Review(
        slice_id=slice_id,
        decision=decision,
        reason=reason.strip(),
        name=found.names[0],
        new_name=name,
        date=date.today().isoformat(),
    )
    found = replace(found if dismiss else without_doubt(found), review=review)
    if name:
        # What was said of the old name does not carry over to the new one.
        stands = found.verdict == "confirmed" or found.explained is not None
        columns = [replace(each, named=False) for each in found.columns if each.agrees]
        found = replace(
            found,
            names=[name],
            named_by="reviewer",
            verdict=found.verdict if stands else "untested",
            columns=columns,
            name_share=None,
            rest_name_share=None,
            judged=0,
        )
    slices, minor, dismissed = ([each for each in own if each.id != slice_id] for own in lists)
    (dismissed if dismiss else slices).append(found)
    slices.sort(key=lambda each: int(each.id[1:]))
    return replace(
        audit,
        slices=slices,
        minor_slices=minor,
        dismissed_slices=dismissed,
        reviews=[*audit.reviews, review],
        explanations=_explanations(audit.explanations, review),
    )


def with_query(audit: Audit, records: Records, found: Slice, name: str | None, reason: str) -> Audit:
    """The audit with the matches of a query as its last slice."""
    if not isinstance(found, Slice) or found.source != "query" or not records.row_of.keys() >= set(found.members):
        raise BiaslensError(
            "Only a result of a search of this run can be kept. Give one of those that search returned."
        )
    if found.no_gap_because:
        why = _NO_GAP[found.no_gap_because]
        raise BiaslensError(f"The matches {why}, so they have no gap to keep. Search for something else.")
    everything = audit.all_slices
    for other in everything:
        if other.source == "query" and (other.label, set(other.members)) == (found.label, set(found.members)):
            raise BiaslensError(f"These images are already kept, as {other.id}. Review that slice instead.")
    name = _checked(name, reason)
    review = Review(
        slice_id=f"s{max((int(each.id[1:]) for each in everything), default=0) + 1}",
        decision="kept",
        reason=reason.strip(),
        name=found.names[0],
        new_name=name,
        date=date.today().isoformat(),
    )
    author = found.named_by if has_inherited_name(found) and not name else "reviewer"
    kept = replace(found, id=review.slice_id, names=[name or found.names[0]], named_by=author, review=review)
    return replace(audit, slices=[*audit.slices, kept], reviews=[*audit.reviews, review])


def has_inherited_name(found: Slice) -> bool:
    """Whether it corrects a slice of the scan, whose name it has without a person's having chosen or accepted that."""
    is_unreviewed = found.review is None or (found.review.decision == "kept" and not found.review.new_name)
    return bool(found.correction and found.correction.slice_id and found.named_by != "reviewer" and is_unreviewed)


def has_clear_gap(found: Slice) -> bool:
    """Whether its gap is significant, as that of every slice of a scan is. A query can be kept whatever its result."""
    return found.source != "query" or (found.p_value is not None and found.p_value <= QUERY_ALPHA)


def marked_name(found: Slice) -> str:
    """Its name, marked if it is a query's, for tables that have no other place to say so."""
    return f"{found.names[0]} (a kept query)" if found.source == "query" else found.names[0]


def _checked(name: str | None, reason: str) -> str | None:
    name = None if name is None else " ".join(name.split())
    if not reason.strip() or name == "" or len(name or "") > MAX_CAPTION_LENGTH:
        raise BiaslensError(f"A review needs a --reason, and a new name needs 1 to {MAX_CAPTION_LENGTH} characters.")
    return name


def without_doubt(found: Slice) -> Slice:
    return replace(found, possibly_mislabelled=False, suspects=[])


def standing_causes(audit: Audit) -> list[Cause]:
    """The causes, without those that were tested only for dismissed slices."""
    dismissed = {found.id for found in audit.dismissed_slices}
    return [each for each in audit.causes if not (each.slice_ids and dismissed.issuperset(each.slice_ids))]


def _explanations(explained: Explanations, review: Review) -> Explanations:
    """The explanations with the slice under its new name, or without it."""
    if not explained or review.decision == "accepted":
        return explained
    key = review.slice_id
    gone = review.decision == "dismissed"
    old = f"{key} {review.name}"
    new = f"{key} {review.new_name}"

    def parts(found: list[Part]) -> list[Part]:
        own = [each for each in found if each.slice_id == key or each.name == old]
        renamed = [replace(e, name=str(review.new_name) if e.slice_id else new) if e in own else e for e in found]
        return [each for each in found if each not in own] if gone else renamed

    def cell(each: Cell) -> Cell:
        return replace(each, value=new) if each.value == old else each

    if (groups := explained["groups"]) and any(each.value == old for each in groups.cells):
        groups = None if gone else replace(groups, cells=list(map(cell, groups.cells)), worst=cell(groups.worst))
    return explained | {
        "slices": parts(explained["slices"]),
        "by_group": parts(explained["by_group"]),
        "groups": groups,
        "overlays": [each for each in explained["overlays"] if not (gone and each.slice_id == key)],
    }
