"""How numbers are written, and the blocks that every renderer can draw."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from biaslens.core.results import Slice
from biaslens.core.types import Figure, Interval

_INTERVAL = re.compile(r"(\([-+\d.%]+ to [-+\d.%]+\))")


@dataclass(frozen=True)
class Lead:
    """A paragraph that opens with a sentence in bold."""

    strong: str
    rest: str = ""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: list[str]


@dataclass(frozen=True)
class Statement:
    """A finding: its lead in bold, what follows from it, and then its figures in second place."""

    id: str
    lead: str
    rest: str
    figures: str


class Linked(str):
    """A table's cell that leads to the element `anchor`, in an output that has links."""

    anchor: str

    @classmethod
    def to(cls, anchor: str | None, text: str) -> str:
        if anchor is None:
            return text
        linked = cls(text)
        linked.anchor = anchor
        return linked


Rows = list[list[str]]  # a header, then rows of plain text


@dataclass(frozen=True)
class Matrix:
    """Counts, with a row for each true class and a column for each answer. The right answers are on the diagonal."""

    classes: list[str]
    answers: list[str]
    counts: list[list[int]]

    @property
    def rows(self) -> Rows:
        body = ([name, *(f"{each:,}" for each in row)] for name, row in zip(self.classes, self.counts, strict=True))
        return [["True class, and the answer", *self.answers], *body]


Block = str | Rows | Lead | Heading | Bullets | Statement | Matrix  # a plain string is a paragraph
Blocks = list[Block]


def capitalised(text: str) -> str:
    """The text with a capital first, unless it has capitals of its own, as "iPod" has."""
    return text[:1].upper() + text[1:] if text.islower() else text


def signed(value: float) -> str:
    return f"{value:+.2f}" if abs(value) >= 0.005 else "0.00"


def change(value: float, interval: Interval | None) -> str:
    return f"{signed(value)} ({' to '.join(map(signed, interval)) if interval else 'no interval'})"


def change_if_any(value: float | None, interval: Interval | None) -> str:
    return "" if value is None else change(value, interval)


def gap_of(found: Slice) -> str:
    return change_if_any(found.gap, found.ci)


def level(value: float, interval: Interval | None, digits: int = 2) -> str:
    return f"{value:.{digits}f} ({' to '.join(f'{end:.{digits}f}' for end in interval) if interval else 'no interval'})"


def rate(value: float | None, interval: Interval | None) -> str:
    if value is None or interval is None:
        return "unknown"
    digits = _digits(interval[1] - interval[0] if value in (0, 1) else value)
    return f"{value:.{digits}%} ({interval[0]:.{digits}%} to {interval[1]:.{digits}%})"


def opposite_rate(value: float, interval: Interval | None) -> str:
    """An error rate from an accuracy, or the reverse."""
    return rate(1 - value, interval and (1 - interval[1], 1 - interval[0]))


def rate_if_any(value: float | None, interval: Interval | None) -> str:
    return "" if value is None else rate(value, interval)


def bare_percent(value: float) -> str:
    """A percentage without its interval, for a sentence that has the intervals beside it."""
    return f"{value:.{_digits(value)}%}"


def _digits(value: float) -> int:
    """The decimals of a percentage: enough that a rare error is not rounded away."""
    return next((d for d in (0, 1, 2) if min(value, 1 - value) * 10**d >= 0.02), 0 if value in (0, 1) else 3)


def joined(words: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def p_value(value: float | None) -> str:
    return "too few to test" if value is None else f"{max(value, 0.001):.3f}"


def size_of(found: Slice) -> str:
    """A slice's size, with its interval where it is estimated from a sample."""
    if found.size_ci is None:
        return f"{found.size:,}"
    return f"about {found.size:,} ({found.size_ci[0]:,.0f} to {found.size_ci[1]:,.0f})"


def about(found: Slice) -> str:
    """The word before a count that is estimated from a sample, or nothing."""
    return "" if found.size_ci is None else "about "


def count(number: int, noun: str) -> str:
    if number != 1:
        noun += "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}"


def percent(figure: Figure | None) -> str:
    return rate(figure.value, figure.ci) if figure else ""


def share(figure: Figure | None) -> str:
    return f"{percent(figure)} of {figure.count:,}" if figure else "none to judge by"


def mean(figure: Figure | None) -> str:
    return f"{level(figure.value, figure.ci)} on {figure.count:,}" if figure else "not measured"


def shift(figure: Figure | None) -> str:
    return f"{change(figure.value, figure.ci)} on {figure.count:,}" if figure else "not measured"


def pieces(text: str) -> list[str]:
    """Text and intervals by turns, so that a line can break before an interval and not inside it."""
    return _INTERVAL.split(text)


def filled(rows: Rows) -> Rows:
    """The table without its empty columns, such as accuracy in a run without labels."""
    kept = [column for column in range(len(rows[0])) if any(row[column] for row in rows[1:])]
    return [[row[column] for column in kept] for row in rows]
