"""A run's findings at one moment, with the look-ups that the page needs."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from biaslens.app.web.responses import NotFound
from biaslens.core.results import Slice
from biaslens.core.store import Contents
from biaslens.reports.html import render_html
from biaslens.reports.slice_tree import weak_first
from biaslens.reports.wording import Wording


@dataclass(frozen=True)
class Snapshot:
    contents: Contents
    revision: int  # rises with each change, so that an open page knows to draw itself again
    _rows: dict[str, np.ndarray] = field(default_factory=dict, init=False)

    @cached_property
    def words(self) -> Wording:
        return Wording(self.contents.shared.audit)

    @cached_property
    def report(self) -> bytes:
        return render_html(self.contents.shared, page="./").encode(errors="backslashreplace")

    @cached_property
    def lists(self) -> dict[str, list[Slice]]:
        audit = self.contents.audit
        return {"main": audit.slices, "minor": audit.minor_slices, "dismissed": audit.dismissed_slices}

    @cached_property
    def list_of(self) -> dict[str, str]:
        """The name of each slice's list, by its id."""
        return {found.id: name for name, slices in self.lists.items() for found in slices}

    @cached_property
    def slices(self) -> dict[str, Slice]:
        return {found.id: found for slices in self.lists.values() for found in slices}

    def slice(self, slice_id: str) -> Slice:
        if slice_id not in self.slices:
            raise NotFound(f'This run has no slice "{slice_id}".')
        return self.slices[slice_id]

    def rows(self, found: Slice) -> np.ndarray:
        """The rows of one of the run's own slices."""
        if found.id not in self._rows:
            self._rows[found.id] = self.contents.records.members(found)
        return self._rows[found.id]

    def slices_with(self, rows: np.ndarray) -> list[Slice]:
        return [found for found in self.slices.values() if np.isin(self.rows(found), rows).any()]

    def slices_with_error(self, row: int) -> list[Slice]:
        """The slices that are listed beside an error."""
        return [found for found in weak_first(self.contents.audit) if row in self.rows(found)]

    def families(self, slices: list[Slice]) -> list[list[Slice]]:
        """Each slice that is listed under none of the others, followed by those under it. Unnamed ones come last."""
        listed = {found.id for found in slices}
        leading = {found.id for found in self.words.leading}
        families = [
            [each for each in self.words.family(found) if each.id in listed]
            for found in slices
            if self.words.parent(found) not in listed
        ]
        return sorted(families, key=lambda own: (own[0].direction == "high", leading.isdisjoint(e.id for e in own)))
