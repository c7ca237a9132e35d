"""The built-in planner. It needs no language model: it reads the pool, the last round's mistakes and quick edits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice

from biaslens.causes.engine.verdicts import MARGIN
from biaslens.causes.investigate.accepted import accepted_trials, is_sensitivity, predicts, signed_effect, trials_of
from biaslens.causes.investigate.screening import Screening
from biaslens.causes.investigate.trials import PREDICTS_WELL, claim_of, sign_of
from biaslens.core.investigation import Claim, Round, Trial
from biaslens.edits.attributes import Attribute, without_entailed
from biaslens.edits.generator import Edit

_MOST_CLAIMS = 4
_MOST_DROPS = 2
_STRONGER = 0.15

Idea = tuple[Claim, str]  # and the reason for trying it


@dataclass(frozen=True)
class Plan:
    """The next round. Without claims, the investigation ends."""

    analysis: str
    claims: list[Claim]


class BuiltInPlanner:
    """Plans by rules, starting from the `leads`: the user's hypotheses and the slices' names."""

    name = "built-in"

    def __init__(self, screening: Screening, leads: Sequence[Claim]) -> None:
        self._runner = screening.runner
        self._screening = screening
        self._leads = leads

    def plan(self, rounds: Sequence[Round]) -> Plan:
        tried = [_identity(trial) for trial in trials_of(rounds)]

        def new(ideas: Iterable[Idea]) -> Iterator[Idea]:
            for claim, reason in ideas:
                if _identity(claim) not in tried:
                    tried.append(_identity(claim))
                    yield claim, reason

        asked = [(claim, "You asked about it.") for claim in self._leads if claim.source == "user"]
        ideas = [*new(asked), *islice(new(() if rounds else self._opening()), _MOST_CLAIMS)]
        for step in (self._reflections, self._further):
            ideas = ideas or list(islice(new(step(rounds)), _MOST_CLAIMS))
        analysis = " ".join(f"“{claim.name}”: {reason}" for claim, reason in ideas)
        return Plan(analysis, [claim for claim, _ in ideas])

    def _opening(self) -> Iterator[Idea]:
        named = [claim for claim in self._leads if claim.source == "slice"]
        yield from ((claim, "A slice is named after it.") for claim in named[: _MOST_CLAIMS - 1])
        for attribute in without_entailed(self._associated):
            sign = 1 if self._screening.pool.statistic(attribute) > 0 else -1
            side = "highest" if sign > 0 else "lowest"
            yield self._runner.claim([attribute], sign, "exemplars"), f"The {side}-scoring images have more of it."

    def _reflections(self, rounds: Sequence[Round]) -> Iterator[Idea]:
        """Mend what predicted badly: strengthen it, split it, turn it round, join it with another, or replace it."""
        runner, screening = self._runner, self._screening
        accepted = self._accepted(rounds)
        for kept in accepted:
            # A stronger edit always lowers a score more, so only a rise may be sought with one.
            if predicts(kept) < 1 and kept.direction == "high":
                stronger = list(map(_stronger, runner.edits(kept)))
                yield claim_of(stronger, 1, "reflection"), "Some edits may have been too faint."
        for kept in (each for each in accepted if each.source == "screen"):
            [edit] = runner.edits(kept)
            effects = (
                each
                for each in map(screening.strong_edit, screening.editable)
                if each.attribute.measure and screening.explains(each, edit)
            )
            for each in islice(effects, _MOST_CLAIMS):
                yield claim_of([each], sign_of(kept), "reflection"), f"The edit for “{kept.name}” also brings it about."
        settled = [edit for kept in accepted if predicts(kept) >= PREDICTS_WELL for edit in runner.edits(kept)]
        for trial in trials_of(rounds):
            edits = runner.edits(trial)
            if len(edits) > 1 and trial.source == "user":
                for edit in edits:
                    yield runner.claim([edit.attribute], sign_of(trial), "reflection"), "It may act alone."
            if len(edits) > 1 or trial.effect is None or any(screening.explains(each, edits[0]) for each in settled):
                continue
            if signed_effect(trial) <= -MARGIN:
                yield runner.claim([edits[0].attribute], -sign_of(trial), "reflection"), "Its effect was the reverse."
            elif trial in accepted or (
                (trial.source == "slice" or not settled) and screening.pool.shows(edits[0].attribute)
            ):
                yield from islice(self._joined(trial), 2)
            if abs(signed_effect(trial)) < MARGIN and trial.source in ("user", "slice"):
                for other in without_entailed(screening.companions(edits[0].attribute))[:1]:
                    reason = f"It goes with “{trial.name}”, which had no effect by itself."
                    yield runner.claim([other], sign_of(trial), "reflection"), reason

    def _joined(self, trial: Trial) -> Iterator[Idea]:
        runner, screening = self._runner, self._screening
        sign = sign_of(trial)
        [edit] = runner.edits(trial)

        def partners() -> Iterator[tuple[Attribute, str]]:
            alike = [each for each in self._associated if sign * screening.pool.statistic(each) > 0]
            yield from ((each, "Both go with the scores, and neither predicts well alone.") for each in alike[:5])
            if sign > 0:
                for each in screening.partners(trial):
                    yield each, f"“{trial.name}” worked only on images with the other."
            if sign > 0 and (signed_effect(trial) >= MARGIN or edit.attribute in alike[:2]):
                raising = [each for each, change in screening.screen(held=(edit,)).items() if change > 0]
                yield from ((each, f"With “{trial.name}” held fixed, the other matters.") for each in raising[:4])

        for attribute, reason in partners():
            if screening.needs_both(edit, other := screening.strong_edit(attribute), sign):
                yield claim_of(sorted([edit, other], key=lambda each: each.attribute.name), sign, "reflection"), reason

    def _further(self, rounds: Sequence[Round]) -> Iterator[Idea]:
        """Hold what was found fixed, and look for a second cause."""
        runner, screening = self._runner, self._screening
        accepted = self._accepted(rounds)
        known = [edit for kept in accepted for edit in runner.edits(kept)]
        largest = max(map(signed_effect, accepted), default=0)
        reason = f"It moved a few images {'without the causes so far ' if known else ''}in a quick screen."
        drops = 0
        for attribute, change in screening.screen(avoid=[edit.attribute for edit in known]).items():
            edit = screening.strong_edit(attribute)
            side_effect = any(
                screening.explains(cause, edit) and not screening.explains(edit, cause) for cause in known
            )
            if side_effect or (not screening.pool.shows(attribute) and abs(change) < largest / 2):
                continue
            if change > 0 or screening.pool.shows(attribute):
                yield claim_of([edit], 1 if change > 0 else -1, "screen"), reason
            elif (drops := drops + 1) <= _MOST_DROPS and change <= -3 * MARGIN:
                yield runner.claim([attribute], -1, "screen"), reason
        for one, other in islice(combinations([kept for kept in accepted if len(kept.attributes) == 1], 2), 1):
            if one.direction == other.direction:
                edits = [*runner.edits(one), *runner.edits(other)]
                yield claim_of(edits, sign_of(one), "reflection", "any"), "Either may be enough."

    @property
    def _associated(self) -> list[Attribute]:
        return self._screening.pool.clearest(self._screening.editable)

    def _accepted(self, rounds: Sequence[Round]) -> list[Trial]:
        found = accepted_trials(rounds, self._screening)
        return [kept for kept in found if not is_sensitivity(kept, self._screening)]


def _stronger(edit: Edit) -> Edit:
    return edit.at(round(min(edit.strength + _STRONGER, edit.attribute.strengths[1]), 2))


def _identity(claim: Claim) -> tuple[object, ...]:
    return sorted(zip(claim.attributes, claim.strengths, strict=True)), claim.relation, claim.direction
