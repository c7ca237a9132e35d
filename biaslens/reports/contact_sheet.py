"""Several captioned images as one."""

import math
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageOps

_TILE = 160
_CAPTION = 30
_ACROSS = 5


def contact_sheet(images: Sequence[Image.Image], captions: Sequence[str]) -> Image.Image:
    size = _TILE * min(len(images), _ACROSS), (_TILE + _CAPTION) * math.ceil(len(images) / _ACROSS)
    sheet = Image.new("RGB", size, "white")
    for index, (image, caption) in enumerate(zip(images, captions, strict=True)):
        row, column = divmod(index, _ACROSS)
        left = _TILE * column
        top = (_TILE + _CAPTION) * row
        sheet.paste(ImageOps.pad(image, (_TILE - 4, _TILE), color="white"), (left, top))
        ImageDraw.Draw(sheet).text((left + 2, top + _TILE + 1), caption, "black", spacing=1)
    return sheet
