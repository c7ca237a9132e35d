"""The types of the keyword arguments that several public calls share."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from PIL.Image import Image

StrPath = str | os.PathLike[str]

FILE_OPTIONS = "scores", "labels", "embeddings", "captions", "class_map", "weights", "classes"  # of a scan


class ModelArguments(TypedDict, total=False):
    """What a bare architecture, a module or an ONNX file does not say about itself."""

    classes: Sequence[str] | StrPath | None
    weights: StrPath | None
    mean: Sequence[float] | None
    std: Sequence[float] | None
    pixel_range: int | None
    size: int | None
    resize: int | None
    crop: int | None
    transform: Callable[["Image"], Any] | None


class EditArguments(ModelArguments, total=False):
    """How images are edited."""

    masks: StrPath | None
    generator: Any  # a name or a `biaslens.Generator`, or several
    attributes: StrPath | None
    edits: Mapping[str, Callable[["Image"], "Image"]]
    edit: str | Sequence[str]
    overlay: StrPath | Sequence[StrPath]
    forbid: str | Sequence[str]
    prompt: str
    steps: int | None
    guidance: float | None


class JudgeArguments(TypedDict, total=False):
    """Which vision-language model looks at pictures."""

    judge: StrPath | None
    llm: str | None
    llm_model: str | None


def several(given: StrPath | Sequence[StrPath]) -> list[str]:
    return [os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]
