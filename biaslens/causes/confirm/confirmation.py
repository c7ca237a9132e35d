"""Confirm: give each slice an account by its parts, then name the attributes, then test the user's own."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from biaslens.causes.account.parts import Account, PartTests
from biaslens.causes.attributes.effects import CandidateCause
from biaslens.causes.attributes.hiding import Hiding, thing_in
from biaslens.causes.confirm.candidates import CandidateAttributes
from biaslens.causes.confirm.own_edits import tied_to
from biaslens.causes.confirm.picks import CombinationSearch
from biaslens.causes.confirm.recording import earlier_attributes, with_reason, with_result, with_sensitivities
from biaslens.causes.engine.verdicts import explains_the_slice, surest, untested
from biaslens.causes.matching import matched_gap
from biaslens.causes.setup import Editing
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
    """The weak ones come first; and among either kind, those that no earlier call reached."""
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
                log.warning(
                    "The time is up before your own edits reach %s. Raise --time-budget.", listing(labels[number:])
                )
                break
            yield self._sensitivities(label)

    def _slices(self, slices: Sequence[Slice], trials: int) -> Iterator[Step]:
        """All their accounts, and then their attributes. The first of each is done however late it is."""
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
            account = PartTests(found, self._editing).account(self._audit.provenance.alpha)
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
            yield self._name(found, account, trials)

    def _name(self, found: Slice, account: Account, trials: int) -> Step:
        """Test edits made from words, and the user's own, that have to do with the slice."""
        editing = self._editing
        log.info("Looking for the attributes of %s.", found.id)
        candidates = CandidateAttributes(found, account, editing.pair_maker, editing.detector, editing.encoder)
        search = CombinationSearch(found, candidates, editing.pair_maker, editing.sources, editing.detector)
        chosen = dict.fromkeys([*candidates.singles, *search.picks(trials, self._study, self._out_of_time)])
        excesses = {
            CandidateCause(found.label, edits, 1 if found.measured.gap > 0 else -1, found): min(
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
        if hidden := self._hiding(found):
            excesses[hidden] = candidates.excess(hidden.edits[0].attribute)
        causes, pictures = self._causes(list(excesses))
        # An attribute accounts for no more of the gap than its effect, times the excess of members that have it.
        shares = [
            Figure(cause.share * excess, (cause.share_ci[0] * excess, cause.share_ci[1] * excess), cause.pairs)
            for cause, excess in zip(causes, excesses.values(), strict=True)
            if cause.verdict == "confirmed" and cause.share and cause.share_ci
        ]
        if candidates.obstacle and not hidden:
            causes.append(untested(found.label, [found.id], *candidates.obstacle))
        return self._record(found, [*account.causes, *causes], [account.explained, *shares]), pictures

    def _hiding(self, found: Slice) -> CandidateCause | None:
        """A thing that no generator can add can still be painted out. Not in slices that are about people."""
        editing = self._editing
        if found.source == "attribute" or not thing_in(found.names[0]) or editing.traits[found.id]:
            return None
        thing, forbidden = editing.attributes.named(found.names[0]), editing.pair_maker.forbidden
        labels = [found.label] if found.label else editing.sources.records.class_labels
        is_barred = thing in forbidden or "region" in forbidden.parts or any(map(thing.names_class, labels))
        if is_barred or editing.pair_maker.editors.of(thing) or editing.sources.finder_error:
            return None
        hiding = Hiding(
            editing.sources, editing.detector, thing, str(thing_in(found.names[0])), editing.sources.records.mask(found)
        )
        return CandidateCause(
            found.label, (Edit(thing, 1),), -1 if found.measured.gap > 0 else 1, found, undoes=True, hiding=hiding
        )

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
        measured, pictures = self._causes(candidates)
        self._audit = with_sensitivities(self._audit, [*measured, *causes])
        return self._audit, pictures

    def _causes(self, candidates: Sequence[CandidateCause]) -> tuple[list[Cause], dict[str, bytes]]:
        self._tested |= {(each.label, each.edits[0].attribute.name) for each in candidates if len(each.edits) == 1}
        tests = self._editing.effect_tests()
        return tests.causes(candidates), tests.pictures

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
