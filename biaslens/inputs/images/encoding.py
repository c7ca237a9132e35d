"""An image as a file's content."""

import io
from pathlib import PurePosixPath

import numpy as np
from PIL import Image

from biaslens.inputs.images.decoding import Source, UnreadableImage, file_suffix, is_image_name, load_image


def as_file(source: Source, name: str) -> tuple[bytes, str]:
    """The original bytes and their suffix. A picture that is only in memory becomes a PNG of what was embedded."""
    source = source() if callable(source) else source
    if isinstance(source, Image.Image | np.ndarray):
        buffer = io.BytesIO()
        load_image(source)[0].save(buffer, "PNG")
        return buffer.getvalue(), ".png"
    try:
        data = source if isinstance(source, bytes) else source.read_bytes()
    except OSError as error:
        raise UnreadableImage(error.strerror or str(error)) from error
    return data, PurePosixPath(name).suffix if is_image_name(name) else file_suffix(data)
