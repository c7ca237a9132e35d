"""How causes are put into words, and how much of a slice's gap they leave unexplained."""

from collections.abc import Sequence

from biaslens.core.results import Cause, Slice
from biaslens.core.types import Interval
from biaslens.reports.formatting import change, count, joined, shift

ASSOCIATED = "Associated only"
EFFECT = (
    "The effect is the mean change in the probability of the true class, against a control that gets the same "
    "treatment. A part is exchanged between a slice's images and the rest of their class, in both directions; an "
    "attribute is added to images that lack it. Shares overlap, as a background brings its colours, so they do not add "
    "up: what is explained counts a shared effect once. Refuted rejects the cause, not the slice."
)

_PARTS = {
    "background": "the background",
    "subject": "how the subject looks",
    "size": "the subject's size in the frame",
    "colour": "colour",
    "texture": "texture",
    "region": "a small region",
}
_USUAL = {
    "background": "with the class's usual backgrounds",
    "size": "with their subjects at the class's usual size",
    "colour": "in the class's usual colours",
    "texture": "with the class's usual texture",
    "region": "without it",
}
_UNSURE = "of an uncertain share of the gap"
_MOST_NAMED = 3
_NEARLY_ALL = 0.9
_WIDEST = 0.6  # of the gap: the interval of a share that is worth a sentence


def name(cause: Cause) -> str:
    """A cause's name, for a table or a heading."""
    held = f", with {joined(cause.held)} held fixed" if cause.held else ""
    return (
        " and ".join(cause.attributes)
        + (f" ({cause.detail})" if cause.detail else "")
        + ", painted out" * (cause.generator == "hiding")
        + held
    )


def phrase(cause: Cause) -> str:
    """A cause as a noun phrase, for a sentence."""
    if cause.part:
        return _PARTS[cause.part] + (f" ({cause.detail})" if cause.detail else "")
    quoted = f"“{' and '.join(cause.attributes)}”"
    return f"what {quoted} takes away" if cause.undoes and cause.generator != "hiding" else quoted


def share(cause: Cause) -> str:
    return "" if cause.share is None else _percent(cause.share, cause.share_ci)


def dropped(cause: Cause) -> str:
    """How many pairs failed a check, and which check, where the run says so."""
    faults = "; ".join(
        f"{number} {fault.replace('were ', 'was ') if number == 1 else fault}"
        for fault, number in cause.dropped_because.items()
    )
    return f"{cause.dropped} more dropped{f' ({faults})' * bool(faults)}" if cause.dropped else ""


def moved(cause: Cause) -> str:
    return "" if cause.fell is None else f"{cause.fell} fell, {cause.rose} rose"


def verdict(found: Slice, confirmed: Sequence[Cause]) -> str:
    """A slice's verdict with its confirmed causes, as they need not be what it is named after."""
    names = ", ".join(" and ".join(cause.attributes) for cause in confirmed)
    word = "partly explained" if found.verdict == "inconclusive" and found.explained else found.verdict
    left = "" if found.explained is None or found.verdict == "untested" else f"; {_unexplained(found)} unexplained"
    return (f"{word}: {names}" if names else word) + left


def cause(found: Slice, confirmed: Sequence[Cause], tested: Sequence[Cause]) -> str:
    """A sentence on what causes a slice's gap. Untested, refuted and undecided causes each read differently."""
    if confirmed:
        return _confirmed(found, confirmed)
    refuted, undecided = (
        joined(list(dict.fromkeys(phrase(each) for each in tested if each.verdict == verdict))[:_MOST_NAMED], last)
        for verdict, last in (("refuted", "and"), ("inconclusive", "or"))
    )
    results = [f"ruled out {refuted}"] if refuted else []
    results += [f"could not decide on {undecided}"] if undecided else []
    if results:
        return f"{ASSOCIATED}: edits {', and '.join(results)}."
    if found.untested_because or tested:
        return f"{ASSOCIATED}: no cause could be tested."
    return f"{ASSOCIATED}: no cause has been tested."


