"""Products of a pool's embeddings with one direction at a time, fast enough to answer a query."""

import sys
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
    """A pool's embeddings. A large one's are also in a FAISS index of bytes, which is read ten times sooner.

    That takes seconds to make, so it is kept in `folder`, and made again if it is missing or damaged.
    """

    def __init__(self, embeddings: np.ndarray, folder: Path | None = None) -> None:
        self.embeddings = embeddings
        self._index: Any = None
        # The macOS wheels of FAISS and torch each bring an OpenMP runtime, and the two can abort the process.
        if len(embeddings) >= INDEXED_FROM and sys.platform != "darwin":
            import faiss

            self._index = faiss.deserialize_index(_kept_index(embeddings, folder) if folder else _new_index(embeddings))

    def __len__(self) -> int:
        return len(self.embeddings)

    def products(self, direction: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """A direction's product with every image, or with `rows`. For much of a large pool they are approximate."""
        direction = direction.astype(np.float32)
        if self._index is None or (rows is not None and len(rows) <= _EXACT_SHARE * len(self)):
            return product(self.embeddings, direction, rows)
        _, values, found = self._index.range_search(direction[None], -1e30)
        products = np.zeros(len(self), np.float32)
        products[found] = values
        return products if rows is None else products[rows]


def _kept_index(embeddings: np.ndarray, folder: Path) -> np.ndarray:
    path = folder / "faiss-index.npz"  # which has a checksum
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile, BiaslensError):
        return limits.read_arrays(path, len(embeddings))["array"]
    array = _new_index(embeddings)
    # A run that is read-only can still be searched.
    with suppress(BiaslensError, OSError), replacing(path, private=is_owners_alone(folder)) as file:
        np.savez(file, array=array)
    return array


def _new_index(embeddings: np.ndarray) -> np.ndarray:
    """The index, serialised."""
    import faiss

    # One inverted list, as every image needs a score. Its range search is several times faster than a flat index's.
    index = faiss.index_factory(embeddings.shape[1], "IVF1,SQ8", faiss.METRIC_INNER_PRODUCT)
    index.train(embeddings[strided(np.arange(len(embeddings)), _TRAINING_ROWS)].astype(np.float32))
    for part in chunks(len(embeddings)):
        index.add(embeddings[part].astype(np.float32))
    return faiss.serialize_index(index)
