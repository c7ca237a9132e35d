"""Decode any image to the upright 8-bit RGB picture that a usual training loader gives, with deeper ones scaled."""

import hashlib
import io
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, SAMPLESPERPIXEL

from biaslens.core.errors import BiaslensError, first_line
from biaslens.inputs.images.dicom import dicom_pixels, is_dicom, values_without_window

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".avif", ".heic", ".heif"}
    | {".ppm", ".pgm", ".jp2", ".dcm", ".dicom"}
)
MAX_PIXELS = 160_000_000
USUAL_SIDE = 448  # twice what most models see, so that their own resizing still decides the pixels
STORED_SIZE = "stored size"  # in the info of an image that was decoded smaller than its file
SCALE = "scale"  # in the info of an image whose pixels depend on more than its file

# By kind of image, the values that are black and white. Without one, an image's type and largest value decide.
PixelRanges = dict[str, tuple[float, float]]
_DICOM = "DICOM files without a window"

# Pillow goes by content, and would hand an EPS file named .jpg to Ghostscript.
_FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "PPM", "JPEG2000"]

_OPENING = threading.Lock()  # the warnings filter is shared by all threads

# A file, its bytes, a picture or an array of pixels, or a function that fetches one of these.
Source = Path | bytes | Image.Image | np.ndarray | Callable[[], Any]


class UnreadableImage(Exception):
    """One image cannot be used. The message is the reason."""


def is_image_name(name: str) -> bool:
    return PurePath(name).suffix.lower() in SUFFIXES


def pixel_digest(image: Image.Image) -> str:
    return hashlib.sha256(f"{image.mode}{image.size}".encode() + image.tobytes()).hexdigest()


def load_image(source: Source, side: int | None = None, ranges: PixelRanges | None = None) -> tuple[Image.Image, str]:
    """The picture, and a digest of its content. A large JPEG is decoded at a fraction that keeps `side` pixels."""
    content = _content(source)
    ranges = ranges or {}
    with _decoding():
        if isinstance(content, np.ndarray):
            content = Image.fromarray(_eight_bit(content, ranges.get(_kind(content))))
        if isinstance(content, Image.Image):
            image = _as_viewed(content, ranges)
            return image, pixel_digest(image)
        if is_dicom(content):
            image = Image.fromarray(dicom_pixels(content, ranges.get(_DICOM))).convert("RGB")
            image.info[SCALE] = f"DICOM {ranges.get(_DICOM)}"
        elif (bands := _deep_colour(content)) is not None:
            image = Image.fromarray(_eight_bit(bands, ends := ranges.get(_kind(bands)))).convert("RGB")
            image.info[SCALE] = f"deep colour {ends}"
        else:
            image = _as_viewed(_stored(content, side), ranges)
        return image, hashlib.sha256(content).hexdigest()


def unscaled_values(source: Source) -> tuple[str, np.ndarray] | None:
    """The kind and the values of an image of more than 8 bits whose file does not say how to show it."""
    content = _content(source)
    with _decoding():
        if isinstance(content, bytes):
            if is_dicom(content):
                return None if (values := values_without_window(content)) is None else (_DICOM, values)
            content = _opened(content) if (bands := _deep_colour(content)) is None else bands
        if (not _is_deep(content)) if isinstance(content, Image.Image) else _is_normalised(content):
            return None
        values = np.asarray(content)
        return None if values.itemsize == 1 else (_kind(values), values)


def as_file(source: Source, name: str) -> tuple[bytes, str]:
    """The original bytes and their suffix. A picture that is only in memory becomes a PNG of what was embedded."""
    content = _content(source)
    if not isinstance(content, bytes):
        load_image(content)[0].save(buffer := io.BytesIO(), "PNG")
        return buffer.getvalue(), ".png"
    if is_image_name(name):
        return content, PurePath(name).suffix
    kind = "dcm" if is_dicom(content) else str(_stored(content, USUAL_SIDE).format).lower()
    return content, {"jpeg": ".jpg", "mpo": ".jpg", "jpeg2000": ".jp2"}.get(kind, f".{kind}")


def _content(source: Source) -> bytes | Image.Image | np.ndarray:
    source = source() if callable(source) else source
    with _decoding():
        return source if isinstance(source, bytes | Image.Image | np.ndarray) else source.read_bytes()


