"""The rules that turn a measured effect into a verdict, whoever proposed the attribute."""

from collections.abc import Sequence

from biaslens.core.types import Interval, Verdict

LEAST_PAIRS = 8

_MARGIN = 0.1
_LEAST_MARGIN = 0.02
_MOST_DROPPED = 0.3
_SEEN_TO_REFUTE = 0.1  # an edit that a probe cannot recognise shows nothing by having no effect


def margin_for(gap: float | None) -> float:
    """The effect that counts: 0.1, or half the slice's gap if that is less, but at least 0.02."""
    return _MARGIN if gap is None else max(min(_MARGIN, abs(gap) / 2), _LEAST_MARGIN)


def judge(
    effect: float | None,
    interval: Interval | None,
    sign: int,
    margin: float,
    pairs: int,
    dropped: int,
    flaws: Sequence[str],
    seen: float = 1,
) -> tuple[Verdict, str]:
    """The verdict and its reason. `flaws` are faults of the edits, which no effect can make up for.

    `seen` is the share of the edits in which a probe recognises the attribute.
    """
    if dropped > _MOST_DROPPED * (pairs + dropped):
        return "inconclusive", f"The edit did not take in {dropped} of {pairs + dropped} images."
    if effect is None or interval is None or pairs < LEAST_PAIRS:
        return "inconclusive", f"Only {pairs} images could be edited; {LEAST_PAIRS} independent ones are needed."
    if flaws:
        return "inconclusive", flaws[0]
    least, most = sorted(sign * end for end in interval)
    change = f"{'rise' if sign > 0 else 'drop'} of {margin:.2f}"
    if sign * effect >= margin and least > 0:
        return "confirmed", f"The effect reaches a {change}, and its interval excludes zero."
    if most < margin and seen < _SEEN_TO_REFUTE:
        return "inconclusive", "The edits do not look like real images with this attribute."
    if most < margin:
        return "refuted", f"The interval rules out a {change}."
    return "inconclusive", f"The effect is not clearly a {change}, nor does the interval rule one out."
