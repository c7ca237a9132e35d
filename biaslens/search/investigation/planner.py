"""The built-in planner. It needs no language model: it reads the pool, the last round's mistakes and quick edits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Any, Protocol

from biaslens.core.investigation import Claim, Round, Trial
from biaslens.edits.attributes import Attribute
from biaslens.edits.generator import Edit
from biaslens.search.investigation.clues import MARGIN, Clues
from biaslens.search.investigation.contrasts import PREDICTS_WELL, Bench, sign_of
from biaslens.search.investigation.theory import is_sensitivity, predicts, pull, terms, trials_of
from biaslens.search.suspects import without_entailed

_MOST_CLAIMS, _MOST_DROPS = 4, 2
_STRONGER = 0.15

Idea = tuple[Claim, str]  # and the reason for trying it


@dataclass(frozen=True)
class Plan:
    """The next round. Without claims, the investigation ends."""

    analysis: str
    claims: list[Claim]


class Planner(Protocol):
    name: str

    def plan(self, rounds: Sequence[Round]) -> Plan: ...


class BuiltInPlanner:
    """`leads` are the user's hypotheses and the slices' names."""

    name = "built-in"

    def __init__(self, bench: Bench, clues: Clues, leads: Sequence[Claim]) -> None:
        self._bench, self._clues, self._leads = bench, clues, leads

    def plan(self, rounds: Sequence[Round]) -> Plan:
        tried = [_identity(trial) for trial in trials_of(rounds)]

        def new(ideas: Iterator[Idea]) -> Iterator[Idea]:
            for claim, reason in ideas:
                if _identity(claim) not in tried:
                    tried.append(_identity(claim))
                    yield claim, reason

        asked = [(claim, "You suggested it.") for claim in self._leads if claim.source == "user"]
        ideas = [*new(iter(asked)), *islice(new(iter(()) if rounds else self._opening()), _MOST_CLAIMS)]
        for step in (self._reflections, self._further):
            ideas = ideas or list(islice(new(step(rounds)), _MOST_CLAIMS))
        analysis = " ".join(f"“{claim.name}”: {reason}" for claim, reason in ideas)
        return Plan(analysis, [claim for claim, _ in ideas])

    def _opening(self) -> Iterator[Idea]:
        named = [claim for claim in self._leads if claim.source == "slice"]
        yield from ((claim, "A slice is named after it.") for claim in named[: _MOST_CLAIMS - 1])
        for attribute in without_entailed(self._clues.suspects, []):
            sign = 1 if self._clues.association(attribute) > 0 else -1
            side = "highest" if sign > 0 else "lowest"
            yield self._bench.claim([attribute], sign, "exemplars"), f"The {side}-scoring images have more of it."

    def _reflections(self, rounds: Sequence[Round]) -> Iterator[Idea]:
        """Mend what predicted badly: strengthen it, split it, turn it round, join it with another, or replace it."""
        bench, clues, theory = self._bench, self._clues, self._theory(rounds)
        for term in theory:
            # A stronger edit always lowers a score more, so only a rise may be sought with one.
            if predicts(term) < 1 and term.direction == "high":
                strengths = [round(min(e.strength + _STRONGER, e.attribute.strengths[1]), 2) for e in bench.edits(term)]
                yield (
                    replace(term.claim, strengths=strengths, source="reflection"),
                    "Some edits may have been too faint.",
                )
        for term in (each for each in theory if each.source == "screen"):
            [edit] = bench.edits(term)
            effects = (
                each
                for each in map(clues.bold, clues.editable)
                if each.attribute.measure and clues.explains(each, edit)
            )
            for each in islice(effects, _MOST_CLAIMS):
                yield _claim([each], sign_of(term), "reflection"), f"The edit for “{term.name}” also brings it about."
        settled = [edit for term in theory if predicts(term) >= PREDICTS_WELL for edit in bench.edits(term)]
        for trial in trials_of(rounds):
            edits = bench.edits(trial)
            if len(edits) > 1 and trial.source == "user":
                for edit in edits:
                    yield bench.claim([edit.attribute], sign_of(trial), "reflection"), "It may act alone."
            if len(edits) > 1 or trial.effect is None or any(clues.explains(each, edits[0]) for each in settled):
                continue
            if pull(trial) <= -MARGIN:
                yield bench.claim([edits[0].attribute], -sign_of(trial), "reflection"), "Its effect was the reverse."
            elif trial in theory or ((trial.source == "slice" or not settled) and clues.supported(edits[0].attribute)):
                yield from islice(self._joined(trial), 2)
            if abs(pull(trial)) < MARGIN and trial.source in ("user", "slice"):
                for other in without_entailed(clues.companions(edits[0].attribute), [])[:1]:
                    reason = f"It goes with “{trial.name}”, which had no effect by itself."
                    yield bench.claim([other], sign_of(trial), "reflection"), reason

    def _joined(self, trial: Trial) -> Iterator[Idea]:
        bench, clues, sign = self._bench, self._clues, sign_of(trial)
        [edit] = bench.edits(trial)

        def partners() -> Iterator[tuple[Attribute, str]]:
            alike = [each for each in clues.suspects if sign * clues.association(each) > 0]
            yield from ((each, "Both go with the scores, and neither predicts well alone.") for each in alike[:5])
            if sign > 0:
                yield from (
                    (each, f"“{trial.name}” worked only on images with the other.") for each in clues.partners(trial)
                )
            if sign > 0 and (pull(trial) >= MARGIN or edit.attribute in alike[:2]):
                raising = [each for each, change in clues.screen(held=(edit,)).items() if change > 0]
                yield from ((each, f"With “{trial.name}” held fixed, the other matters.") for each in raising[:4])

        for attribute, reason in partners():
            if clues.needs_both(edit, other := clues.bold(attribute), sign):
                yield _claim(sorted([edit, other], key=lambda each: each.attribute.name), sign, "reflection"), reason

    def _further(self, rounds: Sequence[Round]) -> Iterator[Idea]:
        """Hold what was found fixed, and look for a second cause."""
        bench, clues, theory = self._bench, self._clues, self._theory(rounds)
        known, largest = [edit for term in theory for edit in bench.edits(term)], max(map(pull, theory), default=0)
        reason, drops = f"It moved a few images {'without the causes so far ' * bool(known)}in a quick screen.", 0
        for attribute, change in clues.screen(avoid=[edit.attribute for edit in known]).items():
            edit = clues.bold(attribute)
            side_effect = any(clues.explains(cause, edit) and not clues.explains(edit, cause) for cause in known)
            if side_effect or (not clues.supported(attribute) and abs(change) < largest / 2):
                continue
            if change > 0 or clues.supported(attribute):
                yield _claim([edit], 1 if change > 0 else -1, "screen"), reason
            elif (drops := drops + 1) <= _MOST_DROPS and change <= -3 * MARGIN:
                yield bench.claim([attribute], -1, "screen"), reason
        for one, other in islice(combinations([term for term in theory if len(term.attributes) == 1], 2), 1):
            if one.direction == other.direction:
                claim = _claim([*bench.edits(one), *bench.edits(other)], sign_of(one), "reflection")
                yield replace(claim, relation="any"), "Either may be enough."

    def _theory(self, rounds: Sequence[Round]) -> list[Trial]:
        found = terms(rounds, self._bench, self._clues)
        return [term for term in found if not is_sensitivity(term, self._bench, self._clues)]


def _claim(edits: Sequence[Edit], sign: int, source: Any) -> Claim:
    return Claim(
        attributes=[edit.attribute.name for edit in edits],
        strengths=[edit.strength for edit in edits],
        direction="high" if sign > 0 else "low",
        source=source,
    )


def _identity(claim: Claim) -> tuple[object, ...]:
    return sorted(zip(claim.attributes, claim.strengths, strict=True)), claim.relation, claim.direction
