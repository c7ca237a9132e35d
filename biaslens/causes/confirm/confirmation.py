"""Confirm: give each slice an account by its parts, then name the attributes, then test the user's own."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from biaslens.causes.account.parts import Account
from biaslens.causes.account.slices import obstacles, part_tests
from biaslens.causes.confirm.candidates import CandidateAttributes
from biaslens.causes.confirm.own_edits import tied_to
from biaslens.causes.confirm.picks import CombinationSearch
from biaslens.causes.confirm.recording import earlier_attributes, with_reason, with_result, with_sensitivities
from biaslens.causes.effects import CandidateCause, EffectTests
from biaslens.causes.matching import matched_gap
from biaslens.causes.setup import Editing
from biaslens.causes.verdicts import ENOUGH_EXPLAINED, untested
from biaslens.core.console import log
from biaslens.core.errors import BiaslensError, listing
from biaslens.core.results import Audit, Cause, Slice
from biaslens.core.review import has_clear_gap
from biaslens.core.types import Figure
from biaslens.edits.attributes import OWN
from biaslens.edits.generator import Edit
from biaslens.embeddings.people import SKIN

_OUT_OF_TIME = "The time was up before its turn. Raise --time-budget, or pick it with --slice."
_NO_TIME_TO_NAME = "The time was up before its attributes were tested. Raise --time-budget."

Step = tuple[Audit, dict[str, bytes]]


def chosen_slices(audit: Audit, label: str | None, ids: Sequence[str]) -> list[Slice]:
    """Those that no earlier call reached come first; and among either, those on which the model is unsure."""
    if unknown := [each for each in ids if each not in {found.id for found in audit.slices}]:
        raise BiaslensError(
            f"The run has no slice {listing(unknown)}. It has {listing((s.id for s in audit.slices), 30) or 'none'}."
        )
    if flat := [found.id for found in audit.slices if found.id in ids and not has_clear_gap(found)]:
        raise BiaslensError(f"{listing(flat)} is a kept query with no clear gap to explain. Choose another --slice.")
    return [
        found
        for found in sorted(
            audit.slices, key=lambda each: (each.explained is not None, bool(each.parent), each.direction == "high")
        )
        if (label is None or found.label in (label, None)) and (not ids or found.id in ids) and has_clear_gap(found)
    ]


class Confirmation:
    def __init__(self, editing: Editing, audit: Audit, study: Path | None) -> None:
        self._editing = editing
        self._audit = audit
        self._study = study
        self._deadline = 0.0
        self._tested: set[tuple[str | None, str]] = set()  # attributes by class

    def run(self, slices: Sequence[Slice], labels: Sequence[str], trials: int, seconds: float) -> Iterator[Step]:
        """The audit after each step, with its new pictures. The user's own attributes are tested in `labels`."""
        self._deadline = time.monotonic() + seconds
        accounts: list[tuple[Slice, Account]] = []
        for number, found in enumerate(slices):
            if accounts and self._out_of_time():
                left = [each.id for each in slices[number:]]
                waiting = [each.id for each in slices[number:] if each.verdict == "untested" and each.explained is None]
                log.warning("The time is up, so %s stay as they were. Raise --time-budget.", ", ".join(left))
                self._audit = with_reason(self._audit, waiting, _OUT_OF_TIME)
                yield self._audit, {}
                break
            log.info(
                "Exchanging the parts of %s (%s), slice %d of %d.", found.id, found.names[0], number + 1, len(slices)
            )
            account = part_tests(found, self._editing, self._audit.provenance.alpha).account(
                obstacles(found, self._editing)
            )
            accounts.append((found, account))
            kept, theirs = earlier_attributes(self._audit, found)  # until they are measured again
            yield self._record(found, [*account.causes, *kept], [account.explained, theirs]), account.pictures
        for number, (found, account) in enumerate(accounts):
            if number and self._out_of_time():
                left = [each.id for each, _ in accounts[number:]]
                log.warning("The time is up, so no attribute was tested for %s. Raise --time-budget.", ", ".join(left))
                self._audit = with_reason(self._audit, left, _NO_TIME_TO_NAME)
                yield self._audit, {}
                break
            yield self._name(found, account, trials)
        for number, label in enumerate(labels if self._editing.attributes.own else []):
            if number and self._out_of_time():
                log.warning(
                    "The time is up before your own edits reach %s. Raise --time-budget.", listing(labels[number:])
                )
                break
            yield self._sensitivities(label)

    def _name(self, found: Slice, account: Account, trials: int) -> Step:
        """Test edits made from words, and the user's own, that have to do with the slice."""
        editing = self._editing
        log.info("Looking for the attributes of %s.", found.id)
        candidates = CandidateAttributes(found, account, editing.pair_maker, editing.detector, editing.encoder)
        search = CombinationSearch(found, candidates, editing.pair_maker, editing.sources, editing.detector)
        chosen = dict.fromkeys([*candidates.singles, *search.picks(trials, self._study, self._out_of_time)])
        excesses = {
            CandidateCause(found.label, edits, 1 if found.gap > 0 else -1, found): min(
                candidates.excess(edit.attribute) for edit in edits
            )
            for edits in chosen
            # The user may test any lighting, but not as the cause of a difference in skin tone.
            if SKIN not in editing.traits[found.id] or all(edit.attribute.part != "colour" for edit in edits)
        }
        for attribute in editing.attributes.own:
            if attribute.axis == OWN and not editing.pair_maker.obstacle(attribute, found.label):
                tie = tied_to(found, attribute, account.region, editing.pair_maker, editing.sources, editing.encoder)
                excesses |= [tie] if tie else []
        tests = self._tests(list(excesses))
        causes = list(map(tests.cause, excesses))
        # An attribute accounts for no more of the gap than its effect, times the excess of members that have it.
        shares = [
            Figure(cause.share * excess, (cause.share_ci[0] * excess, cause.share_ci[1] * excess), cause.pairs)
            for cause, excess in zip(causes, excesses.values(), strict=True)
            if cause.verdict == "confirmed" and cause.share and cause.share_ci
        ]
        if candidates.obstacle:
            causes.append(untested(found.label, [found.id], *candidates.obstacle))
        return self._record(found, [*account.causes, *causes], [account.explained, *shares]), tests.pictures

    def _sensitivities(self, label: str) -> Step:
        """The user's own attributes that no slice of the class was tested for. Their effect may go either way."""
        pair_maker = self._editing.pair_maker
        candidates = []
        causes = []
        for attribute in self._editing.attributes.own:
            if reason := pair_maker.obstacle(attribute, label):
                causes.append(untested(label, [], attribute.name, reason))
            elif self._tested.isdisjoint({(label, attribute.name), (None, attribute.name)}):
                edit = Edit(attribute, pair_maker.strengths(attribute, label, None)[1])
                candidates.append(CandidateCause(label, (edit,), 0))
        tests = self._tests(candidates)
        self._audit = with_sensitivities(self._audit, [*map(tests.cause, candidates), *causes])
        return self._audit, tests.pictures

    def _tests(self, candidates: Sequence[CandidateCause]) -> EffectTests:
        editing = self._editing
        tests = EffectTests(
            editing.pair_maker, editing.experimenter, editing.sources.records, self._audit.provenance.alpha
        )
        for candidate in candidates:
            tests.add(candidate)
            if len(candidate.edits) == 1:
                self._tested.add((candidate.label, candidate.edits[0].attribute.name))
        return tests

    def _record(self, found: Slice, causes: list[Cause], shares: list[Figure | None]) -> Audit:
        explained = max(filter(None, shares), key=lambda each: each.value, default=None)
        enough = explained is not None and explained.value >= ENOUGH_EXPLAINED
        found = replace(found, matched=None if enough else matched_gap(found, self._editing.detector))
        self._audit = with_result(self._audit, found, causes, explained)
        return self._audit

    def _out_of_time(self) -> bool:
        return time.monotonic() > self._deadline
