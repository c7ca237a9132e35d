"""Give an image another's colours: the mean and spread of its brightness and of each of its two colour channels."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

_NEUTRAL = 128
_GREY = 4  # the chroma, out of 128, under which nine pixels in ten of a grey picture lie
_MOST_GAIN = 4  # beyond this, only noise is amplified
_SIDE = 96


@dataclass(frozen=True)
class Palette:
    """An image's mean and spread in YCbCr. A grey picture with a small coloured mark counts as grey."""

    mean: np.ndarray
    spread: np.ndarray
    is_grey: bool

    @classmethod
    def of(cls, image: Image.Image) -> "Palette":
        small = image.resize((_SIDE, _SIDE), Image.Resampling.NEAREST)
        pixels = np.asarray(small.convert("YCbCr"), float).reshape(-1, 3)
        is_grey = bool(np.quantile(np.linalg.norm(pixels[:, 1:] - _NEUTRAL, axis=1), 0.9) < _GREY)
        if is_grey:
            pixels[:, 1:] = _NEUTRAL
        return cls(pixels.mean(axis=0), pixels.std(axis=0), is_grey)

    @property
    def colourfulness(self) -> float:
        return float(np.linalg.norm(self.spread[1:]))


def recoloured(image: Image.Image, palette: Palette) -> Image.Image:
    """The image with the palette's mean and spread. A grey one can only be tinted: its colours are lost."""
    own = Palette.of(image)
    gain = np.minimum((palette.spread + 1e-3) / (own.spread + 1e-3), _MOST_GAIN)
    if own.is_grey:
        gain[1:] = 1
    levels = (np.arange(256) - own.mean[:, None]) * gain[:, None] + palette.mean[:, None]
    return image.convert("YCbCr").point(np.clip(np.rint(levels), 0, 255).astype(int).ravel().tolist()).convert("RGB")
