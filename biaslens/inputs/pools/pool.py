"""A pool: labelled images, with whatever else is known about each."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from biaslens.core.errors import BiaslensError, listing
from biaslens.core.records import FEW_GROUPS
from biaslens.inputs.images.decoding import PixelRanges, Source, UnreadableImage, load_image
from biaslens.inputs.tables.table import cell_text, key

TRAINING = ("train", "training")

NAMED_GROUP = "group "  # before each value of --group, so that none is taken for a lone image
_MOST_VALUES = 12  # a column of more distinct numbers is cut into quartiles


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

    def __len__(self) -> int:
        return len(self.names)

    @property
    def labelled(self) -> bool:
        return any(self.labels)

    def splits(self) -> np.ndarray:
        """Each image's split in lower case; blank where the pool has none."""
        title = next((title for title in self.columns if key(title) in ("split", "partition", "subset")), None)
        return np.array([value.casefold() for value in self.columns[title]] if title else [""] * len(self))

    def split(self, given: str | None) -> tuple[np.ndarray, list[str]]:
        """The rows of the splits that `given` lists, and notes. Training images hide failures, so need naming."""
        splits = self.splits()
        present = np.unique(splits).tolist()
        held_out = [name for name in present if name not in TRAINING]
        notes = []
        if given is not None:
            names = (
                [given.casefold()]
                if given.casefold() in present
                else [each.strip() for each in given.casefold().split(",")]
            )
            if unknown := [name for name in names if not name or name not in present]:
                remedy = (
                    f"Use one of {listing(present)}" if any(present) else 'It needs split folders or a "split" column'
                )
                raise BiaslensError(f'--split: {self.origin} has no split "{unknown[0]}". {remedy}.')
        elif len(held_out) in (0, len(present)):
            names = present
        elif len(held_out) == 1:
            names = held_out
            notes.append(f"{np.isin(splits, TRAINING).sum():,} training images are left out.")
        else:
            raise BiaslensError(
                f"{self.origin} has training images, on which a model looks better than it is. Name what to audit with "
                f"--split: one of {listing(filter(None, held_out))}, or several with commas between."
            )
        rows = np.flatnonzero(np.isin(splits, names))
        folder = self.root.name.casefold() if self.root else ""
        if count := len(rows) if folder in TRAINING else int(np.isin(splits[rows], TRAINING).sum()):
            notes.append(
                f"{count:,} of the {len(rows):,} images are training images, on which a model looks better than it is. "
                "Audit a held-out part with --split."
            )
        return rows, notes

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
        """Labels that differ only in case are one class, as most often spelt; but "A" and "a" may be two letters."""
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for label in self.labels:
            spellings[unicodedata.normalize("NFC", label).casefold() if len(label) > 1 else label][label] += 1
        chosen = {label: max(sorted(found), key=found.__getitem__) for found in spellings.values() for label in found}
        if not (changed := [label for label in chosen if chosen[label] != label]):
            return self
        note = f"The labels {listing(changed)} are read as {listing(chosen[label] for label in changed)}."
        return replace(self, labels=[chosen[label] for label in self.labels], notes=[*self.notes, note])

    def readable(self, row: int) -> bool:
        try:
            return self.sources is None or bool(load_image(self.sources[row]))
        except UnreadableImage:
            return False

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

    def column(self, column: str | Sequence[Any], flag: str) -> np.ndarray:
        """The texts of a column of the label table, or of a sequence given in its place. Missing values are empty."""
        if not isinstance(column, str):
            return np.array([cell_text(value) for value in self.aligned(column, f"values of {flag}").tolist()])
        for name in sorted(self.columns, key=lambda name: name != column):
            if key(name) == key(column):
                return np.array(self.columns[name])
        remedy = f"Use one of {listing(self.columns, 12)}" if self.columns else "Give a table that has it with --labels"
        raise BiaslensError(f'{flag}: {self.origin} has no column "{column}". {remedy}.')

    def groups(self, column: str | Sequence[Any]) -> np.ndarray:
        """A text shared by the images of a group. An image without a value stands alone.

        Beside a few groups that hold most of the pool, such images are one further group, so that those stay few.
        """
        values = self.column(column, "--group")
        named = values[values != ""]
        together = len(np.unique(named)) < FEW_GROUPS and 2 * len(named) > len(values)
        lone = ["" if together else f"image {name}" for name in self.names]
        return np.where(values == "", lone, np.char.add(NAMED_GROUP, values))

    def known_groups(self, column: str | Sequence[Any], *, private: bool = False) -> np.ndarray:
        """Many distinct numbers become quartiles. `private` omits the extremes, which are one person's each."""
        values = self.column(column, "--attribute")
        if not any(values):
            name = f' "{column}"' if isinstance(column, str) else ""
            raise BiaslensError(
                f"--attribute: the column{name} of {self.origin} is blank. Fill it in, or leave it out."
            )
        try:
            numbers = np.array([float(value.replace(",", ".") or "nan") for value in values])
        except ValueError:
            return values
        known = np.isfinite(numbers)
        if len(np.unique(numbers[known])) <= _MOST_VALUES:
            return values
        quartile = np.searchsorted(np.quantile(numbers[known], [0.25, 0.5, 0.75]), numbers)
        ends = {q: ((inside := numbers[known & (quartile == q)]).min(), inside.max()) for q in set(quartile[known])}
        spans = {q: f"{low:g} to {high:g}" for q, (low, high) in ends.items()}
        if private:
            first, last = min(ends), max(ends)
            spans |= {first: f"up to {ends[first][1]:g}", last: f"from {ends[last][0]:g}"}
        return np.array([spans[q] if has else "" for q, has in zip(quartile, known, strict=True)])
