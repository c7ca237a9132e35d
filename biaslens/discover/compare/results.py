"""What `Run.compare` returns."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from biaslens.core.errors import BiaslensError
from biaslens.core.types import Direction, Figure, Interval

Status = Literal["fixed", "remains", "new", "unclear"]
Measure = Literal["errors", "confidence"]


@dataclass(frozen=True, kw_only=True)
class Flip:
    """An image that one model gets right and the other wrong. `file` is its name in B, and `answer` the wrong one."""

    file: str
    label: str
    answer: str | None
    confidence_a: float
    confidence_b: float


@dataclass(frozen=True, kw_only=True)
class Flips:
    """How many images B fixed and broke, each with examples: those whose confidence changed most."""

    fixed: int
    broken: int
    fixed_examples: list[Flip] = field(default_factory=list, repr=False)
    broken_examples: list[Flip] = field(default_factory=list, repr=False)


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
    accuracy_a: Figure | None = None
    accuracy_b: Figure | None = None
    flips: Flips | None = None  # None where errors are unknown, or the runs' images differ
    possibly_mislabelled: bool = False
    sizes: tuple[int, int] | None = None  # in A and in B, where their images differ; `size` is then the sum


@dataclass(frozen=True, kw_only=True)
class Check:
    """B against A on the pool, a class or a slice. Changes are B less A, and their p-values are adjusted.

    `change`, `ci` and `p_value` are those of mean confidence. The accuracies are None where errors are unknown.
    """

    label: str | None
    name: str
    slice_id: str | None = None  # "A:s1", "B:s3", or "c1" for a slice that neither scan has. None for a whole class
    size: int
    worse_in: list[Measure]  # significantly, and by at least the tolerance
    regressed: bool  # in either
    accuracy_a: Figure | None = None
    accuracy_b: Figure | None = None
    accuracy_change: float | None = None
    accuracy_ci: Interval | None = None
    accuracy_p_value: float | None = None
    flips: Flips | None = None
    change: float
    ci: Interval | None
    p_value: float
    sizes: tuple[int, int] | None = None
    examples: list[str] = field(default_factory=list, repr=False)  # if it regressed: B's worst files in it


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The comparison of two runs on the same images; or, if `sizes` is set, on different ones."""

    caveat: str | None = None  # of a run whose scores were taken on trust
    images: int  # those that the runs share
    worse_in: list[Measure]  # anywhere, hidden checks included
    missing: list[str]  # what of A could not be checked in B, in sentences
    errors_unknown: str | None  # why errors could not be compared
    slices: list[SliceChange]
    checks: list[Check]
    fixed: list[str] = field(default_factory=list, repr=False)  # B's names of the files that only B gets right
    broken: list[str] = field(default_factory=list, repr=False)
    titles: dict[str, str] = field(default_factory=dict)  # words for the labels that are only ids
    sizes: tuple[int, int] | None = None  # the images compared in A and in B
    notes: list[str] = field(default_factory=list)
    hidden_regressions: int = 0  # checks that regressed, and that a private run leaves out of `checks`

    @property
    def regressed(self) -> bool:
        """Whether the gate fails: B is worse in either measure, or something could not be compared."""
        return self.fails("regression")

    def fails(self, on: str) -> bool:
        """Whether a gate on "errors", on "confidence", or on both as "regression", fails."""
        if on not in ("regression", *get_args(Measure)):
            raise BiaslensError(f'A gate is on "regression", "errors" or "confidence", and not on "{on}".')
        unseen = self.missing or (self.errors_unknown and on != "confidence")
        return bool(unseen) or any(on in (measure, "regression") for measure in self.worse_in)
