"""What `investigate` stores: the log of its rounds, and the verdicts that it ends with."""

from dataclasses import dataclass, field, fields
from typing import Literal

from biaslens.core.types import Direction, Figure, Interval, Verdict

Level = Literal["LOW", "MODERATE", "HIGH"]
Relation = Literal["all", "any"]


def level_of(score: float, top_score: float) -> Level:
    share = score / max(top_score, 1e-9)
    if share < 0.3:
        return "LOW"
    return "HIGH" if share >= 0.8 else "MODERATE"


@dataclass(frozen=True, kw_only=True)
class Claim:
    """That the score is `direction` where all the attributes are present, or any of them."""

    attributes: list[str]
    relation: Relation = "all"
    direction: Direction
    strengths: list[float] = field(default_factory=list)
    source: Literal["user", "slice", "exemplars", "reflection", "screen", "llm"]

    @property
    def claim(self) -> "Claim":
        """Without what a trial or a verdict adds to it."""
        return Claim(**{each.name: getattr(self, each.name) for each in fields(Claim)})

    @property
    def name(self) -> str:
        return (" and " if self.relation == "all" else " or ").join(self.attributes)


@dataclass(frozen=True, kw_only=True)
class Shot:
    """An image made for a trial. `picture` is a key into the run."""

    file: str | None
    picture: str
    prompt: str
    expected: Direction
    score: float
    level: Level


@dataclass(frozen=True, kw_only=True)
class Trial(Claim):
    """A claim tried on a few images. It guides the next round, and is no verdict."""

    predictiveness: Figure | None
    effect: Figure | None
    analysis: str
    shots: list[Shot] = field(default_factory=list, repr=False)


@dataclass(frozen=True, kw_only=True)
class Round:
    number: int
    analysis: str  # why the planner chose these trials
    trials: list[Trial]


@dataclass(frozen=True, kw_only=True)
class Hypothesis(Claim):
    """A claim measured on images that no round used, and judged by the rules of `confirm`.

    A `sensitivity` is a drop that edits cause but the pool gives no sign of. It stays out of the headline.
    """

    verdict: Verdict
    reason: str
    predictiveness: float | None = None
    predictiveness_ci: Interval | None = None
    images: int = 0  # behind the predictiveness
    effect: float | None = None
    ci: Interval | None = None
    pairs: int = 0
    sensitivity: bool = False

    @property
    def predicts(self) -> Figure | None:
        return None if self.predictiveness is None else Figure(self.predictiveness, self.predictiveness_ci, self.images)


@dataclass(frozen=True, kw_only=True)
class Investigation:
    """`hypotheses` come with the strongest first. An unfinished investigation has only its rounds."""

    label: str
    headline: str
    description: str
    hypotheses: list[Hypothesis]
    rounds: list[Round] = field(repr=False)
    planner: str
    top_score: float  # the mean of the top exemplars, which levels are relative to
    finished: bool
    conclusion: str = ""  # a language model's own last words, which no verdict rests on
    first_predictiveness: Figure | None = None  # of the first round's best claim, on fresh images
