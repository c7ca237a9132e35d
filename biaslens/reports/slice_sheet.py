"""The picture sheet of a model card: a row for each slice, beside pictures from the rest of its class."""

import io
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from biaslens.core import limits
from biaslens.core.errors import explained
from biaslens.core.outputs import Kind
from biaslens.core.results import Slice
from biaslens.core.store import Contents
from biaslens.reports.pictures import Pictures, shown_members

_TILE = 150
_GUTTER = 4
_MARGIN = 56  # for the id
_HEADER = 32
_MEMBERS = 6
_OTHERS = 2
_BETWEEN = 24
_STEP = _TILE + _GUTTER
_OTHERS_AT = _MARGIN + _MEMBERS * _STEP + _BETWEEN
_WIDTH = _OTHERS_AT + _OTHERS * _STEP


def _is_sheet(path: Path) -> bool:
    with Image.open(path, formats=["JPEG"]) as image:
        return image.width == _WIDTH and (image.height - _HEADER) % _STEP == 0


SHEET = Kind("a sheet of slices that biaslens drew", _is_sheet)


def slice_sheet(contents: Contents, slices: Sequence[Slice]) -> bytes | None:
    """A JPEG, or None without pictures. Rows carry only ids, as the font lacks most scripts."""
    pictures = Pictures(contents)

    def stored(names: list[str], label: str | None) -> list[bytes]:
        return list(filter(None, map(pictures.stored, contents.records.rows(names, label).tolist())))

    rows = [
        (found.id, members[:_MEMBERS], stored(found.contrast, found.label)[:_OTHERS])
        for found in slices
        if (members := stored(shown_members(found.members), found.label))
    ]
    if not rows:
        return None
    sheet = Image.new("RGB", (_WIDTH, _HEADER + len(rows) * _STEP), "white")
    draw = ImageDraw.Draw(sheet)
    draw.text((_MARGIN, 6), "In the slice", "black", font_size=18)
    draw.text((_OTHERS_AT, 6), "The rest of its class", "black", font_size=18)
    for number, (slice_id, members, others) in enumerate(rows):
        top = _HEADER + number * _STEP
        draw.text((8, top + _TILE / 2), slice_id, "black", font_size=22, anchor="lm")
        for left, jpegs in ((_MARGIN, members), (_OTHERS_AT, others)):
            for place, jpeg in enumerate(jpegs):
                sheet.paste(_tile(jpeg), (left + place * _STEP, top))
    buffer = io.BytesIO()
    sheet.save(buffer, "JPEG", quality=88)
    return buffer.getvalue()


def _tile(jpeg: bytes) -> Image.Image:
    with explained("The run's pictures.zip is damaged", "Restore the run from a copy, or leave out --pictures."):
        picture = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
        if max(picture.size) > limits.LARGEST_SIDE:
            raise ValueError(
                f"a picture has {max(picture.size):,} pixels a side, past the limit of {limits.LARGEST_SIDE:,}"
            )
        return ImageOps.pad(picture, (_TILE, _TILE), color="#f4f6f9")
