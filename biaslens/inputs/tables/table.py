"""Tables as people save them: find the header, and tell which column is which."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from biaslens.core.errors import BiaslensError, listing
from biaslens.core.types import Task
from biaslens.inputs.images.decoding import is_image_name
from biaslens.inputs.locations import is_location, locate
from biaslens.inputs.tables.formats import Row, frame_rows, read_rows
from biaslens.inputs.tables.wide_rows import EDGE, WideRow

# What export scripts call each column, the surest first, without case or punctuation.
FILE = (
    *("filename", "imgfilename", "imagefilename", "filepath", "imagepath", "imgpath", "relativepath", "relpath"),
    *("path", "file", "imagefile", "imgfile", "imagename", "imgname", "fname", "filenames", "image", "img"),
    *("photo", "picture", "imageid", "imgid", "name", "id"),
)
LABEL = (
    *("label", "truelabel", "trueclass", "groundtruth", "gtlabel", "gt", "ytrue", "actual", "actuallabel", "labelname"),
    *("classname", "classlabel", "class", "labels", "category", "target", "truth", "y", "groundtruthlabel", "choice"),
)
PREDICTED = (
    *("predicted", "prediction", "pred", "predictedlabel", "predictedclass", "predlabel", "predclass", "ypred"),
    *("top1", "argmax", "predictionslabel", "predictionlabel"),
)
OF_TRUE_CLASS = ("trueclassprobability", "trueclassprob", "trueprob", "probtrue", "ptrue")
CONFIDENCE = ("confidence", *OF_TRUE_CLASS, "conf")

_HEADER_WITHIN = 50


@dataclass(frozen=True)
class Columns:
    """The user's own names for columns, where the usual ones do not apply."""

    file: str | None = None
    label: str | None = None
    task: Task | None = None  # None: the labels will show
    top_k: bool = False  # whether a single score is that of the predicted class


