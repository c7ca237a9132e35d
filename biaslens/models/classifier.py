"""The classifier protocol, and its forms for torch networks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from PIL import Image
from scipy.special import expit, softmax

from biaslens.core.devices import BackOff, best_device, on_device, on_threads
from biaslens.core.doubts import Doubt
from biaslens.core.errors import BiaslensError
from biaslens.models.anatomy import evaluating, logits, scores_among
from biaslens.models.options import ModelOptions
from biaslens.models.preprocessing import Preprocessing

_CPU_BATCH = 8  # a larger one falls out of the processor's cache: at 32, a ResNet-18 takes nearly twice as long


class Classifier(Protocol):
    """Maps images to a row of scores each (probabilities or logits), with a column for each of `classes`."""

    @property
    def classes(self) -> Sequence[str]: ...

    def __call__(self, images: list[Image.Image]) -> Any: ...


class TorchClassifier:
    """A network that gives logits, with the preprocessing that it expects. `notes` say how it was read."""

    def __init__(
        self,
        module: Any,
        preprocess: Preprocessing | Callable[[Image.Image], Any],
        classes: Sequence[str],
        notes: Sequence[str] = (),
        sigmoid: bool = False,
        doubts: Sequence[Doubt] = (),
    ) -> None:
        self.steps = preprocess if isinstance(preprocess, Preprocessing) else None
        self.preprocess: Callable[[Image.Image], Any] = self.steps.tensor if self.steps else preprocess
        self.doubts = list(doubts)
        self.notes = list(notes)
        self._sigmoid = sigmoid
        self._batches = BackOff(_CPU_BATCH) if best_device() == "cpu" else BackOff()
        self.module = module.to(best_device()).eval()
        self.classes = classes

    def fed(self, steps: Preprocessing) -> "TorchClassifier":
        """The same network with other preprocessing."""
        return TorchClassifier(self.module, steps, self.classes, self.notes, self._sigmoid)

    def __call__(self, images: list[Image.Image]) -> np.ndarray:
        scores = self.logits(images)
        return expit(scores) if self._sigmoid or scores.shape[1] == 1 else softmax(scores, axis=1)

    def logits(self, images: list[Image.Image]) -> np.ndarray:
        import torch

        def run(batch: list[Image.Image]) -> np.ndarray:
            if steps := self.steps:  # bytes are a quarter as much to send
                pixels = steps.normalised(on_device(np.stack(on_threads(steps.pixels, batch))))
            else:
                pixels = on_device(torch.stack(on_threads(self.preprocess, batch)))
            return as_array(self.module(pixels))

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
    """The scores in whatever a model returns, with a row for each image."""
    output = scores_among(output)
    if hasattr(output, "detach"):
        output = output.detach().cpu().double().numpy()
    array = np.asarray(output, dtype=np.float64)
    return array.reshape(len(array), -1)


def output_title(model: Any, output: Any) -> str:
    """What a model's output is called, in lower case. A network gives logits unless the numbers show otherwise."""
    if isinstance(model, TorchClassifier):
        return "probabilities"
    if isinstance(model, ModuleClassifier) or hasattr(output, "logits"):
        return "logits"
    return " ".join(map(str, output)).casefold() if isinstance(output, Mapping) else getattr(model, "output_name", "")


def numbered(outputs: int) -> list[str]:
    """The class names of a model that has none."""
    return [str(index) for index in range(outputs)]
