"""How causes are put into words, and how much of a slice's gap they leave unexplained."""

from collections.abc import Sequence

from biaslens.core.results import Cause, Slice
from biaslens.core.types import Interval
from biaslens.reports.formatting import change, count

EFFECT = (
    "The effect is the mean change in the probability of the true class, against a control that gets the same "
    "treatment. A part is exchanged between a slice's images and the rest of their class, in both directions; an "
    "attribute is added to images that lack it. Shares overlap, as a background brings its colours, so they do not add "
    "up: what is explained counts a shared effect once. Refuted rejects the cause, not the slice."
)

_PARTS = {
    "background": "the background",
    "subject": "the subject",
    "colour": "colour",
    "texture": "texture",
    "region": "a small region",
}


def name(cause: Cause) -> str:
    """For a table or a heading."""
    held = f", with {_joined(cause.held)} held fixed" if cause.held else ""
    return " and ".join(cause.attributes) + (f" ({cause.detail})" if cause.detail else "") + held


def phrase(cause: Cause) -> str:
    """For a sentence."""
    if cause.part:
        return _PARTS[cause.part] + (f" ({cause.detail})" if cause.detail else "")
    quoted = f"“{' and '.join(cause.attributes)}”"
    return f"what {quoted} takes away" if cause.undoes else quoted


def share(cause: Cause) -> str:
    return "" if cause.share is None else _percent(cause.share, cause.share_ci)


def moved(cause: Cause) -> str:
    return "" if cause.fell is None else f"{cause.fell} fell, {cause.rose} rose"


def verdict(found: Slice, confirmed: Sequence[Cause]) -> str:
    """Says which causes were confirmed, as they need not be what the slice is named after."""
    names = ", ".join(" and ".join(cause.attributes) for cause in confirmed)
    word = "partly explained" if found.verdict == "inconclusive" and found.explained else found.verdict
    left = "" if found.explained is None or found.verdict == "untested" else f"; {_unexplained(found)} unexplained"
    return (f"{word}: {names}" if names else word) + left


def account(found: Slice, confirmed: Sequence[Cause]) -> str:
    """What `confirm` found for a slice, in sentences. Empty before it has run."""
    sentences = [found.untested_because] if found.untested_because else []
    if confirmed:
        sentences.append(f"Editing images confirms {'; and '.join(map(_with_size, confirmed))}.")
    if found.explained:
        sentences.append(f"In all, {_unexplained(found)} of the gap is unexplained, on {found.explained_pairs} pairs.")
    elif found.explained is not None:
        sentences.append("No cause was confirmed, so all of the gap is unexplained.")
    if matched := found.matched:
        sentences.append(
            f"Among images that are alike in {_joined(matched.on)}, the gap is {change(matched.gap, matched.ci)} on "
            f"{count(matched.size, 'member')}. This is an association."
        )
    return " ".join(sentences)


def _with_size(cause: Cause) -> str:
    size = (
        f"an effect of {change(cause.effect or 0, cause.ci)}" if cause.share is None else f"{share(cause)} of the gap"
    )
    return f"{phrase(cause)}, with {size} on {count(cause.pairs, 'pair')}"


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


def _joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
