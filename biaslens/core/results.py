"""What an audit found, as plain data. These types are the format of `audit.json`."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from biaslens.core.explanation import Explanations
from biaslens.core.investigation import Investigation
from biaslens.core.linked import LinkedToRun
from biaslens.core.types import Direction, Figure, Interval, PicturePart, Task, Verdict

FORMAT = 2
UNNAMED = "unnamed"
MAX_CAPTION_LENGTH = 300  # characters in a caption, a name or a query


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """What was audited, and how."""

    version: str
    pool_hash: str
    model: str
    encoder: str | None
    seed: int
    alpha: float
    images: int
    observations: int  # independent ones: near-duplicates count once, as do the images of a group
    candidates: int
    sample: int | None = None  # how many of the images were embedded, where --sample left some out
    group: str | None = None
    within_groups: bool = False  # whether the groups are so few that images are compared only within their own
    judge: str | None = None  # the vision-language model that checked names, if any did
    precision: str | None = None  # of the encoder; None where the embeddings were given
    image_encoder: str | None = None  # an image-only one that found the slices, which `encoder` then named
    task: Task = "single-label"
    outputs: int | None = None  # the classes that the model chooses among, where it gave a score for each
    threshold: float | None = None  # from which a sigmoid score counts as positive
    min_group: int | None = None  # set in a private run: smaller groups are suppressed
    scores_hash: str | None = None
    bank_hash: str | None = None
    options: dict[str, Any] = field(default_factory=dict)  # those that were given, with files by their names alone

    @property
    def private(self) -> bool:
        return self.min_group is not None


@dataclass(frozen=True, kw_only=True)
class Gap:
    """A difference in the mean probability of the true class, with its interval and test. None where there is none."""

    gap: float | None
    ci: Interval | None
    p_value: float | None


class Measured(NamedTuple):
    """A slice's gap, where it is known to have one."""

    direction: Direction
    gap: float
    ci: Interval
    p_value: float


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """None where the model's answers are not known."""

    accuracy: float | None
    accuracy_ci: Interval | None
    mistaken_for: dict[str, int] = field(default_factory=dict, repr=False)  # the wrong answers, the commonest first


@dataclass(frozen=True, kw_only=True)
class ClassSummary(Accuracy):
    """One class of the pool. `confidence` is the mean probability of the true class."""

    label: str
    size: int
    confidence: float
    confidence_ci: Interval | None
    detectable_gap: float | None  # what a distinct slice of a tenth of the class needs to pass 4 times in 5
    title: str | None = None  # the model's name for the class, where the label is only an id
    tested: bool | None = None  # whether any slice could be tested in it; None if that is not known


@dataclass(frozen=True, kw_only=True)
class ColumnMatch:
    """How often a slice's members, and the rest of their classes, have a value of a supplied column."""

    column: str
    value: str
    inside: Figure
    outside: Figure
    named: bool  # whether the slice's name mentions the value
    agrees: bool  # whether the members clearly have it more often


@dataclass(frozen=True, kw_only=True)
class Review:
    """A person's decision on a slice. `name` is what the slice was called before."""

    slice_id: str
    decision: Literal["accepted", "renamed", "dismissed", "kept"]
    reason: str
    name: str
    new_name: str | None = None
    date: str


@dataclass(frozen=True, kw_only=True)
class SizedGap:
    """The gap of so many images, with its interval."""

    size: int
    gap: float
    ci: Interval


@dataclass(frozen=True, kw_only=True)
class OtherSide(SizedGap):
    """Images on which the model is unusually sure, but mainly in contrast with a low slice of their class."""

    name: str


@dataclass(frozen=True, kw_only=True)
class Correction:
    """The images that a person marked as in or out of a query's matches, or of a slice."""

    query: str  # or the slice's name
    slice_id: str | None = None
    inside: list[str]
    outside: list[str]


@dataclass(frozen=True, kw_only=True)
class MatchedGap(SizedGap):
    """The gap of the members that have matches, alike in what `on` lists. It is an association, and not adjusted."""

    on: list[str]


@dataclass(frozen=True, kw_only=True)
class Membership:
    """Which images a slice is, and where it stands among the others."""

    id: str
    label: str | None  # None: it holds alike across classes
    source: Literal["discovered", "fitted", "attribute", "query"]
    size: int
    size_ci: Interval | None = None  # with --sample, sizes are estimates for the pool, and `members` those embedded
    observations: int
    members: list[str] = field(repr=False)  # typical ones that show the gap first
    contrast: list[str] = field(repr=False)  # images of the same classes that are unlike the members
    parent: str | None = None  # the id of the slice that most of its images lie in, which may be of another label
    other_side: OtherSide | None = None
    weak_side: str | None = None  # the id of the low slice that is the rest of its class. The two are one finding


