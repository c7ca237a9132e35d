"""`investigate` from end to end: gather the leads, run rounds until the planner has nothing to add, and judge."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from biaslens.causes.investigate.accepted import trials_of
from biaslens.causes.investigate.conclusions import concluded
from biaslens.causes.investigate.llm import LanguageModelPlanner
from biaslens.causes.investigate.parsing import ClaimParser
from biaslens.causes.investigate.planner import BuiltInPlanner
from biaslens.causes.investigate.screening import Screening
from biaslens.causes.investigate.trials import TrialRunner
from biaslens.causes.setup import Editing
from biaslens.core.console import log
from biaslens.core.investigation import Claim, Investigation, Round
from biaslens.core.results import Audit, Slice
from biaslens.core.review import has_clear_gap
from biaslens.core.store import Contents
from biaslens.edits.attributes import OWN, can_be_added
from biaslens.models.endpoint import Endpoint


def investigate(
    contents: Contents, editing: Editing, label: str, hypotheses: Sequence[str], endpoint: Endpoint | None, rounds: int
) -> Iterator[tuple[Audit, dict[str, bytes]]]:
    """The audit after each round, with its new pictures.

    A finished investigation of the class is replaced, and an unfinished one goes on.
    """
    audit = contents.audit
    runner = TrialRunner(label, editing.pair_maker)
    parser = ClaimParser(editing.detector)
    others = [each for each in audit.investigations if each.label != label]
    earlier = next((each.rounds for each in audit.investigations if each.label == label and not each.finished), [])
    if earlier:
        log.info("Going on after round %d.", len(earlier))
        runner.pictures |= contents.pictures

    own = [
        found
        for found in filter(has_clear_gap, audit.slices)
        if found.label in (label, None) and not found.possibly_mislabelled
    ]
    leads = _leads(runner, parser, hypotheses, own)
    leads += [runner.claim([each], 0, "user") for each in editing.attributes.own if each.axis == OWN]
    for trial in trials_of(earlier):
        parser.attributes(trial.attributes)  # those that were made from words are made again

    screening = Screening(runner, editing.alpha)
    planner = LanguageModelPlanner(screening, parser, leads, endpoint) if endpoint else BuiltInPlanner(screening, leads)
    title = audit.titles.get(label, label)
    state = Investigation(
        label=label,
        headline=f"The investigation of {title} is not finished.",
        description="Run the same command again to go on from the last round.",
        hypotheses=[],
        rounds=earlier,
        planner=planner.name,
        top_score=runner.top_score,
        finished=False,
    )
    while (number := len(state.rounds) + 1) <= rounds:
        plan = planner.plan(state.rounds)
        if not plan.claims:
            state = replace(state, conclusion=plan.analysis)
            break
        log.info("Round %d: %s.", number, "; ".join(claim.name for claim in plan.claims))
        done = Round(number=number, analysis=plan.analysis, trials=[runner.trial(claim) for claim in plan.claims])
        state = replace(state, rounds=[*state.rounds, done])
        yield replace(audit, investigations=[*others, state]), runner.pictures
    log.info("Measuring on images that no round used.")
    finished = concluded(state, screening, editing, title)
    yield replace(audit, investigations=[*others, finished]), runner.pictures


def _leads(runner: TrialRunner, parser: ClaimParser, hypotheses: Sequence[str], slices: Sequence[Slice]) -> list[Claim]:
    """What the user suspects, and then what the class's slices are named after."""
    claims = []
    for text in hypotheses:
        attributes, sentence = parser.hypothesis(text, runner.label)
        if sentence.denied:
            # One by one, since an effect of any of them contradicts the denial.
            asked = [runner.claim([each], 0, "user") for each in attributes]
            names = " or of ".join(f"“{each.name}”" for each in asked)
            log.info(
                "“%s” is read as: there is no effect of %s. An effect in either direction is looked for, and the "
                "verdict is on that effect: “confirmed” means that there is one.",
                text,
                names,
            )
        else:
            asked = [runner.claim(attributes, sentence.sign, "user", sentence.relation)]
            turned = ", as against images without it" if sentence.lacking else ""
            log.info("“%s” is read as: “%s” makes the score %s%s.", text, asked[0].name, asked[0].direction, turned)
        claims += asked
    for found in slices:
        if can_be_added(found.names[0]) and found.source != "attribute":
            attribute = parser.attribute(found.names[0])
            claims.append(runner.claim([attribute], 1 if found.measured.gap > 0 else -1, "slice"))
    return claims
