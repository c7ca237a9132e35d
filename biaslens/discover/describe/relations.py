"""How the slices that passed stand to each other: repeats, parts, and the two sides of one split."""

from dataclasses import dataclass

import numpy as np

from biaslens.core.records import Records
from biaslens.core.stats import Estimate, interval_of
from biaslens.core.types import Interval
from biaslens.discover.describe.contrast import rest_of
from biaslens.discover.search import Passed

_PART_SHARE = 0.4  # a slice that is more of another than this is the same finding with another edge
_OWN_GAP = 0.1
_OTHER_SIDE = 0.55  # the Jaccard index between a high slice and all that a low one leaves of its class
_OWN_SHARE = 1 / 3


@dataclass(eq=False)
class Finding:
    passed: Passed
    gap: float
    ci: Interval
    parent: "Finding | None" = None
    other_side: "Finding | None" = None

    @property
    def members(self) -> np.ndarray:
        return self.passed.members

    @property
    def size(self) -> int:
        return int(self.members.sum())


def findings_among(passed: list[Passed], records: Records) -> list[Finding]:
    """Those that have a gap, and say something that the earlier ones did not."""
    kept: list[Finding] = []
    for each in passed:
        found = _measured(each, records)
        if found and (each.known or not _repeats(found, kept, records)):
            kept = [*(other for other in kept if not _owes_its_gap(other, found, records)), found]
    for high in [each for each in kept if each.gap > 0 and not each.passed.known]:
        if low := next((each for each in kept if each.gap < 0 and _is_other_side(high, each, records)), None):
            low.other_side = low.other_side or high
            kept.remove(high)
    for found in kept:
        holders = [
            each for each in kept if each.gap * found.gap > 0 and each.size > found.size and _inside(found, each)
        ]
        found.parent = min(holders, key=lambda each: each.size, default=None)
    return kept


def _gap(records: Records, members: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Estimate | None:
    return records.gap_in_blocks(records.confidence, members, rows)


def _measured(passed: Passed, records: Records) -> Finding | None:
    """A slice that was fitted to half of the scores gets the gap of the other half."""
    gap = _gap(records, passed.members, slice(None) if passed.tested_on is None else passed.tested_on)
    if gap and (interval := interval_of(gap, passed.pick.z, passed.pick.critical)):
        return Finding(passed, gap.value, interval)
    return None


def _repeats(found: Finding, earlier: list[Finding], records: Records) -> bool:
    covered = np.zeros(len(records), bool)
    for other in earlier:
        if other.passed.known and _jaccard(other.members, found.members) < 0.6:
            continue  # a column that only goes with this slice must not hide it
        part, whole = sorted([found, other], key=lambda each: each.size)
        if not _inside(part, whole):
            covered |= other.members & (other.gap * found.gap > 0)
        elif not _stands_out(part, whole, records) or (whole is found and not _has_own_gap(whole, part, records)):
            return True
    return bool(covered[found.members].mean() > 0.5)


def _is_other_side(high: Finding, low: Finding, records: Records) -> bool:
    """Whether a high slice is most of what a low one leaves, or owes most of its gap to being compared with it."""
    if _jaccard(high.members, rest_of(records, low.members)) >= _OTHER_SIDE:
        return True
    own = _gap(records, high.members, ~low.members)
    return own is not None and own.value < _OWN_SHARE * high.gap


def _stands_out(part: Finding, whole: Finding, records: Records) -> bool:
    """Whether a part is small, low, and clearly lower than the rest of the whole."""
    gap = _gap(records, part.members, whole.members)
    return part.gap < 0 and part.size <= _PART_SHARE * whole.size and gap is not None and gap.value <= -_OWN_GAP


def _has_own_gap(whole: Finding, part: Finding, records: Records) -> bool:
    gap = _gap(records, whole.members, ~part.members)
    return gap is not None and gap.value * np.sign(whole.gap) >= _OWN_GAP


def _owes_its_gap(whole: Finding, part: Finding, records: Records) -> bool:
    """Whether a slice is only a loose outline of a part that was found after it."""
    if whole.passed.known or whole.size <= part.size or not _inside(part, whole):
        return False
    gap = _gap(records, whole.members, ~part.members)
    return gap is None or gap.value / whole.gap < _OWN_SHARE


def _inside(part: Finding, whole: Finding) -> bool:
    return bool((part.members & whole.members).sum() > part.size / 2)


def _jaccard(one: np.ndarray, other: np.ndarray) -> float:
    return float((one & other).sum() / max((one | other).sum(), 1))
