"""Confirm: give each slice an account by its parts, then name the attributes, then test the user's own."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from biaslens.causes.account.parts import Account, PartTests
from biaslens.causes.attributes.effects import CandidateCause, measured_causes
from biaslens.causes.confirm.candidates import candidates_for
from biaslens.causes.confirm.combining import SearchBudget
from biaslens.causes.confirm.recording import earlier_attributes, with_reason, with_result, with_sensitivities
from biaslens.causes.engine.verdicts import explains_the_slice, surest, untested
from biaslens.causes.matching import matched_gap
from biaslens.causes.setup import Editing
from biaslens.core.console import log
from biaslens.core.errors import BiaslensError, listing
from biaslens.core.results import Audit, Cause, Slice
from biaslens.core.review import has_clear_gap
from biaslens.core.types import Figure
from biaslens.edits.generator import Edit

_OUT_OF_TIME = "The time was up before its turn. Raise --time-budget, or pick it with --slice."
_NO_TIME_TO_NAME = "The time was up before its attributes were tested. Raise --time-budget."

Step = tuple[Audit, dict[str, bytes]]


def chosen_slices(audit: Audit, label: str | None, ids: Sequence[str]) -> list[Slice]:
    """The slices to test, the weak ones first; and among either kind, first those that no earlier call reached."""
    if unknown := [each for each in ids if each not in {found.id for found in audit.slices}]:
        raise BiaslensError(
            f"The run has no slice {listing(unknown)}. It has {listing((s.id for s in audit.slices), 30) or 'none'}."
        )
    if flat := [found.id for found in audit.slices if found.id in ids and not has_clear_gap(found)]:
        raise BiaslensError(f"{listing(flat)} is a kept query with no clear gap to explain. Choose another --slice.")
    return [
        found
        for found in sorted(
            audit.slices, key=lambda each: (each.direction == "high", each.explained is not None, bool(each.parent))
        )
        if (label is None or found.label in (label, None)) and (not ids or found.id in ids) and has_clear_gap(found)
    ]


class Confirmation:
    def __init__(self, editing: Editing, audit: Audit, study: Path | None) -> None:
        self._editing = editing
        self._audit = audit
        self._study = study
        self._deadline = 0.0
        self._accounts = 0
        self._tested: set[tuple[str | None, str]] = set()  # attributes by class

    def run(self, slices: Sequence[Slice], labels: Sequence[str], trials: int, seconds: float) -> Iterator[Step]:
        """The audit after each step, with its new pictures. The user's own attributes are tested in `labels`."""
        self._deadline = time.monotonic() + seconds
        for direction in ("low", "high"):
            yield from self._slices([each for each in slices if each.direction == direction], trials)
        for number, label in enumerate(labels if self._editing.attributes.own else []):
            if number and self._out_of_time():
                left = listing(labels[number:])
                log.warning("The time is up before your own edits reach %s. Raise --time-budget.", left)
                break
            yield self._sensitivities(label)

    def _slices(self, slices: Sequence[Slice], trials: int) -> Iterator[Step]:
        """Exchange the parts of all, then test their attributes. The first of each is done however late it is."""
        accounts: list[tuple[Slice, Account]] = []
        for number, found in enumerate(slices):
            if self._accounts and self._out_of_time():
                left = slices[number:]
                log.warning("The time is up, so %s stay as they were. Raise --time-budget.", _ids(left))
                waiting = [each.id for each in left if each.verdict == "untested" and each.explained is None]
                self._audit = with_reason(self._audit, waiting, _OUT_OF_TIME)
                yield self._audit, {}
                break
            log.info("Exchanging the parts of %s (%s).", found.id, found.names[0])
            account = PartTests(found, self._editing).account(self._editing.alpha)
            accounts.append((found, account))
            self._accounts += 1
            kept, theirs = earlier_attributes(self._audit, found)  # until they are measured again
            yield self._record(found, [*account.causes, *kept], [account.explained, theirs]), account.pictures
        for number, (found, account) in enumerate(accounts):
            if number and self._out_of_time():
                left = [each for each, _ in accounts[number:]]
                log.warning("The time is up, so no attribute was tested for %s. Raise --time-budget.", _ids(left))
                self._audit = with_reason(self._audit, [each.id for each in left], _NO_TIME_TO_NAME)
                yield self._audit, {}
                break
            yield self._attributes(found, account, trials)

    def _attributes(self, found: Slice, account: Account, trials: int) -> Step:
        """Test the edits that have to do with the slice: those made from words, and the user's own."""
        log.info("Looking for the attributes of %s.", found.id)
        budget = SearchBudget(trials, self._out_of_time, self._study)
        candidates, untestable = candidates_for(found, account, self._editing, budget)
        causes, pictures = self._causes(candidates)
        # An attribute accounts for no more of the gap than its effect, times the excess of members that have it.
        shares = [
            Figure(cause.share * each.excess, (ci[0] * each.excess, ci[1] * each.excess), cause.pairs)
            for cause, each in zip(causes, candidates, strict=True)
            if cause.verdict == "confirmed" and cause.share and (ci := cause.share_ci)
        ]
        return self._record(found, [*account.causes, *causes, *untestable], [account.explained, *shares]), pictures

    def _sensitivities(self, label: str) -> Step:
        """Test, in either direction, the user's own attributes that no slice of the class was tested for."""
        pair_maker = self._editing.pair_maker
        candidates = []
        causes = []
        for attribute in self._editing.attributes.own:
            if reason := pair_maker.why_untestable(attribute, label):
                causes.append(untested(label, [], attribute.name, reason))
            elif self._tested.isdisjoint({(label, attribute.name), (None, attribute.name)}):
                edit = Edit(attribute, pair_maker.strengths(attribute, label, None)[1])
                candidates.append(CandidateCause(label, (edit,), 0))
        measured, pictures = self._causes(candidates)
        self._audit = with_sensitivities(self._audit, [*measured, *causes])
        return self._audit, pictures

    def _causes(self, candidates: Sequence[CandidateCause]) -> tuple[list[Cause], dict[str, bytes]]:
        self._tested |= {(each.label, each.edits[0].attribute.name) for each in candidates if len(each.edits) == 1}
        pictures: dict[str, bytes] = {}
        return measured_causes(self._editing, candidates, pictures), pictures

    def _record(self, found: Slice, causes: list[Cause], shares: list[Figure | None]) -> Audit:
        explained = surest(shares)
        enough = explains_the_slice(explained)
        found = replace(found, matched=None if enough else matched_gap(found, self._editing.detector))
        self._audit = with_result(self._audit, found, causes, explained)
        return self._audit

    def _out_of_time(self) -> bool:
        return time.monotonic() > self._deadline


def _ids(slices: Sequence[Slice]) -> str:
    return ", ".join(each.id for each in slices)
