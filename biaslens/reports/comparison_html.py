"""A comparison of two runs as one offline page, with the pictures that the new model fixed and broke."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from biaslens.core.outputs import Kind, starting_with
from biaslens.discover.compare.gate import WHOLE
from biaslens.discover.compare.results import Check, Comparison, Flip, Flips, SliceChange
from biaslens.reports import comparison as told
from biaslens.reports.formatting import percent
from biaslens.reports.html import render
from biaslens.reports.pictures import data_address

COMPARISON = Kind(
    "an earlier comparison", starting_with(r"\s*<!doctype html>.{,100000}?<strong>biaslens</strong> · comparison of ")
)
_PICTURED = 16  # classes, and slices


@dataclass(frozen=True)
class _Group:
    title: str
    tag: str
    figures: str
    flips: Flips


def render_comparison(comparison: Comparison, models: tuple[str, str], picture: Callable[[str], bytes | None]) -> str:
    """The page. `picture` gives the JPEG of an image of B's, if it can be had."""

    def of_check(check: Check) -> _Group | None:
        name = told.label(comparison, check.label) if check.name == WHOLE else told.title(comparison, check)
        return _group(name, told.result(check.worse_in), check)

    def of_slice(change: SliceChange) -> _Group | None:
        ids = ", ".join(f"{run}:{each}" for run, each in (("A", change.id_a), ("B", change.id_b)) if each)
        return _group(f"{told.label(comparison, change.label)}: {change.name} ({ids})", change.status, change)

    def source(flip: Flip) -> str | None:
        jpeg = picture(flip.file)
        return data_address(jpeg) if jpeg else None

    wholes = [each for each in comparison.checks if each.name == WHOLE]
    own = [each for each in comparison.checks if (each.slice_id or "").startswith("c")]
    return render(
        "comparison.html",
        comparison=comparison,
        models=models,
        told=told,
        source=source,
        by_class=_most_changed(list(map(of_check, [each for each in wholes if each.label] or wholes))),
        by_slice=_most_changed([*map(of_slice, comparison.slices), *map(of_check, own)]),
    )


def _group(title: str, tag: str, compared: Check | SliceChange) -> _Group | None:
    if not (flips := compared.flips) or not (flips.fixed_examples or flips.broken_examples):
        return None
    accuracy = f"{percent(compared.accuracy_a)} in A, and {percent(compared.accuracy_b)} in B"
    return _Group(title, tag, f"Of {compared.size:,}, right on {accuracy}.", flips)


def _most_changed(groups: Sequence[_Group | None]) -> list[_Group]:
    """The groups with the largest net change, the worst first."""
    largest = sorted(filter(None, groups), key=lambda each: -abs(each.flips.fixed - each.flips.broken))[:_PICTURED]
    return sorted(largest, key=lambda each: each.flips.fixed - each.flips.broken)
