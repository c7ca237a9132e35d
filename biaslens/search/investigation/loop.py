"""Run rounds until the planner has nothing to add, storing each, and then judge."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from biaslens.core.console import log
from biaslens.core.investigation import Claim, Investigation, Round
from biaslens.core.results import UNNAMED, Slice
from biaslens.search.investigation import verdicts
from biaslens.search.investigation.clues import Clues
from biaslens.search.investigation.contrasts import Bench, sign_of
from biaslens.search.investigation.planner import Planner
from biaslens.search.investigation.reading import read_attribute, read_claim


def leads(bench: Bench, hypotheses: Sequence[str], slices: Sequence[Slice]) -> list[Claim]:
    """What the user suspects, and then what the class's slices are named after."""
    claims = []
    for text in hypotheses:
        attributes, relation, sign = read_claim(bench.lab, text, bench.label)
        claims.append(bench.claim(attributes, sign, "user", relation))
        log.info("“%s” is read as: “%s” makes the score %s.", text, claims[-1].name, claims[-1].direction)
    for found in slices:
        if found.names[0] != UNNAMED and found.source != "attribute":
            attribute = read_attribute(bench.lab, found.names[0])
            claims.append(bench.claim([attribute], 1 if found.gap > 0 else -1, "slice"))
    return claims


def investigate(
    bench: Bench, clues: Clues, planner: Planner, earlier: Sequence[Round], most_rounds: int, alpha: float
) -> Iterator[Investigation]:
    """Yield the investigation after each round, and last with its verdicts."""
    for name in (name for each in earlier for trial in each.trials for name in trial.attributes):
        read_attribute(bench.lab, name)
    state = Investigation(
        label=bench.label,
        headline=f"The investigation of {bench.label} is not finished.",
        description="Run the same command again to go on from the last round.",
        hypotheses=[],
        rounds=list(earlier),
        planner=planner.name,
        top_score=bench.top_score,
        finished=False,
    )
    while len(state.rounds) < most_rounds:
        plan = planner.plan(state.rounds)
        if not plan.claims:
            state = replace(state, conclusion=plan.analysis)
            break
        number = len(state.rounds) + 1
        log.info("Round %d: %s.", number, "; ".join(claim.name for claim in plan.claims))
        done = Round(number=number, analysis=plan.analysis, trials=[bench.trial(claim) for claim in plan.claims])
        state = replace(state, rounds=[*state.rounds, done])
        yield state
    log.info("Measuring on images that no round used.")
    hypotheses, first = verdicts.judged(state.rounds, bench, clues, alpha), verdicts.first_guess(state.rounds)
    yield replace(
        state,
        headline=verdicts.headline(bench.label, hypotheses),
        description=verdicts.description(hypotheses, len(state.rounds)),
        hypotheses=hypotheses,
        finished=True,
        first_predictiveness=bench.contrast(first, fresh=True).predictiveness(sign_of(first)) if first else None,
    )
