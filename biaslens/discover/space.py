"""Principal components."""

import numpy as np


def principal_axes(sample: np.ndarray, most: int, rows_each: int = 8) -> np.ndarray:
    """The matrix that puts centred rows on the sample's leading principal components, each at unit variance.

    A component is estimated from at least `rows_each` rows.
    """
    from sklearn.decomposition import PCA

    if not np.ptp(sample, axis=0).any():
        return np.zeros((sample.shape[1], 0), np.float32)
    count = min(max(2, min(most, len(sample) // rows_each)), *sample.shape)
    pca = PCA(count, svd_solver="covariance_eigh" if 2 * len(sample) > sample.shape[1] else "full").fit(sample)
    variances = pca.explained_variance_
    real = variances > max(variances[0] * 1e-6, 1e-10)
    return (pca.components_[real].T / np.sqrt(variances[real])).astype(np.float32)


def whitened(centred: np.ndarray, fit: np.ndarray, most: int) -> np.ndarray:
    """All rows on the principal axes of the `fit` rows."""
    return (centred @ principal_axes(centred[fit], most)).astype(np.float32)
