"""Small array helpers shared by the stages."""

from collections.abc import Iterator

import numpy as np

from biaslens.core import scratch

_CHUNK = 8192
_MOST_IN_FLOAT32 = 250_000  # rows; a larger pool's embeddings are held in float16


def unit(vectors: np.ndarray) -> np.ndarray:
    """Float32 copies of the vectors (the last axis) at length one. Zero vectors stay zero."""
    vectors = np.asarray(vectors, dtype=np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def embedding_type(count: int) -> type[np.floating]:
    return np.float32 if count <= _MOST_IN_FLOAT32 else np.float16


def chunks(count: int) -> Iterator[slice]:
    """Runs of rows short enough that a float32 copy of them costs nothing."""
    return (slice(start, start + _CHUNK) for start in range(0, max(count, 1), _CHUNK))


def single(values: np.ndarray) -> np.ndarray:
    """In float32. For finite float16, moving the bits is several times faster than NumPy's cast, and exact."""
    if values.dtype != np.float16:
        return values.astype(np.float32, copy=False)
    bits = values.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000  # the copies of the sign
    widened = bits.view(np.float32)
    widened *= np.float32(2.0**112)  # the difference of the exponents' biases
    return widened


def product(vectors: np.ndarray, matrix: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """`vectors[rows] @ matrix` in float32, without a whole copy of the vectors."""
    count = len(vectors if rows is None else rows)
    result = scratch.zeros((count, *matrix.shape[1:]), np.result_type(matrix, np.float32))
    for part in chunks(count):
        result[part] = single(vectors[part if rows is None else rows[part]]) @ matrix
    return result


def taken(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`array[rows]`, which need not fit in memory."""
    if np.array_equal(rows, np.arange(len(array))):
        return array
    result = scratch.zeros((len(rows), *array.shape[1:]), array.dtype)
    for part in chunks(len(rows)):
        result[part] = array[rows[part]]
    return result


def strided(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the rows, evenly spread."""
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]


def codes(*columns: np.ndarray) -> np.ndarray:
    """Number the distinct combinations of the columns' values from zero, in sorted order."""
    combined, *others = map(_numbered, columns)
    for index in others:
        combined = _numbered(combined * (index.max(initial=0) + 1) + index)
    return combined


def _numbered(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind == "i" and len(column) and column.min() >= 0 and column.max() < 20 * len(column):
        return (np.cumsum(np.bincount(column) > 0) - 1)[column]  # counting is several times faster than sorting
    return np.unique(column, return_inverse=True)[1]


def turns(code: np.ndarray) -> np.ndarray:
    """For each row, how many earlier rows share its code. Sorting by it takes one of each code before a second."""
    order = np.argsort(code, kind="stable")
    return np.argsort(order) - np.searchsorted(code[order], code)


def sums_by(code: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sum the rows of `values` that share a code: one row for each code from zero to the largest."""
    from scipy.sparse import csr_array

    def summed(part: slice) -> np.ndarray:
        count = len(code[part])
        shape = code.max() + 1, count
        cells = single(values[part]) if kind == np.float32 else values[part].astype(kind, copy=False)
        return csr_array((np.ones(count, np.float32), (code[part], np.arange(count))), shape) @ cells

    kind = np.result_type(values, np.float32)
    return summed(slice(None)) if values.dtype == kind else np.asarray(sum(map(summed, chunks(len(code)))))


def means_by(code: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return sums_by(code, vectors) / np.maximum(np.bincount(code), 1).astype(np.float32)[:, None]


def centred(values: np.ndarray, code: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Subtract from each row the (weighted) mean of the rows that share its code."""
    shape = (-1,) + (1,) * (values.ndim - 1)
    weights = np.ones(len(code), np.float32) if weights is None else weights
    weights = weights.astype(np.result_type(values, np.float32)).reshape(shape)
    return values - (sums_by(code, values * weights) / np.maximum(sums_by(code, weights), 1e-12))[code]
