"""What a user says about a model beside its SPEC, and what a run keeps of that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from biaslens.core.errors import BiaslensError
from biaslens.inputs.scores.classes import read_class_names

LARGEST_SIDE = 4096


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
    reads_metadata: bool = True  # False for a run whose scan took nothing from the model's metadata
    takes_first: bool = False  # True for a run whose scan took the first of a checkpoint's networks without asking

    @classmethod
    def given(
        cls, weights: Any = None, classes: Any = None, mean: Any = None, std: Any = None, **others: Any
    ) -> "ModelOptions":
        """From the arguments of a command."""
        return cls(
            weights=str(Path(weights).absolute()) if weights else None,
            classes=None if classes is None else read_class_names(classes),
            mean=None if mean is None else [float(value) for value in mean],
            std=None if std is None else [float(value) for value in std],
            **others,
        )

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "transform"}

    def over(self, stored: Mapping[str, Any]) -> "ModelOptions":
        """A run's stored options, with these in their place where they are given."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        as_scanned = {
            "reads_metadata": bool(stored.get("reads_metadata")),
            "takes_first": bool(stored.get("weights")) and stored.get("takes_first", True),
        }
        return ModelOptions(**{**stored, **given, **as_scanned})

    @property
    def crops(self) -> bool:
        return bool(self.resize or self.crop)

    def check(self) -> None:
        for flag, side in (("--size", self.size), ("--resize", self.resize), ("--crop", self.crop)):
            if side is not None and not 1 <= side <= LARGEST_SIDE:
                raise BiaslensError(f"{flag} is {side}. Give a side in pixels, such as 224.")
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
