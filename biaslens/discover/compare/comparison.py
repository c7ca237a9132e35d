"""Compare two runs: on the images that they share, or by matching each one's slices in the other."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from biaslens.core.disclosure import safe_size
from biaslens.core.errors import BiaslensError, listing
from biaslens.core.records import Records
from biaslens.core.results import Slice
from biaslens.core.review import has_clear_gap
from biaslens.core.stats import Estimate
from biaslens.core.store import Contents
from biaslens.core.vectors import codes
from biaslens.discover.compare.changes import Gaps, slice_change, twin
from biaslens.discover.compare.coverage import FEW_IMAGES, Coverage, measures
from biaslens.discover.compare.designs import Design, Paired, Scores, Unpaired
from biaslens.discover.compare.gate import Gate
from biaslens.discover.compare.results import Check, Comparison, Flips, SliceChange
from biaslens.discover.compare.shared import shared_rows
from biaslens.discover.describe.known_groups import known_columns
from biaslens.discover.match.familiarity import unfamiliar_note
from biaslens.discover.match.matcher import Images
from biaslens.discover.match.slices import SliceLocator
from biaslens.discover.propose.candidates import MIN_SIZE
from biaslens.embeddings.bank import Bank

# Shared images that are fewer than this, and under this share of the smaller run, are strays and say little of either.
_FEW_SHARED = FEW_IMAGES, 0.1

# A slice, its members among the rows of the design, and its gaps if they can be measured.
_Placed = tuple[Slice, np.ndarray, Gaps | None]
_Compared = TypeVar("_Compared", Check, SliceChange)


@dataclass(frozen=True)
class _Sides:
    design: Design
    of_a: list[_Placed]
    of_b: list[_Placed]
    columns: dict[str, np.ndarray]  # of the known groups
    missing: list[str]
    sizes: tuple[int, int] | None = None
    notes: list[str] = field(default_factory=list)


def compare_runs(a: Contents, b: Contents, bank: Bank | None, tolerance: float) -> Comparison:
    for run in (a, b):
        run.require_whole_pool("A comparison")
    a, b = map(_without_suppressed_slices, (a, b))
    unlabelled = [run.audit.provenance.task == "unlabelled" for run in (a, b)]
    if unlabelled[0] != unlabelled[1]:
        raise BiaslensError("Only one of the runs has labels, so their scores mean different things. Scan both alike.")
    rows_a, rows_b = shared_rows(a.records, b.records, labelled=not unlabelled[0])
    scores, errors_unknown = measures(a, b)
    titles = a.audit.titles | b.audit.titles
    coverage = Coverage(a, b, titles, tolerance)
    unmatchable = _why_unmatchable(a, b)
    if unmatchable and not len(rows_a):
        raise BiaslensError(f"The two runs share no image with the same label, and {unmatchable}")
    if unmatchable or len(rows_a) >= min(_FEW_SHARED[0], _FEW_SHARED[1] * min(len(a.records), len(b.records))):
        sides = _on_shared_images(a, b, rows_a, rows_b, scores, coverage)
    else:
        sides = _by_matching(a, b, scores, coverage)

    facts = b.audit.provenance
    searched = max(a.audit.provenance.candidates + facts.candidates, 1)
    changes = [
        _with_errors(slice_change(in_a, in_b, gaps, facts.alpha / searched), sides.design, members)
        for in_a, in_b, gaps, members in _twinned(sides)
    ]
    of_a, of_b = (
        [(replace(found, id=f"{run}:{found.id}"), members) for found, members, _ in side]
        for run, side in (("A", sides.of_a), ("B", sides.of_b))
    )
    known, weak = of_a + of_b, [(found, members) for found, members in of_a if found.direction == "low"]
    checks = Gate(sides.design, known, weak, sides.columns, bank, titles, facts.alpha, facts.seed).checks(tolerance)
    worse_in = [each for each in sides.design.measures if any(each in check.worse_in for check in checks)]
    regressions = sum(each.regressed for each in checks)
    fixed, broken = [], []
    if least := max(run.audit.provenance.min_group or 0 for run in (a, b)):
        least = max(safe_size(run.records, least) for run in (a, b))
        changes = [_counted(each) for each in changes if min(each.sizes or [each.size]) >= least]
        checks = [replace(_counted(each), examples=[]) for each in checks if min(each.sizes or [each.size]) >= least]
    elif isinstance(sides.design, Paired):
        names = sides.design.blind.names
        fixed, broken = (
            list(dict.fromkeys(names[rows].tolist())) for rows in sides.design.flipped(np.ones(len(names), bool))
        )
    notes = list(sides.notes)
    if not errors_unknown and any(run.records.predicted is None for run in (a, b)):
        notes.append("Without predictions, an image of these two classes counts as right if its own has over half.")
    caveats = [f"{name}: {text}" for name, run in (("A", a), ("B", b)) if (text := run.shared.audit.caveat)]
    return Comparison(
        caveat=" ".join(caveats) or None,
        images=len(np.unique(b.records.names[rows_b])),
        worse_in=worse_in,
        missing=sides.missing,
        errors_unknown=errors_unknown,
        slices=changes,
        checks=checks,
        fixed=fixed,
        broken=broken,
        titles=titles,
        sizes=sides.sizes,
        notes=notes,
        hidden_regressions=regressions - sum(each.regressed for each in checks),
    )


def _with_errors(change: SliceChange, design: Design, members: np.ndarray) -> SliceChange:
    if "errors" not in design.measures:
        return change
    a, b = design.accuracies(members)
    return replace(change, accuracy_a=a, accuracy_b=b, flips=design.flips(members))


def _counted(compared: _Compared) -> _Compared:
    """A copy with the counts of its flips, and without their files."""
    return replace(compared, flips=compared.flips and Flips(fixed=compared.flips.fixed, broken=compared.flips.broken))


def _without_suppressed_slices(run: Contents) -> Contents:
    if not run.audit.provenance.private:
        return run
    return replace(run, audit=replace(run.audit, slices=run.showable(run.audit.slices)))


def _why_unmatchable(a: Contents, b: Contents) -> str | None:
    if not set(a.records.class_labels) & set(b.records.class_labels):
        return (
            f"no class either: A has {listing(a.records.class_labels, 3)}, and B has "
            f"{listing(b.records.class_labels, 3)}. Scan both with the same labels."
        )
    encoders = {run.audit.provenance.encoder for run in (a, b)} - {None}
    if len(encoders) > 1 or a.records.embeddings.shape[1] != b.records.embeddings.shape[1]:
        return "their embeddings are from different encoders. Scan both with one encoder, or scan the same pool."
    if (a.records.images is None) != (b.records.images is None):
        return "only one of them is multi-label. Scan both with --multi-label, or neither."
    return None


def _twinned(sides: _Sides) -> Iterator[tuple[Slice | None, Slice | None, Gaps, np.ndarray]]:
    """Each slice as A and B found it. One that both found is listed once, with A's members."""
    in_a, in_b = ([(found, members) for found, members, gaps in side if gaps] for side in (sides.of_a, sides.of_b))
    for found, members, gaps in sides.of_a:
        if gaps:
            yield found, twin(found.measured.direction, members, in_b), gaps, members
    for found, members, gaps in sides.of_b:
        if gaps and not twin(found.measured.direction, members, in_a):
            yield None, found, gaps, members


