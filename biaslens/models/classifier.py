"""The classifier protocol, and what a SPEC needs to be opened again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from biaslens.core.devices import BackOff, best_device, on_device
from biaslens.core.errors import BiaslensError
from biaslens.inputs.scores.classes import read_class_names

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Classifier(Protocol):
    """Maps images to a row of scores each (probabilities or logits), with a column for each of `classes`."""

    @property
    def classes(self) -> Sequence[str]: ...

    def __call__(self, images: list[Image.Image]) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """What a bare architecture or an ONNX file does not say about itself."""

    weights: str | None = None
    classes: list[str] | None = None
    mean: list[float] | None = None
    std: list[float] | None = None
    size: int | None = None

    @classmethod
    def given(
        cls, weights: Any = None, classes: Any = None, mean: Any = None, std: Any = None, size: int | None = None
    ) -> "ModelOptions":
        """From the arguments of a command."""
        return cls(
            weights=str(Path(weights).absolute()) if weights else None,
            classes=None if classes is None else read_class_names(classes),
            mean=None if mean is None else [float(value) for value in mean],
            std=None if std is None else [float(value) for value in std],
            size=size,
        )


class TorchClassifier:
    """A network that gives logits, with the preprocessing that it expects."""

    def __init__(self, module: Any, preprocess: Callable[[Image.Image], Any], classes: Sequence[str]) -> None:
        self._batches = BackOff()
        self.module = module.to(best_device()).eval()
        self.preprocess = preprocess
        self.classes = classes

    def __call__(self, images: list[Image.Image]) -> np.ndarray:
        from scipy.special import expit, softmax

        logits = self.logits(images)
        return expit(logits) if logits.shape[1] == 1 else softmax(logits, axis=1)

    def logits(self, images: list[Image.Image]) -> np.ndarray:
        import torch

        def run(batch: list[Image.Image]) -> np.ndarray:
            return as_array(self.module(on_device(torch.stack([self.preprocess(image) for image in batch]))))

        with torch.inference_mode():
            return self._batches.run(run, images)


def as_array(output: Any) -> np.ndarray:
    """The scores in whatever a model returns: an array, a tensor, a tuple, a dict or an object with `.logits`."""
    if hasattr(output, "logits"):
        output = output.logits
    elif isinstance(output, Mapping):
        keys = [key for key in ("logits", "probabilities", "probs", "scores", "out", "output") if key in output]
        if not keys and len(output) != 1:
            raise BiaslensError(
                f'The model returned a dict of {list(output)}. Put the scores under "logits" or "probs".'
            )
        output = output[(keys or list(output))[0]]
    elif isinstance(output, tuple):
        # Some models put a loss before the scores.
        output = next((part for part in output if getattr(part, "ndim", 2) > 0), output)
    if hasattr(output, "detach"):
        output = output.detach().cpu().double().numpy()
    array = np.asarray(output, dtype=np.float64)
    return array.reshape(len(array), -1)


def normaliser(options: ModelOptions, size: tuple[int, int]) -> Callable[[Image.Image], np.ndarray]:
    """Resize the whole image to (width, height) and normalise it, channels first."""
    mean = np.array(options.mean or IMAGENET_MEAN)
    std = np.array(options.std or IMAGENET_STD)

    def preprocess(image: Image.Image) -> np.ndarray:
        pixels = np.asarray(image.resize(size, Image.Resampling.BILINEAR)) / 255
        return ((pixels - mean) / std).transpose(2, 0, 1).astype(np.float32)

    return preprocess
