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
from biaslens.models.anatomy import evaluating, logits

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Classifier(Protocol):
    """Maps images to a row of scores each (probabilities or logits), with a column for each of `classes`."""

    @property
    def classes(self) -> Sequence[str]: ...

    def __call__(self, images: list[Image.Image]) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """What a bare architecture, a module or an ONNX file does not say about itself."""

    weights: str | None = None
    classes: list[str] | None = None
    mean: list[float] | None = None
    std: list[float] | None = None
    size: int | None = None
    transform: Callable[[Image.Image], Any] | None = None

    @classmethod
    def given(
        cls,
        weights: Any = None,
        classes: Any = None,
        mean: Any = None,
        std: Any = None,
        size: int | None = None,
        transform: Any = None,
    ) -> "ModelOptions":
        """From the arguments of a command."""
        return cls(
            weights=str(Path(weights).absolute()) if weights else None,
            classes=None if classes is None else read_class_names(classes),
            mean=None if mean is None else [float(value) for value in mean],
            std=None if std is None else [float(value) for value in std],
            size=size,
            transform=transform,
        )

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "transform"}


class TorchClassifier:
    """A network that gives logits, with the preprocessing that it expects."""

    def __init__(self, module: Any, preprocess: Callable[[Image.Image], Any], classes: Sequence[str]) -> None:
        self._batches = BackOff()
        self.module = module.to(best_device()).eval()
        self.preprocess = preprocess
        self.classes = classes

    def __call__(self, images: list[Image.Image]) -> np.ndarray:
        from scipy.special import expit, softmax

        scores = self.logits(images)
        return expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)

    def logits(self, images: list[Image.Image]) -> np.ndarray:
        import torch

        def run(batch: list[Image.Image]) -> np.ndarray:
            return as_array(self.module(on_device(torch.stack([self.preprocess(image) for image in batch]))))

        with torch.inference_mode():
            return self._batches.run(run, images)


class ModuleClassifier:
    """The user's own `torch.nn.Module`, which stays on its device and in its mode. It may end in a softmax or not."""

    def __init__(self, module: Any, options: ModelOptions) -> None:
        if not hasattr(module, "named_modules") or not callable(options.transform):
            raise BiaslensError(
                "transform= is a function from a PIL image to a tensor, and goes with a torch.nn.Module as model=. "
                "Give both, or leave it out."
            )
        self.module = module
        self.preprocess = options.transform
        self.classes = options.classes or getattr(module, "classes", None)
        if self.classes is None:
            raise BiaslensError("A module does not say what its outputs are. Name them, in order, with classes=.")
        self.__name__ = type(module).__name__

    def __call__(self, images: list[Image.Image]) -> Any:
        import torch

        with evaluating(self.module), torch.no_grad():
            return logits(self, images)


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
