"""What a user says about a model beside its SPEC, and what a run keeps of that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from PIL import Image

from biaslens.core.arguments import LARGEST_INPUT, ModelArguments
from biaslens.core.errors import BiaslensError
from biaslens.inputs.scores.classes import read_class_names


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """What a bare architecture, a module or an ONNX file does not say about itself."""

    weights: str | None = None
    classes: list[str] | None = None
    mean: list[float] | None = None
    std: list[float] | None = None
    pixel_range: int | None = None
    size: int | None = None
    resize: int | None = None
    crop: int | None = None
    transform: Callable[[Image.Image], Any] | None = None
    reads_metadata: bool = True  # whether the file's metadata is used. A stored run may say not
    takes_first: bool = False  # whether the first of a checkpoint's networks is taken unasked. A stored run may say so

    @classmethod
    def given(cls, given: ModelArguments) -> "ModelOptions":
        read: dict[str, Any] = {
            "weights": str(Path(given.weights).absolute()) if given.weights else None,
            "classes": None if given.classes is None else read_class_names(given.classes),
            "mean": None if given.mean is None else list(map(float, given.mean)),
            "std": None if given.std is None else list(map(float, given.std)),
        }
        return cls(**{each.name: getattr(given, each.name) for each in fields(ModelArguments)} | read)

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "transform"}

    def over(self, stored: Mapping[str, Any]) -> "ModelOptions":
        """A run's stored options, with these in their place where they are given."""
        given = {each.name: value for each in fields(ModelArguments) if (value := getattr(self, each.name)) is not None}
        if not all(1 <= (stored.get(name) or 1) <= LARGEST_INPUT for name in ("size", "resize", "crop")):
            raise ValueError("a side of the model's input is out of range")
        return ModelOptions(**{**stored, **given})

    @property
    def crops(self) -> bool:
        return bool(self.resize or self.crop)

    def check(self) -> None:
        if self.size and self.resize and self.crop and self.size != self.crop:
            raise BiaslensError("--resize and --crop already set the size of the model's input. Leave out --size.")
        self.normalisation()

    def normalisation(self) -> dict[str, Any]:
        """The `mean` and `std` that were given, for pixels from 0 to 1. A number above 1 implies pixels up to 255."""
        if self.pixel_range not in (None, 1, 255):
            raise BiaslensError(f"--pixel-range is {self.pixel_range}. Give 1 or 255, the value of a white pixel.")
        given = {name: values for name, values in (("mean", self.mean), ("std", self.std)) if values}
        for name, values in given.items():
            if len(values) not in (1, 3) or not all(0 < v <= 255 if name == "std" else abs(v) <= 255 for v in values):
                raise BiaslensError(
                    f"--{name} is {values}. Give one or three numbers, for pixels that run from 0 to 1 or to 255."
                )
        numbers = [value for values in given.values() for value in values]
        white = self.pixel_range or (255 if max(numbers, default=0) > 1 else 1)
        if white == 255 and not self.pixel_range and any(0 < value < 1 for value in numbers):
            raise BiaslensError(
                "--mean and --std mix numbers for pixels from 0 to 1 and from 0 to 255. Give both on one scale, or "
                "name the scale with --pixel-range."
            )
        if white == 255 or self.pixel_range:
            given = {"mean": [0.0], "std": [1.0]} | given
        return {name: [value / white for value in values] for name, values in given.items()}
