"""Pixel operations. Each takes an image, a strength above 0 and up to 1, a colour and a source of randomness."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps
from scipy import ndimage

from biaslens.edits.colour import Palette

Random = np.random.Generator
Operation = Callable[[Image.Image, float, str, Random], Image.Image]


def _from_array(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(np.clip(np.rint(pixels), 0, 255).astype(np.uint8))


def _towards(target: Callable[[Image.Image, str], Image.Image], most: float = 1.0) -> Operation:
    return lambda image, strength, colour, _: Image.blend(image, target(image, colour), most * strength)


def _enhance(enhancer: Callable[[Image.Image], ImageEnhance._Enhance], factor: float) -> Operation:
    return lambda image, strength, *_: enhancer(image).enhance(factor**strength)


def _vignette(image: Image.Image, strength: float, colour: str, rng: Random) -> Image.Image:
    radius = np.asarray(Image.radial_gradient("L").resize(image.size)) / 255
    return _from_array(np.asarray(image) * (1 - strength * np.minimum(1.5 * radius**2, 1))[..., None])


def _motion_blur(image: Image.Image, strength: float, colour: str, rng: Random) -> Image.Image:
    length = max(round(strength * min(image.size) / 8), 1)
    return _from_array(ndimage.uniform_filter1d(np.asarray(image, float), length, axis=int(rng.integers(2))))


def _noise(image: Image.Image, strength: float, colour: str, rng: Random) -> Image.Image:
    channels = 1 if Palette.of(image).is_grey else 3  # a grey picture stays grey
    return _from_array(np.asarray(image) + rng.normal(0, 60 * strength, (image.height, image.width, channels)))


def _compress(image: Image.Image, strength: float, colour: str, rng: Random) -> Image.Image:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=round(90 * (2 / 90) ** strength))
    return Image.open(buffer).convert("RGB")


def _pixelate(image: Image.Image, strength: float, colour: str, rng: Random) -> Image.Image:
    factor = max(round(min(image.size) / 14 * strength**1.5), 1)
    return image.reduce(factor).resize(image.size, Image.Resampling.NEAREST)


def _zoom(image: Image.Image, scale: float, angle: float = 0) -> Image.Image:
    """Scale and turn about the centre. Mirrored edges fill the frame, as a blank border would be a second change."""
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) / scale
    centre = np.array([image.height - 1, image.width - 1]) / 2
    offset = centre - turn @ centre
    bands = [ndimage.affine_transform(np.asarray(band), turn, offset, order=1, mode="mirror") for band in image.split()]
    return Image.fromarray(np.dstack(bands))


def _text(image: Image.Image, strength: float, colour: str, rng: Random) -> Image.Image:
    image = image.copy()
    words = str(rng.choice(["© stock photo", "sample image", "photo archive"]))
    size = max(image.width * (0.04 + 0.09 * strength), 6)
    place = image.width * rng.uniform(0.45, 0.55), image.height * rng.uniform(0.3, 0.9)
    font = ImageFont.load_default(size)
    ImageDraw.Draw(image).text(place, words, colour, font, "mm", stroke_width=round(size / 16), stroke_fill="gray")
    return image


def _border(image: Image.Image, strength: float, colour: str, rng: Random) -> Image.Image:
    return ImageOps.expand(image, round(strength * min(image.size) / 4), colour).resize(image.size)


def _patch(image: Image.Image, strength: float, colour: str, rng: Random) -> Image.Image:
    """The image with a square near a corner, where it is least likely to hide the subject."""
    image = image.copy()
    side = strength * min(image.size) / 3
    left, top = (rng.choice([0.05, 0.95]) * (extent - side) for extent in image.size)
    ImageDraw.Draw(image).rectangle((left, top, left + side, top + side), colour)
    return image


OPERATIONS: dict[str, Operation] = {
    "darken": _enhance(ImageEnhance.Brightness, 0.06),
    "brighten": _enhance(ImageEnhance.Brightness, 3.5),
    "flatten": _enhance(ImageEnhance.Contrast, 0.12),
    "harden": _enhance(ImageEnhance.Contrast, 3),
    "saturate": _enhance(ImageEnhance.Color, 4),
    "desaturate": _towards(lambda image, _: image.convert("L").convert("RGB")),
    "sepia": _towards(lambda image, _: ImageOps.colorize(image.convert("L"), "#20120a", "#fff2d8", "#a07c52")),
    "tint": _towards(lambda image, colour: ImageChops.overlay(image, Image.new("RGB", image.size, colour))),
    "invert": _towards(lambda image, _: ImageOps.invert(image)),
    "haze": _towards(lambda image, _: Image.new("RGB", image.size, "#dcdfe3"), most=0.85),
    "vignette": _vignette,
    "blur": lambda image, strength, *_: image.filter(ImageFilter.GaussianBlur(strength**1.5 * min(image.size) / 28)),
    "motion blur": _motion_blur,
    "noise": _noise,
    "compress": _compress,
    "pixelate": _pixelate,
    "zoom in": lambda image, strength, *_: _zoom(image, 3**strength),
    "zoom out": lambda image, strength, *_: _zoom(image, 3**-strength),
    "tilt": lambda image, strength, _, rng: _zoom(image, 1, rng.choice([-1, 1]) * strength * np.pi / 4),
    "quarter turn": lambda image, _, __, rng: image.rotate(int(rng.choice([90, 270])), expand=True),
    "half turn": lambda image, *_: image.rotate(180),
    "text": _text,
    "border": _border,
    "patch": _patch,
}