@dataclass(frozen=True, kw_only=True)
class Naming:
    """What a slice is called, and the evidence for that."""

    names: list[str]
    category: str | None
    named_by: Literal["captioner", "language model", "reviewer"] | None = None
    name_share: Figure | None = None  # of the members, that the first name holds of
    rest_name_share: Figure | None = None
    judged: int = 0  # the images that the judge saw, to count the first name or to place a query's cut-off
    columns: list[ColumnMatch] = field(default_factory=list, repr=False)
    review: Review | None = None


@dataclass(frozen=True, kw_only=True)
class Confidence(Gap):
    """How sure the model is on a slice, against the rest of its classes."""

    direction: Direction | None
    histogram: list[int] = field(repr=False)  # of the true-class probability, in ten equal bins
    rest_histogram: list[int] = field(repr=False)
    stability: Figure | None = None  # the share of searches of part of the pool that found it, if any were made


@dataclass(frozen=True, kw_only=True)
class Errors(Accuracy):
    """How often the model is wrong on a slice, against the rest of its classes."""

    rest_size: int
    rest_accuracy: float | None
    rest_accuracy_ci: Interval | None
    more_often_wrong: bool | None = None  # its accuracy's interval lies wholly below that of the rest
    possibly_mislabelled: bool = False
    suspects: list[str] = field(default_factory=list, repr=False)  # the members that seem mislabelled


@dataclass(frozen=True, kw_only=True)
class Account:
    """What `confirm` found of a slice's gap."""

    verdict: Verdict = "untested"
    untested_because: str | None = None  # where `confirm` was asked for it, and gave no result
    explained: float | None = None  # the share of the gap that its confirmed causes account for together, from 0 to 1
    explained_ci: Interval | None = None
    explained_pairs: int = 0
    matched: MatchedGap | None = None  # where edits explain under half of the gap
    training: dict[str, Figure] = field(default_factory=dict, repr=False)  # by class, the share that is like the slice


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What only a query's matches have."""

    no_gap_because: Literal["whole class", "too few", "unclear"] | None = None
    by_class: dict[str, int] = field(default_factory=dict, repr=False)  # the commonest class first
    unseen: list[str] = field(default_factory=list, repr=False)  # what the query rules out, and found in no image
    correction: Correction | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class Slice(Answer, Account, Errors, Confidence, Naming, Membership, LinkedToRun):
    """Images on which the classifier is unusually unsure (`low`) or sure (`high`).

    `gap` is the mean true-class probability of the members less that of the rest of their class. `ci` and `p_value`
    allow for the search. They are about the members, not about the names. They and `direction` are None for a
    query's matches that cannot be compared, and `no_gap_because` then says why.
    """

    def __repr__(self) -> str:
        gap = "no gap" if self.ci is None else f"gap {self.gap:+.2f} ({self.ci[0]:+.2f} to {self.ci[1]:+.2f})"
        return f"<Slice {self.id} of {self.label or 'any class'}, {self.names[0]!r}: {self.size} images, {gap}>"

    @property
    def measured(self) -> Measured:
        """The gap of a slice that is known to have one, as every slice of an audit has."""
        assert self.direction and self.ci and self.gap is not None and self.p_value is not None
        return Measured(self.direction, self.gap, self.ci, self.p_value)


@dataclass(frozen=True, kw_only=True)
class KnownGroup(Gap):
    """One value of an `--attribute` column, or an intersection of several, in one class or across them.

    The reference is the rest of the class, or of the pool. The intervals are not adjusted. `p_value` is, for the whole
    search, and is None if there are too few images to test.
    """

    column: str
    value: str
    label: str | None
    size: int
    confidence: Figure | None = None
    accuracy: Figure | None = None
    rest_confidence: Figure | None = None
    rest_accuracy: Figure | None = None
    is_group: bool = False  # one of a few values of --group; it has no p-value, and its interval allows for the others

    @property
    def is_weak_group(self) -> bool:
        return self.is_group and self.ci is not None and self.ci[1] < 0


