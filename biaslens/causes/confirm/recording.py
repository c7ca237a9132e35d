"""Put results into an audit, in place of those that earlier calls found for the same slices."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from biaslens.causes.engine.verdicts import ORDER, explains_the_slice
from biaslens.core.results import Audit, Cause, Slice
from biaslens.core.review import without_doubt
from biaslens.core.types import Figure

_SAYS_MORE = 1.3  # an attribute comes before a part of about its size
_NO_EDIT = "No edit can reach it."


def with_result(audit: Audit, found: Slice, causes: list[Cause], explained: Figure | None) -> Audit:
    measured = any(cause.verdict != "untested" for cause in causes)
    reasons = dict.fromkeys(cause.reason for cause in causes)
    found = replace(
        found,
        verdict="inconclusive" if measured else "untested",
        explained=min(explained.value, 1.0) if explained else 0.0,
        explained_ci=tuple(np.clip(explained.ci, 0, 1).tolist()) if explained and explained.ci else None,
        explained_pairs=explained.count if explained else 0,
        untested_because=None if measured else " ".join([_NO_EDIT, *reasons]),
    )
    if explains_the_slice(explained):
        # The causes account for the gap, so the labels are no longer in question.
        found = replace(without_doubt(found), verdict="confirmed")
    slices = [found if each.id == found.id else each for each in audit.slices]
    kept = [cause for cause in audit.causes if found.id not in cause.slice_ids]
    return _with_causes(replace(audit, slices=slices), [*kept, *causes])


def with_reason(audit: Audit, ids: Collection[str], reason: str) -> Audit:
    return replace(
        audit, slices=[replace(each, untested_because=reason) if each.id in ids else each for each in audit.slices]
    )


def earlier_attributes(audit: Audit, found: Slice) -> tuple[list[Cause], Figure | None]:
    """What an earlier call found with edits other than exchanges, and the share that those explained."""
    causes = [each for each in audit.causes if found.id in each.slice_ids and not each.part]
    best = max((each.share or 0 for each in causes if each.verdict == "confirmed"), default=0)
    stands = found.explained and best >= found.explained
    return causes, Figure(found.explained or 0, found.explained_ci, found.explained_pairs) if stands else None


def with_sensitivities(audit: Audit, causes: list[Cause]) -> Audit:
    repeated = [(cause.label, cause.attributes) for cause in causes]
    kept = [cause for cause in audit.causes if cause.slice_ids or (cause.label, cause.attributes) not in repeated]
    return _with_causes(audit, [*kept, *causes])


def _with_causes(audit: Audit, causes: list[Cause]) -> Audit:
    places = {found.id: place for place, found in enumerate(audit.slices)}

    def importance(cause: Cause) -> tuple[int, int, float]:
        place = min((places[each] for each in cause.slice_ids if each in places), default=len(places))
        return place, ORDER.index(cause.verdict), -abs(cause.effect or 0) * (1 if cause.part else _SAYS_MORE)

    return replace(audit, causes=sorted(causes, key=importance))
