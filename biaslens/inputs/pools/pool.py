"""A pool: labelled images, with whatever else is known about each."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from biaslens.core.errors import BiaslensError, listing
from biaslens.inputs.images.decoding import PixelRanges, Source, UnreadableImage, load_image
from biaslens.inputs.tables.table import Table, cell_text
from biaslens.inputs.tables.titles import key


def one_spelling(texts: Iterable[str]) -> dict[str, str]:
    """For each text, the commonest of those that differ from it only in case, spacing or Unicode form."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for text, times in Counter(texts).items():
        spellings[" ".join(unicodedata.normalize("NFKC", text).casefold().split())][text] = times
    return {text: max(sorted(found), key=found.__getitem__) for found in spellings.values() for text in found}


@dataclass(frozen=True)
class Pool:
    origin: str  # what messages call it
    names: list[str]
    labels: list[str]  # all blank where the pool has none
    sources: list[Source] | None = None  # None: only labels are known
    columns: dict[str, list[str]] = field(default_factory=dict)
    root: Path | None = None  # the folder or file that later commands find the images in
    ordered: bool = False  # whether the user set the order, so that plain arrays can be lined up with it
    notes: list[str] = field(default_factory=list)
    label_source: str = "the given labels"
    pixel_ranges: PixelRanges = field(default_factory=dict)
    score_table: Table | None = None  # where that is also the label table, until its scores are read

    def __len__(self) -> int:
        return len(self.names)

    @property
    def labelled(self) -> bool:
        return any(self.labels)

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each image's place in the order of the names, which is that of a run's records."""
        return np.argsort(np.argsort(np.array(self.names), kind="stable"))

    def take(self, rows: Iterable[int]) -> "Pool":
        rows = list(rows)
        return replace(
            self,
            names=[self.names[row] for row in rows],
            labels=[self.labels[row] for row in rows],
            sources=self.sources and [self.sources[row] for row in rows],
            columns={name: [values[row] for row in rows] for name, values in self.columns.items()},
        )

    def with_one_spelling(self) -> "Pool":
        """The pool with each class spelt in one way. "A" and "a" stay apart, as they may be two letters."""
        chosen = one_spelling(self.labels) | {label: label for label in self.labels if len(label) == 1}
        if not (changed := [label for label in chosen if chosen[label] != label]):
            return self
        note = f"The labels {listing(changed)} are read as {listing(chosen[label] for label in changed)}."
        return replace(self, labels=[chosen[label] for label in self.labels], notes=[*self.notes, note])

    def readable(self, row: int) -> bool:
        try:
            return self.sources is None or bool(load_image(self.sources[row]))
        except UnreadableImage:
            return False

    def lacking(self, found: Collection[int | None]) -> str:
        """The images whose rows are not `found`, as a listing. Blank if those are only a part that cannot be read."""
        missing = sorted(set(range(len(self))).difference(found))
        matters = len(missing) == len(self) or any(map(self.readable, missing))
        return listing((self.names[row] for row in missing), 3) if matters else ""

    def aligned(self, values: Any, what: str) -> np.ndarray:
        """An array from the user, checked to have a row for each image."""
        if not self.ordered:
            raise BiaslensError(
                f"The {what} are an array, but the images of {self.origin} have no order to line it up with. "
                "Pass the pool as a list of paths, or give a table with file names."
            )
        array = np.asarray(values.detach().cpu().double() if hasattr(values, "detach") else values)
        if array.ndim == 0 or len(array) != len(self):
            raise BiaslensError(f"The {what} have shape {array.shape}, for {len(self)} images. Give one row an image.")
        return array

    def column(self, column: Collection[Any], flag: str) -> np.ndarray:
        """The texts of a column of the label table, or of a sequence given in its place. Missing values are empty."""
        if not isinstance(column, str):
            return np.array([cell_text(value) for value in self.aligned(column, f"values of {flag}").tolist()])
        for name in sorted(self.columns, key=lambda name: name != column):
            if key(name) == key(column):
                return np.array(self.columns[name])
        remedy = f"Use one of {listing(self.columns, 12)}" if self.columns else "Give a table that has it with --labels"
        raise BiaslensError(f'{flag}: {self.origin} has no column "{column}". {remedy}.')
