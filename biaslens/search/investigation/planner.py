"""The built-in planner. It needs no language model: it reads the pool, the last round's mistakes and quick edits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Protocol

from biaslens.core.investigation import Claim, Round, Trial
from biaslens.edits.generator import Edit
from biaslens.search.investigation.clues import MARGIN, Clues
from biaslens.search.investigation.contrasts import PREDICTS_WELL, Bench, sign_of
from biaslens.search.investigation.theory import is_sensitivity, predicts, pull, terms, trials_of
from biaslens.search.suspects import without_entailed

_MOST_CLAIMS = 4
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
        """Mend what predicted badly: turn it round, split it, join it with another, replace it, or strengthen it."""
        bench, clues, theory = self._bench, self._clues, terms(rounds, self._bench, self._clues)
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
            elif not is_sensitivity(trial, bench, clues):
                yield from islice(self._joined(trial), 2)
                if pull(trial) < MARGIN:
                    for other in without_entailed(clues.companions(edits[0].attribute), [])[:1]:
                        reason = f"It goes with “{trial.name}”, which had no effect by itself."
                        yield bench.claim([other], sign_of(trial), "reflection"), reason
        for term in theory:
            # A stronger edit always lowers a score more, so only a rise may be sought with one.
            if predicts(term) < 1 and term.direction == "high":
                limits = [
                    (bench.strengths(edit.attribute)[2], edit.attribute.strengths[1]) for edit in bench.edits(term)
                ]
                strengths = [round(min(usual + _STRONGER, most), 2) for usual, most in limits]
                yield (
                    replace(term.claim, strengths=strengths, source="reflection"),
                    "Some edits may have been too faint.",
                )

    def _joined(self, trial: Trial) -> Iterator[Idea]:
        bench, clues, sign = self._bench, self._clues, sign_of(trial)
        [edit] = bench.edits(trial)

        def partners() -> Iterator[tuple[Edit, str]]:
            for each in clues.suspects[:6]:
                yield Edit(each, bench.strengths(each)[2]), "Both go with the scores, and neither predicts well alone."
            for each in clues.partners(trial):
                yield Edit(each, bench.strengths(each)[2]), f"“{trial.name}” worked only on images with the other."
            if sign > 0 and (pull(trial) >= MARGIN / 2 or edit.attribute in clues.suspects[:2]):
                for each in clues.screen(held=(edit,)):
                    yield Edit(each, bench.strengths(each)[2]), f"With “{trial.name}” held fixed, the other matters."

        for other, reason in partners():
            if clues.needs_both(edit, other, sign):
                pair = sorted([edit.attribute, other.attribute], key=lambda each: each.name)
                yield bench.claim(pair, sign, "reflection"), reason

    def _further(self, rounds: Sequence[Round]) -> Iterator[Idea]:
        """Hold what was found fixed, and look for a second cause."""
        bench, clues = self._bench, self._clues
        theory = [term for term in terms(rounds, bench, clues) if not is_sensitivity(term, bench, clues)]
        known = [edit for term in theory for edit in bench.edits(term)]
        drops = 0
        for attribute, change in clues.screen(avoid=[edit.attribute for edit in known]).items():
            edit = Edit(attribute, bench.strengths(attribute)[2])
            if any(clues.explains(cause, edit) and not clues.explains(edit, cause) for cause in known):
                continue
            drops += change < 0 and not clues.supported(attribute)
            if change > 0 or clues.supported(attribute) or (drops <= 2 and change <= -2.5 * MARGIN):
                where = "without the causes so far " if known else ""
                yield (
                    bench.claim([attribute], 1 if change > 0 else -1, "screen"),
                    f"It moved a few images {where}in a quick screen.",
                )
        singles = [term for term in theory if len(term.attributes) == 1]
        for one, other in islice(combinations(singles, 2), 1):
            if one.direction == other.direction:
                names, strengths = one.attributes + other.attributes, one.strengths + other.strengths
                claim = replace(one.claim, attributes=names, strengths=strengths, relation="any", source="reflection")
                yield claim, "Either may be enough."


def _identity(claim: Claim) -> tuple[object, ...]:
    return sorted(zip(claim.attributes, claim.strengths, strict=True)), claim.relation, claim.direction
