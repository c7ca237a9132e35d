"""The overlapping squares of an image that each get a vector of their own."""

from math import isqrt

import numpy as np

ACROSS = 4  # windows along each side
WINDOWS = ACROSS**2
_SIDE = 5 / 14  # of the image's
CELLS = 14  # along each side, in the map of detail


def window_masks(patches: int) -> np.ndarray:
    """For a square grid of so many patches: a mask of them all, and then one for each window, row by row."""
    grid = isqrt(patches)
    side = max(round(_SIDE * grid), 1)
    offsets = np.arange(grid) - np.linspace(0, grid - side, ACROSS).round()[:, None]
    covered = (offsets >= 0) & (offsets < side)
    return np.r_[np.ones((1, patches), bool), np.kron(covered, covered)]
