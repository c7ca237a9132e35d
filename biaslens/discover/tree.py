"""Which findings matter, which are parts of which, and their order."""

from collections.abc import Sequence

import numpy as np

from biaslens.core.records import Records
from biaslens.core.stats import rate_interval
from biaslens.core.vectors import centred
from biaslens.discover.describe.contrast import rest_of
from biaslens.discover.overlap import Overlap
from biaslens.discover.selection import Finding

_SMALL_GAP = 0.7  # standard deviations of the class's scores
_SMALL_GAP_RANGE = 0.05, 0.12
_MORE_ERRORS = 1.5  # times those of the rest


def arranged(findings: Sequence[Finding], records: Records) -> tuple[list[Finding], list[Finding]]:
    """The main findings, with their parents set, and the minor ones. A minor part is left out.

    Low ones lead, and each direction's parts follow all its broad findings. Within that, the most harmful come first,
    and a finding counts as harmful as its worst part.
    """
    minor = [each for each in findings if _is_minor(each, records)]
    main = [each for each in findings if each not in minor]
    for place, found in enumerate(main):
        holders = [each for at, each in enumerate(main) if _holds(each, found, is_earlier=at < place)]
        found.parent = max(holders, key=lambda each: each.size, default=None)
    harms = {each: _harm(each, records) for each in findings}
    for found in main:
        if found.parent:
            harms[found.parent] = max(harms[found.parent], harms[found])
    main.sort(key=lambda each: (each.gap > 0, each.parent is not None, -harms[each]))
    if records.images is not None:
        _join_labels([each for each in main if each.parent is None], records, records.images)
        main.sort(key=lambda each: (each.gap > 0, each.parent is not None))
    return main, sorted((each for each in minor if each.is_split), key=lambda each: (each.gap > 0, -harms[each]))


def _holds(whole: Finding, part: Finding, *, is_earlier: bool) -> bool:
    """Whether one finding can be the parent of another. A pixel measure cannot, of one that was chosen before it."""
    may_lead = whole.covers(part.label) and (is_earlier or whole.candidate.source.kind != "measure")
    is_broader = whole.gap * part.gap > 0 and whole.size > part.size
    return may_lead and is_broader and bool(Overlap(part.members, whole.members).is_inside)


def _join_labels(broad: Sequence[Finding], records: Records, images: np.ndarray) -> None:
    """With several labels an image, make the first finding of some photos the parent of their other labels' ones."""

    def photos(rows: np.ndarray) -> np.ndarray:
        return np.bincount(images[rows], minlength=images.max() + 1) > 0

    sets = {each: (photos(each.members), photos(records.classes == each.label)) for each in broad}

    def is_same(found: Finding, lead: Finding) -> bool:
        """Whether they are of the same photos. Any two large sets overlap, so they must also correlate."""
        (ours, our_class), (theirs, their_class) = sets[found], sets[lead]
        one, other = (each[our_class & their_class] for each in (ours, theirs))
        if found.gap * lead.gap < 0 or np.sum(one & other) <= found.size / 2 or one.all() or other.all():
            return False
        return bool(np.corrcoef(one, other)[0, 1] > 0.5)

    for place, found in enumerate(broad):
        same = next((each for each in broad[:place] if is_same(found, each)), None)
        found.parent = same and (same.parent or same)


def _harm(found: Finding, records: Records) -> float:
    """Size times the square of the loss, so that a small slice that fails outweighs a large one that slips.

    The loss is the mean of the gap and the fall in accuracy.
    """
    inside, outside = records.in_pool(found.members), records.in_pool(rest_of(records, found.members))
    right = records.correct
    loss = found.gap if right is None else (found.gap + right[inside].mean() - right[outside].mean()) / 2
    return float(len(inside) * loss**2)


def _is_minor(found: Finding, records: Records) -> bool:
    """Whether its gap is small and it adds few errors. With enough real photos, nearly any group is significant."""
    inside, outside = records.in_pool(found.members), records.in_pool(rest_of(records, found.members))
    both = np.r_[inside, outside]
    limit = np.clip(_SMALL_GAP * centred(records.confidence[both], records.classes[both]).std(), *_SMALL_GAP_RANGE)
    if found.known or abs(found.gap) >= limit:
        return False
    if records.correct is None:
        return True
    wrong = ~records.correct
    ours, theirs = (rate_interval(wrong[rows], records.independent[rows]) for rows in (inside, outside))
    return not (ours[0] > theirs[1] and wrong[inside].mean() >= _MORE_ERRORS * wrong[outside].mean())
