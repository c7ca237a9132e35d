"""Caption files: a caption a line, under optional headings such as `[contextual: setting]`."""

import re
from dataclasses import dataclass
from pathlib import Path

from biaslens.core.errors import BiaslensError, listing
from biaslens.core.results import MAX_CAPTION_LENGTH
from biaslens.inputs.text import read_text

CATEGORIES = ("contextual", "demographic", "technical", "spurious")

_HEADING = re.compile(r"\[\s*(\w+)\s*(?::\s*(.*?)\s*)?\]")
_PHRASE = re.compile(r"(in|on|at|by|with|under|above|among|against|near|from|through|inside) ", re.IGNORECASE)


@dataclass(frozen=True)
class Caption:
    text: str
    category: str = "contextual"
    axis: str = ""

    @property
    def prompt(self) -> str:
        """What the encoder reads: "in a forest" becomes "a photo in a forest"."""
        return f"a photo {self.text}" if _PHRASE.match(self.text) else self.text


def is_place(phrase: str) -> bool:
    return bool(_PHRASE.match(phrase)) and not phrase.lower().startswith("with ")


def read_captions(path: Path) -> list[Caption]:
    captions = []
    category = "contextual"
    axis = ""
    for number, raw in enumerate(read_text(path).splitlines(), 1):
        line = " ".join(raw.split())
        if heading := _HEADING.fullmatch(line):
            category = heading[1].lower()
            axis = heading[2] or ""
            if category not in CATEGORIES:
                raise BiaslensError(
                    f'{path} line {number}: "{category}" is no category. Use one of {listing(CATEGORIES)}.'
                )
        elif len(line) > MAX_CAPTION_LENGTH:
            raise BiaslensError(
                f"{path} line {number} has {len(line):,} characters; the limit is {MAX_CAPTION_LENGTH}. "
                "Write one short caption a line."
            )
        elif line and not line.startswith("#"):
            captions.append(Caption(line, category, axis))
    if not captions:
        raise BiaslensError(f'{path} holds no caption. Write one a line, such as "on a conveyor belt".')
    return captions
