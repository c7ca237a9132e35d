"""What a run keeps of the parts of its images."""

from dataclasses import dataclass

import numpy as np

MOST_IMAGES = 50_000  # of a run that keeps them
STEPS = 127  # a window's unit vector times this, rounded, is its row of bytes


@dataclass(frozen=True)
class Regions:
    """A row for each image, in the order of the names. See embeddings/windows.py."""

    windows: np.ndarray  # (images, windows, dimensions) of int8
    detail: np.ndarray  # (images, cells): whether each cell of a grid is more than a flat colour

    def take(self, images: np.ndarray) -> "Regions":
        return Regions(self.windows[images], self.detail[images])
