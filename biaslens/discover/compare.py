"""Compare two runs on the images that they share."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from biaslens.core.errors import BiaslensError
from biaslens.core.records import Records
from biaslens.core.results import Slice
from biaslens.core.stats import Estimate, mean_estimate
from biaslens.core.store import Contents
from biaslens.core.types import Direction, Interval
from biaslens.core.vectors import codes, unit
from biaslens.discover.findings import discover
from biaslens.embeddings.bank import Bank

_DRAWS = 4999
_SAME_SLICE = 0.5  # Jaccard index

Status = Literal["fixed", "remains", "new", "unclear"]


@dataclass(frozen=True, kw_only=True)
class SliceChange:
    """A slice of either run, with its gap under both models. `ci` is paired, and allows for both searches."""

    status: Status
    id_a: str | None
    id_b: str | None
    label: str | None
    name: str
    direction: Direction
    size: int
    gap_a: float
    gap_a_ci: Interval
    gap_b: float
    gap_b_ci: Interval
    change: float
    ci: Interval
    possibly_mislabelled: bool = False


@dataclass(frozen=True, kw_only=True)
class Check:
    """The change in mean confidence, B less A, on the pool, a class or a weak slice. `p_value` is adjusted."""

    label: str | None
    name: str
    size: int
    change: float
    ci: Interval | None
    p_value: float
    regressed: bool


@dataclass(frozen=True, kw_only=True)
class Comparison:
    images: int  # those that the runs share
    slices: list[SliceChange]
    checks: list[Check]
    titles: dict[str, str] = field(default_factory=dict)  # words for the labels that are only ids

    @property
    def regressed(self) -> bool:
        return any(check.regressed for check in self.checks)


def compare_runs(a: Contents, b: Contents, bank: Bank | None, tolerance: float) -> Comparison:
    rows_a, rows_b = _shared(a.records, b.records)
    shared = b.records.take(rows_b)
    if shared.groups is None and a.records.groups is not None:
        shared = replace(shared, groups=codes(a.records.groups[rows_a]))
    before = a.records.confidence[rows_a]
    alpha = b.audit.provenance.alpha
    sides = [
        [(found, run.records.mask(found)[rows]) for found in run.audit.slices]
        for run, rows in ((a, rows_a), (b, rows_b))
    ]
    searched = max(a.audit.provenance.candidates + b.audit.provenance.candidates, 1)
    least = max(run.audit.provenance.min_group or 0 for run in (a, b))
    titles = a.audit.titles | b.audit.titles
    return Comparison(
        images=len(shared.row_of),
        titles=titles,
        slices=[each for each in _changes(shared, before, sides[0], sides[1], alpha / searched) if each.size >= least],
        checks=[
            each
            for each in _checks(
                shared, before, sides[0] + sides[1], bank, titles, alpha, tolerance, b.audit.provenance.seed
            )
            if each.size >= least
        ],
    )


def _shared(a: Records, b: Records) -> tuple[np.ndarray, np.ndarray]:
    """The rows that hold the same image under the same label: by content where both runs know it, else by name."""

    def keys(records: Records) -> dict[tuple[str, str, int], int]:
        known = records.names if a.digests is None or b.digests is None else np.asarray(records.digests)
        copies: Counter[tuple[str, str]] = Counter()
        found = {}
        for row, key in enumerate(zip(known.tolist(), records.labels.tolist(), strict=True)):
            copies[key] += 1
            found[*key, copies[key]] = row
        return found

    in_a = keys(a)
    if not (pairs := [(in_a[key], row) for key, row in keys(b).items() if key in in_a]):
        raise BiaslensError("The two runs share no image with the same label. Scan the same pool with both models.")
    rows_a, rows_b = np.array(pairs).T
    return rows_a, rows_b


def _twin(found: Slice, members: np.ndarray, among: list[tuple[Slice, np.ndarray]]) -> Slice | None:
    alike = (other for other, theirs in among if (theirs & members).sum() > _SAME_SLICE * (theirs | members).sum())
    return next((other for other in alike if other.direction == found.direction), None)


def _changes(
    shared: Records,
    before: np.ndarray,
    in_a: list[tuple[Slice, np.ndarray]],
    in_b: list[tuple[Slice, np.ndarray]],
    alpha: float,
) -> Iterator[SliceChange]:
    def shows(found: Slice, gap: Estimate, other: Estimate) -> bool:
        sign = np.sign(found.gap)
        return bool(min(sign * np.array(gap.interval())) > 0 and sign * gap.value >= sign * other.value / 3)

    entries: list[tuple[Slice, Slice | None, Slice | None, np.ndarray]] = [
        (s, s, _twin(s, m, in_b), m) for s, m in in_a
    ]
    entries += [(found, None, found, members) for found, members in in_b if not _twin(found, members, in_a)]
    for found, first, second, members in entries:
        scores = before, shared.confidence, shared.confidence - before
        gap_a, gap_b, change = (shared.gap(each, members) for each in scores)
        if gap_a is None or gap_b is None or change is None or members.sum() < 2:
            continue
        low, high = change.interval(alpha, -2, 2)
        was = bool(first) or shows(found, gap_a, gap_b)
        now = bool(second) or shows(found, gap_b, gap_a)
        status: Status = "fixed" if was else "new"
        if was and now:
            status = "remains"
        elif low <= 0 <= high:
            status = "unclear"
        yield SliceChange(
            status=status,
            id_a=first.id if first else None,
            id_b=second.id if second else None,
            label=found.label,
            name=found.names[0],
            direction=found.direction,
            size=int(members.sum()),
            gap_a=gap_a.value,
            gap_a_ci=gap_a.interval(),
            gap_b=gap_b.value,
            gap_b_ci=gap_b.interval(),
            change=change.value,
            ci=(low, high),
            possibly_mislabelled=any(each.possibly_mislabelled for each in (first, second) if each),
        )


def _checks(
    shared: Records,
    before: np.ndarray,
    known: list[tuple[Slice, np.ndarray]],
    bank: Bank | None,
    titles: dict[str, str],
    alpha: float,
    tolerance: float,
    seed: int,
) -> list[Check]:
    """Test for a worsening by swapping the two models' scores at random, group by group.

    B's own slices were chosen for being low under B, so they would look worse even between equal models. The slices
    tested here are found on the lower of each image's two scores, which a swap does not change. The test is exact.
    """
    lower = replace(shared, confidence=np.minimum(before, shared.confidence))
    weakest = discover(lower, bank, titles=titles, alpha=0.2, seed=seed)
    labels = shared.class_labels
    groups: list[tuple[str | None, str, np.ndarray]] = [(None, "all images", np.ones(len(shared), bool))]
    groups += [(label, "all images", shared.labels == label) for label in labels if len(labels) > 1]
    reviewed_first = sorted(known, key=lambda pair: pair[0].review is None)
    for found in (each for each in weakest.slices + weakest.minor_slices if each.direction == "low"):
        members = shared.mask(found)
        groups.append((found.label, (_twin(found, members, reviewed_first) or found).names[0], members))
    change = shared.confidence - before
    rng = np.random.default_rng(seed)
    votes = unit(np.array([np.bincount(shared.independent, change * members) for _, _, members in groups]))
    flips = (
        rng.choice(np.array([-1, 1], np.float32), (votes.shape[1], count))
        for count in map(len, np.array_split(range(_DRAWS), 25))
    )
    worst = np.concatenate([(votes @ signs).min(axis=0) for signs in flips])
    checks = []
    for (label, name, members), observed in zip(groups, votes.sum(axis=1), strict=True):
        p_value = float(np.sum(worst <= observed + 1e-5) + 1) / (_DRAWS + 1)
        mean = float(change[members].mean())
        estimate = mean_estimate(change[members], shared.independent[members])
        checks.append(
            Check(
                label=label,
                name=name,
                size=int(members.sum()),
                change=mean,
                ci=estimate.interval(alpha / len(groups)) if estimate else None,
                p_value=p_value,
                regressed=p_value <= alpha and mean <= -tolerance,
            )
        )
    return sorted(checks, key=lambda check: not check.regressed)