@dataclass(frozen=True, kw_only=True)
class ErrorRates:
    """One yes-or-no label at the run's threshold, over the pool or in a known group."""

    label: str
    column: str | None = None
    value: str | None = None
    false_negative_rate: Figure | None
    false_positive_rate: Figure | None
    auroc: Figure | None


@dataclass(frozen=True, kw_only=True)
class WeakShare:
    """The shares of all errors, and of all images, that lie in a low slice of the scan. Each image counts once."""

    errors: Figure
    images: Figure


@dataclass(frozen=True, kw_only=True)
class Mistake:
    file: str
    label: str
    predicted: str
    confidence: float


@dataclass(frozen=True, kw_only=True)
class Example:
    """A control and its edit, with the probability of the true class for each. The pictures are keys into the run."""

    file: str | None  # None where the generator starts from no image
    before: str
    after: str
    confidence_before: float
    confidence_after: float


@dataclass(frozen=True, kw_only=True)
class Region:
    """Where an image has a cause's region. `box` is left, top, right and bottom, as shares of the image's sides."""

    file: str
    box: tuple[float, float, float, float]
    picture: str  # a key into the run


@dataclass(frozen=True, kw_only=True)
class Dose:
    """The effect at one strength, on some of the cause's pairs. Its interval is not adjusted."""

    strength: float
    effect: float
    ci: Interval
    pairs: int


@dataclass(frozen=True, kw_only=True)
class Cause:
    """An experiment: images were given a slice's `part`, or attributes that they lack, each beside a control.

    `effect` is the mean change of the true-class probability, and `ci` is adjusted for the slice's other experiments of
    the same kind. A cause without `slice_ids` is a sensitivity: an effect that was tested for no slice.
    """

    label: str | None
    slice_ids: list[str]
    attributes: list[str]
    generator: str | None
    effect: float | None
    ci: Interval | None
    pairs: int
    verdict: Verdict
    reason: str
    dropped: int = 0  # pairs that failed a check
    dropped_because: dict[str, int] = field(default_factory=dict, repr=False)
    margin: float | None = None
    strengths: list[float] = field(default_factory=list)
    quality: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
    doses: list[Dose] = field(default_factory=list, repr=False)
    examples: list[Example] = field(default_factory=list, repr=False)
    part: PicturePart | None = None  # None for an edit made from words, or by the user
    detail: str | None = None  # what exactly was changed, where the attributes do not say
    share: float | None = None  # the effect, as a share of the slice's gap
    share_ci: Interval | None = None
    held: list[PicturePart] = field(default_factory=list)  # made alike in both pictures of each pair
    undoes: bool = False  # an edit that takes away what the members have: its share has the opposite sign
    on_members: Figure | None = field(default=None, repr=False)  # the effect in each direction, not adjusted
    on_others: Figure | None = field(default=None, repr=False)
    fell: int | None = None  # the pairs whose score fell, by 0.01 or more
    rose: int | None = None
    regions: list[Region] = field(default_factory=list, repr=False)


@dataclass(frozen=True, kw_only=True)
class Skipped:
    file: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Audit:
    """Everything that a run found. Slices come with the most important first."""

    caveat: str | None = None  # set by --trust-scores. Every output opens with it
    format: int = FORMAT
    data: str  # the folder beside audit.json that holds the arrays and pictures
    provenance: Provenance
    classes: list[ClassSummary]
    slices: list[Slice]
    minor_slices: list[Slice] = field(default_factory=list)  # significant, but with a small gap and few more errors
    dismissed_slices: list[Slice] = field(default_factory=list)
    suppressed_slices: int = 0  # that a private run found, and does not show
    reviews: list[Review] = field(default_factory=list)
    attributes: list[KnownGroup] = field(default_factory=list)
    rates: list[ErrorRates] = field(default_factory=list)
    error_rate: Figure | None = None
    in_weak_slices: WeakShare | None = None
    errors: list[Mistake] = field(default_factory=list)  # the most confident ones, up to 200
    causes: list[Cause] = field(default_factory=list)
    also_in_training: list[str] = field(default_factory=list)  # audited images with a copy among the training images
    investigations: list[Investigation] = field(default_factory=list)
    explanations: Explanations = field(default_factory=Explanations)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    titles: dict[str, str] = field(default_factory=dict)  # words for the labels and predictions that are only ids

    @property
    def all_slices(self) -> list[Slice]:
        """The main slices, the minor ones and the dismissed ones."""
        return [*self.slices, *self.minor_slices, *self.dismissed_slices]
