"""Each image's most conspicuous small patches. One vector an image hides a token, a logo or a sticker; these do not."""

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

from biaslens.pipeline.measures import bands

_PATCHES = 12
_GRID = 96
_RADII = (1.5, 3, 5)  # of the spots that are looked for, in cells of the grid
_BLURS = {radius * factor for radius in _RADII for factor in (0.5, 1.5)}  # of a spot, and of its surroundings


def patches(image: Image.Image) -> np.ndarray:
    """A row of bytes for each patch: a 3 x 3 RGB copy of it, then its centre's x and y out of 255.

    They are the peaks of the difference between a spot's colour and that of its surroundings, the strongest first.
    """
    small = image.resize((_GRID, _GRID), Image.Resampling.BOX)
    rgb = np.asarray(small)
    blurred = {blur: bands(small.filter(ImageFilter.GaussianBlur(blur))) for blur in _BLURS}
    found = []
    for radius in _RADII:
        difference = blurred[radius / 2] - blurred[radius * 1.5]
        # Differences of hue are rarer in photographs than those of brightness, and so count for more.
        difference -= difference.mean(axis=0) / 2
        contrast = np.square(difference).sum(axis=0)
        y, x = np.divmod(_peaks(contrast, round(4 * radius) + 1, _PATCHES // len(_RADII)), _GRID)
        offsets = np.rint(np.array([-radius, 0, radius]) / 3.1).astype(int)
        rows, columns = (np.clip(at[:, None] + offsets, 0, _GRID - 1) for at in (y, x))
        colours = rgb[rows[:, :, None], columns[:, None]].reshape(len(y), -1)
        found.append(np.column_stack([colours, x * 255 // (_GRID - 1), y * 255 // (_GRID - 1)]))
    return np.concatenate(found).astype(np.uint8)


def _peaks(values: np.ndarray, window: int, count: int) -> np.ndarray:
    """The flat indices of the highest local maxima, ascending. Where there are too few, some come twice."""
    places = np.flatnonzero(values == ndimage.maximum_filter(values, window))
    return np.sort(np.resize(places[np.argsort(-values.ravel()[places], kind="stable")[:count]], count))
