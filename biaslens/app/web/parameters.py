"""Read the parameters of an address."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from biaslens.core.errors import BiaslensError, listing

Parameters = dict[str, str]


@dataclass(frozen=True)
class Page:
    number: int  # from 0
    pages: int
    part: slice

    @property
    def fields(self) -> dict[str, int]:
        return {"page": self.number, "pages": self.pages}


def whole_number(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else None


def one_of(parameters: Parameters, name: str, choices: Sequence[str]) -> str:
    """The parameter's value, checked. The first choice is the default."""
    value = parameters.get(name, choices[0])
    if value not in choices:
        raise BiaslensError(
            f'"{value}" is not a choice for "{name}" here. Use one of {listing(filter(None, choices))}.'
        )
    return value


def page_of(parameters: Parameters, total: int, size: int) -> Page:
    """The page that is asked for, or the last one if that is past the end."""
    pages = -(-total // size)
    number = min(whole_number(parameters.get("page", "")) or 0, max(pages - 1, 0))
    return Page(number, pages, slice(number * size, (number + 1) * size))
