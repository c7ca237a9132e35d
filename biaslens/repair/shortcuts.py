"""The attributes to balance a pool over, for every image of every class, without any attribute labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from biaslens.core.records import Records
from biaslens.core.response import ranks
from biaslens.core.results import UNNAMED
from biaslens.core.stats import gap_estimate
from biaslens.core.vectors import centred, codes, strided, sums_by
from biaslens.discover.describe.known_groups import KnownGroups
from biaslens.discover.propose.candidates import CLEAREST, MIN_SIZE, Material
from biaslens.discover.propose.proposers import ALL
from biaslens.discover.search import MOST_FITTED, Search, proposed
from biaslens.discover.test.scopes import ACROSS, Scope
from biaslens.discover.tree import arranged
from biaslens.embeddings.bank import Bank

_MOST = 3
_SKEW = 0.25  # a difference of shares between classes
_RELIED_ON = 3.5  # standard errors
_OWN_GAP = 0.6  # the share of its gap that a slice must keep once the earlier attributes are held fixed
_SAME = 0.7  # the correlation, within a slice's classes, from which a candidate is its attribute


@dataclass(frozen=True)
class Group:
    """As much of a slice as a repair needs."""

    name: str
    gap: float
    members: np.ndarray


def searched(records: Records, bank: Bank | None, alpha: float, seed: int) -> list[Group]:
    """The slices that a scan of these scores finds, without their names."""
    material = Material(records, bank, records.class_labels)
    findings = Search(material, KnownGroups(records, {}), alpha, np.random.default_rng(seed)).findings()
    return [Group(UNNAMED, each.gap, each.members) for each in arranged(findings, records)[0]]


def shortcuts(
    records: Records, slices: Sequence[Group], bank: Bank | None, name_of: Callable[[np.ndarray], str]
) -> dict[str, np.ndarray]:
    """By name, which images have each attribute.

    First come groups that go with a class and move its score. Where a shortcut is strongest, the images that go against
    it are too few to pass as a slice. Then come the slices, widened to the other classes.
    """
    blind = replace(records, labels=np.full(len(records), ""), groups=None)
    material = Material(blind, bank, records.class_labels)
    everyone = np.arange(len(records))
    rows = strided(everyone, 4 * MOST_FITTED)
    scope = Scope.of(blind, ACROSS, rows, proposed(material, [*ALL.of_the_pool, *ALL.of_each_scope], rows))
    sample = records.take(rows)
    found: dict[str, np.ndarray] = {}
    strata = records.classes

    def add(has: np.ndarray, name: str | None = None) -> np.ndarray:
        name = name or name_of(has)
        found[name if name not in found else f"{name} {len(found) + 1}"] = has
        return codes(strata, has.astype(int))

    while len(found) < _MOST - 1 and scope.candidates:
        merit = np.minimum(scope.separation, CLEAREST) ** 2 * _reliance(sample, scope.members, codes(strata[rows]))
        if not merit.any():
            break
        strata = add(scope.candidates[merit.argmax()].among(everyone))
    skewed = bool(found)
    for each in slices:
        inside = each.members
        spreads = [np.square(centred(inside.astype(float), cells)).sum() for cells in (strata, records.classes)]
        gap = gap_estimate(records.confidence, inside, strata, records.units)
        its_own = spreads[0] > spreads[1] / 2 and gap is not None and gap.value / each.gap >= _OWN_GAP
        # Beside a shortcut, a high slice is mostly the typical images of its class, and balancing over it does harm.
        if len(found) < _MOST and its_own and not (skewed and each.gap > 0):
            wider = _widened(sample, scope.members, inside[rows])
            strata = add(inside, each.name) if wider is None else add(scope.candidates[wider].among(everyone))
    return found


def _reliance(records: Records, members: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """How unevenly a candidate is spread over the classes, times how clearly it helps those that it goes with."""
    inner, by_class = sums_by(strata, members.T), sums_by(records.classes, members.T)
    sums = sums_by(strata, members.T * ranks(records.confidence, strata).astype(np.float32)[:, None])
    sizes = np.bincount(records.classes)[:, None]
    shares = by_class / sizes
    owners = np.zeros(len(inner), int)
    owners[strata] = records.classes
    variances = inner * (1 - inner / np.bincount(strata)[:, None]) / 12
    helps = (sums * np.sign(shares - shares.mean(axis=0))[owners]).sum(axis=0) / np.sqrt(variances.sum(axis=0) + 1e-9)
    mixed = (np.minimum(by_class, sizes - by_class) >= MIN_SIZE).sum(axis=0)
    skew = np.ptp(shares, axis=0)
    return (mixed >= 2) * (skew >= _SKEW) * (helps >= _RELIED_ON) * skew * helps


def _widened(records: Records, members: np.ndarray, inside: np.ndarray) -> int | None:
    rows = np.flatnonzero(np.isin(records.classes, records.classes[inside]))
    if not len(members) or not len(rows):
        return None
    inner = members[:, inside].sum(axis=1)
    share = inside[rows].mean()
    theirs = members[:, rows].mean(axis=1)
    spread = np.sqrt(share * (1 - share) * theirs * (1 - theirs))
    correlations = np.abs(inner / len(rows) - share * theirs) / np.maximum(spread, 1e-9)
    return int(correlations.argmax()) if correlations.max() >= _SAME else None
