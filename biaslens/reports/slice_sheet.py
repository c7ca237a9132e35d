"""The picture sheet of a model card: a row for each slice, beside pictures from the rest of its class."""

import io
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageOps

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
    step = _TILE + _GUTTER
    others_at = _MARGIN + _MEMBERS * step + _BETWEEN
    sheet = Image.new("RGB", (others_at + _OTHERS * step, _HEADER + len(rows) * step), "white")
    draw = ImageDraw.Draw(sheet)
    draw.text((_MARGIN, 6), "In the slice", "black", font_size=18)
    draw.text((others_at, 6), "The rest of its class", "black", font_size=18)
    for number, (slice_id, members, others) in enumerate(rows):
        top = _HEADER + number * step
        draw.text((8, top + _TILE / 2), slice_id, "black", font_size=22, anchor="lm")
        for left, jpegs in ((_MARGIN, members), (others_at, others)):
            for place, jpeg in enumerate(jpegs):
                tile = ImageOps.pad(Image.open(io.BytesIO(jpeg)), (_TILE, _TILE), color="#f4f6f9")
                sheet.paste(tile, (left + place * step, top))
    buffer = io.BytesIO()
    sheet.save(buffer, "JPEG", quality=88)
    return buffer.getvalue()
