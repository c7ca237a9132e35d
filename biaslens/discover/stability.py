"""How often a slice is found again when the whole search is repeated on part of the pool."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from biaslens.core.devices import cpu_threads
from biaslens.core.records import FEW_GROUPS, Records
from biaslens.core.stats import figure
from biaslens.core.types import Figure
from biaslens.discover.describe.known_groups import KnownGroups
from biaslens.discover.describe.relations import Finding, findings_among
from biaslens.discover.propose.proposals import proposals
from biaslens.discover.search import Search
from biaslens.embeddings.bank import Bank

_FOLDS = 5
_REPEATS = 2
_MOST_THREADS = 4
_SAME = 0.7  # the F1 from which two slices are the same


def stability(
    found: Sequence[Finding],
    records: Records,
    bank: Bank | None,
    words: Sequence[str],
    known_columns: Mapping[str, np.ndarray],
    alpha: float,
    maxima: np.ndarray,
    rng: np.random.Generator,
) -> list[Figure | None]:
    """Each search leaves out a fifth of the observations, and proposes, tests and selects afresh.

    None where that leaves so few groups that another test would apply. `words` are those of the classes.
    """
    if not any(each.passed.name and each.passed.name.category == "spurious" for each in found):
        records = replace(records, patches=None)  # looking for marks is slow, and none is to be found again
    units = records.independent
    fitted_too = any(each.passed.tested_on is not None for each in found)

    def found_again(rows: np.ndarray, own: np.random.Generator) -> list[bool]:
        part = records.take(rows)
        known = KnownGroups(part, {name: values[rows] for name, values in known_columns.items()})
        search = Search(part, proposals(part, bank, own, words), known, alpha, own, maxima)
        theirs = findings_among(search.passed(fitted_too=fitted_too), part)
        return [any(_is_same(each, other, rows) for other in theirs) for each in found]

    splits = [(rng.permutation(units.max() + 1) % _FOLDS)[units] for _ in range(_REPEATS)]
    parts = [np.flatnonzero(folds != fold) for folds in splits for fold in range(_FOLDS)]
    if (
        records.groups is not None
        and not records.has_few_groups
        and min(len(set(units[rows])) for rows in parts) <= FEW_GROUPS
    ):
        return [None] * len(found)
    # The matrices are too small for several threads to share one.
    with threadpool_limits(1), ThreadPoolExecutor(min(cpu_threads(), _MOST_THREADS)) as threads:
        again = list(threads.map(found_again, parts, rng.spawn(len(parts))))
    return [figure(hits) for hits in np.array(again, bool).T]


def _is_same(found: Finding, other: Finding, rows: np.ndarray) -> bool:
    members = found.members[rows]
    f1 = 2 * (members & other.members).sum() / (members.sum() + other.size)
    return bool(found.gap * other.gap > 0 and f1 >= _SAME)
