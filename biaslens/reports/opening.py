"""What every output opens with: how often the model is wrong, where, and the findings that matter most."""

from collections import Counter
from dataclasses import dataclass

from biaslens.core.results import Slice
from biaslens.reports import classes, scope
from biaslens.reports.classes import Failure
from biaslens.reports.formatting import count, joined, opposite_rate, percent
from biaslens.reports.slice_tree import is_weak
from biaslens.reports.wording import Wording

_TERMS = (
    "A slice is a group of similar images. Its gap is how far the model's probability of the true class lies from that "
    "elsewhere in the class. Brackets hold 95% intervals."
)


@dataclass(frozen=True)
class Opening:
    overall: str  # Right on 72% (69% to 74%) of 1,200 images.
    headline: str  # that, and the worst class
    worst: list[Failure]
    remarks: list[str]  # on the errors as a whole
    slices: str  # how many were found, and the share of the errors that they hold. Empty if that is the headline
    terms: str = _TERMS


def opening(words: Wording) -> Opening:
    audit = words.audit
    if audit.error_rate is None:
        return Opening(_slices_found(words), _slices_found(words), [], [], "")
    worst = [classes.failure(words, each) for each in classes.worst(words)]
    right = opposite_rate(audit.error_rate.value, audit.error_rate.ci)
    headline = overall = f"Right on {right} of {count(audit.error_rate.count, _unit(words))}."
    remarks = _beyond_the_pool(words)
    if worst:
        headline += f" Worst: {worst[0].brief}."
    elif len(audit.classes) > 1 and audit.error_rate.value:
        remarks.insert(0, "No class is clearly worse than the others.")
    return Opening(overall, headline, worst, remarks, f"{_slices_found(words)} {_errors_in_slices(words)}".strip())


def first_findings(words: Wording, most: int) -> list[Slice]:
    """The findings of the first screen: the weak ones that can lead; or else other weak ones; or else any."""
    weak = [found for found in words.leading if is_weak(found)]
    others = [found for found in words.top_level if is_weak(found)]
    return (weak or others or words.leading or words.top_level)[:most]


def left_out(words: Wording, told: list[Slice]) -> str:
    """A noun phrase for the findings that a summary of `told` leaves out. Empty if there are none."""
    ids = {found.id for found in told}
    left = [found for found in words.top_level if not ids & {each.id for each in words.family(found)}]
    weak = list(
        dict.fromkeys(words.class_phrase(found.label) for found in left if found.direction == "low" and found.label)
    )
    if not left:
        return ""
    where = f", with weak ones in {joined(weak if len(weak) <= 3 else [*weak[:3], 'other classes'])}" if weak else ""
    return f"{count(len(left), 'more finding' if told else 'finding')}{where}"


def _unit(words: Wording) -> str:
    return "label" if words.multi_label else "image"


def _slices_found(words: Wording) -> str:
    slices = words.discovered
    if hidden := words.audit.suppressed_slices:
        total = len(slices) + hidden
        passed = f"{count(total, 'slice')} passed the test"
        return f"{passed}, and {hidden} cannot be shown, lest a few people be singled out."
    if not slices and (words.audit.dismissed_slices or words.audit.minor_slices):
        return "Only the slices that a person kept remain." if words.audit.slices else "No slice of note remains."
    if not slices:
        if scope.weak_groups(words.audit):
            return f"No slice passed the test, but confidence differs by {words.audit.provenance.group}."
        testable = not words.audit.classes or any(map(scope.was_tested, words.audit.classes))
        return "No slice passed the test." if testable else "This pool cannot show whether the model is biased."
    top = Counter(found.direction for found in slices if not words.parent(found))
    kinds = [(top["low"], "unsure"), (top["high"], "sure")]
    parts = [f"unusually {kind} on {count(number, 'slice')}" for number, kind in kinds if number]
    inside = sum(words.parent(found) not in (None, found.weak_side) for found in slices)
    within = f", with {inside} more listed under {'it' if top.total() == 1 else 'them'}" if inside else ""
    return f"The model is {' and '.join(parts)}{within}."


def _beyond_the_pool(words: Wording) -> list[str]:
    """A remark on the errors whose answer is no class of the pool, where the model has such classes."""
    audit = words.audit
    outputs, known = audit.provenance.outputs or 0, len(audit.classes)
    beyond, wrong = classes.errors_outside(words), sum(map(classes.errors, audit.classes))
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


def _errors_in_slices(words: Wording) -> str:
    if not (held := words.audit.in_weak_slices):
        return ""
    sampled = "estimated " * bool(words.audit.provenance.sample)
    return (
        f"Those where it is unsure hold {percent(held.errors)} of the {sampled}{count(held.errors.count, 'error')}, "
        f"in {percent(held.images)} of the {_unit(words)}s."
    )
