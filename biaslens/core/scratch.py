"""Arrays that need not fit in memory."""

import math
import shutil
import tempfile

import numpy as np
from numpy.typing import DTypeLike

from biaslens.core.errors import BiaslensError, explained
from biaslens.core.files import cache_folder

_MOST_IN_MEMORY = 2 << 30  # bytes
_REMEDY = "Set BIASLENS_CACHE to a folder with more room"


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """A large one is mapped from a temporary file in the cache's folder, which goes when the array does."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= _MOST_IN_MEMORY:
        return np.zeros(shape, dtype)
    folder = cache_folder()
    with explained(f"{folder} cannot hold the pool's arrays", f"{_REMEDY}."):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if shutil.disk_usage(folder).free < size:
            raise BiaslensError(f"The pool needs another {size >> 20:,} MiB in {folder}, which is too full. {_REMEDY}.")
        with tempfile.TemporaryFile(dir=folder) as file:
            mapped = np.memmap(file, dtype, "w+", shape=shape)
            mapped[...] = 0  # takes the room now: a full disk would end the process at a later write
            return np.asarray(mapped)
