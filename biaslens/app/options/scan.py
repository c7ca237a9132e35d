"""The options of `scan`, checked against each other."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Ge, Interval

from biaslens.app.options.shared import LABELS, Labels, ReadsTables
from biaslens.core.arguments import FILE_OPTIONS, Flag, JudgeArguments, ModelArguments, Precision, ScoreType, StrPath
from biaslens.core.errors import BiaslensError
from biaslens.core.types import Task
from biaslens.inputs.tables.titles import key

_PRIVATE_GROUP = 10
_NOT_RECORDED = ("pool", "out", "overwrite", "model", "ray_address", "llm")
_KINDS = "other kinds of audit"
_DISCOVERY = "discovery"
_SPEED = "speed"


@dataclass(frozen=True)
class ScanOptions(JudgeArguments, ModelArguments, ReadsTables):
    """Making one raises BiaslensError for what is wrong whatever the files hold."""

    pool: Annotated[
        Any, Flag("a folder of class folders, or one with a table of file_name and label", "POOL", kind="positional")
    ] = None
    _: KW_ONLY
    model: Annotated[
        Any,
        Flag(
            "a Hugging Face or timm name, a model folder, an .onnx file, timm:ARCH, torchvision:ARCH or file.py:name",
            "SPEC",
        ),
    ] = None
    scores: Annotated[
        Any, Flag("instead, a table of file_name and a column for each class, or confidence and predicted", "FILE")
    ] = None
    labels: Labels = None
    out: Annotated[StrPath | None, Flag("the folder to write the run to", "RUN", required=True)] = None
    overwrite: Annotated[bool, Flag("replace the run that is there")] = False

    group: Annotated[
        Iterable[Any] | None,
        Flag("images that share it are not independent (a patient, a site); or none", "COLUMN", LABELS),
    ] = None
    attribute: Annotated[Iterable[Any], Flag("also test its groups", "COLUMN", LABELS, kind="repeated")] = ()
    split: Annotated[Any, Flag("audit this split, such as val; several: val,test; or all", "NAME", LABELS)] = None
    class_map: Annotated[
        Mapping[Any, Any] | StrPath | None,
        Flag("a table or JSON object from labels to the model's classes", "FILE", LABELS),
    ] = None

    score_type: Annotated[ScoreType | None, Flag("what the numbers are, where they do not prove it", group=_KINDS)] = (
        None
    )
    trust_scores: Annotated[bool, Flag("audit scores that look wrong, such as those at chance", group=_KINDS)] = False
    top_k: Annotated[bool, Flag("the one score is of the predicted class, not the true one", group=_KINDS)] = False
    multi_label: Annotated[bool, Flag("an image may have several labels, with a sigmoid each", group=_KINDS)] = False
    threshold: Annotated[
        float | None,
        Interval(ge=0, le=1),
        Flag("from which a yes-or-no score counts as yes (default: 0.5)", "P", _KINDS),
    ] = None
    no_labels: Annotated[bool, Flag("group by predicted class, and test the top probability", group=_KINDS)] = False
    private: Annotated[bool, Flag("keep pictures, file names and small groups out of all outputs", group=_KINDS)] = (
        False
    )
    min_group: Annotated[
        int | None,
        Ge(1),
        Flag(
            f"the fewest people in a private figure; each value of --group is one (default: {_PRIVATE_GROUP})",
            "N",
            _KINDS,
        ),
    ] = None

    embeddings: Annotated[
        Any, Flag("an .npz of file_name, embedding and encoder, to use as is", "FILE", _DISCOVERY)
    ] = None
    encoder: Annotated[
        Any,
        Flag(
            "a transformers or open_clip model (default: google/siglip-base-patch16-224). An image-only one, such as "
            "facebook/dinov2-small, finds slices that the default names",
            "NAME",
            _DISCOVERY,
        ),
    ] = None
    captions: Annotated[StrPath | None, Flag("more captions to name slices with, one a line", "FILE", _DISCOVERY)] = (
        None
    )
    alpha: Annotated[float, Interval(ge=0.005, le=0.5), Flag("the chance of any false slice", "RATE", _DISCOVERY)] = (
        0.05
    )
    seed: Annotated[int, Ge(0), Flag("drives all randomness", "N", _DISCOVERY)] = 0

    sample: Annotated[int | None, Ge(20), Flag("embed at most N images, and estimate the slices", "N", _SPEED)] = None
    precision: Annotated[Precision, Flag("of the encoder; auto is the fastest here", group=_SPEED)] = "auto"
    engine: Annotated[Literal["local", "ray"], Flag("where images are embedded and scored", group=_SPEED)] = "local"
    ray_address: Annotated[str | None, Flag("of a running cluster (default: start one here)", "ADDRESS", _SPEED)] = None
    workers: Annotated[int | None, Flag("on Ray (default: one for each GPU, else for each CPU)", "N", _SPEED)] = None

    def __post_init__(self) -> None:
        if self.scores is None and self.model is None:
            raise BiaslensError(
                "There is nothing to audit. Give the classifier as --model SPEC, or its outputs as --scores FILE."
            )
        if self.scores is not None and self.model is not None:
            raise BiaslensError("Both --scores and --model were given. Give one of them.")
        if self.no_labels and (self.multi_label or self.threshold is not None):
            raise BiaslensError("--multi-label and --threshold need labels. Leave them out, or leave out --no-labels.")
        if self.top_k and (self.scores is None or self.multi_label):
            raise BiaslensError("--top-k describes a table of --scores with one label an image. Leave it out.")
        if self.sample is not None and self.private:
            raise BiaslensError("A sample's estimates can give small groups away. Leave out --sample or --private.")
        if self.min_group is not None and not self.private:
            raise BiaslensError("--min-group goes with --private. Give both, or neither.")
        columns = [self.attribute] if isinstance(self.attribute, str) else self.attribute
        if self.private and isinstance(self.group, str) and key(self.group) in map(key, columns):
            raise BiaslensError(f'A private run shows no group ids, so "{self.group}" cannot also be an --attribute.')
        if self.engine == "local" and (self.ray_address or self.workers is not None):
            raise BiaslensError('--ray-address and --workers are for Ray. Give "ray" as --engine, or leave them out.')
        if self.engine == "ray" and not isinstance(self.encoder, str | None):
            raise BiaslensError("Ray's workers open the encoder by its name. Give a name, or use the local engine.")
        if self.llm_model and not self.llm:
            raise BiaslensError("--llm-model goes with --llm. Give the endpoint too.")

    @property
    def spec(self) -> str | None:
        """The model, if it was given by name or path."""
        return os.fspath(self.model) if isinstance(self.model, str | os.PathLike) else None

    @property
    def declared_task(self) -> Task | None:
        if self.multi_label:
            return "multi-label"
        return "unlabelled" if self.no_labels else None

    @property
    def least_group(self) -> int | None:
        """The smallest group that may be shown. None unless the run is private."""
        return (self.min_group or _PRIVATE_GROUP) if self.private else None

    @property
    def recorded(self) -> dict[str, Any]:
        """The options that differ from their defaults and can be written down. A path is cut to its last part."""
        given = [
            each
            for each in fields(self)
            if each.name not in _NOT_RECORDED and getattr(self, each.name) is not each.default
        ]
        written = [(each, _written(each.name, getattr(self, each.name))) for each in given]
        return {each.name: value for each, value in written if value not in (None, [], each.default)}


def _written(name: str, value: Any) -> Any:
    if name == "judge" and Path(value).is_dir():
        return Path(value).name
    if name in FILE_OPTIONS:
        return Path(value).name if isinstance(value, str | os.PathLike) else None
    if name in ("attribute", "mean", "std") and not isinstance(value, str):
        return list(map(str, value))
    return value if isinstance(value, str | int | float) else None
