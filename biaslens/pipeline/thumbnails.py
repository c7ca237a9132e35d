"""Small JPEGs for the report and the search page."""

import io
from collections.abc import Iterable

from PIL import Image

from biaslens.core.store import thumbnail_key
from biaslens.inputs.pool import Pool
from biaslens.pipeline.process import decoded

_SIDE = 160


def thumbnail(image: Image.Image) -> bytes:
    """The whole picture, uncropped because cues hide at the edges, and without the file's metadata."""
    small = image.copy()
    small.thumbnail((_SIDE, _SIDE))
    small.info.clear()
    buffer = io.BytesIO()
    small.save(buffer, "JPEG", quality=78)
    return buffer.getvalue()


def thumbnails(pool: Pool, rows: Iterable[int]) -> dict[str, bytes]:
    batches = decoded(pool, sorted(set(rows)), []) if pool.sources else []
    return {
        thumbnail_key(row): thumbnail(image)
        for batch in batches
        for row, image in zip(batch.rows, batch.images, strict=True)
    }
