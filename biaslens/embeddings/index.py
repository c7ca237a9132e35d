"""Products of a pool's embeddings with one direction at a time, fast enough to answer a query."""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from biaslens.core import limits
from biaslens.core.errors import BiaslensError
from biaslens.core.files import is_owners_alone, replacing
from biaslens.core.vectors import chunks, product, strided

INDEXED_FROM = 20_000  # images
_TRAINING_ROWS = 10_000
_EXACT_SHARE = 0.07  # of the pool: gathering more rows than this takes longer than reading the whole index


class PoolIndex:
    """A large pool is held in a FAISS index of a byte a number, which is read ten times sooner than float16 is.

    What takes seconds to compute for such a pool is kept in `folder`, and made again if it is missing or damaged.
    """

    def __init__(self, embeddings: np.ndarray, folder: Path | None = None) -> None:
        self.embeddings = embeddings
        large = len(embeddings) >= INDEXED_FROM
        self._folder = folder if large else None
        self._index: Any = None
        # The macOS wheels of FAISS and torch each bring an OpenMP runtime, and the two can abort the process.
        if large and sys.platform != "darwin":
            import faiss

            stored = self._kept("faiss-index", lambda: faiss.serialize_index(_quantised(embeddings)))
            self._index = faiss.deserialize_index(stored)

    def __len__(self) -> int:
        return len(self.embeddings)

    def products(self, direction: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """With every image, or with those of `rows`. For much of a large pool they are approximate."""
        direction = direction.astype(np.float32)
        if self._index is None or (rows is not None and len(rows) <= _EXACT_SHARE * len(self)):
            return product(self.embeddings, direction, rows)
        _, values, found = self._index.range_search(direction[None], -1e30)
        products = np.zeros(len(self), np.float32)
        products[found] = values
        return products if rows is None else products[rows]

    def _kept(self, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if self._folder is None:
            return compute()
        path = self._folder / f"{name}.npz"  # which has a checksum
        with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile, BiaslensError):
            return limits.read_arrays(path, len(self))["array"]
        array = compute()
        # A run that is read-only can still be searched.
        with suppress(BiaslensError, OSError), replacing(path, private=is_owners_alone(self._folder)) as file:
            np.savez(file, array=array)
        return array


def _quantised(embeddings: np.ndarray) -> Any:
    import faiss

    # One inverted list, as every image needs a score. Its range search is several times faster than a flat index's.
    index = faiss.index_factory(embeddings.shape[1], "IVF1,SQ8", faiss.METRIC_INNER_PRODUCT)
    index.train(embeddings[strided(np.arange(len(embeddings)), _TRAINING_ROWS)].astype(np.float32))
    for part in chunks(len(embeddings)):
        index.add(embeddings[part].astype(np.float32))
    return index
