"""How an option is declared, and the options that several commands share.

An option is a field of a dataclass. Its type and default give the Python signature and the checks, and its `Flag` the
command line and the help. A field without a `Flag` is for Python alone. Nothing heavy is imported, as --help reads it.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

from annotated_types import Ge, Interval

StrPath = str | os.PathLike[str]
Texts = str | Iterable[str]
Paths = StrPath | Iterable[StrPath]
ScoreType = Literal["probabilities", "logits", "similarities"]
Precision = Literal["auto", "fp32", "fp16", "bf16", "int8"]

FILE_OPTIONS = "scores", "labels", "embeddings", "captions", "class_map", "weights", "classes"  # of a scan
LARGEST_INPUT = 4096  # pixels a side
Side = Annotated[int, Interval(ge=1, le=LARGEST_INPUT)]


@dataclass(frozen=True)
class Flag:
    """An option on the command line. The help calls its value `value`, and lists it under the heading `group`."""

    help: str
    value: str | None = None
    group: str | None = None
    _: KW_ONLY
    name: str | None = None  # where it is not the field's
    kind: Literal["single", "repeated", "positional", "numbers"] = "single"
    required: bool = False  # although Python has a default


_MODEL = "for timm:ARCH, torchvision:ARCH and ONNX"
_JUDGE = "the models that look at pictures"
_EDITS = "edits"
_DIFFUSERS = "for diffusers pipelines"


@dataclass(frozen=True, kw_only=True)
class ModelArguments:
    """What a bare architecture, a module or an ONNX file does not say about itself."""

    weights: Annotated[StrPath | None, Flag("a checkpoint (.safetensors, .pt, .ckpt), or FILE:KEY", "FILE", _MODEL)] = (
        None
    )
    classes: Annotated[
        StrPath | Iterable[Any] | None,
        Flag("the outputs in order: a,b,c or a file with a name a line", "NAMES", _MODEL),
    ] = None
    mean: Annotated[
        Iterable[float] | None,
        Flag("of the normalisation, for pixels from 0 to 1 or to 255", "M", _MODEL, kind="numbers"),
    ] = None
    std: Annotated[Iterable[float] | None, Flag("of the normalisation", "S", _MODEL, kind="numbers")] = None
    pixel_range: Annotated[int | None, Flag("1 or 255: a white pixel's value, before normalisation", "N", _MODEL)] = (
        None
    )
    size: Annotated[Side | None, Flag("resize the whole image to this side", "PIXELS", _MODEL)] = None
    resize: Annotated[Side | None, Flag("resize the shorter side, as torchvision's Resize(N)", "PIXELS", _MODEL)] = None
    crop: Annotated[Side | None, Flag("then keep the middle, as torchvision's CenterCrop(N)", "PIXELS", _MODEL)] = None
    transform: Callable[..., Any] | None = None


@dataclass(frozen=True, kw_only=True)
class MaskArguments:
    masks: Annotated[
        StrPath | None, Flag("a .png for each image, white on the subject (default: automatic)", "DIR")
    ] = None


@dataclass(frozen=True, kw_only=True)
class EditArguments(MaskArguments):
    """How images are edited."""

    generator: Annotated[
        Any,
        Flag(
            "photometric, scene-swap (the defaults, unless you give any), or a diffusers pipeline, optionally after "
            "text2image:, edit: or inpaint:",
            "SPEC",
            _EDITS,
            kind="repeated",
        ),
    ] = ()
    attributes: Annotated[StrPath | None, Flag("a TOML file of your own attributes", "FILE", _EDITS)] = None
    edits: Mapping[str, Any] | None = None
    edit: Annotated[Texts, Flag("your function from image to image", "FILE.py:NAME", _EDITS, kind="repeated")] = ()
    overlay: Annotated[Paths, Flag("a picture to paste, such as a logo", "FILE", _EDITS, kind="repeated")] = ()
    forbid: Annotated[Texts, Flag("a part, axis or attribute never to edit", "NAME", _EDITS, kind="repeated")] = ()
    prompt: Annotated[str, Flag("what every prompt starts with", "TEXT", _DIFFUSERS)] = "a photo of a {label}"
    steps: Annotated[int | None, Ge(1), Flag("denoising steps (default: the pipeline's)", "N", _DIFFUSERS)] = None
    guidance: Annotated[float | None, Flag("guidance scale (default: the pipeline's)", "SCALE", _DIFFUSERS)] = None


@dataclass(frozen=True, kw_only=True)
class JudgeArguments:
    """Which vision-language model looks at pictures."""

    judge: Annotated[
        StrPath | None,
        Flag("a vision-language model (default: SmolVLM-500M, on this machine), llm or none", "NAME", _JUDGE),
    ] = None
    llm: Annotated[
        str | None,
        Flag("an OpenAI-compatible endpoint, with its key in OPENAI_API_KEY; pictures are sent to it", "URL", _JUDGE),
    ] = None
    llm_model: Annotated[str | None, Flag("needed if the endpoint serves several", "NAME", _JUDGE)] = None


def several(given: Paths) -> list[str]:
    return [os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]
