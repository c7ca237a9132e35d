"""What each view of the page shows, as JSON."""

from collections import Counter

import numpy as np

from biaslens.app.web import items
from biaslens.app.web.gallery import gallery
from biaslens.app.web.live_run import NO_ENCODER, LiveRun
from biaslens.app.web.parameters import Parameters, one_of, page_of
from biaslens.app.web.responses import Json, NotFound
from biaslens.app.web.snapshot import Snapshot
from biaslens.core.results import ClassSummary, Slice
from biaslens.core.review import has_clear_gap
from biaslens.core.stats import figure
from biaslens.core.vectors import strided
from biaslens.reports import accounts, advice, findings, scope, sections
from biaslens.reports.classes import matrix
from biaslens.reports.formatting import count, share
from biaslens.reports.opening import first_findings, opening
from biaslens.reports.outline import FIRST_SCREEN
from biaslens.reports.pictures import MEMBERS_SHOWN, shown_members

_CARDS_A_PAGE = 12
_CONFUSIONS = 6
_CLASS_ORDERS = {"weakest": "Weakest first", "largest": "Largest first", "name": "By name"}


def overview(run: LiveRun, parameters: Parameters) -> Json:
    """What all views share. An open page asks for it every few seconds."""
    snapshot = run.snapshot()
    facts = snapshot.contents.audit.provenance
    return {
        "revision": snapshot.revision,
        "name": run.path.absolute().name if run.path else facts.model,
        "task": facts.task,
        "predictions": snapshot.contents.records.predicted is not None,
        "no_search_because": None if facts.encoder else NO_ENCODER,
        "caveat": snapshot.contents.audit.caveat,
        "problems": run.problems(),
        "pictures": run.pictures.available,
    }


def slices(run: LiveRun, parameters: Parameters) -> Json:
    snapshot = run.snapshot()
    words, records = snapshot.words, snapshot.contents.records
    listed = one_of(parameters, "list", list(snapshot.lists))
    label = run.index.label(parameters)
    lists = {name: [each for each in own if label in (None, each.label)] for name, own in snapshot.lists.items()}
    families = snapshot.families(lists[listed])
    page = page_of(parameters, len(families), _CARDS_A_PAGE)
    by_class = Counter(found.label for found in snapshot.lists[listed])

    def card(found: Slice) -> Json:
        rows = records.rows(shown_members(found.members), found.label)
        told = {"finding": findings.finding(words, found).outcome, "members": items.tiles(snapshot, rows)}
        return items.slice_summary(snapshot, found) | told

    return {
        **_opening(snapshot),
        "summary": scope.pool(words) + ("" if words.discovered else f" {scope.detectable_gaps(words.audit)}"),
        "cautions": scope.cautions(words),
        "method": f"{scope.gap_method(words.audit)} {scope.ASSOCIATION}",
        "lists": {name: len(own) for name, own in lists.items()},
        "labels": [
            items.class_link(snapshot, each) | {"count": by_class[each]}
            for each in sorted(filter(None, {*by_class, label}), key=words.label)
        ],
        "families": [list(map(card, family)) for family in families[page.part]],
        **page.fields,
    }


def _opening(snapshot: Snapshot) -> Json:
    words = snapshot.words
    first = opening(words)
    return vars(first) | {
        "worst": [vars(each) | {"lead": each.lead} for each in first.worst],
        "remedies": advice.recommendations(words, first_findings(words, FIRST_SCREEN)),
    }


def one_slice(run: LiveRun, parameters: Parameters) -> Json:
    snapshot = run.snapshot()
    words = snapshot.words
    found = snapshot.slice(parameters.get("id", ""))
    parent, told = words.parent(found), findings.finding(words, found)
    causes = words.tested(found)
    ranking = "Best match first" if found.source == "query" else "Most typical first"
    return gallery(run, snapshot, snapshot.rows(found), parameters, ranking=ranking) | {
        "summary": f"{told.lead} {told.cause} {told.cause_figures}".strip(),
        "slice": items.slice_details(snapshot, found),
        "parent": items.slice_link(snapshot, snapshot.slice(parent)) if parent else None,
        "parts": [items.slice_link(snapshot, each) for each in words.parts(found)],
        "contrast": items.tiles(snapshot, snapshot.contents.records.rows(found.contrast, found.label)),
        "testable": snapshot.list_of[found.id] == "main" and has_clear_gap(found),
        "causes": list(map(items.cause, causes)),
        "method": accounts.EFFECT if causes else scope.ASSOCIATION,
    }