def key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def cell_text(cell: Any) -> str:
    """A cell as its writer sees it: a spreadsheet's 3.0 is "3", and a missing value is empty."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, list | tuple | set | np.ndarray):
        return "; ".join(map(cell_text, cell))
    if cell is None or (isinstance(cell, float) and math.isnan(cell)) or type(cell).__name__ in ("NAType", "NaTType"):
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell).strip()


def numbers(texts: Sequence[str] | np.ndarray) -> np.ndarray:
    """With decimal commas and percent signs. What is no number is NaN."""

    def parse(text: str) -> float:
        try:
            return float(text.rstrip("% \xa0").replace(",", ".").replace("−", "-")) / (100 if text.endswith("%") else 1)
        except ValueError:
            return np.nan

    return np.array(list(map(parse, texts)))


class Table:
    """A header and the rows under it, with a column that names each row's image."""

    def __init__(self, source: str, rows: Sequence[Row], file_column: str | None = None) -> None:
        self.source = source
        rows = [(number, cells) for number, cells in rows if any(isinstance(c, dict) or cell_text(c) for c in cells)]
        start = self._header_row(rows, file_column)
        self.header = [cell_text(cell) for cell in rows[start][1]]
        # Files joined end to end repeat their header.
        titles = rows[start][1]
        body = [
            (number, cells)
            for number, cells in rows[start + 1 :]
            if not (cells.repeats(titles) if isinstance(cells, WideRow) else cells == titles)
        ]
        self._numbers = [number for number, _ in body]
        self._rows = [cells for _, cells in body]
        if not body:
            raise BiaslensError(f"{source} has a header and no rows. Add a row for each image.")
        if repeated := [name for name, count in Counter(self.header).items() if name and count > 1]:
            raise BiaslensError(f"{source} has the column {listing(repeated)} twice. Rename or remove one.")
        numbered = [cell_text(cells[0]) for cells in self._rows[:2]] in (["0", "1"], ["1", "2"])
        titled = not (numbered or is_image_name(cell_text(self._rows[0][0])))
        if not titled and len(self.header) + 1 == min(map(len, self._rows)) and cell_text(self._rows[0][-1]):
            self.header.insert(0, "")  # R and CelebA give the first column no title
        for row, cells in enumerate(self._rows):
            if len(cells) > len(self.header) and any(cell_text(cell) for cell in cells[len(self.header) :]):
                raise BiaslensError(
                    f"{self.where(row)} has {len(cells)} cells under a header of {len(self.header)}. Put quotes "
                    "around cells that hold the separator, such as numbers with a decimal comma."
                )
        self.file_column = self.named(file_column) if file_column else self._file_column()

    @classmethod
    def read(cls, table: Any, what: str, file_column: str | None = None) -> "Table":
        """From a path or a DataFrame; `what` names the latter in messages."""
        if is_location(table):
            return cls(str(table), read_rows(locate(table)), file_column)
        return cls(what, frame_rows(table), file_column)

    def __len__(self) -> int:
        return len(self._rows)

    def where(self, *rows: int) -> str:
        if len(rows) == 1:
            return f"{self.source} row {self._numbers[rows[0]]}"
        return f"{self.source} rows {' and '.join(str(self._numbers[row]) for row in rows)}"

    def cells(self, column: int) -> list[Any]:
        return [cells[column] if column < len(cells) else None for cells in self._rows]

    def texts(self, column: int) -> list[str]:
        return [cell_text(cell) for cell in self.cells(column)]

    def numbers(self, column: int) -> np.ndarray:
        """NaN for what is no number."""
        if self.is_compact(column):
            return self._compact[column - EDGE]
        values = numbers(self.texts(column))
        return values.astype(np.float32) if self._compact.size else values

    def is_compact(self, column: int) -> bool:
        """Whether it is in the middle of a wide table of numbers."""
        return 0 <= column - EDGE < len(self._compact)

    @cached_property
    def _compact(self) -> np.ndarray:
        """A row for each such column."""
        width = len(self.header)
        is_wide = [isinstance(cells, WideRow) and len(cells) == width for cells in self._rows]
        if not any(is_wide):
            return np.zeros((0, 0), np.float32)
        middle = np.empty((len(self), width - 2 * EDGE), np.float32)
        for row, cells in enumerate(self._rows):
            if isinstance(cells, WideRow) and is_wide[row]:
                middle[row] = cells.middle
                cells.middle = middle[row]  # one copy is enough
            else:
                middle[row] = numbers([self.text(row, column) for column in range(EDGE, width - EDGE)])
        return middle.T

    def text(self, row: int, column: int) -> str:
        return cell_text(self._rows[row][column]) if column < len(self._rows[row]) else ""

    def find(self, aliases: Sequence[str]) -> int | None:
        keys = [key(name) for name in self.header]
        return next((keys.index(alias) for alias in aliases if alias in keys), None)

    def named(self, name: str) -> int:
        column = self.header.index(name) if name in self.header else self.find([key(name)])
        if column is None:
            raise BiaslensError(f'{self.source} has no column "{name}". Use one of {listing(self.header, 12)}.')
        return column

    def _header_row(self, rows: Sequence[Row], file_column: str | None) -> int:
        """The last row that names a file column above the first image; failing that, the row above that image."""
        if not rows:
            raise BiaslensError(f"{self.source} is empty. It needs a header and a row for each image.")
        head = [[cell_text(cell) for cell in cells if not isinstance(cell, dict)] for _, cells in rows[:_HEADER_WITHIN]]
        filled = [row for row, cells in enumerate(head) if sum(map(bool, cells)) > 1] or [0]
        first_image = next((row for row in filled if any(map(is_image_name, head[row]))), None)
        above = [row for row in filled if first_image is None or row < first_image]
        names = {key(file_column)} if file_column else set(FILE)
        if naming := [row for row in above if names & set(map(key, head[row]))]:
            return naming[0 if first_image is None else -1]
        if first_image == 0:
            raise BiaslensError(
                f'{self.source} has no header. Add a first row that names the columns, such as "file_name".'
            )
        return above[-1 if first_image else 0] if above else 0

    def _file_column(self) -> int:
        """The column whose cells are images or their names; its title settles a tie or stands in."""
        sample = self._rows[:20]
        holding = [
            column
            for column in range(len(self.header))
            if any(_is_image(cells[column]) for cells in sample if column < len(cells))
        ]
        keys = [key(name) for name in self.header]
        titled = [keys.index(alias) for alias in FILE if alias in keys]
        choices = [column for column in titled if column in holding] or (holding if len(holding) == 1 else titled)
        if not choices:
            raise BiaslensError(
                f"{self.source}: cannot tell which of {listing(self.header, 12)} names the images. "
                'Call it "file_name", or give --file-column.'
            )
        return choices[0]


def _is_image(cell: Any) -> bool:
    return "bytes" in cell if isinstance(cell, dict) else is_image_name(cell_text(cell))
