"""Each image's most conspicuous small patches. One vector an image hides a token, a logo or a sticker; these do not."""

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

PATCHES = 12
SIDE = 3  # of a patch's thumbnail
_GRID = 96
_RADII = (1.5, 3, 5)  # of the spots that are looked for, in cells of the grid


def patches(image: Image.Image) -> np.ndarray:
    """(PATCHES, SIDE * SIDE * 3 + 2) bytes: a tiny RGB copy of each patch, then its centre's x and y out of 255.

    They are the peaks of the difference between a spot's colour and that of its surroundings, the strongest first.
    """
    small = image.resize((_GRID, _GRID), Image.Resampling.BOX)
    rgb = np.asarray(small, np.float32)
    found = []
    for radius in _RADII:
        centre, surround = (_blurred(small, reach) for reach in (radius / 2, radius * 1.5))
        difference = centre - surround
        # Differences of hue are rarer in photographs than those of brightness, and so count for more.
        contrast = np.linalg.norm(difference - 0.5 * difference.mean(axis=2, keepdims=True), axis=2)
        peaks = contrast * (contrast == ndimage.maximum_filter(contrast, round(4 * radius) + 1))
        offsets = np.rint(np.linspace(-radius, radius, SIDE) / 3.1).astype(int)
        for place in _highest(peaks.ravel(), PATCHES // len(_RADII)):
            y, x = divmod(place, _GRID)
            rows, columns = (np.clip(at + offsets, 0, _GRID - 1) for at in (y, x))
            found.append(np.r_[rgb[np.ix_(rows, columns)].ravel(), np.array([x, y]) * 255 / (_GRID - 1)])
    return np.array(found, np.uint8)


def _blurred(image: Image.Image, sigma: float) -> np.ndarray:
    return np.asarray(image.filter(ImageFilter.GaussianBlur(sigma)), np.float32)


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.argpartition(-values, count)[:count])
