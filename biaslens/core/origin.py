"""What a run keeps about its inputs, and never publishes."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where later commands find the scan's images and model."""

    pool: str | None = None
    model: str | None = None
    inputs: list[str] = field(default_factory=list)  # the scan's other files, which no output may replace
    model_options: dict[str, Any] = field(default_factory=dict)
    class_map: dict[str, list[str]] = field(default_factory=dict)
    attributes: list[str] = field(default_factory=list)  # the names of the columns of Records.attributes
    usual: dict[str, dict[str, str]] = field(default_factory=dict)  # by column and class, the value that goes with it
    pixel_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # see inputs/images/decoding.py
    score_scale: tuple[str, float] | None = None  # see inputs/scores/scale.py
    notes_name_no_file: bool = False  # if they may, a private run leaves them out

    @property
    def pool_was_named(self) -> bool:
        """Whether the user gave the pool. If not, it is a table's folder, where a project's other files may lie."""
        return self.pool in self.inputs
