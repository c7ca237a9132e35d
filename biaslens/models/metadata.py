"""The class names and the preprocessing that a model's file declares. What cannot be understood is passed over."""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from PIL import Image

from biaslens.core.arguments import LARGEST_INPUT, ModelArguments
from biaslens.core.errors import BiaslensError
from biaslens.models.options import ModelOptions
from biaslens.models.preprocessing import Preprocessing, Size

SECTIONS = ("pretrained_cfg", "meta", "cfg", "config", "hparams", "hyper_parameters", "opt", "args")
_CLASSES = ("names", "class_names", "classes", "label_names", "labels", "id2label", "class_to_idx", "idx_to_class")
_SIZES = ("input_size", "img_size", "image_size", "imgsz")
_CROPS = ("val_crop_size", "crop_size", "crop")
_RESIZES = ("val_resize_size", "resize_size", "resize")
_FROM_TIMM = ("mean", "std", "crop_pct", "crop_mode", "interpolation")
# ONNX's names, each with the mean and the std that give it for pixels from 0 to 1.
_NOMINAL_RANGES = {
    "nominalrange_0_255": (0, 1 / 255),
    "normalized_0_1": (0, 1),
    "normalized_1_1": (0.5, 0.5),
    "nominalrange_16_235": (-16 / 219, 1 / 219),
}
_SOURCE = "from the file's metadata"


class Metadata:
    """What ONNX's properties, a safetensors header, or the entries beside a checkpoint's weights declare."""

    def __init__(self, entries: Mapping[Any, Any], architecture: str = "") -> None:
        entries = {key: _parsed(value) for key, value in entries.items()}
        for section in map(entries.get, SECTIONS):
            if isinstance(section, Mapping):
                entries |= {**getattr(section, "__dict__", {}), **section}  # a Namespace comes as a dict's attributes
        self._entries = {key: value for key, value in entries.items() if value is not None}
        if "crop_pct" in entries:
            self._add_timm_defaults(architecture)

    @property
    def is_ultralytics(self) -> bool:
        return any(str(self._entries.get(key)).startswith("Ultralytics") for key in ("author", "description"))

    @property
    def task(self) -> str:
        return str(self._entries.get("task", "classify")) if self.is_ultralytics else "classify"

    def classes(self, outputs: int) -> list[str] | None:
        """The names, if there is one for each output."""
        for names in map(self._entries.get, _CLASSES):
            if isinstance(names, str):
                names = [name.strip() for name in names.split("\n" if "\n" in names.strip() else ",") if name.strip()]
            if isinstance(names, Mapping):
                pairs = [(b, a) if isinstance(b, int) else (a, b) for a, b in names.items()]
                by_number = {str(number): name for number, name in pairs}
                names = [by_number.get(str(number)) for number in range(len(names))]
            fits = isinstance(names, list | tuple) and (len(names) == outputs or (outputs, len(names)) == (1, 2))
            if fits and names and all(isinstance(name, str) for name in names):
                return list(names)
        return None

    def preprocessing(self, default: Preprocessing, fixed: Size | None = None) -> Preprocessing:
        """The default, with what is declared in its place. `fixed` is the only size that the model takes."""
        steps = replace(default, bgr=str(self._entries.get("Image.BitmapPixelFormat")).casefold().startswith("bgr"))
        if pixels := self._normalisation():
            if default.grey:
                pixels = {name: [sum(values) / len(values)] for name, values in pixels.items()}
            steps = replace(steps, **pixels, pixels_from=_SOURCE)
        if geometry := self._geometry(fixed):
            if (name := str(self._entries.get("interpolation"))).upper() in Image.Resampling.__members__:
                geometry["interpolation"] = name.lower()
            differs = "crop" in geometry or geometry["resize"] != default.resize
            steps = replace(steps, **geometry, geometry_from=_SOURCE if differs else default.geometry_from)
        return steps

    def _normalisation(self) -> dict[str, Any]:
        if self.is_ultralytics:
            return {"mean": [0], "std": [1]}
        if nominal := _NOMINAL_RANGES.get(str(self._entries.get("Image.NominalPixelRange")).casefold()):
            return {"mean": [nominal[0]], "std": [nominal[1]]}
        with suppress(BiaslensError, TypeError, ValueError):
            mean, std = (self._entries.get(key, self._entries.get(f"image_{key}")) for key in ("mean", "std"))
            listed: list[Any] = [each if isinstance(each, list | tuple) else [each] for each in (mean, std)]
            return ModelOptions.given(ModelArguments(mean=listed[0], std=listed[1])).normalisation()
        return {}

    def _geometry(self, fixed: Size | None) -> dict[str, Any]:
        size = fixed or self._size(_CROPS) or self._size(_SIZES)
        if size is None:
            return {}
        share = 1 if self.is_ultralytics else self._entries.get("crop_pct")
        mode = self._entries.get("crop_mode") or "center"
        if isinstance(share, int | float) and 0.1 <= share <= 2 and mode in ("center", "squash"):
            width, height = (int(side / share) for side in size)
            return {"resize": width if mode == "center" and width == height else (width, height), "crop": size}
        if resize := self._size(_RESIZES):
            stated = next(self._entries[key] for key in _RESIZES if key in self._entries)
            return {"resize": resize[0] if isinstance(stated, int) or len(stated) == 1 else resize, "crop": size}
        return {"resize": size}

    def _size(self, keys: tuple[str, ...]) -> Size | None:
        """The size under the first of these keys, given as a side or as a shape that ends in height and width."""
        value = next((self._entries[key] for key in keys if key in self._entries), None)
        sides: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
        sides = (2 * (sides[:-1] if len(sides) == 3 and sides[-1] in (1, 3) else sides))[-2:]
        valid = sides and all(type(side) is int and 1 <= side <= LARGEST_INPUT for side in sides)
        return (sides[1], sides[0]) if valid else None

    def _add_timm_defaults(self, architecture: str) -> None:
        """Fill in from the model's own configuration the arguments that timm's train.py leaves empty."""
        for name in filter(None, (self._entries.get("model"), architecture)):
            with suppress(AttributeError, RuntimeError, TypeError):  # not one of timm's names
                from timm.models import get_pretrained_cfg

                config = get_pretrained_cfg(name).to_dict()
                keys = _FROM_TIMM if self._size(_SIZES) else (*_FROM_TIMM, "input_size")
                self._entries |= {key: self._entries.get(key) or config[key] for key in keys}
                return


def _parsed(value: Any) -> Any:
    """The value that a text spells as JSON or in Python, as ONNX and safetensors hold only text. Others stay."""
    if isinstance(value, str):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                return parse(value)
    return value.flatten().tolist() if hasattr(value, "numel") and value.numel() <= 3 else value
