"""What `explain` stores."""

from dataclasses import dataclass
from typing import Literal, TypedDict

from biaslens.core.types import Figure


@dataclass(frozen=True, kw_only=True)
class Response:
    """What the model does under one intervention. Changes are against the untouched images."""

    flip_rate: Figure
    confidence_change: Figure
    accuracy: Figure | None
    attention_bias: Figure | None


@dataclass(frozen=True, kw_only=True)
class Part:
    """The figures for a slice or a group."""

    name: str
    label: str | None
    slice_id: str | None = None
    accuracy: Figure | None
    attention_bias: Figure | None
    flat_attention_bias: Figure | None
    interventions: dict[str, Response]


@dataclass(frozen=True, kw_only=True)
class Cell:
    label: str
    value: str
    accuracy: Figure
    conflict: bool  # whether it goes against what is usual for the class


@dataclass(frozen=True, kw_only=True)
class Groups:
    """Accuracy by class and attribute. Without a `column`, the attribute is the low slice that an image is in."""

    column: str | None
    cells: list[Cell]
    worst: Cell
    majority: Figure | None
    conflict: Figure | None


@dataclass(frozen=True, kw_only=True)
class Overlay:
    file: str
    slice_id: str | None
    picture: str
    predicted: str
    attention_bias: float


class Explanations(TypedDict, total=False):
    """Empty until `explain` has run."""

    method: Literal["grad-cam", "occlusion"]
    subject: Literal["masks", "automatic masks", "centre box"]
    left_out: int  # images of the sample whose automatic mask is nearly empty or nearly full
    reads: Literal["subject", "background", "both", "unclear"]
    accuracy: Figure | None
    attention_bias: Figure | None
    flat_attention_bias: Figure | None
    interventions: dict[str, Response]
    slices: list[Part]
    by_group: list[Part]
    groups: Groups | None
    overlays: list[Overlay]
    examples: dict[str, str]  # the picture of one image under each intervention
