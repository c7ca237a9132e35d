"""How sets of rows overlap, and when one counts as nested in another."""

import numpy as np

_LARGEST_PART = 0.7  # of the whole


class Overlap:
    """Of one mask, or of each row of masks, with an `other` mask. Each property has a value for each of them."""

    def __init__(self, masks: np.ndarray, other: np.ndarray) -> None:
        self._shared = np.count_nonzero(masks & other, axis=-1)
        self._sizes = np.count_nonzero(masks, axis=-1)
        self._other = np.count_nonzero(other)

    @property
    def is_inside(self) -> np.ndarray:
        """Whether most of the set lies in the other."""
        return self._shared > self._sizes / 2

    @property
    def is_part(self) -> np.ndarray:
        """Whether it is inside the other, and leaves enough of that out to be more than a variant of it."""
        return self.is_inside & (self._shared <= _LARGEST_PART * self._other)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self._shared / np.maximum(self._sizes + self._other, 1)

    @property
    def jaccard(self) -> np.ndarray:
        return self._shared / np.maximum(self._sizes + self._other - self._shared, 1)