def _on_shared_images(
    a: Contents, b: Contents, rows_a: np.ndarray, rows_b: np.ndarray, scores: tuple[Scores, Scores], coverage: Coverage
) -> _Sides:
    shared = b.records.take(rows_b)
    if shared.groups is None and a.records.groups is not None:
        shared = replace(shared, groups=codes(a.records.groups[rows_a]))
    before = a.records.confidence[rows_a]

    def placed(found: Slice, members: np.ndarray) -> _Placed:
        scores = before, shared.confidence, shared.confidence - before
        gap_a, gap_b, change = (shared.gap(each, members) for each in scores)
        size = int(members.sum())
        return found, members, Gaps(gap_a, gap_b, change, size) if gap_a and gap_b and change and size > 1 else None

    of_a, of_b = (
        [placed(found, run.records.mask(found)[rows]) for found in filter(has_clear_gap, run.audit.slices)]
        for run, rows in ((a, rows_a), (b, rows_b))
    )
    old, new = (
        {name: values[rows] for name, values in own.items()} for own, rows in zip(scores, (rows_a, rows_b), strict=True)
    )
    columns = {
        name: values[rows] for run, rows in ((a, rows_a), (b, rows_b)) for name, values in _columns(run, a, b).items()
    }
    missing, notes = coverage.of_shared(rows_a, rows_b, _columns(a, a, b))
    answers = None if a.records.predicted is None else a.records.predicted[rows_a]
    return _Sides(Paired(shared, old, new, answers), of_a, of_b, columns, missing, notes=notes)


