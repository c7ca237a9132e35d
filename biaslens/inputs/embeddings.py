"""Embeddings that the user brings, as an .npz file or an array."""

import os
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from biaslens.core import scratch
from biaslens.core.devices import cpu_threads
from biaslens.core.errors import BiaslensError, explained
from biaslens.core.vectors import chunks, embedding_type
from biaslens.inputs.paths import matched_rows
from biaslens.inputs.pools.pool import Pool

_LARGE = 256 << 20
_MOST_COMPRESSED = 50  # times
_REMEDY = (
    'Save it with numpy.savez(path, file_name=np.array(names, dtype=str), embedding=vectors, encoder="model name"). '
    "Arrays of Python objects are pickles, and are never loaded."
)


def read_embeddings(given: Any, pool: Pool) -> tuple[np.ndarray, str | None]:
    """Unit vectors, and the encoder that made them. An unreadable image needs none.

    They are in the order of `pool.ranks`, as a run keeps them, since a large pool has no room for a sorted copy.
    """
    if not isinstance(given, str | os.PathLike):
        array = pool.aligned(given, "embeddings")
        slices = (array[part] for part in chunks(len(array)))
        return _unit_vectors(array.shape, slices, np.arange(len(pool)), pool, "The embeddings"), None
    if not os.path.isfile(given):  # noqa: PTH113
        raise BiaslensError(f"{given} is not there. Check the path of --embeddings.")
    try:
        with np.load(given, allow_pickle=False) as stored, stored.zip.open("embedding.npy") as file:
            for member in stored.zip.infolist():
                if member.file_size > _LARGE and member.file_size > _MOST_COMPRESSED * member.compress_size:
                    raise BiaslensError(
                        f"{given} expands to {member.file_size >> 20:,} MiB, which real embeddings and names of its "
                        f"size never do. {_REMEDY}"
                    )
            names = stored["file_name"].astype(str).tolist()
            encoder = str(stored["encoder"].astype(str).ravel()[0]) if "encoder" in stored else None
            shape, parts = _in_parts(file)
            if shape[:1] != (len(names),):
                raise BiaslensError(f"{given} has {len(names)} file names and embeddings of shape {shape}. {_REMEDY}")
            return _unit_vectors(shape, parts, _pool_rows(names, pool, str(given)), pool, str(given)), encoder
    except (BiaslensError, MemoryError):
        raise
    except Exception as error:  # NumPy's own messages advise allowing pickles
        raise BiaslensError(f'{given} is not an .npz of "file_name" and "embedding" arrays. {_REMEDY}') from error


def _in_parts(file: IO[bytes]) -> tuple[tuple[int, ...], Iterator[np.ndarray]]:
    """The shape of an .npy array, and its rows in parts: whole, a million float32 vectors take 3 GB."""
    if npy.read_magic(file) == (1, 0):
        shape, by_columns, dtype = npy.read_array_header_1_0(file)
        if len(shape) == 2 and not by_columns and dtype.kind == "f":
            sizes = (len(range(shape[0])[part]) * shape[1] * dtype.itemsize for part in chunks(shape[0]))
            return shape, (np.frombuffer(file.read(size), dtype).reshape(-1, shape[1]) for size in sizes)
    file.seek(0)
    array = npy.read_array(file)
    return array.shape, (array[part] for part in chunks(len(array)))


def _pool_rows(names: list[str], pool: Pool, source: str) -> np.ndarray:
    """Each name's row in the pool, or -1."""
    found = matched_rows(names, pool.names, lambda row: f"{source} row {row}")
    if absent := pool.lacking(found):
        raise BiaslensError(f"{source} has no embedding for {absent}. Embed every image, or leave out --embeddings.")
    return np.array([-1 if row is None else row for row in found], int)


def _unit_vectors(
    shape: tuple[int, ...], parts: Iterator[np.ndarray], images: np.ndarray, pool: Pool, source: str
) -> np.ndarray:
    """The unit vectors by the ranks of their `images`, which are rows of the pool. An image without one gets zeros."""
    from joblib import Parallel, delayed

    if len(shape) != 2 or shape[1] < 2:
        raise BiaslensError(f"{source}: the shape is {shape}. Give one vector for each image.")
    embeddings = scratch.zeros((len(pool), shape[1]), embedding_type(len(pool)))
    is_first = np.zeros(len(images), bool)
    is_first[np.unique(images, return_index=True)[1]] = True
    places = pool.ranks

    def store(part: slice, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the images without a usable vector; and those that had one earlier, with their further vectors."""
        own = images[part]
        with explained(f"{source}: the values are not numbers", "Give one vector for each image."):
            vectors = np.ascontiguousarray(values, np.float32)
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        usable = np.isfinite(lengths) & (lengths > 0)
        vectors = (vectors / np.where(usable, lengths, 1)[:, None]).astype(embeddings.dtype, copy=False)
        first, again = ((own >= 0) & each for each in (is_first[part], ~is_first[part]))
        embeddings[places[own[first]]] = vectors[first]
        return own[(own >= 0) & ~usable], own[again], vectors[again]

    jobs = (delayed(store)(*each) for each in zip(chunks(len(images)), parts, strict=True))
    for unusable, repeated, vectors in Parallel(cpu_threads(), prefer="threads", require="sharedmem")(jobs):
        for image in unusable[:1]:
            raise BiaslensError(
                f'{source}: the vector of "{pool.names[image]}" is NaN, infinite or all zero. Embed it again.'
            )
        for image in repeated[(embeddings[places[repeated]] != vectors).any(axis=1)][:1]:
            raise BiaslensError(f'{source} has two embeddings for "{pool.names[image]}". Keep one.')
    return embeddings
