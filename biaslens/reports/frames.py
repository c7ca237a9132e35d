"""A run as pandas tables."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from biaslens.core.csv_text import CAVEAT
from biaslens.core.errors import BiaslensError
from biaslens.core.results import Slice
from biaslens.core.store import Contents
from biaslens.reports import exports, findings
from biaslens.reports.wording import Wording

_CAUSE_COLUMNS = "slice_ids label part attributes generator verdict effect ci_low ci_high share share_low share_high"


def slices(contents: Contents) -> pd.DataFrame:
    audit = contents.audit
    words = Wording(audit)
    table = pd.DataFrame([exports.slice_row(audit, each) for each in audit.slices], columns=exports.SLICE_HEADER)
    return _with_caveat(contents, table.assign(finding=[str(findings.finding(words, each)) for each in audit.slices]))


def causes(contents: Contents) -> pd.DataFrame:
    rows = [
        [
            *(each.slice_ids, each.label, each.part, each.attributes, each.generator, each.verdict, each.effect),
            *(*exports.ends(each.ci), each.share, *exports.ends(each.share_ci), each.pairs, each.reason),
        ]
        for each in contents.audit.causes
    ]
    return _with_caveat(contents, pd.DataFrame(rows, columns=[*_CAUSE_COLUMNS.split(), "pairs", "reason"]))


def images(contents: Contents, rows: np.ndarray | slice = slice(None)) -> pd.DataFrame:
    """A row for each image, or in a multi-label run for each image and label."""
    if contents.audit.provenance.private:
        raise BiaslensError("This run is private, so it lists no images. Ask for its slices or causes.")
    records = contents.records
    columns = {
        "file_name": records.names,
        "label": records.labels,
        "predicted": records.predicted,
        "correct": records.correct,
        "confidence": records.confidence,
        "slices": _slice_ids(contents, contents.audit.slices),
    }
    if records.attributes is not None:
        for name, values in zip(contents.origin.attributes, records.attributes.T, strict=True):
            columns[f"attribute {name}" if name in columns else name] = values
    return _with_caveat(contents, pd.DataFrame(columns).iloc[rows].reset_index(drop=True))


def _with_caveat(contents: Contents, table: pd.DataFrame) -> pd.DataFrame:
    if caveat := contents.shared.audit.caveat:
        table.insert(0, CAVEAT, caveat, allow_duplicates=True)
    return table


def _slice_ids(contents: Contents, found: Sequence[Slice]) -> pd.Series:
    ids: list[list[str]] = [[] for _ in range(len(contents.records))]
    for each in found:
        for row in contents.records.members(each):
            ids[row].append(each.id)
    return pd.Series(ids)


TABLES: dict[str, Callable[[Contents], pd.DataFrame]] = {"slices": slices, "images": images, "causes": causes}
