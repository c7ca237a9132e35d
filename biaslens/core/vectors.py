"""Small array helpers shared by the stages."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """Float32 copies of the vectors (the last axis) at length one. Zero vectors stay zero."""
    vectors = np.asarray(vectors, dtype=np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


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


def sums_by(code: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sum the rows of `values` that share a code: one row for each code from zero to the largest."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(code), np.float32), (code, np.arange(len(code))))) @ values


def centred(values: np.ndarray, code: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Subtract from each row the (weighted) mean of the rows that share its code."""
    shape = (-1,) + (1,) * (values.ndim - 1)
    weights = np.ones(len(code), np.float32) if weights is None else weights
    weights = weights.astype(np.result_type(values, np.float32)).reshape(shape)
    return values - (sums_by(code, values * weights) / np.maximum(sums_by(code, weights), 1e-12))[code]
