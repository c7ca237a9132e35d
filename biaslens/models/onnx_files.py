"""A classifier in an ONNX file."""

import copy
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.errors import BiaslensError
from biaslens.models.classifier import numbered
from biaslens.models.metadata import Metadata
from biaslens.models.options import ModelOptions
from biaslens.models.preprocessing import Preprocessing

_TYPES = {"tensor(uint8)": np.uint8, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_NOT_SCORES = re.compile("aux|feat|embed|hidden|pool", re.IGNORECASE)


class OnnxClassifier:
    def __init__(self, path: Path, options: ModelOptions) -> None:
        from onnxruntime import InferenceSession

        self._path = path
        self._session = InferenceSession(str(path), providers=_providers())
        self._input = self._session.get_inputs()[0]
        self._type = _TYPES.get(self._input.type, np.float32)
        self._batch, *shape = (side if isinstance(side, int) else None for side in self._input.shape)
        metadata = Metadata(self._session.get_modelmeta().custom_metadata_map if options.reads_metadata else {})
        if len(shape) != 3 or metadata.task != "classify":
            raise BiaslensError(
                f"{path} does not classify a batch of images. Export the classifier, or call this model from a "
                "function that gives a score for each class, as --model file.py:name."
            )
        self._channels_last = shape[-1] in (1, 3) and shape[0] not in (1, 3)
        self.steps = self._preprocessing(shape, metadata, options)
        self.notes = [self.steps.note]
        self._output, width = self._scores_output(metadata, options)
        self.classes = options.classes or metadata.classes(width) or numbered(width)

    def __call__(self, images: list[Image.Image]) -> np.ndarray:
        return self._run([self._output], images)[0]

    @property
    def output_name(self) -> str:
        return self._output.casefold()

    def fed(self, steps: Preprocessing) -> "OnnxClassifier":
        other = copy.copy(self)
        other.steps = steps
        return other

    def _preprocessing(self, shape: list[int | None], metadata: Metadata, options: ModelOptions) -> Preprocessing:
        height, width = shape[:2] if self._channels_last else shape[1:]
        size = width or options.size or 224, height or options.size or 224
        fixed = size if height or width else None
        default = Preprocessing(resize=size)
        if shape[-1 if self._channels_last else 0] == 1:
            default = replace(default, grey=True, mean=[0], std=[1])
        steps = metadata.preprocessing(default, fixed).with_options(options, fixed)
        if fixed and steps.size != fixed:
            raise BiaslensError(f"--crop is {options.crop}, but {self._path} takes {size[0]}x{size[1]}. Leave it out.")
        if self._type is not np.uint8:
            return steps
        if any(options.mean or []) or set(options.std or []) - {1}:
            raise BiaslensError(f"{self._path} takes bytes, which cannot be normalised. Leave out --mean and --std.")
        return replace(steps, mean=[0], std=[1 / 255], pixels_from="the input is uint8")

    def _scores_output(self, metadata: Metadata, options: ModelOptions) -> tuple[str, int]:
        """The name and width of the first output that fits the classes, and whose name does not rule it out."""
        outputs = self._session.get_outputs()[: None if options.reads_metadata else 1]
        names = [each.name for each in outputs if each.type.startswith(("tensor(float", "tensor(double"))]
        if not names:
            raise BiaslensError(f"{self._path} has no output of real numbers. Export it with its scores as an output.")
        arrays = self._run(names, [Image.new("RGB", (8, 8))])
        widths = {name: array.shape[1] for name, array in zip(names, arrays, strict=True)}
        sizes = {len(options.classes), *([1] if len(options.classes) == 2 else [])} if options.classes else set()
        likely = [name for name, width in widths.items() if width in sizes or metadata.classes(width)] or names
        likely = [name for name in likely if not _NOT_SCORES.search(name)] or likely
        if len(names) > 1:
            self.notes.append(f'The scores were taken from the output "{likely[0]}".')
        return likely[0], widths[likely[0]]

    def _run(self, outputs: list[str], images: list[Image.Image]) -> list[np.ndarray]:
        pixels = np.stack([self.steps(image) for image in images])
        pixels = pixels.transpose(0, 2, 3, 1) if self._channels_last else pixels
        pixels = (pixels.round() if self._type is np.uint8 else pixels).astype(self._type)
        # A graph exported with a fixed batch size gets full batches, the last padded with repeats.
        step = self._batch or len(images)
        batches = (np.resize(pixels[start:], (step, *pixels.shape[1:])) for start in range(0, len(images), step))
        results = zip(*(self._session.run(outputs, {self._input.name: batch}) for batch in batches), strict=True)
        return [np.concatenate([part.reshape(step, -1) for part in parts])[: len(images)] for parts in results]


def _providers() -> list[Any]:
    """The providers to run on: CUDA where onnxruntime-gpu is installed, unless BIASLENS_DEVICE names another device."""
    from onnxruntime import get_available_providers

    kind, _, number = (os.environ.get("BIASLENS_DEVICE") or "cuda").partition(":")
    if kind == "cuda" and "CUDAExecutionProvider" in get_available_providers():
        return [("CUDAExecutionProvider", {"device_id": number or "0"}), "CPUExecutionProvider"]
    return ["CPUExecutionProvider"]
