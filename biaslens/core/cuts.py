"""Where to cut rows of values in two, and how well a cut separates them."""

import numpy as np


def two_means(values: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row of values: the members' mean, the others' mean, and the variance about the two."""
    total = values.shape[1]
    size = np.clip(members.sum(axis=1), 1, total - 1).astype(np.float32)
    inner = np.einsum("ij,ij->i", values, members.astype(np.float32))
    inside = inner / size
    outside = (values.sum(axis=1) - inner) / (total - size)
    squares = np.einsum("ij,ij->i", values, values)
    return inside, outside, np.maximum((squares - size * inside**2 - (total - size) * outside**2) / total, 1e-12)


def best_cut(values: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The threshold between two means, moved by half the log odds so that a rare group is not swamped."""
    inside, outside, variance = two_means(values, members)
    share = np.clip(members.mean(axis=1), 1e-6, 1 - 1e-6)
    shift = variance * np.log((1 - share) / share) / np.maximum(inside - outside, 1e-6)
    return ((inside + outside + shift) / 2).astype(np.float32)


def separation(values: np.ndarray, members: np.ndarray) -> np.ndarray:
    inside, outside, variance = two_means(values, members)
    return np.maximum((inside - outside) / np.sqrt(variance), 1)
