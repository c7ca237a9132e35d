"""The options that mean the same in several commands."""

from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import Ge

from biaslens.core.arguments import Flag, ModelArguments, StrPath

LABELS = "labels and groups"

Labels = Annotated[Any, Flag("a table of file_name and label, or COCO annotations", "FILE")]
Seed = Annotated[int, Ge(0), Flag("drives all randomness", "N")]
Label = Any  # a table's labels are often numbers


@dataclass(frozen=True, kw_only=True)
class Writes:
    overwrite: Annotated[bool, Flag("replace a file that this command did not write, but never an input")] = False


@dataclass(frozen=True, kw_only=True)
class ReadsTables:
    file_column: Annotated[str | None, Flag("the column that names the images", "NAME", LABELS)] = None
    label_column: Annotated[str | None, Flag("the column that holds the labels", "NAME", LABELS)] = None


@dataclass(frozen=True, kw_only=True)
class ReadsImages:
    pool: Annotated[Any, Flag("where the images are, if they have moved since the scan", "DIR")] = None


@dataclass(frozen=True, kw_only=True)
class ReadsOtherPool(ReadsTables):
    labels: Labels = None
    embeddings: Annotated[Any, Flag("an .npz from the run's encoder, instead of embedding the pool", "FILE")] = None


@dataclass(frozen=True, kw_only=True)
class RunsModel(ReadsImages, ModelArguments):
    model: Annotated[Any, Flag("the scanned model; needed if the run has only scores, or it is code", "SPEC")] = None


@dataclass(frozen=True)
class OnARun:
    """On the command line. In Python, the run is the method's object."""

    run: Annotated[StrPath, Flag("the folder that scan wrote", "RUN", kind="positional")]


@dataclass(frozen=True)
class PrintsJson:
    json: Annotated[bool, Flag("print the result as JSON")] = False
