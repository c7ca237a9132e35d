"""An image, a slice, a cause or a class as JSON. Figures are written out here, so that the page only places them."""

import numpy as np

from biaslens.app.web.responses import Json
from biaslens.app.web.snapshot import Snapshot
from biaslens.core.results import Cause, ClassSummary, Slice
from biaslens.core.store import thumbnail_key
from biaslens.reports import accounts, classes, findings, remarks, scope
from biaslens.reports.formatting import (
    change_if_any,
    count,
    gap_of,
    level,
    p_value,
    rate_if_any,
    share,
    shift,
    size_of,
)


def picture(snapshot: Snapshot, row: int) -> Json:
    """An image without what the model makes of it."""
    stored = thumbnail_key(row)
    return {
        "id": int(row),
        "name": str(snapshot.contents.records.names[row]),
        "stored": stored if stored in snapshot.contents.pictures else None,
    }


def tile(snapshot: Snapshot, row: int) -> Json:
    records, words = snapshot.contents.records, snapshot.words
    return picture(snapshot, row) | {
        "confidence": float(records.confidence[row]),
        "label": words.label(str(records.labels[row])),
        "predicted": None if records.predicted is None else words.label(str(records.predicted[row])),
        "right": None if records.correct is None else bool(records.correct[row]),
    }


def tiles(snapshot: Snapshot, rows: np.ndarray) -> list[Json]:
    return [tile(snapshot, row) for row in rows]


def top_predictions(snapshot: Snapshot, row: int) -> list[Json]:
    records = snapshot.contents.records
    if records.top_classes is None or records.top_probabilities is None:
        return []
    names = [name.decode() for name in records.top_classes[row]]
    return [
        {"name": snapshot.words.label(name), "probability": float(value), "own": bool(name == records.labels[row])}
        for name, value in zip(names, records.top_probabilities[row], strict=True)
    ]


def options(names: dict[str, str]) -> list[Json]:
    return [{"value": value, "name": name} for value, name in names.items()]


def class_link(snapshot: Snapshot, label: str | None) -> Json:
    return {"value": label, "name": snapshot.words.label(label)}


def slice_link(snapshot: Snapshot, found: Slice) -> Json:
    return {"id": found.id, "name": snapshot.words.name(found), "list": snapshot.list_of.get(found.id)}


def slice_summary(snapshot: Snapshot, found: Slice) -> Json:
    """The name, tags and main figures of a slice, or of a query's matches."""
    words = snapshot.words
    verdicts = [] if found.verdict == "untested" else [f"cause {accounts.verdict(found, words.confirmed(found))}"]
    facts = {
        "Gap in confidence": gap_of(found),
        "Images": _size(found),
        "Accuracy": rate_if_any(found.accuracy, found.accuracy_ci),
        f"Accuracy on the other {found.rest_size:,}": (
            "" if found.no_gap_because else rate_if_any(found.rest_accuracy, found.rest_accuracy_ci)
        ),
    }
    return slice_link(snapshot, found) | {
        "label": class_link(snapshot, found.label),
        "gap": found.ci and [found.ci[0], found.gap, found.ci[1]],
        "place": remarks.place(words, found),
        "tags": [*remarks.tags(found), *verdicts],
        "facts": _stated(facts),
    }


def slice_details(snapshot: Snapshot, found: Slice) -> Json:
    """A slice's summary, with its remarks and the `further` figures that come after its `facts`."""
    words = snapshot.words
    p_title = "p, not corrected for the search" if found.source == "query" else "Adjusted p"
    further = {
        p_title: "" if found.no_gap_because else p_value(found.p_value),
        "Observations": f"{found.observations:,}" if 0 < found.observations < found.size else "",
        scope.stability(words.audit): share(found.stability) if found.stability else "",
        "Mistaken for": findings.mistaken_for(words, found),
    }
    details = {"further": _stated(further), "given_name": found.names[0], "remarks": remarks.on_slice(words, found)}
    return slice_summary(snapshot, found) | details


def cause(tested: Cause) -> Json:
    facts = {
        "Effect": change_if_any(tested.effect, tested.ci),
        "Share of the gap": accounts.share(tested),
        "Pairs": f"{tested.pairs:,}" if tested.pairs else "",
        "Failed a check": accounts.dropped(tested),
        "On the slice's images": shift(tested.on_members) if tested.on_members else "",
        "On the others": shift(tested.on_others) if tested.on_others else "",
    }
    return {
        "name": accounts.name(tested),
        "verdict": tested.verdict,
        "reason": tested.reason,
        "facts": _stated(facts),
        "regions": [{"name": place.file, "stored": place.picture} for place in tested.regions],
        "pairs": [
            [
                {"side": "control", "name": pair.file, "stored": pair.before, "confidence": pair.confidence_before},
                {"side": "edit", "name": pair.file, "stored": pair.after, "confidence": pair.confidence_after},
            ]
            for pair in tested.examples
        ],
    }


def class_summary(snapshot: Snapshot, summary: ClassSummary) -> Json:
    facts = {
        "Images": f"{summary.size:,}",
        "Accuracy": rate_if_any(summary.accuracy, summary.accuracy_ci),
        "Mean confidence": level(summary.confidence, summary.confidence_ci),
        "Mistaken for": "" if snapshot.words.multi_label else classes.answers(snapshot.words, summary),
    }
    slices = [found for found in snapshot.contents.audit.slices if found.label == summary.label]
    return class_link(snapshot, summary.label) | {
        "facts": _stated(facts),
        "slices": [slice_link(snapshot, found) for found in slices],
    }


def _size(found: Slice) -> str:
    if found.size_ci:
        return f"{size_of(found)}, {len(found.members):,} embedded"
    independent = f" ({count(found.observations, 'observation')})" if 0 < found.observations < found.size else ""
    return f"{found.size:,}{independent}"


def _stated(facts: dict[str, str]) -> list[tuple[str, str]]:
    """The titles and texts of the facts that have a text."""
    return [(title, text) for title, text in facts.items() if text]
