"""End an investigation: measure its claims on fresh images, and say what they show."""

from collections.abc import Sequence
from dataclasses import replace

from biaslens.causes.attributes.effects import CandidateCause, EffectTests
from biaslens.causes.investigate.accepted import accepted_trials, is_sensitivity, predicts, signed_effect, trials_of
from biaslens.causes.investigate.screening import MARGIN, Screening
from biaslens.causes.investigate.trials import TrialRunner, sign_of
from biaslens.core.investigation import Claim, Hypothesis, Round, Trial
from biaslens.core.results import Cause
from biaslens.edits.generator import Edits

_MOST_RIVALS = 2
_LEAST_PREDICTIVENESS = 0.7  # that a further cause needs to be in the label
_ORDER = ("confirmed", "refuted", "inconclusive", "untested")


def judged(rounds: Sequence[Round], runner: TrialRunner, screening: Screening, tests: EffectTests) -> list[Hypothesis]:
    """Every claim that was tried, the strongest first. Only the accepted ones and their main rivals are measured."""
    trials = trials_of(rounds)
    accepted = accepted_trials(rounds, runner, screening)
    main = [kept for kept in accepted if not is_sensitivity(kept, runner, screening)]
    asked = [trial for trial in trials if trial.source == "user"]
    rivals = [trial for trial in trials if trial.source in ("slice", "llm") and signed_effect(trial) < MARGIN][
        :_MOST_RIVALS
    ]
    singles = {(kept.name, kept.direction) for kept in main}
    unions = [
        trial
        for trial in trials
        if trial.relation == "any" and all((name, trial.direction) in singles for name in trial.attributes)
    ]
    chosen = _distinct([*unions[-1:], *main, *[kept for kept in accepted if kept not in main][:2], *asked, *rivals])
    chosen = [trial for trial in chosen if not runner.obstacle(trial)]
    candidates = list(dict.fromkeys(each for trial in chosen for each in _experiments(runner, trial)))
    measured = tests.causes([CandidateCause(runner.label, *each) for each in candidates])
    causes = dict(zip(candidates, measured, strict=True))
    hypotheses = [
        _measured(runner, trial, [causes[each] for each in _experiments(runner, trial)])
        if trial in chosen
        else _unmeasured(runner, trial)
        for trial in _distinct([*chosen, *trials])
    ]
    minor = {kept.name for kept in accepted if kept not in main} - {trial.name for trial in asked}
    hypotheses = [replace(each, sensitivity=each.name in minor) for each in hypotheses]
    return sorted(hypotheses, key=lambda each: (each.sensitivity, _ORDER.index(each.verdict)))


def first_guess(rounds: Sequence[Round]) -> Trial | None:
    tried = [trial for trial in trials_of(rounds[:1]) if trial.predictiveness]
    return max(tried, key=lambda trial: (predicts(trial), signed_effect(trial)), default=None)


def headline(label: str, hypotheses: Sequence[Hypothesis]) -> str:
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


def description(hypotheses: Sequence[Hypothesis], rounds: int) -> str:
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


def _measured(runner: TrialRunner, trial: Trial, causes: list[Cause]) -> Hypothesis:
    """A claim that any of several attributes is enough stands or falls with the weakest."""
    cause = min(causes, key=lambda each: (each.verdict == "confirmed", abs(each.effect or 0)))
    fresh = runner.contrast(trial, fresh=True).predictiveness(sign_of(trial))
    return Hypothesis(
        **vars(trial.claim),
        verdict=cause.verdict,
        reason=cause.reason,
        predictiveness=fresh.value if fresh else None,
        predictiveness_ci=fresh.ci if fresh else None,
        images=fresh.count if fresh else 0,
        effect=cause.effect,
        ci=cause.ci,
        pairs=cause.pairs,
    )


def _unmeasured(runner: TrialRunner, trial: Trial) -> Hypothesis:
    obstacle = runner.obstacle(trial)
    figure = trial.predictiveness
    return Hypothesis(
        **vars(trial.claim),
        verdict="untested" if obstacle else "inconclusive",
        reason=obstacle or "Set aside after its trial, and not measured on fresh images.",
        predictiveness=figure.value if figure else None,
        predictiveness_ci=figure.ci if figure else None,
        images=figure.count if figure else 0,
    )
