"""Each image's most conspicuous small patches. One vector an image hides a token, a logo or a sticker; these do not.

Runs store their patches, and other pools' are compared with them. A shift of one cell, or another filter, loses a logo.
"""

from functools import cache

import numpy as np
from array_api_compat import array_namespace
from PIL import Image, ImageFilter

from biaslens.pipeline.measures import Batch

GRID = 96
_RADII = (1.5, 3, 5)  # of the spots that are looked for, in cells of the grid
_OF_EACH_RADIUS = 4


def patches(grids: Batch) -> Batch:
    """For RGB copies of GRID cells a side, a row for each patch: a 3 x 3 copy, then its centre's x and y out of 255.

    They are the peaks of the difference between a spot's colour and that of its surroundings.
    """
    xp, device = array_namespace(grids), grids.device
    # Differences of hue are rarer in photographs than those of brightness, and so count for more.
    colours = grids - xp.sum(grids, axis=1, keepdims=True) / 6
    images = xp.arange(len(grids), device=device)[:, None, None, None]
    found = []
    for radius in _RADII:
        spot, around = (xp.asarray(_blur(radius * scale), device=device) for scale in (0.5, 1.5))
        difference = spot @ colours @ spot.mT - around @ colours @ around.mT
        # Rounding makes a flat area exactly flat, on every device. To whole levels, it would leave a peak with ties.
        contrast = xp.sum(xp.round(16 * difference) ** 2, axis=1)
        places = _highest_peaks(contrast, round(2 * radius))
        y, x = places // GRID, places % GRID
        rows, columns = (xp.asarray(_neighbours(radius), device=device)[at] for at in (y, x))
        copies = xp.reshape(grids[images, :, rows[..., None], columns[..., None, :]], (*places.shape, -1))
        centres = xp.astype(xp.stack([x, y], axis=2) * 255 // (GRID - 1), xp.float32)
        found.append(xp.concat([copies, centres], axis=2))
    return xp.astype(xp.concat(found, axis=1), xp.uint8)


@cache
def _blur(sigma: float) -> np.ndarray:
    """The matrix that blurs a column as Pillow does."""
    impulses = Image.fromarray(255 * np.eye(GRID, dtype=np.uint8))
    weights = np.asarray(impulses.filter(ImageFilter.GaussianBlur((0, sigma))), np.float32)
    return weights / weights.sum(axis=1, keepdims=True)


@cache
def _neighbours(radius: float) -> np.ndarray:
    """For each row, the three that a patch there copies."""
    return np.clip(np.arange(GRID)[:, None] + round(radius / 3.1) * np.arange(-1, 2), 0, GRID - 1)


def _highest_peaks(values: Batch, reach: int) -> Batch:
    """Each square's flat indices of the highest local maxima, ascending. Where there are too few, one comes again."""
    xp, (count, side, _) = array_namespace(values), values.shape
    highest = xp.zeros((count, side + 2 * reach, side + 2 * reach), dtype=values.dtype, device=values.device)
    highest[:, reach:-reach, reach:-reach] = values
    width = 1  # of the windows so far, which each step doubles
    while step := min(width, 2 * reach + 1 - width):
        highest = xp.maximum(highest[:, :-step], highest[:, step:])
        highest = xp.maximum(highest[..., :-step], highest[..., step:])
        width += step
    peaks = xp.reshape(xp.where(values == highest, values, -2.0), (count, -1))
    places = []
    for _ in range(_OF_EACH_RADIUS):
        places.append(xp.argmax(peaks, axis=1))
        peaks[xp.arange(count, device=values.device), places[-1]] = -1
    return xp.sort(xp.stack(places, axis=1))
