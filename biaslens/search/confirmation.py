"""Confirm: search, measure and judge, slice by slice, under one correction."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from biaslens.core.console import log
from biaslens.core.kinds import Verdict
from biaslens.core.results import Audit, Cause, Slice
from biaslens.edits.attributes import Attribute
from biaslens.edits.generator import Edit
from biaslens.search.hearing import Charge, Hearing
from biaslens.search.lab import Lab
from biaslens.search.suspects import Suspects


class Confirmation:
    def __init__(self, lab: Lab, audit: Audit, study: Path | None) -> None:
        self._lab, self._audit, self._study = lab, audit, study
        self.hearing = Hearing(lab, audit.provenance.alpha)
        self._untested: list[Cause] = []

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
            suspects = Suspects(self._lab, found)
            for attribute in suspects.named:
                self._note_if_untestable(attribute, found.label, [found.id])
            picks = suspects.picks(trials, self._study, lambda: time.monotonic() > deadline)
            for edits in dict.fromkeys([*suspects.singles, *picks]):
                self.hearing.measure(Charge(found.label, edits, 1 if found.gap > 0 else -1, found))
            done.append(found)
        for label in labels:
            tested = {
                each.edits[0].attribute
                for each in self.hearing.charges
                if each.label in (label, None) and len(each.edits) == 1
            }
            for attribute in self._lab.evidence.space.own:
                if attribute not in tested and not self._note_if_untestable(attribute, label, []):
                    edit = Edit(attribute, self._lab.strengths(attribute, label, None)[1])
                    self.hearing.measure(Charge(label, (edit,), -1))
        return self._merged(done)

    def _note_if_untestable(self, attribute: Attribute, label: str | None, slice_ids: list[str]) -> bool:
        if reason := self._lab.obstacle(attribute, label):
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
        fresh = [*map(self.hearing.cause, self.hearing.charges), *self._untested]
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
            replace(found, verdict=self._verdict(found, fresh)) if found.id in redone else found
            for found in self._audit.slices
        ]
        return replace(self._audit, slices=slices, causes=sorted([*causes, *fresh], key=importance))

    def _verdict(self, found: Slice, causes: list[Cause]) -> Verdict:
        """Confirmed if any cause is. Otherwise the verdict on its first name, which rejects no more than that name."""
        own = [cause for cause in causes if found.id in cause.slice_ids]
        if any(cause.verdict == "confirmed" for cause in own):
            return "confirmed"
        first = [self._lab.evidence.space.named(found.names[0]).name]
        return next(
            (cause.verdict for cause in own if cause.attributes == first), "inconclusive" if own else "untested"
        )
