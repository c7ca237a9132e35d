"""Small JPEGs for the report and the search page."""

import hashlib
import io

from PIL import Image

_SIDE = 160


def thumbnail(image: Image.Image, side: int = _SIDE) -> bytes:
    """The whole picture, uncropped because cues hide at the edges, and without the file's metadata."""
    small = image.copy()
    small.thumbnail((side, side))
    small.info.clear()
    buffer = io.BytesIO()
    small.save(buffer, "JPEG", quality=78)
    return buffer.getvalue()


def keep(pictures: dict[str, bytes], image: Image.Image, side: int = _SIDE) -> str:
    """Add the thumbnail of an image that is not in the pool, and give its key."""
    data = thumbnail(image, side)
    key = f"edits/{hashlib.sha256(data).hexdigest()[:16]}.jpg"
    pictures[key] = data
    return key
