"""An audit as those see it who did not run it: the readers of a report, and the public of a model card."""

import re
from dataclasses import replace

from biaslens.core.investigation import Hypothesis, Investigation
from biaslens.core.results import Audit, Cause, Review, Slice
from biaslens.core.review import has_inherited_name
from biaslens.reports.wording import WITHHELD

_SENTENCE_END = re.compile(r"(?<=[.?]) (?=[A-Z-])")
_FOR_THE_OPERATOR = re.compile(r"(^|\s)--[a-z]|^Scan again")


def for_readers(audit: Audit) -> Audit:
    """The audit without the sentences of its notes and reasons that tell the operator which option to give."""

    def investigation(found: Investigation) -> Investigation:
        return replace(found, hypotheses=[replace(each, reason=_facts(each.reason)) for each in found.hypotheses])

    return replace(
        audit,
        notes=list(filter(None, map(_facts, audit.notes))),
        slices=[replace(each, untested_because=_facts(each.untested_because or "") or None) for each in audit.slices],
        causes=[replace(each, reason=_facts(each.reason)) for each in audit.causes],
        investigations=list(map(investigation, audit.investigations)),
    )


def for_publication(audit: Audit) -> Audit:
    """The audit without files, ids of groups, and the demographic or generated names that no reviewer accepted."""
    dismissed = audit.dismissed_slices
    waiting = [each for each in audit.slices if each.review is None or has_inherited_name(each)] + dismissed
    waiting = [
        each for each in waiting if each.category == "demographic" or each.named_by in ("captioner", "language model")
    ]
    ids = {each.id for each in waiting}
    names = {name for each in waiting for name in each.names}
    names |= {name for cause in audit.causes if ids & set(cause.slice_ids) for name in cause.attributes}
    harmless = {each.id for each in audit.slices + dismissed if each.category not in ("demographic", None)}

    def withheld(review: Review) -> Review:
        return (
            review if review.slice_id in harmless or review.decision == "accepted" else replace(review, name=WITHHELD)
        )

    def unnamed(found: Slice) -> Slice:
        return replace(found, names=[WITHHELD], category=None, columns=[])

    def without_words(cause: Cause) -> Cause:
        return replace(cause, attributes=[cause.part or WITHHELD], detail=None)

    def mentions(claim: Hypothesis) -> bool:
        return bool(names & set(claim.attributes) or (ids and claim.source == "slice" and claim.pairs))

    return replace(
        audit,
        # Why a slice is untested is the auditor's business, and can speak of the people in it.
        slices=[replace(unnamed(each) if each.id in ids else each, untested_because=None) for each in audit.slices],
        also_in_training=[],  # a card names no file
        causes=[cause if ids.isdisjoint(cause.slice_ids) else without_words(cause) for cause in audit.causes],
        attributes=[
            replace(each, value=f"#{number}") if each.is_group else each  # it may be a patient's id
            for number, each in enumerate(audit.attributes, 1)
        ],
        reviews=list(map(withheld, audit.reviews)),
        investigations=[
            each
            for each in audit.investigations
            if not any(mentions(c) for c in each.hypotheses if c.pairs or c.source == "user")
        ],
    )


def _facts(text: str) -> str:
    return " ".join(each for each in _SENTENCE_END.split(text) if not _FOR_THE_OPERATOR.search(each))