def _columns(run: Contents, *compared: Contents) -> dict[str, np.ndarray]:
    """A run's known groups. Beside a private run, only those that a private scan has prepared and would show."""
    is_open = not any(each.audit.provenance.private for each in compared)
    is_shown = is_open or (run.audit.provenance.private and run.shared.audit.attributes)
    return known_columns(run.records, run.origin.attributes) if is_shown else {}


def _by_matching(a: Contents, b: Contents, scores: tuple[Scores, Scores], coverage: Coverage) -> _Sides:
    def placed(found: Slice, in_a: np.ndarray, in_b: np.ndarray) -> _Placed:
        gap_a, gap_b = _gap(a.records, in_a), _gap(b.records, in_b)
        sizes = int(in_a.sum()), int(in_b.sum())
        gaps = Gaps(gap_a, gap_b, _difference(gap_a, gap_b), sum(sizes), sizes) if gap_a and gap_b else None
        return found, np.r_[in_a, in_b], gaps

    of_a = [placed(found, own, other) for found, own, other in _matched(a, b)]
    of_b = [placed(found, other, own) for found, own, other in _matched(b, a)]
    notes = unfamiliar_note(a.records, b.records.embeddings, "B's images", "of A's")
    for name, other, side in (("A", "B", of_a), ("B", "A", of_b)):
        if lost := [found.id for found, _, gaps in side if not gaps]:
            notes.append(f"Not compared, as too few images of {other} can be matched: {', '.join(lost)} of {name}.")
    in_a, in_b = (_columns(run, a, b) for run in (a, b))
    columns = {name: np.r_[in_a[name], in_b[name]] for name in in_a if name in in_b}
    missing, more = coverage.of_others([(found, members) for found, members, _ in of_a])
    sizes = len(a.records.first_rows), len(b.records.first_rows)
    return _Sides(Unpaired(a.records, b.records, *scores), of_a, of_b, columns, missing, sizes, notes + more)


def _matched(run: Contents, other: Contents) -> Iterator[tuple[Slice, np.ndarray, np.ndarray]]:
    """Each slice, with masks of the rows that its rule picks in its own run and in the other.

    A rule is imperfect, and narrows a gap. Taking the true members on one side would show that as a change.
    """
    theirs = other.records
    images = Images(theirs.embeddings, theirs.measures, theirs.patches)
    columns = known_columns(theirs, other.origin.attributes)
    locator = SliceLocator(run, images, lambda label: (theirs.labels == label).astype(int), columns)
    for found in filter(has_clear_gap, run.audit.slices):
        located = locator.locate(found)
        yield (
            found,
            np.isin(np.arange(len(run.records)), located.held_out),
            np.isin(np.arange(len(theirs)), located.rows),
        )


def _gap(records: Records, members: np.ndarray) -> Estimate | None:
    return records.gap(records.confidence, members) if members.sum() >= MIN_SIZE else None


def _difference(a: Estimate, b: Estimate) -> Estimate:
    """`b` less `a`, which are independent, with Welch's degrees of freedom."""
    variance = a.error**2 + b.error**2
    freedom = variance**2 / (a.error**4 / a.freedom + b.error**4 / b.freedom) if variance else 1.0
    return Estimate(b.value - a.value, float(np.sqrt(variance)), freedom)
