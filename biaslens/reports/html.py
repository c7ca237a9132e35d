"""The HTML report: one offline file, of bounded size whatever the pool's."""

import itertools
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from biaslens.core.console import printable
from biaslens.core.records import Records
from biaslens.core.results import Slice
from biaslens.core.store import Contents
from biaslens.reports import accounts, advice, classes, findings, formatting, remarks, scope, sections, tables
from biaslens.reports.opening import first_findings, left_out, opening
from biaslens.reports.outline import FIRST_SCREEN, report_sections
from biaslens.reports.pictures import Pictures, error_rows, shown_members, shown_parts, slices_in_full
from biaslens.reports.readers import for_readers
from biaslens.reports.wording import Wording

_MOST_ROWS = 300
_CAUSES_IN_FULL = 12
_CAUSES_PICTURED = 60  # the others of these have one pair each
_PARTS_PLOTTED = 4
_MAP_POINTS = 1500
_MAP_SLICES = 4
_TRIALS_PICTURED = 24

_ids: ContextVar[Iterator[int]] = ContextVar("ids")  # of the elements in the page that is being rendered


def render_study(title: str, blocks: formatting.Blocks, **plotted: Any) -> str:
    return render("study.html", title=title, blocks=blocks, **plotted)


def render_html(contents: Contents, page: str | None = None) -> str:
    """The report, without scripts and with its pictures inside it. `page` is the address of a page that serves it."""
    audit = for_readers(contents.audit)
    records = contents.records
    words = Wording(audit)
    in_full = slices_in_full(words)
    told = {found.id for found in [*in_full, *shown_parts(words)]}
    plotted = [each for found in in_full for each in [found, *words.parts(found)[:_PARTS_PLOTTED]] if each.id in told]
    ends = [abs(end) for found in plotted for end in found.measured.ci]
    trials = itertools.count()
    pictured = sorted((each for each in words.causes if each.examples), key=lambda each: each.verdict != "confirmed")
    anchors = {id(cause): f"pairs-{number}" for number, cause in enumerate(pictured[:_CAUSES_PICTURED], 1)}
    pictures = Pictures(contents)
    first = first_findings(words, FIRST_SCREEN)
    return render(
        "report.html",
        audit=audit,
        words=words,
        page=page,
        opening=opening(words),
        first=first,
        left_out=left_out(words, first),
        remedies=advice.recommendations(words, first),
        outline=report_sections(words),
        mistakes=[pictures.of_row(row) for row in error_rows(audit, records)],
        may_picture=lambda: next(trials) < _TRIALS_PICTURED,
        in_full=in_full,
        told_ids=told,
        plotted=plotted,
        further=[each for each in words.depth_first if each.id not in told],
        pictured=pictured[:_CAUSES_PICTURED],
        causes_in_full=_CAUSES_IN_FULL,
        anchor=lambda cause: anchors.get(id(cause)),
        axis_limit=float(np.ceil(max(ends, default=1) * 10) / 10),
        pictures=pictures,
        source=pictures.source,
        projection=None if words.private else _map(in_full[:_MAP_SLICES], records),
    )


def render(template: str, **values: Any) -> str:
    _ids.set(itertools.count(1))
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("biaslens.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) in (str, formatting.Linked) else value,
    )
    for module in (accounts, classes, findings, remarks, scope, sections, tables):
        environment.globals[module.__name__.rpartition(".")[2]] = module
    environment.globals.update(
        w=formatting, most_rows=_MOST_ROWS, shown=shown_members, next_id=lambda: next(_ids.get())
    )
    environment.tests["instance_of"] = isinstance
    return environment


def _map(marked: list[Slice], records: Records) -> dict[str, Any] | None:
    """The points of the pool's map, each with its shade and its marked slice. None if the run has no positions."""
    if records.positions is None or not records.positions.any():
        return None
    marks = np.full(len(records), -1)
    for index, found in reversed(list(enumerate(marked))):
        marks[records.members(found)] = index
    # Some members of each marked slice are always drawn, however rare it is.
    typical = [records.rows(found.members[:30], found.label) for found in marked]
    rows = np.unique(np.concatenate([np.linspace(0, len(records) - 1, _MAP_POINTS).astype(int), *typical]))
    rows = rows[np.lexsort((-records.confidence[rows], marks[rows] >= 0))]
    shades = np.minimum(records.confidence[rows] * 5, 4).astype(int)
    x, y = (records.positions[rows] * [600, 340] + 20).round().astype(int).T
    return {"slices": marked, "points": list(zip(x, y, shades, marks[rows], strict=True))}
