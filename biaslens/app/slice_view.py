"""What a run and its slices show of themselves in a notebook."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING

from biaslens.app.options.checks import naming_arguments
from biaslens.core.errors import BiaslensError
from biaslens.core.privacy import Redaction
from biaslens.core.results import Slice
from biaslens.core.store import Contents, thumbnail_key
from biaslens.reports.html import render
from biaslens.reports.opening import first_findings, opening
from biaslens.reports.pictures import Pictures, shown_members
from biaslens.reports.wording import Wording

if TYPE_CHECKING:
    from pandas import DataFrame
    from PIL.Image import Image

    from biaslens.inputs.pools.run_images import RunImages

_SLICES_SHOWN = 5
_SIDE = 208


def run_html(contents: Contents) -> str:
    shared = contents.shared
    words = Wording(shared.audit)
    first = first_findings(words, _SLICES_SHOWN)
    return _html(shared, first, whole=True, left=len(words.ranked) - len(first))


@dataclass(frozen=True)
class SliceView:
    """The part of a run that its slices need."""

    contents: Callable[[], Contents]
    pool: Callable[[], "RunImages"]

    @naming_arguments
    def images(self, found: Slice, count: int | None) -> list["Image"]:
        if not (count is None or (isinstance(count, Integral) and count >= 0)):
            raise BiaslensError(f"count is {count!r:.60}. Give a whole number from 0 up, or None for all the images.")
        contents = self.contents()
        if contents.audit.provenance.private:
            raise BiaslensError("This run is private, so its images are not shown. Scan again without --private.")
        pool = self.pool()
        return [pool[row] for row in contents.records.members(found)[:count]]

    @naming_arguments
    def frame(self, found: Slice) -> "DataFrame":
        from biaslens.reports import frames

        contents = self.contents()
        return frames.images(contents, contents.records.members(found))

    def html(self, found: Slice) -> str:
        contents = self.contents()
        if not contents.audit.provenance.private:
            rows = contents.records.rows(shown_members(found.members) + found.contrast, found.label)
            return _html(replace(contents, pictures=self.thumbnails(dict.fromkeys(rows.tolist(), _SIDE))), [found])
        shown = Redaction(contents.audit, contents.records, contents.origin).slices([found])
        if not shown or not (found.id.startswith("q") or contents.showable([found])):
            return "<p>This run is private, and this slice would single out too few people.</p>"
        return _html(contents.shared, shown)

    def thumbnails(self, sides: Mapping[int, int]) -> dict[str, bytes]:
        """The run's pictures, and those of these rows that it lacks, if the pool is at hand."""
        from biaslens.pipeline.thumbnails import thumbnail

        pictures = dict(self.contents().pictures)
        if missing := [row for row in sides if thumbnail_key(row) not in pictures]:
            with suppress(BiaslensError):
                pool = self.pool()
                pictures |= {thumbnail_key(row): thumbnail(pool[row], sides[row]) for row in missing}
        return pictures

    def pictures_by_name(self) -> Callable[[str], bytes | None]:
        """Gives an image's JPEG from the pool if that is at hand, or else the one that the run keeps, if any."""
        from biaslens.pipeline.thumbnails import thumbnail

        contents, pool = self.contents(), None
        with suppress(BiaslensError):
            pool = self.pool()

        def picture(name: str) -> bytes | None:
            row = contents.records.row_of[name]
            if pool is not None:
                with suppress(BiaslensError):
                    return thumbnail(pool[row], _SIDE)
            return Pictures(contents).stored(row)

        return picture


def _html(contents: Contents, slices: list[Slice], *, whole: bool = False, left: int = 0) -> str:
    words = Wording(contents.audit)
    told = {"opening": opening(words), "slices": slices, "whole": whole, "left": left}
    return render("notebook.html", words=words, pictures=Pictures(contents), **told)
