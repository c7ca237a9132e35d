"""Confirm: search, measure and judge, slice by slice, under one correction."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from biaslens.causes.confirm.candidates import CandidateAttributes
from biaslens.causes.effects import CandidateCause, EffectTests
from biaslens.causes.setup import Editing
from biaslens.core.console import log
from biaslens.core.errors import BiaslensError, listing
from biaslens.core.results import Audit, Cause, Slice
from biaslens.core.review import without_doubt
from biaslens.core.types import Verdict
from biaslens.edits.attributes import Attribute
from biaslens.edits.generator import Edit


def chosen_slices(audit: Audit, label: str | None, ids: Sequence[str]) -> list[Slice]:
    if unknown := [each for each in ids if each not in {found.id for found in audit.slices}]:
        raise BiaslensError(
            f"The run has no slice {listing(unknown)}. It has {listing((s.id for s in audit.slices), 30) or 'none'}."
        )
    return [
        found
        for found in audit.slices
        if (label is None or found.label in (label, None)) and (not ids or found.id in ids)
    ]


def _with_verdict(found: Slice, verdict: Verdict) -> Slice:
    """A confirmed cause accounts for the gap, so the labels are no longer in question."""
    return replace(without_doubt(found) if verdict == "confirmed" else found, verdict=verdict)


class Confirmation:
    def __init__(self, editing: Editing, audit: Audit, study: Path | None) -> None:
        self._pair_maker = editing.pair_maker
        self._sources = editing.sources
        self._detector = editing.detector
        self._attributes = editing.attributes
        self._audit = audit
        self._study = study
        self._tests = EffectTests(editing.pair_maker, editing.experimenter, audit.provenance.alpha)
        self._untested: list[Cause] = []

    @property
    def pictures(self) -> dict[str, bytes]:
        return self._tests.pictures

    def run(self, slices: Sequence[Slice], labels: Sequence[str], trials: int, seconds: float) -> Audit:
        """Test the slices in order until the time is up, and the user's own attributes in `labels`."""
        deadline = time.monotonic() + seconds
        done: list[Slice] = []
        for found in slices:
            if done and time.monotonic() > deadline:
                left = ", ".join(each.id for each in slices[len(done) :])
                log.warning(
                    "The time is up, so %s stay as they were. Raise --time-budget, or pick them with --slice.", left
                )
                break
            log.info("Testing %s (%s), slice %d of %d.", found.id, found.names[0], len(done) + 1, len(slices))
            candidates = CandidateAttributes(found, self._pair_maker, self._sources, self._detector)
            for attribute in candidates.named:
                self._note_if_untestable(attribute, found.label, [found.id])
            picks = candidates.picks(trials, self._study, lambda: time.monotonic() > deadline)
            for edits in dict.fromkeys([*candidates.singles, *picks]):
                self._tests.add(CandidateCause(found.label, edits, 1 if found.gap > 0 else -1, found))
            done.append(found)
        for label in labels:
            tested = {
                each.edits[0].attribute
                for each in self._tests.candidates
                if each.label in (label, None) and len(each.edits) == 1
            }
            for attribute in self._attributes.own:
                if attribute not in tested and not self._note_if_untestable(attribute, label, []):
                    edit = Edit(attribute, self._pair_maker.strengths(attribute, label, None)[1])
                    self._tests.add(CandidateCause(label, (edit,), -1))
        return self._merged(done)

    def _note_if_untestable(self, attribute: Attribute, label: str | None, slice_ids: list[str]) -> bool:
        if reason := self._pair_maker.obstacle(attribute, label):
            self._untested.append(
                Cause(
                    label=label,
                    slice_ids=slice_ids,
                    attributes=[attribute.name],
                    generator=None,
                    effect=None,
                    ci=None,
                    pairs=0,
                    verdict="untested",
                    reason=reason,
                )
            )
        return reason is not None

    def _merged(self, done: list[Slice]) -> Audit:
        """The audit with the new causes in place of those that earlier calls found for the same slices."""
        fresh = [*map(self._tests.cause, self._tests.candidates), *self._untested]
        redone = {found.id for found in done}
        repeated = [(cause.label, cause.attributes) for cause in fresh if not cause.slice_ids]
        causes = [
            cause
            for cause in self._audit.causes
            if (
                redone.isdisjoint(cause.slice_ids)
                if cause.slice_ids
                else (cause.label, cause.attributes) not in repeated
            )
        ]
        places = {found.id: place for place, found in enumerate(self._audit.slices)}
        verdicts = ["confirmed", "refuted", "inconclusive", "untested"]

        def importance(cause: Cause) -> tuple[int, int, float]:
            place = min((places[each] for each in cause.slice_ids if each in places), default=len(places))
            return place, verdicts.index(cause.verdict), -abs(cause.effect or 0)

        slices = [
            _with_verdict(found, self._verdict(found, fresh)) if found.id in redone else found
            for found in self._audit.slices
        ]
        return replace(self._audit, slices=slices, causes=sorted([*causes, *fresh], key=importance))

    def _verdict(self, found: Slice, causes: list[Cause]) -> Verdict:
        """Confirmed if any cause is. Otherwise the verdict on its first name, which rejects no more than that name."""
        own = [cause for cause in causes if found.id in cause.slice_ids]
        if any(cause.verdict == "confirmed" for cause in own):
            return "confirmed"
        first = [self._attributes.named(found.names[0]).name]
        return next(
            (cause.verdict for cause in own if cause.attributes == first), "inconclusive" if own else "untested"
        )
