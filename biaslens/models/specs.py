"""Open the classifier that a SPEC names."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.errors import BiaslensError, explained
from biaslens.core.hub import cached_first
from biaslens.core.user_code import defined_in
from biaslens.models import networks
from biaslens.models.classifier import Classifier, ModelOptions, ModuleClassifier, normaliser

_REMEDY = (
    "Check the name and the network. A model is a Hugging Face or timm name, a model folder, an .onnx file, "
    "torchvision:ARCH or timm:ARCH with --weights, or file.py:name."
)


def is_code(spec: str) -> bool:
    return spec.endswith(".py") or spec.rpartition(":")[0].endswith(".py")


def absolute(spec: str) -> str:
    """The SPEC as it reads from any folder."""
    file = spec.rpartition(":")[0] if is_code(spec) else spec
    return str(Path(file).absolute()) + spec.removeprefix(file) if file and Path(file).exists() else spec


def classifier_of(model: Any, options: ModelOptions) -> Any:
    """From whatever `model=` takes: a SPEC, a module with a transform, or a classifier."""
    if options.transform is not None:
        return ModuleClassifier(model, options)
    return open_classifier(os.fspath(model), options) if isinstance(model, str | os.PathLike) else model


def open_classifier(spec: str, options: ModelOptions) -> Classifier:
    for flag, values in (("--mean", options.mean), ("--std", options.std)):
        if values and (len(values) not in (1, 3) or max(values) > 1 or (flag == "--std" and min(values) <= 0)):
            raise BiaslensError(f"{flag} is {values}. Give one or three numbers for pixels that run from 0 to 1.")
    if options.size is not None and not 1 <= options.size <= 4096:
        raise BiaslensError(f"--size is {options.size}. Give the side of the model's input in pixels, such as 224.")
    scheme, _, architecture = spec.partition(":")
    if options.weights and scheme not in ("timm", "torchvision"):
        raise BiaslensError(
            f'--weights does not apply to "{spec}". Name the architecture as timm:ARCH or torchvision:ARCH.'
        )
    with explained(f'The model "{spec}" cannot be loaded', _REMEDY):
        if is_code(spec):
            return _from_code(spec)
        if spec.lower().endswith(".onnx"):
            return OnnxClassifier(Path(spec), options)
        if scheme == "torchvision":
            return networks.from_torchvision(architecture, options)
        if scheme == "timm":
            return cached_first(lambda: networks.from_timm(architecture, options))
        if Path(spec).is_file():
            raise BiaslensError(
                f"{spec} does not say which network it is for. Give it as --weights, with --model timm:ARCH."
            )
        if "/" not in spec and not Path(spec).is_dir():
            return cached_first(lambda: networks.from_timm(spec, options))
        return cached_first(lambda: _from_config(spec, options))


def _from_config(spec: str, options: ModelOptions) -> Classifier:
    from huggingface_hub import hf_hub_download

    local = Path(spec).is_dir()
    config = Path(spec, "config.json") if local else Path(hf_hub_download(spec, "config.json"))
    if "torchvision" in (content := json.loads(config.read_bytes())) and local:
        return networks.from_torchvision_folder(Path(spec), content)
    if "model_type" in content or "architecture" not in content:
        return networks.from_transformers(spec, options)
    return networks.from_timm(f"{'local-dir' if local else 'hf-hub'}:{spec}", options)


def _from_code(spec: str) -> Classifier:
    if spec.endswith(".py"):
        raise BiaslensError(f"{spec} names a file but not the classifier in it. Write {spec}:name.")
    return defined_in(spec, "Name a callable from a list of PIL images to scores.")


class OnnxClassifier:
    def __init__(self, path: Path, options: ModelOptions) -> None:
        from onnxruntime import InferenceSession

        self._session = InferenceSession(str(path), providers=["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0]
        batch, *shape = (side if isinstance(side, int) else None for side in self._input.shape)
        self._batch = batch
        self._channels_last = shape[-1] in (1, 3) and shape[0] not in (1, 3)
        self._grey = shape[-1 if self._channels_last else 0] == 1
        height, width = (side or options.size or 224 for side in (shape[:2] if self._channels_last else shape[1:]))
        if self._grey:
            options = replace(options, mean=options.mean or [0], std=options.std or [1])
        self._preprocess = normaliser(options, (width, height))
        self.classes = options.classes or [str(index) for index in range(self([Image.new("RGB", (8, 8))]).shape[1])]

    def __call__(self, images: list[Image.Image]) -> Any:
        pixels = np.stack(
            [self._preprocess(image.convert("L").convert("RGB") if self._grey else image) for image in images]
        )
        pixels = pixels[:, :1] if self._grey else pixels
        pixels = pixels.transpose(0, 2, 3, 1) if self._channels_last else pixels
        pixels = pixels.astype(np.float16 if "float16" in self._input.type else np.float32)
        # A graph exported with a fixed batch size gets full batches, the last padded with repeats.
        step = self._batch or len(images)
        batches = (np.resize(pixels[start:], (step, *pixels.shape[1:])) for start in range(0, len(images), step))
        outputs = [self._session.run(None, {self._input.name: batch})[0].reshape(step, -1) for batch in batches]
        return np.concatenate(outputs)[: len(images)]
