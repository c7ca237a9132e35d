"""The HTML report: one offline file, of bounded size whatever the pool's."""

import itertools
from collections import defaultdict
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
from biaslens.reports import accounts, advice, findings, formatting, sections, tables, wording
from biaslens.reports.outline import outline
from biaslens.reports.pictures import SLICES_IN_FULL, Pictures, error_rows, shown_members, shown_parts

_MOST_ROWS = 300
_CAUSES_IN_FULL = 24
_MAP_POINTS = 1500
_MAP_SLICES = 4
_TRIALS_PICTURED = 24

_ids: ContextVar[Iterator[int]] = ContextVar("ids")  # of the elements in the page that is being rendered


def render_study(title: str, blocks: formatting.Blocks, **plotted: Any) -> str:
    return render("study.html", title=title, blocks=blocks, **plotted)


def render_html(contents: Contents) -> str:
    """The report has no script, and its pictures are inside it."""
    audit = contents.audit
    records = contents.records
    words = wording.Wording(audit)
    in_full = words.top_level[:SLICES_IN_FULL]
    opened = shown_parts(words)
    told = {found.id for found in [*in_full, *opened]}
    ends = [abs(end) for found in in_full for end in found.ci]
    trials = itertools.count()
    pictured = [cause for cause in words.causes if cause.examples]
    pictures = Pictures(contents)
    holding = _slices_by_image(in_full)
    return render(
        "report.html",
        audit=audit,
        words=words,
        outline=outline(words, "report"),
        mistakes=[pictures.of_row(row) for row in error_rows(audit, records)],
        slices_of=lambda error: [each for each in holding[error.file] if each.label in (None, error.label)],
        may_picture=lambda: next(trials) < _TRIALS_PICTURED,
        in_full=in_full,
        opened=opened,
        further=[each for each in words.ranked if each.id not in told],
        pictured=sorted(pictured, key=lambda cause: cause.verdict != "confirmed")[:_CAUSES_IN_FULL],
        reach=float(np.ceil(max(ends, default=1) * 10) / 10),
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
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    modules = {
        each.__name__.rpartition(".")[2]: each for each in (accounts, advice, findings, sections, tables, wording)
    }
    environment.globals.update(
        modules, w=formatting, most_rows=_MOST_ROWS, shown=shown_members, next_id=lambda: next(_ids.get())
    )
    environment.tests["instance_of"] = isinstance
    return environment


def _slices_by_image(slices: list[Slice]) -> dict[str, list[Slice]]:
    holding = defaultdict(list)
    for found in slices:
        for name in found.members:
            holding[name].append(found)
    return holding


def _map(marked: list[Slice], records: Records) -> dict[str, Any] | None:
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
