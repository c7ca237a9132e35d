"""The smallest gap that a search could have found."""

import numpy as np
from scipy.special import ndtri

from biaslens.core.stats import effective_count
from biaslens.discover.propose.candidates import MIN_SIZE, WELL_SEPARATED
from biaslens.discover.test.scopes import Scope


def detectable_gap(scope: Scope, critical: float) -> float | None:
    """The gap at which a well-separated tenth of a class passes 4 times in 5, by the normal approximation.

    None where no fall is enough, or the scope is a sample of its class or has only known groups.
    """
    records = scope.records
    critical = critical - np.log(WELL_SEPARATED)
    scores, count = records.confidence[scope.rows], effective_count(records.independent[scope.rows])
    skew = -np.mean(scope.scores**3) * 0.8 / np.sqrt(0.1 * 0.9 * count)
    needed = critical + skew * (critical**2 - 1) / 6 + ndtri(0.8)
    room = 0.1 * 0.9 * (count - needed**2)  # the slice adds to the spread that it is judged by
    gap = float(needed * scores.std() / np.sqrt(room)) if room > 0 else np.inf
    is_whole = len(scope.rows) == len(np.unique(records.duplicate_ids[records.classes == scope.label]))
    fewest = critical**2 if records.has_many_groups else MIN_SIZE  # the signs of n groups give at most √n
    is_possible = is_whole and 0 < gap < scores.mean() and count / 10 >= fewest
    return gap if is_possible and not scope.is_of_kind("known").any() else None
