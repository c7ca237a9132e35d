"""What became of each slice: fixed, remaining or new."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from biaslens.core.results import Slice
from biaslens.core.review import marked_name
from biaslens.core.stats import Estimate
from biaslens.core.types import Direction
from biaslens.discover.compare.results import SliceChange, Status
from biaslens.discover.overlap import Overlap

_SAME_SLICE = 0.5  # Jaccard index


@dataclass(frozen=True)
class Gaps:
    """A slice's gap under each model, and B's less A's."""

    a: Estimate
    b: Estimate
    change: Estimate
    size: int
    sizes: tuple[int, int] | None = None


def twin(direction: Direction, members: np.ndarray, among: Sequence[tuple[Slice, np.ndarray]]) -> Slice | None:
    """The first slice of that direction which has much the same members."""
    alike = (other for other, theirs in among if Overlap(theirs, members).jaccard > _SAME_SLICE)
    return next((other for other in alike if other.direction == direction), None)


def slice_change(in_a: Slice | None, in_b: Slice | None, gaps: Gaps, alpha: float) -> SliceChange:
    """What became of a slice. `in_a` and `in_b` are the slice as each scan found it, and at least one did."""
    found = in_a or in_b
    assert found is not None
    sign = np.sign(found.measured.gap)

    def shows(gap: Estimate, other: Estimate) -> bool:
        return bool(min(sign * np.array(gap.interval())) > 0 and sign * gap.value >= sign * other.value / 3)

    low, high = gaps.change.interval(alpha, -2, 2)
    was = bool(in_a) or shows(gaps.a, gaps.b)
    now = bool(in_b) or shows(gaps.b, gaps.a)
    status: Status = "fixed" if was else "new"
    if was and now:
        status = "remains"
    elif low <= 0 <= high:
        status = "unclear"
    return SliceChange(
        status=status,
        id_a=in_a.id if in_a else None,
        id_b=in_b.id if in_b else None,
        label=found.label,
        name=marked_name(found),
        direction=found.measured.direction,
        size=gaps.size,
        sizes=gaps.sizes,
        gap_a=gaps.a.value,
        gap_a_ci=gaps.a.interval(),
        gap_b=gaps.b.value,
        gap_b_ci=gaps.b.interval(),
        change=gaps.change.value,
        ci=(low, high),
        possibly_mislabelled=any(each.possibly_mislabelled for each in (in_a, in_b) if each),
    )
