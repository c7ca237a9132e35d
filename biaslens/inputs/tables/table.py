"""Tables as people save them: find the header, and tell which column is which."""

import copy
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from biaslens.core.errors import BiaslensError, listing
from biaslens.core.types import Task
from biaslens.inputs.images.decoding import is_image_name
from biaslens.inputs.locations import is_location, locate
from biaslens.inputs.tables.formats import HEADER_WITHIN, numbered, read_frame
from biaslens.inputs.tables.titles import FILE, key

if TYPE_CHECKING:
    from pandas import DataFrame

_WIDE = 100  # columns


@dataclass(frozen=True)
class Columns:
    """What the user says of the tables, where their titles and values do not show it."""

    file: str | None = None
    label: str | None = None
    task: Task | None = None  # None: the labels will show
    top_k: bool = False  # whether a single score is that of the predicted class
    score_type: str | None = None


def cell_text(cell: Any) -> str:
    """A cell as its writer sees it: a spreadsheet's 3.0 is "3", and a missing value is empty."""
    if isinstance(cell, str):
        return cell.rstrip("\0").strip()
    if isinstance(cell, list | tuple | set | np.ndarray):
        return "; ".join(map(cell_text, cell))
    if cell is None or (isinstance(cell, float) and math.isnan(cell)) or type(cell).__name__ in ("NAType", "NaTType"):
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell).strip()


def numbers(texts: Sequence[str] | np.ndarray) -> np.ndarray:
    """The texts as numbers, which may have decimal commas and percent signs. What is no number is NaN."""

    def parse(text: str) -> float:
        try:
            return float(text.rstrip("% \xa0").replace(",", ".").replace("−", "-")) / (100 if text.endswith("%") else 1)
        except ValueError:
            return np.nan

    return np.array(list(map(parse, texts)))


