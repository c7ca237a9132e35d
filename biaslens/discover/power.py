"""The gap that this very search would have found, by planting one on its own candidates."""

from dataclasses import replace
from functools import partial

import numpy as np

from biaslens.core.stats import gap_estimate, interval_of
from biaslens.discover.propose.candidates import MIN_SIZE
from biaslens.discover.propose.memberships import Memberships
from biaslens.discover.search import Search
from biaslens.discover.test.max_t import one_sided, statistics
from biaslens.discover.test.observations import Observations

_SHARE = 0.1
_TRIED = 20
_POWER = 0.8
_HALVINGS = 5


def detectable_gap(search: Search, label: int, rng: np.random.Generator) -> float | None:
    """The least drop at which 4 in 5 of the class's candidates of about a tenth of its size are reported.

    None if there are no such candidates, or if even a drop to zero would usually be missed.
    """
    rows = np.flatnonzero(search.observations.classes == label)
    candidates = np.flatnonzero(search.selection.allowed[:, label])
    members = search.memberships.dense(rows)[candidates]
    wanted = max(_SHARE * len(rows), MIN_SIZE)
    near = np.flatnonzero(np.abs(np.log(members.sum(axis=1) / wanted)) < 0.25)
    if not len(near):
        return None
    tried = rng.choice(near, _TRIED)
    critical = search.selection.first.critical[candidates[tried]]
    own = search.observations.take(rows)
    own = replace(own, classes=np.zeros(len(rows), int))
    plants = []
    for inside, bar in zip(members[tried], critical, strict=True):
        scores = own.confidence.copy()
        if own.groups is None:  # so that a slice which is really there does not help
            for block in np.unique(own.blocks):
                scores[own.blocks == block] = rng.permutation(scores[own.blocks == block])
        plants.append((inside, replace(own, confidence=scores), bar))

    def found(kept: float) -> bool:
        return bool(np.mean([_is_reported(*plant, kept) for plant in plants]) >= _POWER)

    if not found(0):
        return None
    enough, too_little = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle = (enough + too_little) / 2
        if found(middle):
            enough = middle
        else:
            too_little = middle
    return float((1 - enough) * own.confidence.mean())


def _is_reported(members: np.ndarray, observations: Observations, critical: float, kept: float) -> bool:
    """Whether the members would be a slice if they kept only that share of their scores."""
    planted = replace(observations, confidence=observations.confidence * np.where(members, kept, 1))
    one = Memberships.build(len(members), lambda part: members[None, part])
    test = statistics if planted.groups is not None else partial(one_sided, sign=-1)
    z = float(test(one, np.array([[True, False]]), planted, planted.blocks)[0, 0])
    if z >= -critical:
        return False
    gap = gap_estimate(planted.confidence, members, planted.blocks, planted.units)
    return gap is not None and interval_of(gap, z, critical) is not None
