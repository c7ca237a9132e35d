"""Run rounds until the planner has nothing to add, storing each, and then judge."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from biaslens.causes.attributes.effects import EffectTests
from biaslens.causes.investigate import conclusions
from biaslens.causes.investigate.planner import Planner
from biaslens.causes.investigate.screening import Screening
from biaslens.causes.investigate.trials import TrialRunner, sign_of
from biaslens.core.console import log
from biaslens.core.investigation import Investigation, Round


def run_rounds(
    runner: TrialRunner,
    screening: Screening,
    planner: Planner,
    earlier: Sequence[Round],
    most_rounds: int,
    tests: EffectTests,
    title: str,
) -> Iterator[Investigation]:
    """Yield the investigation after each round, and last with its verdicts."""
    state = Investigation(
        label=runner.label,
        headline=f"The investigation of {title} is not finished.",
        description="Run the same command again to go on from the last round.",
        hypotheses=[],
        rounds=list(earlier),
        planner=planner.name,
        top_score=runner.top_score,
        finished=False,
    )
    while len(state.rounds) < most_rounds:
        plan = planner.plan(state.rounds)
        if not plan.claims:
            state = replace(state, conclusion=plan.analysis)
            break
        number = len(state.rounds) + 1
        log.info("Round %d: %s.", number, "; ".join(claim.name for claim in plan.claims))
        done = Round(number=number, analysis=plan.analysis, trials=[runner.trial(claim) for claim in plan.claims])
        state = replace(state, rounds=[*state.rounds, done])
        yield state
    log.info("Measuring on images that no round used.")
    hypotheses = conclusions.judged(state.rounds, runner, screening, tests)
    first = conclusions.first_guess(state.rounds)
    yield replace(
        state,
        headline=conclusions.headline(title, hypotheses),
        description=conclusions.description(hypotheses, len(state.rounds)),
        hypotheses=hypotheses,
        finished=True,
        first_predictiveness=runner.contrast(first, fresh=True).predictiveness(sign_of(first)) if first else None,
    )
