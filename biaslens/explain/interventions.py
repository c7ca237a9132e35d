"""The four interventions of `explain`, on the subject or on the background. The control is the image itself.

These pictures are meant to lose their class or their realism, so they are not checked as a cause's pairs are.
"""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFilter

_REFERENCE_SIDE = 224  # sizes in pixels are for an image of this size, and scale with it
_BLUR_SIGMA = 5.0  # that of a Gaussian kernel of 31 pixels
_TILE = 16
_GREY = (128, 128, 128)


def _behind(image: Image.Image, mask: np.ndarray, background: Image.Image) -> Image.Image:
    return Image.composite(image, background, Image.fromarray(mask))


def _blurred(image: Image.Image, mask: np.ndarray, rng: np.random.Generator) -> Image.Image:
    radius = _BLUR_SIGMA * min(image.size) / _REFERENCE_SIDE
    return _behind(image, mask, image.filter(ImageFilter.GaussianBlur(radius)))


def _shuffled(image: Image.Image, mask: np.ndarray, rng: np.random.Generator) -> Image.Image:
    """The image on shuffled tiles. Only those without any of the subject are used, lest it be scattered about."""
    side = max(round(_TILE * min(image.size) / _REFERENCE_SIDE), 1)
    corners = [(x, y) for y in range(0, image.height, side) for x in range(0, image.width, side)]
    whole = [(x, y) for x, y in corners if x + side <= image.width and y + side <= image.height]
    free = [(x, y) for x, y in whole if not mask[y : y + side, x : x + side].any()] or whole
    background = image.copy()
    for corner, index in zip(corners, rng.permutation(len(corners)) % len(free), strict=True):
        x, y = free[index]
        background.paste(image.crop((x, y, x + side, y + side)), corner)
    return _behind(image, mask, background)


INTERVENTIONS: dict[str, Callable[[Image.Image, np.ndarray, np.random.Generator], Image.Image]] = {
    "background_blur": _blurred,
    "background_mask": lambda image, mask, _: _behind(image, mask, Image.new("RGB", image.size, _GREY)),
    "background_shuffle": _shuffled,
    "foreground_mask": lambda image, mask, _: _behind(image, ~mask, Image.new("RGB", image.size, _GREY)),
}
