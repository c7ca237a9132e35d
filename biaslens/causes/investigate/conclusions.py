"""End an investigation: measure its claims on fresh images, and say what they show."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from biaslens.causes.attributes.effects import CandidateCause, measured_causes
from biaslens.causes.engine.verdicts import MARGIN, ORDER
from biaslens.causes.investigate.accepted import accepted_trials, is_sensitivity, predicts, signed_effect, trials_of
from biaslens.causes.investigate.screening import Screening
from biaslens.causes.investigate.trials import TrialRunner, sign_of
from biaslens.causes.setup import Editing
from biaslens.core.investigation import Claim, Hypothesis, Investigation, Round, Trial
from biaslens.core.results import Cause
from biaslens.core.types import Figure
from biaslens.edits.generator import Edits

_MOST_RIVALS = 2
_LEAST_PREDICTIVENESS = 0.7  # that a further cause needs to be in the label


def concluded(state: Investigation, screening: Screening, editing: Editing, title: str) -> Investigation:
    """The investigation with its verdicts. `title` is its class's name in words."""
    hypotheses = _judged(state.rounds, screening, editing)
    tried = [trial for trial in trials_of(state.rounds[:1]) if trial.predictiveness]
    first = max(tried, key=lambda trial: (predicts(trial), signed_effect(trial)), default=None)
    return replace(
        state,
        headline=_headline(title, hypotheses),
        description=_description(hypotheses, len(state.rounds)),
        hypotheses=hypotheses,
        finished=True,
        first_predictiveness=_fresh_predictiveness(screening.runner, first) if first else None,
    )


def _fresh_predictiveness(runner: TrialRunner, trial: Trial) -> Figure | None:
    return runner.contrast(trial, fresh=True).predictiveness(sign_of(trial))


def _judged(rounds: Sequence[Round], screening: Screening, editing: Editing) -> list[Hypothesis]:
    """Every claim that was tried, the strongest first. Only the accepted ones and their main rivals are measured."""
    runner, trials = screening.runner, trials_of(rounds)
    accepted = accepted_trials(rounds, screening)
    main = [kept for kept in accepted if not is_sensitivity(kept, screening)]
    minor = [kept for kept in accepted if kept not in main]
    asked = [trial for trial in trials if trial.source == "user"]
    rivals = [trial for trial in trials if trial.source in ("slice", "llm") and signed_effect(trial) < MARGIN]
    singles = {(kept.name, kept.direction) for kept in main}
    unions = [
        trial
        for trial in trials
        if trial.relation == "any" and all((name, trial.direction) in singles for name in trial.attributes)
    ]
    chosen = _distinct([*unions[-1:], *main, *minor[:2], *asked, *rivals[:_MOST_RIVALS]])
    chosen = [trial for trial in chosen if not runner.why_untestable(trial)]
    candidates = list(dict.fromkeys(each for trial in chosen for each in _experiments(runner, trial)))
    measured = measured_causes(editing, [CandidateCause(runner.label, *each) for each in candidates], {})
    causes = dict(zip(candidates, measured, strict=True))
    hypotheses = [
        _hypothesis(runner, trial, [causes[each] for each in _experiments(runner, trial)] if trial in chosen else [])
        for trial in _distinct([*chosen, *trials])
    ]
    sensitivities = {kept.name for kept in minor} - {trial.name for trial in asked}
    hypotheses = [replace(each, sensitivity=each.name in sensitivities) for each in hypotheses]
    return sorted(hypotheses, key=lambda each: (each.sensitivity, ORDER.index(each.verdict)))


def _headline(label: str, hypotheses: Sequence[Hypothesis]) -> str:
    """The bias label: one sentence, from the verdicts alone."""
    confirmed = [each for each in hypotheses if each.verdict == "confirmed" and not each.sensitivity]
    said: list[Hypothesis] = []
    for each in confirmed:
        erratic = said and (each.predictiveness or 0) < _LEAST_PREDICTIVENESS
        if not erratic and not any(set(each.attributes) <= set(earlier.attributes) for earlier in said):
            said.append(each)
    clauses = [
        f"{word} sure of {label} with {', or with '.join(names)}"
        for direction, word in (("high", "more"), ("low", "less"))
        if (names := [_phrase(each) for each in said if each.direction == direction])
    ]
    if not clauses:
        return f"No bias was confirmed for {label}."
    return f"The model is {', and '.join(clauses)}."


def _description(hypotheses: Sequence[Hypothesis], rounds: int) -> str:
    sentences = [f"Rounds: {rounds}. Hypotheses tried: {len(hypotheses)}."]
    for each in hypotheses:
        if each.effect is None or each.ci is None:
            if each.source == "user":
                sentences.append(f"“{each.name}” is {each.verdict}. {each.reason}")
            continue
        figures = f"{each.effect:+.2f} ({each.ci[0]:+.2f} to {each.ci[1]:+.2f}) on {each.pairs} pairs"
        kind = ", as a sensitivity that the pool does not show" if each.sensitivity else ""
        least = "at least " if each.relation == "any" else ""
        sentences.append(f"{_stated(each)} is {each.verdict}{kind}: adding it changes the score by {least}{figures}.")
    return " ".join(sentences)


def _stated(claim: Claim) -> str:
    """The claim in full. A bare "“dark” is confirmed" would seem to agree with a user who denied its effect."""
    verb = "raises" if claim.direction == "high" else "lowers"
    quoted = " and ".join(f"“{name}”" for name in claim.attributes)
    if len(claim.attributes) > 1:
        quoted = f"{'each' if claim.relation == 'any' else 'the combination'} of {quoted}"
    return f"That {quoted} {verb} the score"


def _phrase(claim: Claim) -> str:
    quoted = [f"“{name}”" for name in claim.attributes]
    if len(quoted) == 1:
        return quoted[0]
    return f"{' and '.join(quoted)} together" if claim.relation == "all" else f"either {' or '.join(quoted)}"


def _distinct(trials: Sequence[Trial]) -> list[Trial]:
    first: dict[tuple[frozenset[str], str, str], Trial] = {}
    for trial in trials:
        first.setdefault((frozenset(trial.attributes), trial.relation, trial.direction), trial)
    return list(first.values())


def _experiments(runner: TrialRunner, claim: Claim) -> list[tuple[Edits, int]]:
    edits = runner.edits(claim)
    parts = [edits] if claim.relation == "all" else [(edit,) for edit in edits]
    return [(part, sign_of(claim)) for part in parts]


def _hypothesis(runner: TrialRunner, trial: Trial, causes: list[Cause]) -> Hypothesis:
    """The trial's claim with its verdict. `causes` are its measurements, and are empty if it was set aside."""
    result: dict[str, Any]
    if causes:
        # A claim that any of several attributes is enough stands or falls with the weakest.
        cause = min(causes, key=lambda each: (each.verdict == "confirmed", abs(each.effect or 0)))
        result = {name: getattr(cause, name) for name in ("verdict", "reason", "effect", "ci", "pairs")}
    elif reason := runner.why_untestable(trial):
        result = {"verdict": "untested", "reason": reason}
    else:
        result = {"verdict": "inconclusive", "reason": "Set aside after its trial, and not measured on fresh images."}
    if figure := _fresh_predictiveness(runner, trial) if causes else trial.predictiveness:
        result |= {"predictiveness": figure.value, "predictiveness_ci": figure.ci, "images": figure.count}
    return Hypothesis(**vars(trial.claim), **result)
