"""Confirm: search, measure and judge, slice by slice, under one correction."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from biaslens.core.console import log
from biaslens.core.results import Audit, Cause, Slice, Verdict
from biaslens.edits.attributes import Attribute
from biaslens.edits.generator import Edit
from biaslens.edits.verdicts import judge, margin_for
from biaslens.search.combinations import RUNGS
from biaslens.search.experiment import Experiment, run_experiment
from biaslens.search.lab import Edits, Lab
from biaslens.search.suspects import Suspects

_LEAST_PAIRS, _MOST_PAIRS = 32, 96
_TYPICAL_CRITICAL = 3.2  # standard errors, after correction


@dataclass(frozen=True)
class _Test:
    label: str | None
    edits: Edits
    found: Slice | None  # None for a sensitivity, which asks whether the attribute does harm

    @property
    def sign(self) -> int:
        return 1 if self.found and self.found.gap > 0 else -1

    @property
    def margin(self) -> float:
        return margin_for(self.found.gap if self.found else None)


class Confirmation:
    def __init__(self, lab: Lab, audit: Audit, study: Path | None) -> None:
        self._lab, self._audit, self._study = lab, audit, study
        self._experiments: dict[tuple[str | None, Edits], Experiment] = {}
        self._tests: list[_Test] = []
        self._untested: list[Cause] = []

    @property
    def pictures(self) -> dict[str, bytes]:
        return {key: data for each in self._experiments.values() for key, data in each.pictures.items()}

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
                self._measure(_Test(found.label, edits, found))
            done.append(found)
        for label in labels:
            tested = {
                test.edits[0].attribute for test in self._tests if test.label in (label, None) and len(test.edits) == 1
            }
            for attribute in self._lab.evidence.space.own:
                if attribute not in tested and not self._note_if_untestable(attribute, label, []):
                    self._measure(
                        _Test(label, (Edit(attribute, self._lab.strengths(attribute, label, None)[1]),), None)
                    )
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

    def _measure(self, test: _Test) -> None:
        self._tests.append(test)
        if (test.label, test.edits) not in self._experiments:
            log.info("  Measuring %s.", " and ".join(edit.attribute.name for edit in test.edits))
            self._experiments[test.label, test.edits] = run_experiment(
                self._lab, test.label, test.edits, self._size(test)
            )

    def _size(self, test: _Test) -> int:
        """Enough pairs to tell the effect from zero or from the margin, going by a pilot on the search's images."""
        lab, margin = self._lab, test.margin
        rows = lab.search_rows([edit.attribute for edit in test.edits], test.label, RUNGS[-1])
        changes = lab.pairs(rows, test.edits).changes
        if len(changes) < 3:
            return _LEAST_PAIRS
        effect = changes.mean() * test.sign
        room = max(effect, margin - effect) / 1.5  # the pilot is small, and may flatter
        return int(
            np.clip(16 * np.ceil((_TYPICAL_CRITICAL * changes.std() / room) ** 2 / 16), _LEAST_PAIRS, _MOST_PAIRS)
        )

    def _cause(self, test: _Test) -> Cause:
        experiment = self._experiments[test.label, test.edits]
        alpha = self._audit.provenance.alpha / len(self._experiments)
        estimate, margin = experiment.estimate, test.margin
        effect, interval = (estimate.value, estimate.interval(alpha)) if estimate else (None, None)
        sign = test.sign
        flaws = list(experiment.flaws)
        # A real cause would otherwise carry any passenger to a verdict.
        for edit, addition in zip(test.edits, experiment.additions, strict=False):
            if (
                addition is None
                or min(sign * end for end in addition.interval(alpha)) <= 0
                or sign * addition.value < margin
            ):
                flaws.append(f'"{edit.attribute.name}" adds no clear effect to the rest of this combination.')
        seen = experiment.quality.get("effectiveness", {}).get("seen", {}).get("value", 1)
        verdict, reason = judge(effect, interval, sign, margin, experiment.pairs, experiment.dropped, flaws, seen)
        return Cause(
            label=test.label,
            slice_ids=[test.found.id] if test.found else [],
            attributes=[edit.attribute.name for edit in test.edits],
            generator=experiment.generator,
            effect=effect,
            ci=interval,
            pairs=experiment.pairs,
            verdict=verdict,
            reason=reason,
            dropped=experiment.dropped,
            margin=margin,
            strengths=[edit.strength for edit in test.edits],
            quality=experiment.quality,
            doses=experiment.doses,
            examples=experiment.examples,
        )

    def _merged(self, done: list[Slice]) -> Audit:
        """The audit with the new causes in place of those that earlier calls found for the same slices."""
        fresh = [*map(self._cause, self._tests), *self._untested]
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
            place = min((places[each] for each in cause.slice_ids), default=len(places))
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
