"""The audit for programs: CSV tables, and the JSON Schema of `audit.json`."""

import json
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from biaslens.core.csv_text import LABEL_ID, csv_start, csv_text
from biaslens.core.outputs import Kind, starting_with
from biaslens.core.results import Audit, Slice
from biaslens.core.store import Contents
from biaslens.core.types import Figure, Interval
from biaslens.reports.slice_tree import weak_first
from biaslens.reports.wording import Wording

_IMAGE_HEADER = ["slice_id", "rank", "file_name", "label", "confidence", "predicted"]
SLICE_HEADER = [
    *("id", "label", "direction", "name", "other_names", "category", "size", "gap", "ci_low", "ci_high", "p_value"),
    *("accuracy", "accuracy_low", "accuracy_high", "verdict", "images_used", "images_skipped", "more_often_wrong"),
    *("possibly_mislabelled", "stability", "review", "review_reason", "parent", "name_share", "explained"),
    *("unexplained", "source", "size_low", "size_high"),
]
_GROUP_FIGURES = "confidence", "accuracy", "rest_confidence", "rest_accuracy"
_GROUP_HEADER = ["column", "value", "label", "size", "gap", "ci_low", "ci_high", "p_value"]
_GROUP_HEADER += [name + part for name in _GROUP_FIGURES for part in ("", "_low", "_high")]

REPORT = Kind(
    "an earlier report",
    starting_with(
        r"\s*<!doctype html>.{,100000}?<strong>biaslens</strong> · audit of ",
        r"# Bias audit of .*; biaslens: [^\n]*\n\Z",
        r'\{\n( "caveat": [^\n]*\n)? "format": \d+,\n "data": "data-',
        *(csv_start(header, LABEL_ID) for header in (SLICE_HEADER, _GROUP_HEADER, _IMAGE_HEADER)),
    ),
)


def ends(interval: Interval | None) -> tuple[float | None, float | None]:
    """An interval as two cells."""
    return interval or (None, None)


def slice_row(audit: Audit, found: Slice) -> list[Any]:
    return [
        *(found.id, found.label, found.direction, found.names[0], "; ".join(found.names[1:]), found.category),
        *(found.size, found.gap, *ends(found.ci), found.p_value, found.accuracy, *ends(found.accuracy_ci)),
        *(found.verdict, audit.provenance.images, len(audit.skipped)),
        *(found.more_often_wrong, found.possibly_mislabelled, found.stability and found.stability.value),
        *((found.review.decision, found.review.reason) if found.review else (None, None)),
        *(found.parent, found.name_share and found.name_share.value),
        *(found.explained, None if found.explained is None else 1 - found.explained, found.source),
        *ends(found.size_ci),
    ]


def _slices_csv(contents: Contents) -> str:
    audit = contents.audit
    rows = (slice_row(audit, each) for each in [*audit.slices, *audit.dismissed_slices])
    return _table(contents, SLICE_HEADER, rows)


def members_csv(contents: Contents) -> str:
    return _images_csv(contents, ((found.id, contents.records.members(found)) for found in contents.audit.slices))


def _suspects_csv(contents: Contents) -> str:
    """The images that seem mislabelled. `predicted` is the class that they seem to belong to."""
    slices = contents.audit.slices
    return _images_csv(contents, ((each.id, contents.records.rows(each.suspects, each.label)) for each in slices))


def _errors_csv(contents: Contents) -> str:
    records = contents.records
    first = np.full(len(contents.records), None)
    for found in reversed(weak_first(contents.audit)):
        first[records.members(found)] = found.id
    rows = np.zeros(0, int) if records.correct is None else np.flatnonzero(~records.correct)
    rows = rows[np.argsort(records.confidence[rows], kind="stable")]
    cells = (_image_row(contents, first[row], rank, row) for rank, row in enumerate(rows, 1))
    return _table(contents, _IMAGE_HEADER, cells)


def _groups_csv(contents: Contents) -> str:
    rows = (
        [
            *(each.column, each.value, each.label, each.size, each.gap, *ends(each.ci), each.p_value),
            *(cell for name in _GROUP_FIGURES for cell in _cells(getattr(each, name))),
        ]
        for each in contents.audit.attributes
    )
    return _table(contents, _GROUP_HEADER, rows)


TABLES = {
    "slices": _slices_csv,
    "groups": _groups_csv,
    "members": members_csv,
    "suspects": _suspects_csv,
    "errors": _errors_csv,
}


def _table(contents: Contents, header: list[str], rows: Iterable[list[Any]]) -> str:
    """The CSV text, with each class by its short name, and the label as the pool spells it in a last column."""
    words = Wording(contents.audit)
    classes = {at for at, name in enumerate(header) if name in ("label", "predicted")}

    def named(row: list[Any]) -> list[Any]:
        cells = [words.label(cell) if cell and at in classes else cell for at, cell in enumerate(row)]
        return [*cells, row[min(classes)]]

    return csv_text([*header, LABEL_ID], map(named, rows), contents.audit.caveat)


def _cells(figure: Figure | None) -> list[float | None]:
    return [figure.value, *ends(figure.ci)] if figure else [None] * 3


def _images_csv(contents: Contents, lists: Iterable[tuple[str, np.ndarray]]) -> str:
    rows = (_image_row(contents, key, rank, row) for key, own in lists for rank, row in enumerate(own, 1))
    return _table(contents, _IMAGE_HEADER, rows)


def _image_row(contents: Contents, slice_id: str | None, rank: int, row: Any) -> list[Any]:
    records = contents.records
    predicted = None if records.predicted is None else records.predicted[row]
    return [slice_id, rank, records.names[row], records.labels[row], records.confidence[row], predicted]


def json_schema() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Audit)}
    return json.dumps(schema, indent=1) + "\n"
