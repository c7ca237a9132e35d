"""A query's matches as one picture: the best, others down to the weakest, and images that do not match."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from biaslens.core.errors import BiaslensError
from biaslens.core.outputs import Kind
from biaslens.core.records import Records
from biaslens.core.results import Audit, Slice
from biaslens.core.vectors import strided
from biaslens.inputs.pools.run_images import RunImages

_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}
_TILE = 156
_STEP = 160
_ACROSS = 8
_HEADING = 30
_MARK = "biaslens search"
_SOFTWARE = 0x0131  # the EXIF tag


def _is_sheet(path: Path) -> bool:
    with Image.open(path, formats=["JPEG", "PNG"]) as image:
        return bool(image.getexif().get(_SOFTWARE) == _MARK)


MATCH_SHEET = Kind("a sheet of matches that biaslens drew", _is_sheet)


def check_sheet(path: Path, audit: Audit) -> None:
    if audit.provenance.private:
        raise BiaslensError("This run is private, so its images are not drawn. Leave out --out.")
    if path.suffix.lower() not in _FORMATS:
        raise BiaslensError(f"{path} is not a .jpg or .png. Give such a name for the picture of the matches.")


def match_sheet(found: Slice, records: Records, images: RunImages, path: Path) -> bytes:
    """The picture, in the format of the path's suffix. It carries no user's text, as the font lacks most scripts."""
    members = records.members(found)
    blocks = [
        (f"The best of {len(members):,} matches", members[: 2 * _ACROSS]),
        ("Further matches, down to the weakest", strided(members[2 * _ACROSS :], 2 * _ACROSS)),
        ("Not matched", records.rows(found.contrast, found.label)),
    ]
    parts = [_block(heading, rows, images) for heading, rows in blocks if len(rows)]
    exif = Image.Exif()
    exif[_SOFTWARE] = _MARK
    buffer = io.BytesIO()
    Image.fromarray(np.vstack(parts)).save(buffer, _FORMATS[path.suffix.lower()], quality=88, exif=exif)
    return buffer.getvalue()


def _block(heading: str, rows: np.ndarray, images: RunImages) -> np.ndarray:
    block = Image.new("RGB", (_ACROSS * _STEP, _HEADING + -(-len(rows) // _ACROSS) * _STEP), "white")
    ImageDraw.Draw(block).text((2, 5), heading, "black", font_size=18)
    for place, row in enumerate(rows):
        tile = ImageOps.pad(images.read(row, _TILE), (_TILE, _TILE), color="#f4f6f9")
        block.paste(tile, (place % _ACROSS * _STEP + 2, _HEADING + place // _ACROSS * _STEP))
    return np.asarray(block)
