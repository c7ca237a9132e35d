"""Accuracy by class and attribute: the worst group, and majority against conflict groups."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from biaslens.core.errors import BiaslensError, listing
from biaslens.core.explanation import Cell, Groups
from biaslens.core.stats import figure
from biaslens.core.store import Contents
from biaslens.core.types import Figure
from biaslens.inputs.tables.titles import key

_NO_SLICE = "in no weak slice"


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    accuracy: Figure
    groups: Groups


def group_table(
    labels: np.ndarray,
    values: np.ndarray,
    correct: np.ndarray,
    units: np.ndarray,
    column: str | None,
    usual: Mapping[str, str],
) -> Groups:
    """The accuracy of each class and value.

    A group conflicts if its class usually has another value; or, where it has none, if another class has this one.
    """
    cells = []
    conflicts = np.zeros(len(labels), bool)
    for label, value in sorted(set(zip(labels.tolist(), values.tolist(), strict=True))):
        rows = (labels == label) & (values == value)
        conflicts[rows] = conflict = value != usual[label] if label in usual else value in usual.values()
        cells.append(Cell(label=label, value=value, accuracy=figure(correct[rows], units[rows]), conflict=conflict))
    majority, conflicting = (
        figure(correct[side], units[side]) if conflicts.any() and side.any() else None
        for side in (~conflicts, conflicts)
    )
    worst = min(cells, key=lambda cell: cell.accuracy.value)
    return Groups(column=column, cells=cells, worst=worst, majority=majority, conflict=conflicting)


def group_values(contents: Contents, column: str | None) -> tuple[str | None, np.ndarray, Mapping[str, str]]:
    """The column, each image's value, and each class's usual one.

    Without any column, an image's value is the most important weak slice that it is in.
    """
    records = contents.records
    known = contents.origin.attributes
    if column is not None and key(column) not in map(key, known):
        remedy = f"Use one of {listing(known)}" if known else "Scan again with that --attribute"
        raise BiaslensError(f'--attribute: the run has no column "{column}". {remedy}.')
    if records.attributes is not None:
        index = 0 if column is None else list(map(key, known)).index(key(column))
        return known[index], records.attributes[:, index], contents.origin.usual.get(known[index], {})
    values = np.full(len(records), _NO_SLICE, dtype=object)
    for found in reversed(contents.audit.slices):
        if found.direction == "low" and not found.possibly_mislabelled:
            values[records.members(found)] = f"{found.id} {found.names[0]}"
    return None, values.astype(str), dict.fromkeys(records.class_labels, _NO_SLICE)
