"""What the page shows of a query's matches, as JSON."""

import numpy as np

from biaslens.app.web import items
from biaslens.app.web.gallery import gallery
from biaslens.app.web.live_run import LiveRun
from biaslens.app.web.parameters import Parameters
from biaslens.app.web.responses import Json
from biaslens.app.web.snapshot import Snapshot
from biaslens.core.results import Slice
from biaslens.reports import findings, remarks, wording
from biaslens.reports.formatting import about, count, gap_of

_NO_GAP = {"whole class": "all or most of the class", "too few": "too few to test", "unclear": "not told from the rest"}


def search(run: LiveRun, parameters: Parameters) -> Json:
    """A query's answer. Its class is no filter of the matches, but part of the query: the test is made within it."""
    # Marks were made on one answer, which a later one must not replace.
    is_marked = any(run.marks(parameters)) or "id" in parameters
    if run.is_judged(parameters) and not is_marked:
        parameters = parameters | {"judged": "1"}
    result = run.search(parameters)
    is_judged = any(each.judged for each in result.slices)
    snapshot = run.snapshot()
    found = result.slices[0] if result.slices else None
    rows = run.index.records.members(found) if found else np.zeros(0, int)
    shown = gallery(run, snapshot, rows, parameters, filters=("outcome", "predicted"), ranking="Best match first")
    label = run.index.label(parameters)
    # A multi-label run has no result across classes, so one of them is always chosen.
    one_class = snapshot.words.multi_label
    if one_class and found:
        label = found.label
    # Whether a search in one class would match the same images. An example and the judge both look anew within it.
    same_matches = (one_class or "like" not in parameters) and not is_judged and not is_marked
    others = sorted(result.slices[1:], key=lambda each: -each.size)
    everywhere = run.search(parameters | {"label": "", "judged": ""}).slices if same_matches or not found else []
    sizes = {label: size for each in everywhere for label, size in each.by_class.items()} if same_matches else None
    words = snapshot.words
    nothing = wording.nothing_matches(
        result.query, label and words.label(label), words.classes_with(everywhere, label) if label else []
    )
    return shown | {
        "query": result.query,
        "example": items.tile(snapshot, run.index.row(parameters["like"])) if "like" in parameters else None,
        "summary": findings.answer(words, found) if found else nothing,
        "slice": items.slice_details(snapshot, found) if found else None,
        "by_class": [_in_class(snapshot, each) for each in others],
        "classes": {
            "options": _class_options(snapshot, sizes, label),
            "chosen": label,
            "required": one_class,
            "same_matches": same_matches,
        },
        "method": wording.QUERY,
        "judged": parameters.get("judged", ""),
        "can_be_judged": result.can_be_judged and run.pictures.available,
        "marked": is_marked,
        "looked_at": remarks.on_matching(found) if found and (is_judged or found.correction) else None,
    }


def _class_options(snapshot: Snapshot, sizes: dict[str, int] | None, chosen: str | None) -> list[Json]:
    """The classes with matches, or all if their `sizes` are unknown."""
    labels = sorted(snapshot.contents.records.class_labels, key=lambda each: snapshot.words.label(each).casefold())
    if sizes is None:
        return [items.class_link(snapshot, each) for each in labels]
    return [
        items.class_link(snapshot, each) | {"count": sizes.get(each, 0)}
        for each in labels
        if each in sizes or each == chosen
    ]


def _in_class(snapshot: Snapshot, found: Slice) -> Json:
    gap = _NO_GAP[found.no_gap_because] if found.no_gap_because else f"a gap of {gap_of(found)}"
    return items.class_link(snapshot, found.label) | {"figures": f"{about(found)}{count(found.size, 'image')}: {gap}"}
