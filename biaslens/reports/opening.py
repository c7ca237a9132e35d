"""What every output opens with: how often the model is wrong, where, and the findings that matter most."""

from dataclasses import dataclass

from biaslens.core.results import ClassSummary, Slice
from biaslens.reports import classes
from biaslens.reports.classes import Failure
from biaslens.reports.formatting import complement, count, joined, percent, rate
from biaslens.reports.wording import TERMS, Wording, is_weak


@dataclass(frozen=True)
class Opening:
    overall: str  # Right on 72% (69% to 74%) of 1,200 images.
    headline: str  # that, and the worst class
    worst: list[Failure]
    remarks: list[str]  # on the errors as a whole
    terms: str
    slices: str  # how many were found, and the share of the errors that they hold. Empty if that is the headline


def opening(words: Wording) -> Opening:
    audit = words.audit
    if audit.error_rate is None:
        return Opening(words.headline(), words.headline(), [], [], TERMS, "")
    worst = classes.worst(words)
    right = rate(*complement(audit.error_rate.value, audit.error_rate.ci))
    headline = overall = f"Right on {right} of {count(audit.error_rate.count, _unit(words))}."
    remarks = _beyond_the_pool(words)
    if worst:
        headline += f" Worst: {_briefly(words, worst[0])}."
    elif len(audit.classes) > 1 and audit.error_rate.value:
        remarks.insert(0, "No class is clearly worse than the others.")
    failures = [classes.failure(words, each) for each in worst]
    return Opening(overall, headline, failures, remarks, TERMS, f"{words.headline()} {_held(words)}".strip())


def first_findings(words: Wording, most: int) -> list[Slice]:
    """For the first screen: the weak findings that can lead; failing those, the other weak ones, or else any."""
    weak = [found for found in words.leading if is_weak(found)]
    others = [found for found in words.top_level if is_weak(found)]
    return (weak or others or words.leading or words.top_level)[:most]


def left_out(words: Wording, told: list[Slice]) -> str:
    """What a summary that states these findings does not, as a noun phrase. Empty if it has all."""
    ids = {found.id for found in told}
    left = [found for found in words.top_level if not ids & {each.id for each in words.family(found)}]
    weak = list(dict.fromkeys(words.side(found.label) for found in left if found.direction == "low" and found.label))
    if not left:
        return ""
    where = f", with weak ones in {joined(weak if len(weak) <= 3 else [*weak[:3], 'other classes'])}" if weak else ""
    return f"{count(len(left), 'more finding' if told else 'finding')}{where}"


def _unit(words: Wording) -> str:
    return "label" if words.multi_label else "image"


def _briefly(words: Wording, summary: ClassSummary) -> str:
    told = classes.failure(words, summary)
    usual = [] if words.multi_label else classes.usual_answers(summary.mistaken_for, classes.errors(summary))
    is_all = sum(summary.mistaken_for[each] for each in usual) == classes.errors(summary)
    taken = f" and {'mostly ' * (not is_all)}taken for " if usual else ""
    return f"{told.name}, {told.tally}{taken}{joined(list(map(words.label, usual)), 'or')}"


def _beyond_the_pool(words: Wording) -> list[str]:
    audit = words.audit
    outputs, known = audit.provenance.outputs or 0, len(audit.classes)
    beyond, wrong = classes.outside(words), sum(map(classes.errors, audit.classes))
    if words.private and outputs > known:
        return [f"The model has {outputs:,} outputs, which is more than the classes that are shown here."]
    if beyond is None or not wrong or not (beyond or outputs > known):
        return []
    tally = f"{'all' if beyond == wrong else f'{beyond:,}' if beyond else 'none'} of its {count(wrong, 'error')}"
    if outputs > known:
        return [
            f"The model has {outputs:,} outputs, and these images {count(known, 'class')}: {tally} go to the others."
        ]
    return [f"The model has other classes than these images do: {tally} go to those."]


def _held(words: Wording) -> str:
    if not (held := words.audit.in_weak_slices):
        return ""
    sampled = "estimated " * bool(words.audit.provenance.sample)
    return (
        f"Those where it is unsure hold {percent(held.errors)} of the {sampled}{count(held.errors.count, 'error')}, "
        f"in {percent(held.images)} of the {_unit(words)}s."
    )
