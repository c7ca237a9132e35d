"""The images that a query asks for."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Matches:
    """For each row, whether it matches, and a score that orders the matches, and the others, among themselves."""

    inside: np.ndarray
    score: np.ndarray
    excluded: np.ndarray | None = None  # the images that show what the query rules out
    unseen: tuple[str, ...] = ()  # the phrases that it rules out, and that no image was found to show
    is_clear: bool = True  # whether the matches can be told from the rest
    has_a_rest: bool = False  # whether the others are known to be a group, however few, and not just missed
    judged: int = 0  # how often the judge looked at an image
