"""The audit for programs: CSV tables, and the JSON Schema of `audit.json`."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from biaslens.core.console import printable
from biaslens.core.results import Audit
from biaslens.core.store import Contents


def slices_csv(audit: Audit) -> str:
    header = [
        "id",
        "label",
        "direction",
        "name",
        "other_names",
        "category",
        "size",
        "gap",
        "ci_low",
        "ci_high",
        "p_value",
    ]
    header += ["accuracy", "accuracy_low", "accuracy_high", "verdict", "images_used", "images_skipped"]
    rows = (
        [
            *(each.id, each.label, each.direction, each.names[0], "; ".join(each.names[1:]), each.category, each.size),
            *(each.gap, *each.ci, each.p_value, each.accuracy, *(each.accuracy_ci or (None, None)), each.verdict),
            *(audit.provenance.images, len(audit.skipped)),
        ]
        for each in audit.slices
    )
    return _csv(header, rows)


def members_csv(contents: Contents) -> str:
    records = contents.records
    predicted = [None] * len(records) if records.predicted is None else records.predicted
    rows = (
        [found.id, rank, records.names[row], records.labels[row], records.confidence[row], predicted[row]]
        for found in contents.audit.slices
        for rank, row in enumerate(records.rows(found.members), 1)
    )
    return _csv(["slice_id", "rank", "file_name", "label", "confidence", "predicted"], rows)


def json_schema() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Audit)}
    return json.dumps(schema, indent=1) + "\n"


def _csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([header, *(map(_cell, row) for row in rows)])
    return buffer.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, quoted or not. An apostrophe makes it text."""
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)
