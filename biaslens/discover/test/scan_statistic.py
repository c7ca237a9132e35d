"""Rare weak slices of a large pool: a scan statistic over every image's neighbourhood.

The neighbourhoods are fixed before any score is seen, and Bonferroni's bound counts them all. So it does no harm to the
test that only those about low scores are made.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from biaslens.core.records import Records
from biaslens.core.vectors import centred
from biaslens.discover.propose.candidates import MIN_SIZE
from biaslens.discover.propose.neighbourhoods import SEED_SIZE, VARIANTS, Neighbourhood, Neighbourhoods
from biaslens.discover.test.max_t import Pick
from biaslens.discover.test.observations import ACROSS, Observations
from biaslens.discover.test.saddlepoint import Saddlepoint

_PAIRS = 150_000_000  # of a centre and another image, that are compared in each of the two searches
_FEWEST_CENTRES = 500  # for the search across classes to be worth its time
_MOST_CENTRES = 20_000
_MOST_SHARPENED = 1500
_LOW = -1  # standard deviations, for an image to be a centre
_LOW_SEED = -3  # the z of a seed that is worth sharpening
_SEPARATED = 4
_CLEAN = 6


@dataclass(frozen=True)
class RareSlice:
    rows: np.ndarray  # of the records
    pick: Pick
    vague: bool


def rare_slices(
    records: Records, rows: np.ndarray, observations: Observations, strata: np.ndarray, alpha: float
) -> tuple[list[RareSlice], int]:
    """Those that pass within `strata`, the strongest first and without overlap; and the number of candidates.

    `observations` and `strata` describe `rows`, which must be independent.
    """
    scores = np.zeros(len(records))
    scores[rows] = centred(observations.confidence, strata)
    layers = np.zeros(len(records), int)
    layers[rows] = strata
    tails = Saddlepoint(scores[rows], strata)
    spreads = np.sqrt(np.bincount(strata, np.square(scores[rows])) / np.bincount(strata))
    standard = scores / np.maximum(spreads, 1e-6)[layers]

    by_class = np.split(
        rows[np.argsort(observations.classes, kind="stable")], np.cumsum(np.bincount(observations.classes))
    )
    searches = [dict(enumerate(by_class[:-1]))]
    if observations.across and len(by_class) > 2 and len(rows) <= _PAIRS / _FEWEST_CENTRES:
        searches.append({ACROSS: rows})
    tests = VARIANTS * len(rows) * len(searches)
    critical = -float(ndtri(alpha / tests))

    def z_of(members: np.ndarray) -> float:
        present, counts = np.unique(layers[members], return_counts=True)
        return float(tails.normal(scores[members].sum().reshape(1, 1), counts[None], present)[0, 0])

    neighbourhoods = Neighbourhoods(records, rows)
    passed = []
    for scopes in searches:
        for scope, found in _candidates(neighbourhoods, scopes, scores, standard):
            if found.separation >= _SEPARATED and (z := z_of(found.rows)) < -critical:
                alone = np.unique(records.classes[found.rows])
                pick = Pick(-1, int(alone[0]) if len(alone) == 1 else scope, z, critical, min(tests * ndtr(z), 1))
                passed.append(RareSlice(found.rows, pick, vague=found.separation < _CLEAN))
    taken = np.zeros(len(records), bool)
    kept = []
    for each in sorted(passed, key=lambda each: each.pick.z):
        if taken[each.rows].mean() < 0.25:
            taken[each.rows] = True
            kept.append(each)
    return kept, tests


def _candidates(
    neighbourhoods: Neighbourhoods, scopes: dict[int, np.ndarray], scores: np.ndarray, standard: np.ndarray
) -> Iterator[tuple[int, Neighbourhood]]:
    """About as many of the low scores as there is time for. `scopes` has the rows of each."""
    scopes = {scope: among for scope, among in scopes.items() if len(among) > 2 * SEED_SIZE}
    low = {scope: among[standard[among] < _LOW] for scope, among in scopes.items()}
    pairs = sum(len(low[scope]) * len(among) for scope, among in scopes.items())
    share = min(_PAIRS / max(pairs, 1), _MOST_CENTRES / max(sum(map(len, low.values())), 1), 1)
    seeds = []
    for scope, among in scopes.items():
        centres = low[scope][np.argsort(scores[low[scope]], kind="stable")[: round(share * len(low[scope]))]]
        if len(centres):
            seeds += [(scope, seed) for seed in neighbourhoods.seeds(centres, among)]
    strengths = np.array([standard[seed].sum() / np.sqrt(len(seed)) for _, seed in seeds])
    seen: dict[int, set[int]] = {scope: set() for scope in scopes}
    chosen: dict[int, list[np.ndarray]] = {}
    pairs = count = 0
    for index in np.argsort(strengths, kind="stable")[: np.sum(strengths < _LOW_SEED)]:
        scope, seed = seeds[index]
        if len(seen[scope].intersection(seed.tolist())) <= MIN_SIZE and pairs < _PAIRS / 4 and count < _MOST_SHARPENED:
            seen[scope].update(seed.tolist())
            chosen.setdefault(scope, []).append(seed)
            pairs += len(scopes[scope])
            count += 1
    for scope, own in chosen.items():
        for variants in neighbourhoods.sharpened(np.array(own), scopes[scope]):
            yield from ((scope, each) for each in variants)
