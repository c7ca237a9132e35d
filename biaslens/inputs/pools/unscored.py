"""A pool to match a run's slices in. It has no scores, and its labels count only where they are the run's classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from biaslens.core.errors import BiaslensError, listing
from biaslens.inputs.locations import is_location
from biaslens.inputs.pools.multilabel import indicator_columns, read_truth
from biaslens.inputs.pools.objects import is_table, open_pool
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.scores.classes import plain
from biaslens.inputs.scores.probabilities import negative_of
from biaslens.inputs.tables.table import Columns


@dataclass(frozen=True)
class UnscoredPool:
    pool: Pool  # with the run's spelling of each label, and a blank for any other
    answers: dict[str, np.ndarray] | None  # for a multi-label run, by class: 1, 0, or -1 where it is unknown
    notes: list[str]

    @property
    def labelled(self) -> np.ndarray:
        if self.answers is None:
            return np.array(self.pool.labels) != ""
        return np.any([np.zeros(len(self.pool), bool), *(each >= 0 for each in self.answers.values())], axis=0)

    def in_class(self, label: str) -> np.ndarray:
        """For each image 1, 0 or -1: it is of this class, of another, or has no label."""
        if self.answers is not None:
            return self.answers.get(label, np.full(len(self.pool), -1))
        return np.where(self.labelled, np.array(self.pool.labels) == label, -1)

    def take(self, rows: np.ndarray) -> "UnscoredPool":
        answers = None if self.answers is None else {label: each[rows] for label, each in self.answers.items()}
        return replace(self, pool=self.pool.take(rows.tolist()), answers=answers)


def open_unscored(
    given: Any, labels: Any, columns: Columns, classes: Sequence[str], titles: Mapping[str, str], *, multi_label: bool
) -> UnscoredPool:
    """The pool that `given` and `labels` are for a scan, with its labels as a run's `classes` or their `titles`."""
    if multi_label:
        negatives = set(map(negative_of, classes))
        positives = [each for each in classes if each not in negatives]
        return _with_answers(_open(given, labels, replace(columns, task="multi-label"), positives), positives)
    pool = _open(given, labels, columns, None)
    loose = {plain(title): label for label, title in titles.items() if label in classes}
    loose |= {plain(label): label for label in classes}
    known = {text: text if text in classes else text and loose.get(plain(text), "") for text in set(pool.labels)}
    notes = list(pool.notes)
    if others := sorted(text for text, label in known.items() if text and not label):
        notes.append(f"The run has no class {listing(others)}, so the images there are read as unlabelled.")
    return UnscoredPool(replace(pool, labels=[known[text] for text in pool.labels]), None, notes)


def _open(given: Any, labels: Any, columns: Columns, positives: list[str] | None) -> Pool:
    """The pool with whatever labels it has. Unlike a scan, this keeps the images that have none."""
    lenient = replace(columns, task="unlabelled")
    if positives and labels is not None and not is_table(labels) and (ones := indicator_columns(labels, positives)):
        return replace(open_pool(given, [""] * len(labels), lenient), columns=ones)
    if labels is None and given is not None and not is_table(given) and not hasattr(given, "features"):
        try:
            return open_pool(given, None, lenient)
        except BiaslensError:
            return open_pool(given, [""] * len(given), lenient)
    everything = open_pool(given, labels, lenient)
    if everything.labelled or not is_location(given):
        return everything
    try:
        labelled = open_pool(given, labels, replace(columns, task=None))
    except BiaslensError:  # the folders are not laid out as classes
        return everything
    label_of = dict(zip(labelled.names, labelled.labels, strict=True))
    return replace(everything, labels=[label_of.get(name, "") for name in everything.names])


def _with_answers(pool: Pool, positives: list[str]) -> UnscoredPool:
    spelling = {plain(label): label for label in positives}
    has_columns = any(plain(name) in spelling for name in pool.columns)
    source = replace(pool, labels=[""] * len(pool)) if has_columns else pool
    truth = read_truth(source, positives, {}, declared=True) if has_columns or pool.labelled else None
    answers: dict[str, np.ndarray] = {}
    for name, column in zip(truth.labels, truth.answers.T, strict=True) if truth else ():
        if label := spelling.get(plain(name)):
            answers |= {label: column, negative_of(label): np.where(column < 0, -1, 1 - column)}
    notes = list(pool.notes)
    if answers and (silent := [label for label in positives if label not in answers]):
        notes.append(
            f"The label table says nothing of {listing(silent)}, so for those the images are read as unlabelled."
        )
    present = [(label, answers[label] == 1) for label in positives if label in answers]
    texts = ["; ".join(label for label, has in present if has[row]) for row in range(len(pool))]
    return UnscoredPool(replace(pool, labels=texts), answers, notes)
