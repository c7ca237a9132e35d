"""Embeddings that the user brings, as an .npz file or an array."""

import os
from typing import Any

import numpy as np

from biaslens.core.errors import BiaslensError, explained, listing
from biaslens.core.vectors import chunks, embedding_type, unit
from biaslens.inputs.paths import Locator
from biaslens.inputs.pools.pool import Pool

_LARGE = 256 << 20
_MOST_COMPRESSED = 50  # times
_REMEDY = (
    'Save it with numpy.savez(path, file_name=np.array(names, dtype=str), embedding=vectors, encoder="model name"). '
    "Arrays of Python objects are pickles, and are never loaded."
)


def read_embeddings(given: Any, pool: Pool) -> tuple[np.ndarray, str | None]:
    """Unit vectors in the pool's order, and the encoder that made them. An unreadable image needs none."""
    if not isinstance(given, str | os.PathLike):
        return _checked(pool.aligned(given, "embeddings"), np.arange(len(pool)), pool, "The embeddings"), None
    if not os.path.isfile(given):  # noqa: PTH113
        raise BiaslensError(f"{given} is not there. Check the path of --embeddings.")
    try:
        with np.load(given, allow_pickle=False) as stored:
            for member in stored.zip.infolist():
                if member.file_size > _LARGE and member.file_size > _MOST_COMPRESSED * member.compress_size:
                    raise BiaslensError(
                        f"{given} expands to {member.file_size >> 20:,} MiB, which real embeddings and names of its "
                        f"size never do. {_REMEDY}"
                    )
            names = stored["file_name"].astype(str).tolist()
            vectors = stored["embedding"]
            encoder = str(stored["encoder"].astype(str).ravel()[0]) if "encoder" in stored else None
    except (BiaslensError, MemoryError):
        raise
    except Exception as error:  # NumPy's own messages advise allowing pickles
        raise BiaslensError(f'{given} is not an .npz of "file_name" and "embedding" arrays. {_REMEDY}') from error
    if vectors.shape[:1] != (len(names),):
        raise BiaslensError(f"{given} has {len(names)} file names and embeddings of shape {vectors.shape}. {_REMEDY}")
    locator = Locator(pool.names)
    found: dict[int, int] = {}
    for row, name in enumerate(names):
        image = locator.find(name, f"{given} row {row}")
        if image is None or found.setdefault(image, row) == row:
            continue
        if not np.array_equal(vectors[found[image]], vectors[row]):
            raise BiaslensError(
                f'{given} has two embeddings for "{pool.names[image]}": "{names[found[image]]}" and "{name}". Keep one.'
            )
    missing = [row for row in range(len(pool)) if row not in found]
    if not found or any(pool.readable(row) for row in missing):
        absent = listing((pool.names[row] for row in missing), 3)
        raise BiaslensError(f"{given} has no embedding for {absent}. Embed every image, or leave out --embeddings.")
    return _checked(vectors, np.array([found.get(row, -1) for row in range(len(pool))]), pool, str(given)), encoder


def _checked(vectors: np.ndarray, rows: np.ndarray, pool: Pool, source: str) -> np.ndarray:
    """The unit vectors of `rows`, a chunk at a time. Row -1 gets zeros."""
    if vectors.ndim != 2 or vectors.shape[1] < 2:
        raise BiaslensError(f"{source}: the shape is {vectors.shape}. Give one vector for each image.")
    embeddings = np.zeros((len(rows), vectors.shape[1]), embedding_type(len(rows)))
    for part in chunks(len(rows)):
        with explained(f"{source}: the values are not numbers", "Give one vector for each image."):
            chunk = vectors[rows[part]].astype(np.float32)
            given = rows[part] >= 0
        for row in np.flatnonzero(given & (~np.isfinite(chunk).all(axis=1) | ~chunk.any(axis=1)))[:1]:
            raise BiaslensError(
                f'{source}: the vector of "{pool.names[part][row]}" is NaN, infinite or all zero. Embed it again.'
            )
        embeddings[part][given] = unit(chunk[given])
    return embeddings
