"""The overlapping squares of an image that each get a vector of their own."""

from math import isqrt

import numpy as np
from PIL import Image

ACROSS = 4  # windows along each side
WINDOWS = ACROSS**2
_SIDE = 5 / 14  # of the image's
CELLS = 14  # along each side, in the map of detail
_CELL = 8  # pixels
_FLAT = 6  # the standard deviation, out of 255, of a cell of sky or paper


def window_masks(patches: int) -> np.ndarray:
    """For a square grid of so many patches: a mask of them all, and then one for each window, row by row."""
    grid = isqrt(patches)
    side = max(round(_SIDE * grid), 1)
    offsets = np.arange(grid) - np.linspace(0, grid - side, ACROSS).round()[:, None]
    covered = (offsets >= 0) & (offsets < side)
    return np.r_[np.ones((1, patches), bool), np.kron(covered, covered)]


def detail(image: Image.Image) -> np.ndarray:
    """For each cell, row by row, whether it is more than a flat colour."""
    small = image.resize((CELLS * _CELL,) * 2, Image.Resampling.BILINEAR, reducing_gap=2)
    cells = (
        np.asarray(small).reshape(CELLS, _CELL, CELLS, _CELL, 3).transpose(4, 0, 2, 1, 3).astype(np.float32, order="C")
    )
    return cells.reshape(3, CELLS**2, -1).std(axis=2).max(axis=0) > _FLAT
