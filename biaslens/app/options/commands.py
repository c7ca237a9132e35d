"""The options of every command but `scan`. A field before `KW_ONLY` is positional in Python."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Interval

from biaslens.app.options.shared import (
    Label,
    Labels,
    ReadsImages,
    ReadsOtherPool,
    ReadsTables,
    RunsModel,
    Seed,
    Writes,
)
from biaslens.core.arguments import (
    LARGEST_INPUT,
    EditArguments,
    Flag,
    JudgeArguments,
    MaskArguments,
    ModelArguments,
    Paths,
    StrPath,
    Texts,
)

_PLANNER = "with --llm, which then plans"


@dataclass(frozen=True, kw_only=True)
class DemoOptions:
    out: Annotated[StrPath, Flag("the run folder", "RUN")] = "runs/demo"
    overwrite: Annotated[bool, Flag("replace a run that is not an earlier demo")] = False


@dataclass(frozen=True, kw_only=True)
class ConfirmOptions(JudgeArguments, EditArguments, RunsModel):
    label: Annotated[Label, Flag("test only this class's slices", "L")] = None
    slices: Annotated[Texts, Flag("test only this slice", "ID", name="slice", kind="repeated")] = ()
    trials: Annotated[int, Ge(0), Flag("of the search, for each slice; 0 tests the names alone", "N")] = 30
    time_budget: Annotated[float, Ge(0), Flag("start no further step after this long", "SECONDS")] = 900
    train: Annotated[Any, Flag("the training images, to look for each slice in; needs no model", "POOL")] = None


@dataclass(frozen=True)
class InvestigateOptions(JudgeArguments, EditArguments, RunsModel):
    label: Annotated[Label, Flag("the class to investigate", "L")]
    _: KW_ONLY
    hypothesis: Annotated[Texts, Flag('a guess, such as "it fails at night"', "TEXT", kind="repeated")] = ()
    rounds: Annotated[int, Ge(1), Flag("stop after so many", "N")] = 10
    llm_tokens: Annotated[int, Ge(1), Flag("make no further call after so many", "N", _PLANNER)] = 200_000
    llm_timeout: Annotated[float, Gt(0), Flag("for each request", "SECONDS", _PLANNER)] = 120


@dataclass(frozen=True, kw_only=True)
class ExplainOptions(MaskArguments, RunsModel):
    attribute: Annotated[str | None, Flag("for the groups (default: the scan's first, else the slices)", "COLUMN")] = (
        None
    )
    images: Annotated[int, Ge(2), Flag("the size of the sample", "N")] = 300


@dataclass(frozen=True)
class RepairOptions(Writes, MaskArguments, RunsModel):
    out: Annotated[StrPath, Flag("the folder for the model and the image weights", "DIR")]


@dataclass(frozen=True)
class TrainOptions(ReadsTables):
    pool: Annotated[Any, Flag("as for scan; its splits are used if it has any", "POOL", kind="positional")]
    _: KW_ONLY
    out: Annotated[StrPath, Flag("the model folder; an interrupted training goes on from it", "DIR")]
    attribute: Annotated[str | None, Flag("with the class, it makes the groups", "COLUMN")] = None
    labels: Labels = None
    group: Annotated[str | None, Flag("images that share this column stay in one split", "COLUMN")] = None
    epochs: Annotated[int, Ge(1), Flag("passes over the training images", "N")] = 15
    architecture: Annotated[str, Flag("a pretrained timm model", "NAME")] = "resnet18.a1_in1k"
    size: Annotated[int, Interval(ge=32, le=LARGEST_INPUT), Flag("the side of the model's input", "PIXELS")] = 224
    seed: Seed = 0
    overwrite: Annotated[bool, Flag("replace what is there, and start afresh")] = False


@dataclass(frozen=True)
class RationalesOptions(Writes, ModelArguments):
    annotations: Annotated[
        StrPath, Flag("JSON Lines of item, group, and tokens and rationale, or mask", "ANNOTATIONS", kind="positional")
    ]
    _: KW_ONLY
    attributions: Annotated[Paths, Flag("JSON Lines of item and scores", "FILE", kind="repeated")] = ()
    model: Annotated[Any, Flag("a text or image classifier", "SPEC", kind="repeated")] = ()
    method: Annotated[Literal["rollout", "gradient"], Flag("for a text classifier")] = "rollout"
    out: Annotated[StrPath | None, Flag("also write a report: .html, .md or .json", "FILE")] = None
    into: Annotated[StrPath | None, Flag("also write the first model's figures into this card", "README.md")] = None
    seed: Seed = 0


@dataclass(frozen=True)
class ReviewOptions:
    slice: Annotated[str, Flag("its id, such as s1", "SLICE", kind="positional")]
    _: KW_ONLY
    reason: Annotated[str, Flag("recorded in every output", "TEXT")]
    accept: Annotated[bool, Flag("the slice and its name are right")] = False
    rename: Annotated[str | None, Flag("the slice is right, under this name", "NAME")] = None
    dismiss: Annotated[bool, Flag("take it out of the findings")] = False


@dataclass(frozen=True)
class SearchOptions(JudgeArguments, Writes, ReadsImages):
    text: Annotated[str | None, Flag('what to look for, such as "out of focus"', "TEXT", kind="positional")] = None
    _: KW_ONLY
    like: Annotated[Any, Flag("an example instead: a file, or a name in the pool", "IMAGE", kind="repeated")] = None
    unlike: Annotated[Any, Flag("an example of what is not wanted", "IMAGE", kind="repeated")] = None
    label: Annotated[Label, Flag("search only this class", "L")] = None
    out: Annotated[StrPath | None, Flag("also draw the matches beside the others: .jpg or .png", "FILE")] = None


@dataclass(frozen=True)
class Keeps:
    keep: Annotated[str | None, Flag("add the matches to the run's slices, for this reason", "REASON")] = None


@dataclass(frozen=True)
class MatchOptions(Writes, ReadsOtherPool):
    pool: Annotated[Any, Flag("a folder of images or of class folders, or a table of them", "POOL", kind="positional")]
    _: KW_ONLY
    out: Annotated[StrPath | None, Flag("also write the matches: .json or .csv", "FILE")] = None


@dataclass(frozen=True)
class ExportOptions(ReadsImages, ReadsOtherPool):
    slice: Annotated[str, Flag("such as s1", "ID")]
    out: Annotated[StrPath, Flag("a new or empty folder", "DIR")]
    _: KW_ONLY
    source: Annotated[Any, Flag("copy the slice's matches in this pool, and not its members", "POOL", name="from")] = (
        None
    )


@dataclass(frozen=True)
class ReportOptions(Writes):
    format: Annotated[Literal["html", "md", "json", "csv"], Flag("unless the suffix of --out says")] = "html"
    _: KW_ONLY
    out: Annotated[StrPath | None, Flag("default: stdout", "FILE")] = None
    table: Annotated[
        Literal["slices", "groups", "members", "suspects", "errors"] | None,
        Flag("for CSV (default: slices; with --out, members too)"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class ServeOptions(JudgeArguments, ReadsImages):
    port: Annotated[int, Interval(ge=0, le=65535), Flag("0 takes any free one", "PORT")] = 8765


@dataclass(frozen=True)
class CardOptions(Writes):
    into: Annotated[Any, Flag("the card; created if missing", "README.md")]
    _: KW_ONLY
    metadata: Annotated[bool, Flag("also add the figures to model-index")] = False
    pictures: Annotated[bool, Flag("write a sheet of the slices' images beside the card")] = False


@dataclass(frozen=True)
class CompareOptions(Writes):
    other: Annotated[Any, Flag("the run of the new model, best on the same images", "RUN_B", kind="positional")]
    _: KW_ONLY
    tolerance: Annotated[float, Interval(ge=0, le=1), Flag("the least fall that counts", "DROP")] = 0.02
    out: Annotated[StrPath | None, Flag("write an HTML report, with the pictures that changed", "FILE")] = None
    pool: Annotated[Any, Flag("where RUN_B's images are, if they have moved", "DIR")] = None


@dataclass(frozen=True)
class Gates:
    run: Annotated[StrPath, Flag("the run of the model in use", "RUN_A", kind="positional")]
    fail_on: Annotated[
        Literal["regression", "errors", "confidence"] | None,
        Flag(
            "exit 1 if B is significantly worse anywhere, in either measure or in that one, or was not fully compared"
        ),
    ] = None
    junit: Annotated[StrPath | None, Flag("write the checks as JUnit XML", "FILE")] = None
