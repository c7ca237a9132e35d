"""What `Run.compare` returns."""

from dataclasses import dataclass, field
from typing import Literal

from biaslens.core.types import Direction, Interval

Status = Literal["fixed", "remains", "new", "unclear"]


@dataclass(frozen=True, kw_only=True)
class SliceChange:
    """A slice of either run, with its gap under both models. `ci` allows for both searches."""

    status: Status
    id_a: str | None
    id_b: str | None
    label: str | None
    name: str
    direction: Direction
    size: int
    gap_a: float
    gap_a_ci: Interval
    gap_b: float
    gap_b_ci: Interval
    change: float
    ci: Interval
    possibly_mislabelled: bool = False
    sizes: tuple[int, int] | None = None  # in A and in B, where their images differ; `size` is then the sum


@dataclass(frozen=True, kw_only=True)
class Check:
    """The change in mean confidence, B less A, on the pool, a class or a slice. `p_value` is adjusted."""

    label: str | None
    name: str
    size: int
    change: float
    ci: Interval | None
    p_value: float
    regressed: bool
    sizes: tuple[int, int] | None = None
    examples: list[str] = field(default_factory=list, repr=False)  # if it regressed: B's worst files in it


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Of two runs on the same images; or, if `sizes` is set, on different ones."""

    images: int  # those that the runs share
    slices: list[SliceChange]
    checks: list[Check]
    titles: dict[str, str] = field(default_factory=dict)  # words for the labels that are only ids
    sizes: tuple[int, int] | None = None  # the images compared in A and in B
    notes: list[str] = field(default_factory=list)
    hidden_regressions: int = 0  # checks that regressed, and that a private run leaves out of `checks`

    @property
    def regressed(self) -> bool:
        return self.hidden_regressions > 0 or any(check.regressed for check in self.checks)
