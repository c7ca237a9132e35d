"""Whether a candidate that passed over all classes is one finding about them all."""

import numpy as np
from scipy.special import chdtrc

from biaslens.core.vectors import codes, unit
from biaslens.discover.test.contrasts import Permuted
from biaslens.discover.test.scopes import Scope

_ALIKE = 0.1  # the p-value from which one gap fits all classes
_SMALL_CLASS = 50


def holds_across_classes(scope: Scope, critical: float) -> np.ndarray:
    """For each candidate, whether Cochran's Q finds its gaps in the classes alike, or none of those passes alone.

    It must also hold without its strongest class. The untypical images of any class score low, so a cluster must be
    well separated, unless the classes are too small to have findings of their own.
    """
    classes = scope.records.classes[scope.rows]
    by_class = [
        Permuted(scope.members[:, own], scope.scores[own], codes(scope.blocks[own]))
        for own in (classes == label for label in np.unique(classes))
    ]
    weights = np.array([each.spread * (each.evidence > 0) for each in by_class])
    z = np.array([each.z for each in by_class]) * np.sign(scope.unadjusted.z) * (weights > 0)

    def pooled(weights: np.ndarray) -> np.ndarray:
        return np.sum(z * unit(weights.T).T, axis=0)

    alike = chdtrc(np.sum(weights > 0, axis=0) - 1, np.sum(z**2, axis=0) - pooled(weights) ** 2) > _ALIKE
    none_alone = z.max(axis=0) + scope.log_weight <= critical
    elsewhere = pooled(weights * (z < z.max(axis=0))) > 2
    is_distinct = scope.well_separated | ~scope.is_of_kind("cluster") | (len(classes) <= _SMALL_CLASS * len(by_class))
    return (alike | none_alone) & elsewhere & is_distinct
