"""Principal components."""

import numpy as np

_ROWS_A_COMPONENT = 8  # at least


def principal_axes(sample: np.ndarray, most: int) -> np.ndarray:
    """The matrix that puts centred rows on the sample's leading principal components, each at unit variance."""
    from sklearn.decomposition import PCA

    if not np.ptp(sample, axis=0).any():
        return np.zeros((sample.shape[1], 0), np.float32)
    count = min(max(2, min(most, len(sample) // _ROWS_A_COMPONENT)), *sample.shape)
    pca = PCA(count, svd_solver="covariance_eigh" if 2 * len(sample) > sample.shape[1] else "full").fit(sample)
    variances = pca.explained_variance_
    real = variances > max(variances[0] * 1e-6, 1e-10)
    return (pca.components_[real].T / np.sqrt(variances[real])).astype(np.float32)
