"""How well attributions agree with each annotator group's rationales (after Jakobsen et al., arXiv 2306.00639)."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.stats import bootstrap

from biaslens.core.stats import figure
from biaslens.core.types import Figure, Interval
from biaslens.core.vectors import codes
from biaslens.inputs.rationales import Annotation

_RESAMPLES = 4999
_FEWEST_ITEMS = 5


@dataclass(frozen=True, kw_only=True)
class GroupAgreement:
    """A model's agreement with one group.

    `ci` is that of the mean `f1`. `iou` is the share of rationales that the model's overlap by a half or more.
    """

    f1: float
    ci: Interval | None
    iou: float
    iou_ci: Interval | None
    share: float  # of the words or pixels that the group marks, and so that is marked for the model
    rationales: int
    chance: float = 0.0  # the mean F1 of random attributions
    kappa: Figure | None = None  # Cohen's: the F1 on a scale where chance is 0, and full agreement 1


@dataclass(frozen=True, kw_only=True)
class Range:
    """The best group's mean less the worst's. The interval allows for their being picked as such."""

    best: str
    worst: str
    value: float
    ci: Interval


@dataclass(frozen=True, kw_only=True)
class Gap(Range):
    """The range of the raw F1s, which differ by chance if one group marks more. `p_value` tests that of `kappa`."""

    p_value: float
    items: int
    kappa: Range | None = None


@dataclass(frozen=True, kw_only=True)
class ModelAgreement:
    name: str
    groups: dict[str, GroupAgreement]
    gap: Gap | None


@dataclass(frozen=True, kw_only=True)
class GroupPair:
    first: str
    second: str
    f1: Figure


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """The result of `rationales`. `groups` and `gap` are the first model's, and `between` compares the groups."""

    unit: str
    groups: dict[str, GroupAgreement]
    gap: Gap | None
    models: list[ModelAgreement]
    between: list[GroupPair]


def agreement(
    annotations: Sequence[Annotation], models: Mapping[str, Mapping[str, np.ndarray]], seed: int
) -> Agreement:
    """How each model agrees with each group. `models` has, under each name, the attributions of each item."""
    results = [_of_model(name, annotations, scores, seed) for name, scores in models.items()]
    by_item = defaultdict(list)
    overlaps = defaultdict(list)
    for each in sorted(annotations, key=lambda each: each.group):
        by_item[each.item].append(each)
    for item, own in by_item.items():
        for one, other in combinations(own, 2):
            if one.group != other.group:
                overlaps[one.group, other.group].append((item, _f1(one.marked, other.marked)))
    between = [
        GroupPair(first=a, second=b, f1=figure(np.array([f1 for _, f1 in own]), np.array([i for i, _ in own]), low=0))
        for (a, b), own in sorted(overlaps.items())
    ]
    unit = "words" if annotations[0].tokens else "pixels"
    return Agreement(unit=unit, groups=results[0].groups, gap=results[0].gap, models=results, between=between)


def _f1(one: np.ndarray, other: np.ndarray) -> float:
    return float(2 * (one & other).sum() / max(one.sum() + other.sum(), 1))


def _of_model(
    name: str, annotations: Sequence[Annotation], scores: Mapping[str, np.ndarray], seed: int
) -> ModelAgreement:
    names = np.array([each.group for each in annotations])
    items = codes(np.array([each.item for each in annotations]))
    rng = np.random.default_rng(seed)
    marked = np.array([each.marked.mean() for each in annotations])
    shares = {group: float(marked[names == group].mean()) for group in np.unique(names).tolist()}
    ours = [_top(scores[each.item], shares[each.group], rng) for each in annotations]
    f1 = np.array([_f1(top, each.marked.ravel()) for top, each in zip(ours, annotations, strict=True)])
    chosen = np.array([top.mean() for top in ours])
    chance = 2 * chosen * marked / (chosen + marked)
    kappa = (f1 - chance) / np.maximum(1 - chance, 1e-12)
    groups = {}
    for group, share in shares.items():
        own = names == group
        # An F1 of two thirds is an IoU of a half.
        mean = figure(f1[own], items[own], low=0)
        hits = figure(f1[own] >= 2 / 3 - 1e-9, items[own])
        groups[group] = GroupAgreement(
            f1=mean.value,
            ci=mean.ci,
            iou=hits.value,
            iou_ci=hits.ci,
            share=share,
            rationales=mean.count,
            chance=float(chance[own].mean()),
            kappa=figure(kappa[own], items[own]),
        )
    gap = None
    if len(groups) > 1 and min(len(np.unique(items[names == group])) for group in groups) >= _FEWEST_ITEMS:
        raw, _ = _range(f1, names, items, seed, 1)
        corrected, p_value = _range(kappa, names, items, seed, 2)
        gap = Gap(**vars(raw), p_value=p_value, items=int(items.max() + 1), kappa=corrected)
    return ModelAgreement(name=name, groups=groups, gap=gap)


def _top(scores: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of the highest scores. Ties fall at random, or a blank map would mark the first words or pixels."""
    top = np.zeros(scores.size, bool)
    top[np.lexsort((rng.random(scores.size), -scores.ravel()))[: max(1, round(share * scores.size))]] = True
    return top


def _range(values: np.ndarray, names: np.ndarray, items: np.ndarray, seed: int, most: float) -> tuple[Range, float]:
    """The range of the groups' means, and its p-value. Its bootstrap bounds every pair's gap, as in Tukey's test."""
    groups = np.unique(names).tolist()
    count = items.max() + 1
    rng = np.random.default_rng(seed)
    sums, sizes = (np.array([np.bincount(items, v * (names == g)) for g in groups]) for v in (values, 1.0))
    means = sums.sum(axis=1) / sizes.sum(axis=1)
    deviations = sums - means[:, None] * sizes

    def spread(drawn: np.ndarray) -> float:
        return float(np.ptp(deviations[:, drawn].sum(axis=1) / np.maximum(sizes[:, drawn].sum(axis=1), 1)))

    ranges = bootstrap(
        [np.arange(count)], spread, n_resamples=_RESAMPLES, batch=100, vectorized=False, method="percentile", rng=rng
    ).bootstrap_distribution
    gap = float(np.ptp(means))
    reach = float(np.quantile(ranges, 0.95))
    ci = max(gap - reach, -most), min(gap + reach, most)
    p_value = float(np.sum(ranges >= gap - 1e-12) + 1) / (_RESAMPLES + 1)
    return Range(best=groups[means.argmax()], worst=groups[means.argmin()], value=gap, ci=ci), p_value
