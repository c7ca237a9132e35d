"""An image, a slice, a cause or a class as JSON. Figures are written out here, so that the page only places them."""

import numpy as np

from biaslens.app.web.responses import Json
from biaslens.app.web.snapshot import Snapshot
from biaslens.core.results import Cause, ClassSummary, Slice
from biaslens.core.store import thumbnail_key
from biaslens.reports import accounts, classes, findings
from biaslens.reports.formatting import change, count, level, p_value, rate, share, shift, size_of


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


def class_link(snapshot: Snapshot, label: str | None) -> Json:
    return {"value": label, "name": snapshot.words.label(label)}


def slice_link(snapshot: Snapshot, found: Slice) -> Json:
    return {"id": found.id, "name": snapshot.words.name(found), "list": snapshot.list_of.get(found.id)}


def slice_summary(snapshot: Snapshot, found: Slice) -> Json:
    """Of a slice of the run, or of a query's matches."""
    words = snapshot.words
    verdicts = [] if found.verdict == "untested" else [f"cause {words.verdict(found)}"]
    facts = [] if found.no_gap_because else [("Gap in confidence", change(found.measured.gap, found.measured.ci))]
    facts.append(("Images", _size(found)))
    return slice_link(snapshot, found) | {
        "label": class_link(snapshot, found.label),
        "gap": None if found.no_gap_because else [found.measured.ci[0], found.gap, found.measured.ci[1]],
        "place": words.place(found),
        "tags": [*words.tags(found), *verdicts],
        "facts": [*facts, *_accuracies(found)],
    }


def slice_details(snapshot: Snapshot, found: Slice) -> Json:
    """`facts` are the main figures, and `further` those in second place."""
    words = snapshot.words
    facts = []
    if not found.no_gap_because:
        facts.append(
            ("p, not corrected for the search" if found.source == "query" else "Adjusted p", p_value(found.p_value))
        )
    if 0 < found.observations < found.size:
        facts.append(("Observations", f"{found.observations:,}"))
    if found.stability:
        facts.append((words.stability, share(found.stability)))
    if found.mistaken_for:
        facts.append(("Mistaken for", findings.mistaken_for(words, found)))
    details = {"further": facts, "given_name": found.names[0], "remarks": words.remarks(found)}
    return slice_summary(snapshot, found) | details


def cause(tested: Cause) -> Json:
    facts = {
        "Effect": "" if tested.effect is None else change(tested.effect, tested.ci),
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
        "facts": [(title, text) for title, text in facts.items() if text],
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
    facts = {"Images": f"{summary.size:,}"}
    if summary.accuracy is not None:
        facts["Accuracy"] = rate(summary.accuracy, summary.accuracy_ci)
    facts["Mean confidence"] = level(summary.confidence, summary.confidence_ci)
    if summary.mistaken_for and not snapshot.words.multi_label:
        facts["Mistaken for"] = classes.answers(snapshot.words, summary.mistaken_for, classes.errors(summary))
    slices = [found for found in snapshot.contents.audit.slices if found.label == summary.label]
    return class_link(snapshot, summary.label) | {
        "facts": list(facts.items()),
        "slices": [slice_link(snapshot, found) for found in slices],
    }


def _size(found: Slice) -> str:
    if found.size_ci:
        return f"{size_of(found)}, {len(found.members):,} embedded"
    independent = f" ({count(found.observations, 'observation')})" if 0 < found.observations < found.size else ""
    return f"{found.size:,}{independent}"


def _accuracies(found: Slice) -> list[tuple[str, str]]:
    facts = []
    if found.accuracy is not None:
        facts.append(("Accuracy", rate(found.accuracy, found.accuracy_ci)))
    if found.rest_accuracy is not None and not found.no_gap_because:
        facts.append((f"Accuracy on the other {found.rest_size:,}", rate(found.rest_accuracy, found.rest_accuracy_ci)))
    return facts