def _deep_colour(data: bytes) -> np.ndarray | None:
    """The upright colours of a PNG, TIFF or JPEG 2000 that has more bits or bands than Pillow reads."""
    is_tiff = data[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
    is_deep_png = data.startswith(b"\x89PNG") and data[24:26] in (b"\x10\x02", b"\x10\x04", b"\x10\x06")
    if not (is_tiff or is_deep_png or data[4:8] == b"jP  "):
        return None
    orientation = 1
    try:
        image: Any = _opened(data)
        bands, bits = len(image.getbands()), 16
        if is_tiff:
            bands, bits = image.tag_v2.get(SAMPLESPERPIXEL, 1), np.max(image.tag_v2.get(BITSPERSAMPLE, 8))
        if bands == 1 or image.mode == "CMYK" or (bands <= 4 and bits <= 8):
            return None
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    except UnreadableImage as error:
        if not isinstance(error.__cause__, UnidentifiedImageError):
            raise
    import imagecodecs

    codec = "tiff" if is_tiff else "png" if is_deep_png else "jpeg2k"
    pixels = np.atleast_3d(getattr(imagecodecs, f"{codec}_decode")(data))
    if is_tiff and pixels.shape[0] < min(pixels.shape[1:]) and pixels.shape[2] > 4:  # a plane for each band
        pixels = pixels.transpose(1, 2, 0)
    if pixels.shape[2] > 4:
        raise UnreadableImage(f"it has {pixels.shape[2]} bands; save the three that the model takes, as RGB")
    if pixels.itemsize == 1:
        return None
    # Pillow turns the pixels' numbers as it would the picture.
    places = Image.fromarray(np.arange(pixels[..., 0].size, dtype=np.int32).reshape(pixels.shape[:2]))
    places.getexif()[ExifTags.Base.Orientation] = orientation
    colours = pixels.reshape(places.width * places.height, -1)[:, : 3 if pixels.shape[2] > 2 else 1]
    return colours[np.asarray(ImageOps.exif_transpose(places))]


def _kind(pixels: np.ndarray) -> str:
    return "images of floats" if pixels.dtype.kind == "f" else "images of more than 8 bits"


def _is_deep(image: Image.Image) -> bool:
    return image.mode in ("I", "F") or image.mode.startswith("I;16")


def is_signed(pixels: np.ndarray) -> bool:
    """Whether any value lies further below zero than resampling would put it."""
    return bool(pixels.min() < -0.1)


def _is_normalised(pixels: np.ndarray) -> bool:
    return pixels.dtype.kind == "f" and is_signed(pixels)


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (UnreadableImage, BiaslensError):
        raise
    except Exception as error:  # decoders raise nearly anything on a damaged file
        raise UnreadableImage(getattr(error, "strerror", None) or first_line(error)) from error


def load_with_alpha(path: Path) -> Image.Image:
    """An upright RGBA picture, to paste on others."""
    image = load_image(path)[0]
    stored = ImageOps.exif_transpose(_stored(path.read_bytes(), None))
    return (stored if stored.has_transparency_data else image).convert("RGBA")


def _opened(data: bytes) -> Image.Image:
    from pi_heif import register_heif_opener

    too_large = UnreadableImage(f"more than {MAX_PIXELS:,} pixels; scale it down")
    try:
        with _OPENING, warnings.catch_warnings(action="ignore"):
            register_heif_opener()
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except UnidentifiedImageError as error:
        raise UnreadableImage("not an image of a known format" if data else "empty file") from error
    except Image.DecompressionBombError as error:
        raise too_large from error
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    return image


def _stored(data: bytes, side: int | None) -> Image.Image:
    image = _opened(data)
    stored = image.size
    if side and min(stored) >= 2 * side:
        image.draft(None, (side, side))
        image.info |= {STORED_SIZE: stored} if image.size != stored else {}
    try:
        image.load()
    except OSError as error:
        raise UnreadableImage(
            f"{'truncated' if 'truncated' in str(error).lower() else 'damaged'} {image.format}"
        ) from error
    return image


def _as_viewed(image: Image.Image, ranges: PixelRanges) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if _is_deep(image):
        values = np.asarray(image)
        image = Image.fromarray(_eight_bit(values, ends := ranges.get(_kind(values))))
        image.info |= {SCALE: str(ends)} if ends else {}
    if image.has_transparency_data:
        image = image.convert("RGBA")
        image.info[SCALE] = f"{image.info.get(SCALE, '')} without alpha"
    return image if image.mode == "RGB" else image.convert("RGB")


def _eight_bit(pixels: np.ndarray, ends: tuple[float, float] | None) -> np.ndarray:
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3) and pixels.shape[2] > 4:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    if pixels.dtype == np.uint8:
        return pixels
    if _is_normalised(pixels) and not (ends and ends[0]):
        raise UnreadableImage("negative pixel values; pass the images before normalisation")
    if not ends or pixels.dtype.kind == "b":
        top = pixels.max()
        white = 65535 if (pixels.dtype.kind == "u" and pixels.itemsize == 2) or top > 255 else 255
        ends = 0, 1 if pixels.dtype.kind in "fb" and top <= 1.5 else white
    shares = np.nan_to_num((pixels - float(ends[0])) / (ends[1] - ends[0]))
    return np.clip(np.rint(shares * 255), 0, 255).astype(np.uint8)


def cache_key(image: Image.Image, digest: str) -> str:
    """The key of a picture from `load_image`: its file's digest, and what else decided its pixels."""
    return digest + (f"@{image.width}" if STORED_SIZE in image.info else "") + image.info.get(SCALE, "")
