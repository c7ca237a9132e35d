"""The rules that turn a measured effect into a verdict, whoever proposed the attribute."""

from collections.abc import Sequence
from typing import Any

from biaslens.core.results import Cause
from biaslens.core.types import Interval, PicturePart, Verdict

LEAST_PAIRS = 8
MOST_DROPPED = 0.3
SEEN_TO_CONFIRM = 0.5
ENOUGH_EXPLAINED = 0.5  # of its gap, for a slice to be confirmed

_MARGIN = 0.1
_LEAST_MARGIN = 0.02
_SEEN_TO_REFUTE = 0.1  # an edit that a probe cannot recognise shows nothing by having no effect


def margin_for(gap: float | None) -> float:
    """The effect that counts: 0.1, or a quarter of the slice's gap if that is less, but at least 0.02."""
    return _MARGIN if gap is None else max(min(_MARGIN, abs(gap) / 4), _LEAST_MARGIN)


def share_of(effect: float | None, interval: Interval | None, gap: float | None) -> dict[str, Any]:
    """A cause's `share` and `share_ci`. The gap is that of this pool's slice, and so is taken as known."""
    if effect is None or interval is None or not gap:
        return {}
    low, high = sorted(end / gap for end in interval)
    return {"share": effect / gap, "share_ci": (low, high)}


def untested(label: str | None, slice_ids: list[str], name: str, reason: str, part: PicturePart | None = None) -> Cause:
    return Cause(
        label=label,
        slice_ids=slice_ids,
        attributes=[name],
        part=part,
        generator=None,
        effect=None,
        ci=None,
        pairs=0,
        verdict="untested",
        reason=reason,
    )


def judge(
    effect: float | None,
    interval: Interval | None,
    sign: int,
    margin: float,
    pairs: int,
    dropped: int,
    flaws: Sequence[str],
    seen: float = 1,
    exact: bool = False,
) -> tuple[Verdict, str]:
    """The verdict and its reason. `flaws` are faults of the edits, which no effect can make up for.

    `seen` is the share of the edits in which a probe recognises the attribute. An `exact` edit is the attribute, by
    definition, whether or not the probe sees it.
    """
    if dropped > MOST_DROPPED * (pairs + dropped):
        return "inconclusive", f"The edit did not take in {dropped} of {pairs + dropped} images."
    if effect is None or interval is None or pairs < LEAST_PAIRS:
        return "inconclusive", f"Only {pairs} images could be edited; {LEAST_PAIRS} independent ones are needed."
    if flaws:
        return "inconclusive", flaws[0]
    least, most = sorted(sign * end for end in interval)
    change = f"{'rise' if sign > 0 else 'drop'} of {margin:.2f}"
    if sign * effect >= margin and least > 0:
        if seen < SEEN_TO_CONFIRM and not exact:
            return "inconclusive", f"Only {seen:.0%} of the edits look like real images with this attribute."
        return "confirmed", f"The effect reaches a {change}, and its interval excludes zero."
    if most < margin and seen < _SEEN_TO_REFUTE:
        return "inconclusive", "The edits do not look like real images with this attribute."
    if most < margin:
        return "refuted", f"The interval rules out a {change}."
    return "inconclusive", f"The effect is not clearly a {change}, nor does the interval rule one out."