def main_causes(found: Slice, confirmed: Sequence[Cause]) -> Sequence[Cause]:
    """The confirmed causes, or one alone if the others add little. An attribute is preferred, as it says more."""
    enough = [each for each in confirmed if found.explained and (each.share or 0) >= _NEARLY_ALL * found.explained]
    return sorted(enough, key=lambda each: each.part is not None)[:1] or confirmed


def _confirmed(found: Slice, confirmed: Sequence[Cause]) -> str:
    confirmed = main_causes(found, confirmed)
    first = confirmed[0]
    if first.share is None:
        effect = first.effect or 0
        return f"Adding {phrase(first)} causes {'lower' if effect < 0 else 'higher'} confidence, by {abs(effect):.2f}."
    kind = "" if first.part or phrase(first).startswith("what") else "the attribute "
    if len(confirmed) > 1 and found.explained:
        what, amount = joined(list(map(phrase, confirmed))), _amount(found.explained, found.explained_ci)
        text = f"{what} together cause {amount} of the gap" if amount else f"{what} are causes, {_UNSURE}"
    else:
        what, amount = kind + phrase(first), _amount(first.share, first.share_ci)
        text = f"{what} causes {amount} of the gap" if amount else f"{what} is a cause, {_UNSURE}"
    rest = " Most of the gap is unexplained." if found.explained_ci and found.explained_ci[1] < 0.5 else ""
    return f"{text[0].upper()}{text[1:]}{_counterfactual(first)}.{rest}"


def _amount(share: float, interval: Interval | None) -> str | None:
    """A share of the gap in words, cut off at the whole gap. None if its interval is too wide to say anything."""
    if interval is None or min(interval[1], 1) - max(interval[0], 0) > _WIDEST:
        return None
    if interval[0] >= 0.995:
        return "all"
    if share > 1:
        return f"at least {interval[0]:.0%}"
    return _percent(min(share, 1), (max(interval[0], 0), min(interval[1], 1)))


def _counterfactual(cause: Cause) -> str:
    """A clause on how the slice's own images would score without the cause, if that clearly differs."""
    effect = cause.on_members
    if cause.part not in _USUAL or cause.held or not effect or not effect.ci or effect.ci[0] <= 0 <= effect.ci[1]:
        return ""
    how = "lower" if effect.value < 0 else "higher"
    usual = "with it" if (cause.detail or "").endswith("members lack") else _USUAL[cause.part]
    return f": these images score {abs(effect.value):.2f} {how} than they would {usual}"


def figures(found: Slice, confirmed: Sequence[Cause]) -> str:
    """The counts and intervals of `cause`."""
    sizes = [_with_size(each) for each in confirmed]
    main = main_causes(found, confirmed)
    if len(main) > 1 and found.explained:
        sizes.append(f"together {_percent(found.explained, found.explained_ci)}")
    if main and _counterfactual(main[0]):
        sizes.append(f"effect on these images {shift(main[0].on_members)}")
    return f"Edits: {'; '.join(sizes)}." if sizes else ""


def remarks(found: Slice) -> list[str]:
    """Why a slice is untested, and its matched gap, where `confirm` gave those."""
    texts = [found.untested_because] if found.untested_because else []
    if matched := found.matched:
        texts.append(
            f"Among images that are alike in {joined(matched.on)}, the gap is {change(matched.gap, matched.ci)} on "
            f"{count(matched.size, 'member')}. This is an association."
        )
    return texts


def _with_size(cause: Cause) -> str:
    size = change(cause.effect or 0, cause.ci) if cause.share is None else share(cause)
    return (
        f"{cause.part or ' and '.join(cause.attributes)} {size} on {count(cause.pairs, 'pair')}"
        + f", {cause.dropped} more dropped" * bool(cause.dropped)
    )


def _unexplained(found: Slice) -> str:
    if not found.explained:
        return "all"
    ends = found.explained_ci
    if ends and ends[0] >= 1:
        return "none"
    return _percent(1 - found.explained, ends and (1 - ends[1], 1 - ends[0]))


def _percent(value: float, interval: Interval | None) -> str:
    middle, *ends = (f"{round(100 * each)}%" for each in (value, *(interval or ())))
    return f"{middle} ({' to '.join(ends) or 'no interval'})"
