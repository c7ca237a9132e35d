"""The order and nesting of an audit's slices, and the causes and errors that belong to each."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from biaslens.core.results import Audit, Cause, Mistake, Slice
from biaslens.core.review import has_clear_gap, standing_causes

_MOST_FOR_AN_ERROR = 6  # slices


def is_weak(found: Slice) -> bool:
    return found.direction == "low" and has_clear_gap(found)


def weak_first(audit: Audit) -> list[Slice]:
    """The slices, minor ones included, in the order in which they are listed beside an error."""
    return sorted([*audit.slices, *audit.minor_slices], key=lambda found: found.direction == "high")


@dataclass(frozen=True)
class SliceTree:
    audit: Audit

    @property
    def discovered(self) -> list[Slice]:
        """The slices that passed the scan's test, and so not the kept queries."""
        return [found for found in self.audit.slices if found.source != "query"]

    @cached_property
    def ranked(self) -> list[Slice]:
        """All slices: the top-level ones before the parts, and the weak ones first among each."""
        return sorted(
            self.audit.slices,
            key=lambda found: (not has_clear_gap(found), bool(self.parent(found)), found.direction == "high"),
        )

    @property
    def top_level(self) -> list[Slice]:
        return self._children.get(None, [])

    @cached_property
    def depth_first(self) -> list[Slice]:
        """Each top-level slice, followed by what is listed under it."""
        return [each for found in self.top_level for each in self.family(found)]

    @cached_property
    def by_id(self) -> dict[str, Slice]:
        return {found.id: found for found in self.audit.slices}

    def parent(self, found: Slice) -> str | None:
        """The id of the slice that it is listed under, unless that was dismissed."""
        corrects = found.correction and found.correction.slice_id
        return next((each for each in (corrects, found.weak_side, found.parent) if each in self.by_id), None)

    def parts(self, found: Slice) -> list[Slice]:
        """The slices that are listed directly under it."""
        return self._children.get(found.id, [])

    def family(self, found: Slice) -> list[Slice]:
        """The slice, and then all that is listed under it."""
        return [found, *(each for part in self.parts(found) for each in self.family(part))]

    def sure_side(self, found: Slice) -> Slice | None:
        """The high slice that is the rest of its class."""
        return next((each for each in self.parts(found) if each.weak_side == found.id), None)

    @property
    def causes(self) -> list[Cause]:
        return standing_causes(self.audit)

    def tested(self, found: Slice) -> list[Cause]:
        """The causes that were tested for a slice, whatever their verdict."""
        return [cause for cause in self.audit.causes if found.id in cause.slice_ids]

    def confirmed(self, found: Slice) -> list[Cause]:
        """A slice's confirmed causes, the one with the largest share first."""
        causes = [cause for cause in self.tested(found) if cause.verdict == "confirmed"]
        return sorted(causes, key=lambda cause: -(cause.share or 0))

    def slices_with(self, error: Mistake) -> list[Slice]:
        """The first slices that contain one of `audit.errors`."""
        slices = self._by_error.get(error.file, [])
        return [found for found in slices if found.label in (None, error.label)][:_MOST_FOR_AN_ERROR]

    @cached_property
    def _children(self) -> dict[str | None, list[Slice]]:
        children = defaultdict(list)
        for found in self.ranked:
            children[self.parent(found)].append(found)
        return children

    @cached_property
    def _by_error(self) -> dict[str, list[Slice]]:
        files = {each.file for each in self.audit.errors}
        slices = defaultdict(list)
        for found in weak_first(self.audit):
            for name in files.intersection(found.members):
                slices[name].append(found)
        return slices
