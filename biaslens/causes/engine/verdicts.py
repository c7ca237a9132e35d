"""The rules that turn a measured effect into a verdict on a cause, and causes into one on a slice."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from biaslens.core.results import Cause
from biaslens.core.types import Figure, Interval, PicturePart, Verdict

ORDER = ("confirmed", "refuted", "inconclusive", "untested")  # in which results are listed
MARGIN = 0.1
LEAST_UNITS = 4
DEPENDENT = f"The pairs come from under {LEAST_UNITS} independent groups of images."

_LEAST_PAIRS = 8
_LEAST_MARGIN = 0.02
_ENOUGH_EXPLAINED = 0.5  # of its gap, for a slice to be confirmed
_SURELY_EXPLAINED = 0.25  # and what the interval must show


@dataclass(frozen=True)
class Expectation:
    """What an experiment is to show. `alpha` is its own part of its family's, and a `sign` of 0 is either."""

    sign: int
    alpha: float
    gap: float | None = None  # that the effect would explain

    @property
    def margin(self) -> float:
        return margin_for(self.gap)


def margin_for(gap: float | None) -> float:
    """The effect that counts: 0.1, or a quarter of the slice's gap if that is less, but at least 0.02."""
    return MARGIN if gap is None else max(min(MARGIN, abs(gap) / 4), _LEAST_MARGIN)


def verdict_of(effect: float, interval: Interval, expected: Expectation) -> tuple[Verdict, str]:
    """The verdict on an effect, and its reason."""
    sign, margin = expected.sign or (1 if effect > 0 else -1), expected.margin
    least, most = sorted(sign * end for end in interval)
    change = f"{'rise' if sign > 0 else 'drop'} of {margin:.2f}"
    if sign * effect >= margin and least > 0:
        return "confirmed", f"The effect reaches a {change}, and its interval excludes zero."
    if not expected.sign:
        most, change = max(most, -least), f"change of {margin:.2f}, either way"
    if most < margin:
        return "refuted", f"The interval rules out a {change}."
    return "inconclusive", f"The effect is not clearly a {change}, nor does the interval rule one out."


def too_few(kept: int, dropped: Counter[str]) -> str | None:
    """Why so many pairs cannot be judged, if they cannot."""
    if kept >= max(_LEAST_PAIRS, dropped.total()):
        return None
    if not dropped:
        return f"Only {kept} pairs could be made, and {_LEAST_PAIRS} are needed."
    faults = "; ".join(f"{count} {fault}" for fault, count in dropped.most_common())
    return f"Only {kept} of {kept + dropped.total()} pairs passed their checks: {faults}."


def share_of(effect: float, interval: Interval, gap: float | None) -> dict[str, Any]:
    """A cause's `share` and `share_ci`. The gap is that of this pool's slice, and so is taken as known."""
    if not gap:
        return {}
    low, high = sorted(end / gap for end in interval)
    return {"share": effect / gap, "share_ci": (low, high)}


def surest(shares: Iterable[Figure | None]) -> Figure | None:
    """The share with the highest lower end. Their intervals hold all at once, so the choice cannot inflate that end."""
    return max(filter(None, shares), key=lambda each: each.ci[0] if each.ci else 0, default=None)


def explains_the_slice(share: Figure | None) -> bool:
    return bool(share and share.ci and share.value >= _ENOUGH_EXPLAINED and share.ci[0] >= _SURELY_EXPLAINED)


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
