"""Which of the pool's pictures the outputs show, and at what size."""

import base64
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np

from biaslens.core import limits
from biaslens.core.records import Records
from biaslens.core.results import Audit, Slice
from biaslens.core.store import AUDIT, Contents, thumbnail_key
from biaslens.reports.wording import Wording

MEMBERS_SHOWN = 8
ERRORS_SHOWN = 24

_SLICES_IN_FULL = 24
_PARTS_SHOWN = 60
_SLICES_IN_LARGE = 8
_LARGE_SIDE = 360
_SMALL_SIDE = 160


@dataclass(frozen=True)
class Thumbnail:
    name: str
    label: str
    mistake: str | None  # in words, where the model is wrong
    confidence: float
    source: str | None  # None where the run has no picture of it


def shown_sides(audit: Audit, records: Records) -> dict[int, int]:
    """The records whose pictures a run keeps, each with its longest side. Only the first slices' are large."""
    sides: dict[int, int] = {}
    words = Wording(audit)
    for found in shown_parts(words):
        sides |= dict.fromkeys(records.rows(found.members[:4], found.label).tolist(), _SMALL_SIDE)
    for place, found in reversed(list(enumerate(slices_in_full(words)))):
        rows = records.rows(shown_members(found.members) + found.contrast, found.label)
        sides |= dict.fromkeys(rows.tolist(), _LARGE_SIDE if place < _SLICES_IN_LARGE else _SMALL_SIDE)
    for found in words.leading[:_SLICES_IN_LARGE]:
        sides |= dict.fromkeys(records.rows(shown_members(found.members), found.label).tolist(), _LARGE_SIDE)
    return sides | dict.fromkeys(error_rows(audit, records), _LARGE_SIDE)


def slices_in_full(words: Wording) -> list[Slice]:
    """The first findings, and every kept query."""
    return [each for place, each in enumerate(words.top_level) if place < _SLICES_IN_FULL or each.source == "query"]


def shown_parts(words: Wording) -> list[Slice]:
    """The parts that are pictured under the slices in full. Those slices take turns, so that each gets some."""
    turns = zip_longest(*(words.family(found)[1:] for found in slices_in_full(words)))
    parts = [each for turn in turns for each in turn if each]
    shown = {each.id for each in [*parts[:_PARTS_SHOWN], *words.leading[:_SLICES_IN_LARGE]]}
    return [each for each in parts if each.id in shown]


def error_rows(audit: Audit, records: Records) -> list[int]:
    return [int(records.rows([each.file], each.label)[0]) for each in audit.errors[:ERRORS_SHOWN]]


def shown_members(members: list[str]) -> list[str]:
    """The first four members and four from further down, so that the pictures do not flatter the name."""
    if len(members) <= MEMBERS_SHOWN:
        return members
    return members[:4] + [members[int(place)] for place in np.linspace(4, len(members) - 1, 6)[1:5]]


def data_address(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


class Pictures:
    """A run's stored pictures, ready to be placed in a page."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._words = Wording(contents.audit)
        self._placed = 0

    def source(self, key: str) -> str | None:
        return self._address(self._contents.pictures.get(key))

    def stored(self, row: int) -> bytes | None:
        """The JPEG that the run keeps of a row's image, which in a multi-label run may be under another row."""
        records = self._contents.records
        rows = [row] if records.images is None else np.flatnonzero(records.images == records.images[row]).tolist()
        return next(filter(None, (self._contents.pictures.get(thumbnail_key(each)) for each in rows)), None)

    def of_row(self, row: int) -> Thumbnail:
        records = self._contents.records
        label, mistake = str(records.labels[row]), None
        if records.predicted is not None and records.predicted[row] != label:
            mistake = f"taken for {self._words.label(str(records.predicted[row]))}"
            if self._words.multi_label:
                mistake = "false alarm" if self._words.lacks(label) else "missed"
        return Thumbnail(
            name=str(records.names[row]),
            label=self._words.class_phrase(label),
            mistake=mistake,
            confidence=float(records.confidence[row]),
            source=self._address(self.stored(row)),
        )

    def of(self, names: list[str], label: str | None) -> list[Thumbnail]:
        return [self.of_row(row) for row in self._contents.records.rows(names, label).tolist()]

    def _address(self, jpeg: bytes | None) -> str | None:
        if not jpeg:
            return None
        self._placed += len(jpeg)
        limits.check_size(Path(AUDIT), self._placed, limits.MOST_SHOWN, "asks a report to show pictures of")
        return data_address(jpeg)
