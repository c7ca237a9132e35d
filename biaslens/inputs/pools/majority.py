"""Which value of a column goes with each class: the majority groups of a confounded data set."""

import numpy as np


def usual_values(labels: np.ndarray, values: np.ndarray) -> dict[str, str]:
    """For each class, the value that it has clearly more often than the other classes do, if there is one."""
    (classes, row), (names, column) = (np.unique(each, return_inverse=True) for each in (labels, values))
    counts = np.zeros((len(classes), len(names)))
    np.add.at(counts, (row, column), 1)
    others = counts.sum(axis=0) - counts
    excess = counts / counts.sum(axis=1, keepdims=True) - others / np.maximum(others.sum(axis=1, keepdims=True), 1)
    excess[:, names == ""] = 0
    return {str(label): str(names[own.argmax()]) for label, own in zip(classes, excess, strict=True) if own.max() > 0.2}
