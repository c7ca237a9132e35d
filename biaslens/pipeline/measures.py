"""Cheap measures of the pixels. They see light, colour and focus, which encoders are trained to look past."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from biaslens.core.vectors import unit
from biaslens.inputs.images.decoding import STORED_SIZE


@dataclass(frozen=True)
class Measure:
    """A quantity, with the names of a slice that lies far below or far above its class on it."""

    key: str
    low: str | None
    high: str | None


MEASURES = (
    Measure("brightness", "a dark photo", "a bright photo"),
    Measure("highlights", "an underexposed photo", None),
    Measure("shadows", None, "a washed-out photo"),
    Measure("contrast", "a low-contrast photo", "a high-contrast photo"),
    Measure("chroma", "a black and white photo", None),
    Measure("saturation", "with faded colours", "a colourful photo"),
    Measure("sharpness", "a blurry photo", None),
    Measure("noise", None, "a noisy photo"),
    Measure("blocks", None, "with JPEG compression artefacts"),
    Measure("redness", "with a green tint", "with a red tint"),
    Measure("warmth", "with a blue tint", "with warm tones"),
    Measure("aspect", "a tall, narrow image", "a wide image"),
    Measure("size", "a low-resolution image", "a high-resolution image"),
)

_SIDE = 224
_LAYOUT_SIDE = 12
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)


def measure(image: Image.Image) -> np.ndarray:
    """One value for each of MEASURES, taken at about the size that classifiers see."""
    small = image.resize([max(3, min(side, _SIDE)) for side in image.size], Image.Resampling.BILINEAR, reducing_gap=2)
    rgb = np.asarray(small, dtype=np.float32)
    luma = rgb @ _LUMA
    red, green, blue = rgb[::2, ::2].transpose(2, 0, 1)
    redness = red - green
    warmth = (red + green) / 2 - blue
    chroma = float(np.hypot(redness, warmth).mean())
    shadows, highlights = _quantiles(luma[::2, ::2], 0.02, 0.99)
    inner = luma[1:-1, 1:-1]
    curvature = np.abs(4 * inner - luma[:-2, 1:-1] - luma[2:, 1:-1] - luma[1:-1, :-2] - luma[1:-1, 2:])
    mean = float(luma.mean())
    spread = float(luma.std())
    values = {
        "brightness": np.log(mean + 8),
        "highlights": np.log(highlights + 8),
        "shadows": shadows / 255,
        "contrast": np.log(highlights - shadows + 8),
        "saturation": chroma / (mean + 8),
        "chroma": np.log(min(chroma / (mean + 8), 0.03) + 0.003),
        "sharpness": np.log((np.sqrt(np.square(curvature).mean()) + 0.1) / (spread + 2)),
        "noise": np.log(_quantiles(curvature[::2, ::2], 0.25)[0] + 1),
        "blocks": _blockiness(image),
        "redness": redness.mean() / (mean + 8),
        "warmth": warmth.mean() / (mean + 8),
        "aspect": np.log(image.width / image.height),
        "size": np.log(np.prod(image.info.get(STORED_SIZE, image.size))),
    }
    return np.array([values[each.key] for each in MEASURES], dtype=np.float32)


def _quantiles(values: np.ndarray, *shares: float) -> np.ndarray:
    """As np.quantile, whose overhead would be a third of all the measuring."""
    return np.interp(np.array(shares) * (values.size - 1), np.arange(values.size), np.sort(values, axis=None))


def _blockiness(image: Image.Image) -> float:
    """How much larger the steps between pixels are on JPEG's 8-pixel grid than off it, at the file's own scale."""
    if min(image.size) < 17:
        return 0
    corner = np.asarray(image.crop((0, 0, min(image.width, _SIDE), min(image.height, _SIDE))).convert("L"), np.int16)
    steps = [np.abs(np.diff(lines, axis=0)) for lines in (corner, corner.T)]
    return float(sum(np.log((step[7::8].mean() + 0.1) / (step[3::8].mean() + 0.1)) for step in steps))


def layout(image: Image.Image) -> np.ndarray:
    """The edges of a tiny grey copy, as a unit vector: two frames of one shot have a dot product near one."""
    tiny = np.asarray(image.resize((_LAYOUT_SIDE, _LAYOUT_SIDE), Image.Resampling.BOX), dtype=np.float32) @ _LUMA
    across = np.diff(tiny, axis=1)
    down = np.diff(tiny, axis=0)
    # Centring each row drops horizons, which unrelated landscapes share.
    return unit(np.concatenate([across.ravel(), (down - down.mean(axis=1, keepdims=True)).ravel()]))