class Table:
    """A header and the rows under it. `file_column` names each row's image, and `titles` are those of the others."""

    def __init__(self, source: str, frame: "DataFrame", file_column: str | None = None) -> None:
        """`frame` is as `read_frame` gives it."""
        self.source = source
        self._numbers: dict[int, np.ndarray] = {}
        frame = _without_blank_rows(frame)
        if frame.columns.dtype.kind == "i" or not frame.columns.size:
            start = self._header_row(frame, file_column)
            # Where cells are parted by a separator, one beyond the header's may be a split number.
            width = frame.attrs.get("widths", {}).get(frame.index[start])
            titles, frame = frame.iloc[start].tolist()[:width], frame.iloc[start + 1 :]
        else:
            titles = frame.columns.tolist()
        self.header = list(map(cell_text, titles))
        # Files joined end to end repeat their header.
        titled = max((column for column, title in enumerate(self.header) if title), default=0)
        last = [title == self.header[titled] for title in map(cell_text, frame.iloc[:, titled].tolist())]
        repeats = [row for row in np.flatnonzero(last).tolist() if _row(frame, row)[: len(self.header)] == self.header]
        self._frame = frame.drop(index=frame.index[repeats]) if repeats else frame
        if not len(self):
            raise BiaslensError(f"{source} has a header and no rows. Add a row for each image.")
        if repeated := [name for name, count in Counter(self.header).items() if name and count > 1]:
            raise BiaslensError(f"{source} has the column {listing(repeated)} twice. Rename or remove one.")
        self._check_width()
        self.file_column = self.named(file_column) if file_column else self._file_column()
        self.titles = {column: title for column, title in enumerate(self.header) if column != self.file_column}

    @classmethod
    def read(cls, table: Any, what: str, file_column: str | None = None) -> "Table":
        """The table in a file or a DataFrame. `what` names the latter in messages."""
        if is_location(table):
            return cls(str(table), read_frame(locate(table)), file_column)
        return cls(what, numbered(table), file_column)

    def __len__(self) -> int:
        return len(self._frame)

    def take(self, rows: Sequence[int]) -> "Table":
        part = copy.copy(self)
        part._frame, part._numbers = self._frame.iloc[rows], {}
        return part

    @property
    def row_numbers(self) -> np.ndarray:
        return self._frame.index.to_numpy()

    @property
    def is_wide(self) -> bool:
        """Whether it has so many columns that most must be the scores of classes."""
        return len(self.header) >= _WIDE

    def where(self, row: int) -> str:
        return f"{self.source} row {self.row_numbers[row]}"

    def cells(self, column: int) -> list[Any]:
        return self._frame.iloc[:, column].tolist()

    def texts(self, column: int) -> list[str]:
        return list(map(cell_text, self.cells(column)))

    def text(self, row: int, column: int) -> str:
        return cell_text(self._frame.iat[row, column])

    def numbers(self, column: int) -> np.ndarray:
        """A column's numbers, with NaN for what is none."""
        if column not in self._numbers:
            cells = self._frame.iloc[:, column]
            values = None
            with suppress(TypeError, ValueError):  # Arrow is far quicker, but takes only plain numbers
                if cells.dtype.kind in "fiu" or cells.dtype == "string":
                    values = cells.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
            values = numbers(self.texts(column)) if values is None else values
            self._numbers[column] = values.astype(np.float32 if self.is_wide else float, copy=False)
        return self._numbers[column]

    def has_fractions(self, column: int) -> bool:
        """Whether a column has any, as scores do, and ids and counts do not."""
        return bool(np.any(np.nan_to_num(self.numbers(column)) % 1))

    def find(self, aliases: Sequence[str]) -> int | None:
        """The column of the first alias that is a title."""
        keys = [key(name) for name in self.header]
        return next((keys.index(alias) for alias in aliases if alias in keys), None)

    def named(self, name: str) -> int:
        column = self.header.index(name) if name in self.header else self.find([key(name)])
        if column is None:
            raise BiaslensError(f'{self.source} has no column "{name}". Use one of {listing(self.header, 12)}.')
        return column

    def _check_width(self) -> None:
        """Refuse cells beyond the header, unless just the first title is missing, as R leaves it out."""
        while len(self.header) > 1 and not self.header[-1] and "".join(self.texts(len(self.header) - 1)).isdigit():
            self.header.pop()  # bare digits without a title may be the decimals of the cell before
        beyond = [np.flatnonzero(self.texts(column)) for column in range(len(self.header), self._frame.shape[1])]
        firsts = [self.text(row, 0) for row in range(min(len(self), 2))]
        is_index = firsts in (["0", "1"], ["1", "2"]) or (is_image_name(firsts[0]) and key(self.header[0]) not in FILE)
        widths = self._frame.attrs.get("widths", {})
        first_widths = {widths[row] for row in self.row_numbers[:HEADER_WITHIN] if row in widths}
        has_one_more = beyond and (len(beyond[0]) == len(self) or first_widths == {len(self.header) + 1})
        if is_index and has_one_more and not any(map(len, beyond[1:])):
            self.header.insert(0, "")
        elif rows := [int(each[0]) for each in beyond if len(each)]:
            raise BiaslensError(
                f"{self.where(min(rows))} has more cells than the {len(self.header)} of the header. Put quotes "
                "around cells that hold the separator, such as numbers with a decimal comma."
            )

    def _header_row(self, frame: "DataFrame", file_column: str | None) -> int:
        """The last row that names a file column above the first image; failing that, the row above that image."""
        if frame.empty:
            raise BiaslensError(f"{self.source} is empty. It needs a header and a row for each image.")
        head = [_row(frame, row) for row in range(min(len(frame), HEADER_WITHIN))]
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
        sample = self._frame.iloc[:20, : len(self.header)].to_numpy(object).T
        holding = [column for column, cells in enumerate(sample) if any(map(_is_image, cells))]
        keys = [key(name) for name in self.header]
        titled = [keys.index(alias) for alias in FILE if alias in keys]
        choices = [column for column in titled if column in holding] or (holding if len(holding) == 1 else titled)
        if not choices:
            raise BiaslensError(
                f"{self.source}: cannot tell which of {listing(self.header, 12)} names the images. "
                'Call it "file_name", or give --file-column.'
            )
        return choices[0]


def _row(frame: "DataFrame", row: int) -> list[str]:
    return list(map(cell_text, frame.iloc[row].tolist()))


def _without_blank_rows(frame: "DataFrame") -> "DataFrame":
    blank = np.arange(len(frame))
    for column in range(frame.shape[1]):
        if len(blank):
            blank = blank[[not isinstance(c, dict) and not cell_text(c) for c in frame.iloc[blank, column].tolist()]]
    return frame.drop(index=frame.index[blank]) if len(blank) else frame


def _is_image(cell: Any) -> bool:
    return "bytes" in cell if isinstance(cell, dict) else is_image_name(cell_text(cell))
