"""The HTML report: one offline file, of bounded size whatever the pool's."""

import base64
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from biaslens.core.console import printable
from biaslens.core.records import Records
from biaslens.core.results import Audit
from biaslens.core.store import Contents, thumbnail_key
from biaslens.reports import accounts, formatting, sections, tables, wording
from biaslens.reports.outline import outline

SLICES_IN_FULL = 24
MEMBERS_SHOWN = 8

_MOST_ROWS = 300
_CAUSES_IN_FULL = 24
_MAP_POINTS = 1500
_MAP_SLICES = 4
_ERRORS_SHOWN = 24
_TRIALS_PICTURED = 24


@dataclass(frozen=True)
class Thumbnail:
    name: str
    confidence: float
    source: str | None


def shown_rows(audit: Audit, records: Records) -> np.ndarray:
    """The records of which the report needs thumbnails."""
    slices = [
        records.rows(shown_members(each.members) + each.contrast, each.label) for each in audit.slices[:SLICES_IN_FULL]
    ]
    return np.concatenate([*slices, records.rows([each.file for each in audit.errors[:_ERRORS_SHOWN]])])


def render_study(title: str, blocks: formatting.Blocks, **plotted: Any) -> str:
    return _render("study.html", title=title, blocks=blocks, **plotted)


def render_html(contents: Contents) -> str:
    """The report has no script, and its pictures are inside it."""
    audit = contents.audit
    records = contents.records

    def source(key: str) -> str | None:
        data = contents.pictures.get(key)
        return f"data:image/jpeg;base64,{base64.b64encode(data).decode()}" if data else None

    def pictures(names: list[str], label: str | None) -> list[Thumbnail]:
        rows = records.rows(names, label)
        return [
            Thumbnail(name, records.confidence[row], source(thumbnail_key(row)))
            for name, row in zip(names, rows, strict=True)
        ]

    ends = [abs(end) for found in audit.slices[:SLICES_IN_FULL] for end in found.ci]
    words = wording.Wording(audit)
    trials = itertools.count()
    pictured = [cause for cause in words.causes if cause.examples]
    errors = audit.errors[:_ERRORS_SHOWN]
    mistakes = zip(errors, map(source, map(thumbnail_key, records.rows([each.file for each in errors]))), strict=True)
    return _render(
        "report.html",
        audit=audit,
        words=words,
        outline=outline(words, "report"),
        mistakes=[(each, picture) for each, picture in mistakes if picture],
        may_picture=lambda: next(trials) < _TRIALS_PICTURED,
        in_full=audit.slices[:SLICES_IN_FULL],
        pictured=sorted(pictured, key=lambda cause: cause.verdict != "confirmed")[:_CAUSES_IN_FULL],
        reach=float(np.ceil(max(ends, default=1) * 10) / 10),
        shown=shown_members,
        pictures=pictures,
        source=source,
        projection=_map(audit, records),
    )


def _render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("biaslens.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(
        w=formatting, wording=wording, accounts=accounts, sections=sections, tables=tables, most_rows=_MOST_ROWS
    )
    environment.tests["instance_of"] = isinstance
    return environment.get_template(template).render(values)


def shown_members(members: list[str]) -> list[str]:
    """The first four members and four from further down, so that the pictures do not flatter the name."""
    if len(members) <= MEMBERS_SHOWN:
        return members
    return members[:4] + [members[int(place)] for place in np.linspace(4, len(members) - 1, 6)[1:5]]


def _map(audit: Audit, records: Records) -> dict[str, Any] | None:
    if audit.provenance.private or records.positions is None or not records.positions.any():
        return None
    marked = audit.slices[:_MAP_SLICES]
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
