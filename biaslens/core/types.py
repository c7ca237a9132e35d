"""The small types that every result is made of."""

from dataclasses import dataclass
from typing import Literal

Interval = tuple[float, float]
Direction = Literal["low", "high"]
PicturePart = Literal["background", "subject", "size", "colour", "texture", "region"]
Task = Literal["single-label", "multi-label", "unlabelled"]
Verdict = Literal["untested", "confirmed", "refuted", "inconclusive"]


@dataclass(frozen=True)
class Figure:
    """A mean or a share, with its 95% interval and the number of images or items behind it."""

    value: float
    ci: Interval | None
    count: int
