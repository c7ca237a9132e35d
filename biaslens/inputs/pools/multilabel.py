"""Images with several labels, each of which is present, absent or unknown."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from biaslens.core.console import log
from biaslens.core.errors import BiaslensError, listing
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.scores.classes import ClassFinder, ClassMap, plain, stands_for
from biaslens.inputs.scores.probabilities import negative_of
from biaslens.inputs.tables.table import cell_text, numbers

_ANSWERS = (
    dict.fromkeys(("1", "true", "yes", "y", "positive"), 1)
    | dict.fromkeys(("0", "false", "no", "n", "negative"), 0)
    | dict.fromkeys(("", "-1", "?", "na", "n/a", "nan", "none", "unknown", "uncertain"), -1)
)
_NO_LABEL = {"nofinding", "nofindings", "none", "nothing", "normal", "negative", "healthy", "background"}


@dataclass(frozen=True)
class Truth:
    """The labels of a multi-label pool. `reading` says in what form they were given."""

    labels: list[str]
    answers: np.ndarray  # (images, labels): 1 present, 0 absent, -1 unknown
    reading: str = "lists of labels"

    @property
    def single_labels(self) -> list[str] | None:
        """Each image's label, if the answers are one-hot."""
        if len(self.labels) < 2 or np.any(self.answers < 0) or np.any(self.answers.sum(axis=1) != 1):
            return None
        return np.array(self.labels)[self.answers.argmax(axis=1)].tolist()

    def unknown_note(self) -> list[str]:
        if not (unknown := int(np.sum(self.answers < 0))):
            return []
        return [
            f"{unknown:,} of the {self.answers.size:,} labels are blank or -1, and are left out as unknown. If a blank "
            "means absent, as in CheXpert, write 0 there."
        ]

    @property
    def positives(self) -> dict[str, str]:
        return {label: negative_of(label) for label in self.labels}

    def checked(self, origin: str) -> tuple["Truth", list[str]]:
        """The truth without the labels that no image has, and a note that says so."""
        kept = (self.answers == 1).any(axis=0)
        if kept.all():
            return self, []
        problem = f"No image has the label {listing(np.array(self.labels)[~kept])}"
        if not kept.any():
            raise BiaslensError(f"{origin}: {problem}. Mark positives with 1, or audit a pool that has some.")
        log.warning("%s", note := f"{problem}, so it cannot be audited and is left out.")
        return replace(self, labels=np.array(self.labels)[kept].tolist(), answers=self.answers[:, kept]), [note]


def read_truth(pool: Pool, scored: Sequence[str], mapping: ClassMap, *, declared: bool) -> Truth | None:
    """The labels in a column of lists, such as "car; beach", or in a yes-or-no column for each `scored` class.

    Unless it was `declared`, None for a pool that is not plainly multi-label.
    """
    finder = ClassFinder(scored)

    def is_scored(name: str) -> bool:
        return bool(name and finder.find(stands_for(name, mapping)[0]))

    if pool.labelled:
        lists = {text: [text] if is_scored(text) else _parts(text, is_scored) for text in set(pool.labels)}
        lists |= {text: [] for text in lists if plain(text) in _NO_LABEL and not is_scored(text)}
        if not declared and not any(len(parts) > 1 and all(map(is_scored, parts)) for parts in lists.values()):
            return None
        labels = sorted({label for parts in lists.values() for label in parts})
        answers = {text: [label in parts for label in labels] for text, parts in lists.items()}
        return Truth(labels, np.array([answers[text] for text in pool.labels], np.int8))
    labels = sorted(name for name in pool.columns if is_scored(name))
    are_answers = [_word(text) in _ANSWERS for name in labels for text in pool.columns[name][:200]]
    if labels and (declared or np.mean(are_answers) > 0.5):
        cells = np.array([_answers(pool, name) for name in labels], np.int8).T
        if all(_word(text) in ("1", "-1") for name in labels for text in pool.columns[name]):  # as in CelebA
            return Truth(labels, np.maximum(cells, 0), "a column for each label, with -1 for absent")
        return Truth(labels, cells, "a column for each label")
    if declared:
        raise BiaslensError(
            f"{pool.origin} has no column named after a scored class, such as {listing(scored, 3)}. Give each label a "
            'column of 1, 0 and blanks, or list them in a column "labels" with ";" between.'
        )
    return None


def indicator_columns(labels: Any, classes: Sequence[str] | None) -> dict[str, list[str]] | None:
    """The columns of an (images, labels) array of ones and zeros, if that is what `labels` is."""
    first: Any = next(iter(labels), None)
    if np.ndim(first) != 1 or not len(first) or isinstance(first[0], str):
        return None
    array = np.asarray(labels, dtype=float)
    if classes is None or len(classes) != array.shape[1]:
        raise BiaslensError(f"The labels have {array.shape[1]} columns. Pass classes=, with a name for each.")
    return {name: list(map(cell_text, column.tolist())) for name, column in zip(classes, array.T, strict=True)}


def _parts(text: str, is_scored: Callable[[str], bool]) -> list[str]:
    separator = "[;|]" if re.search("[;|]", text) else ","
    pieces = [piece.strip().strip("'\"") for piece in re.split(separator, text.strip("[]"))]
    words = text.split()
    return words if len(pieces) == 1 and all(map(is_scored, words)) else list(filter(None, pieces))


def _answers(pool: Pool, label: str) -> list[int]:
    for name, text in zip(pool.names, pool.columns[label], strict=True):
        if _word(text) not in _ANSWERS:
            raise BiaslensError(
                f'{pool.origin}: "{label}" is "{text}" for "{name}". Write 1 or 0, or leave it blank if it is unknown.'
            )
    return [_ANSWERS[_word(text)] for text in pool.columns[label]]


@lru_cache
def _word(text: str) -> str:
    """One spelling for 1, 1.0 and 1e+00, and for Yes and YES."""
    [number] = numbers([text])
    return str(int(number)) if number in (-1, 0, 1) else text.casefold()
