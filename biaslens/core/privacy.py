"""What may leave a private run: no picture, file name or group id, and no figure about a small group."""

import re
from dataclasses import replace
from pathlib import PurePath

from biaslens.core.explanation import Explanations, Part
from biaslens.core.investigation import Investigation
from biaslens.core.results import Audit, ErrorRates, Skipped, Slice
from biaslens.core.types import Figure

_FILE = re.compile(r"\S*[/\\]\S*|\S+\.(?:csv|tsv|jsonl?|ndjson|parquet|xlsx|npz|txt)\b")
_HIDDEN = "(a file)"


def shareable(audit: Audit) -> Audit:
    """The audit itself, unless it is private."""
    if (least := audit.provenance.min_group) is None:
        return audit
    small = {each.label for each in audit.classes if each.size < least}
    slices, minor, dismissed = (
        shareable_slices(each, least) for each in (audit.slices, audit.minor_slices, audit.dismissed_slices)
    )
    shown = {found.id for found in slices + minor + dismissed}
    groups = [each for each in audit.attributes if each.size >= least and each.label not in small]
    note = f"This run is private: pictures, file names and groups of under {least} images are left out."
    kept = {(each.column, each.value) for each in groups} | {(None, None)}
    return replace(
        audit,
        classes=[each for each in audit.classes if each.label not in small],
        slices=slices,
        minor_slices=minor,
        dismissed_slices=dismissed,
        reviews=[each for each in audit.reviews if each.slice_id in shown],
        attributes=groups,
        rates=[_rates(each, least) for each in audit.rates if (each.column, each.value) in kept],
        suppressed_slices=len(audit.slices) - len(slices),
        error_rate=None if small else audit.error_rate,
        errors=[],
        titles={label: title for label, title in audit.titles.items() if label not in small},
        causes=[
            replace(cause, examples=[], regions=[])
            for cause in audit.causes
            if shown.issuperset(cause.slice_ids) and cause.label not in small
        ],
        investigations=[_investigation(each) for each in audit.investigations if each.label not in small],
        explanations=_explanations(audit.explanations, least, shown),
        skipped=[Skipped(file="", reason="unreadable") for _ in audit.skipped],
        provenance=replace(
            audit.provenance,
            model=_FILE.sub(_HIDDEN, PurePath(audit.provenance.model).name),
            options={name: value for name, value in audit.provenance.options.items() if not _FILE.search(str(value))},
        ),
        notes=[*(_FILE.sub(_HIDDEN, each) for each in audit.notes), note],
    )


def shareable_slices(slices: list[Slice], least: int | None) -> list[Slice]:
    if least is None:
        return slices
    return [
        replace(
            found,
            members=[],
            contrast=[],
            suspects=[],
            by_class={},
            name_share=None,
            rest_name_share=None,
            matched=None,  # the members that it leaves out can be few
            other_side=None,  # with the slice, it would give away the few images that are in neither
            mistaken_for={name: count for name, count in found.mistaken_for.items() if count >= least},
            columns=[each for each in found.columns if each.inside.value * each.inside.count >= least],
        )
        for found in slices
        if min(found.size, found.rest_size) >= least
    ]


def _large(figure: Figure | None, least: int) -> Figure | None:
    return figure if figure and figure.count >= least else None


def _rates(rates: ErrorRates, least: int) -> ErrorRates:
    missed = _large(rates.false_negative_rate, least)
    raised = _large(rates.false_positive_rate, least)
    area = rates.auroc if missed and raised else None
    return replace(rates, false_negative_rate=missed, false_positive_rate=raised, auroc=area)


def _investigation(investigation: Investigation) -> Investigation:
    rounds = [replace(each, trials=[replace(t, shots=[]) for t in each.trials]) for each in investigation.rounds]
    return replace(investigation, rounds=rounds)


def _explanations(explained: Explanations, least: int, shown: set[str]) -> Explanations:
    def parts(found: list[Part]) -> list[Part]:
        large = [each for each in found if all(_large(r.flip_rate, least) for r in each.interventions.values())]
        return [each for each in large if each.slice_id is None or each.slice_id in shown]

    if not explained:
        return explained
    groups = explained.get("groups")
    # Without its worst group, the table would tell a better story than the true one.
    if groups and groups.worst in (cells := [cell for cell in groups.cells if cell.accuracy.count >= least]):
        whole = cells == groups.cells
        groups = replace(
            groups,
            cells=cells,
            majority=groups.majority if whole else None,
            conflict=groups.conflict if whole else None,
        )
    else:
        groups = None
    return explained | {
        "slices": parts(explained.get("slices", [])),
        "by_group": parts(explained.get("by_group", [])),
        "groups": groups,
        "overlays": [],
        "examples": {},
    }
