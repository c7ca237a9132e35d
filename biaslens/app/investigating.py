"""Set up `investigate`: name what the bank could not, gather the leads, pick the planner, and resume."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from biaslens.core.console import log
from biaslens.core.errors import BiaslensError
from biaslens.core.results import UNNAMED, Audit, Slice
from biaslens.core.store import Contents
from biaslens.models.captioner import Captioner
from biaslens.search.investigation.clues import Clues
from biaslens.search.investigation.contrasts import Bench
from biaslens.search.investigation.endpoint import Endpoint
from biaslens.search.investigation.llm import LanguageModelPlanner
from biaslens.search.investigation.loop import investigate, leads
from biaslens.search.investigation.planner import BuiltInPlanner
from biaslens.search.investigation.words import captioned

_MOST_CAPTIONED = 2


def stages(
    contents: Contents, bench: Bench, hypotheses: Sequence[str], endpoint: Endpoint | None, rounds: int
) -> Iterator[Audit]:
    """The audit after each round. A finished investigation of the class is replaced, and an unfinished one goes on."""
    audit, label = contents.audit, bench.label
    others = [each for each in audit.investigations if each.label != label]
    earlier = next((each.rounds for each in audit.investigations if each.label == label and not each.finished), [])
    if earlier:
        log.info("Going on after round %d.", len(earlier))
        bench.pictures |= contents.pictures
    else:
        audit = replace(audit, slices=_named(bench, audit.slices))
    own = [found for found in audit.slices if found.label in (label, None) and not found.possibly_mislabelled]
    clues, claims = Clues(bench), leads(bench, hypotheses, own)
    planner = LanguageModelPlanner(bench, clues, claims, endpoint) if endpoint else BuiltInPlanner(bench, clues, claims)
    for state in investigate(bench, clues, planner, earlier, rounds, audit.provenance.alpha):
        yield replace(audit, investigations=[*others, state])


def _named(bench: Bench, slices: list[Slice]) -> list[Slice]:
    unnamed = [each for each in slices if each.label in (bench.label, None) and each.names == [UNNAMED]]
    captioner, named = Captioner(), {}
    try:
        for found in [each for each in unnamed if each.review is None][:_MOST_CAPTIONED]:
            log.info("Looking for words for %s.", found.id)
            named[found.id] = captioned(bench.lab, captioner, found)
    except BiaslensError as error:
        log.warning("%s Unnamed slices stay so.", error)
    return [named.get(found.id, found) for found in slices]