def classes(run: LiveRun, parameters: Parameters) -> Json:
    snapshot = run.snapshot()
    title = snapshot.words.label
    order = one_of(parameters, "order", list(_CLASS_ORDERS))
    wanted = parameters.get("name", "").strip().casefold()
    found = [
        each
        for each in snapshot.contents.audit.classes
        if wanted in each.label.casefold() or wanted in title(each.label).casefold()
    ]
    found.sort(key=lambda each: title(each.label).casefold())
    if order == "weakest":
        found.sort(key=lambda each: (each.accuracy or 0, each.confidence))
    elif order == "largest":
        found.sort(key=lambda each: -each.size)
    page = page_of(parameters, len(found), _CARDS_A_PAGE)

    def card(summary: ClassSummary) -> Json:
        rows = strided(run.index.ordered(run.index.of_class(summary.label), "highest"), MEMBERS_SHOWN)
        return items.class_summary(snapshot, summary) | {"members": items.tiles(snapshot, rows)}

    return {
        "summary": scope.pool(snapshot.words),
        "classes": list(map(card, found[page.part])),
        "orders": items.options(_CLASS_ORDERS),
        **page.fields,
    }


def images(run: LiveRun, parameters: Parameters) -> Json:
    """The whole pool, or one class."""
    snapshot = run.snapshot()
    label = run.index.label(parameters)
    summary = next((each for each in snapshot.contents.audit.classes if each.label == label), None)
    return gallery(run, snapshot, np.arange(len(run.index.records)), parameters) | {
        "summary": scope.pool(snapshot.words),
        "class": summary and items.class_summary(snapshot, summary),
    }


def errors(run: LiveRun, parameters: Parameters) -> Json:
    snapshot = run.snapshot()
    records = run.index.records
    if records.correct is None:
        raise NotFound("This run has no predictions to compare with labels, so its errors are unknown.")
    rows = np.flatnonzero(~records.correct)
    chosen: dict[str, str] = {name: parameters[name] for name in ("label", "predicted") if name in parameters}
    confusions = run.index.confusions(run.index.select(rows, chosen).rows, _CONFUSIONS)
    shown = gallery(run, snapshot, rows, parameters, filters=("label", "predicted"))
    table = matrix(snapshot.words)
    return shown | {
        "members": [
            each | {"slices": [found.id for found in snapshot.slices_with_error(each["id"])]}
            for each in shown["members"]
        ],
        "matrix": table and vars(table),
        "summary": sections.error_count(snapshot.words),
        "confusions": [_confusion(run, snapshot, *pair) for pair in confusions],
    }


def one_image(run: LiveRun, parameters: Parameters) -> Json:
    snapshot = run.snapshot()
    row = run.index.row(parameters.get("id", ""))
    rows = run.index.of_image(row)
    return items.tile(snapshot, row) | {
        "top": items.top_predictions(snapshot, row),
        "other_labels": items.tiles(snapshot, run.index.ordered(rows[rows != row], "lowest")),
        "slices": [items.slice_link(snapshot, found) for found in snapshot.slices_with(rows)],
    }


def _confusion(run: LiveRun, snapshot: Snapshot, label: str, predicted: str) -> Json:
    records = run.index.records
    rows = records.in_pool(run.index.of_class(label))
    about = "" if records.weights is None else "about "
    mistaken = np.asarray(records.predicted)[rows] == predicted
    return {
        "label": items.class_link(snapshot, label),
        "predicted": items.class_link(snapshot, predicted),
        "share": f"{about}{count(int(mistaken.sum()), 'image')}: {share(figure(mistaken, records.units[rows]))}",
    }
