"""The inside of a classifier that has `.module` and `.preprocess`. The user's network is left as it was found."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.errors import BiaslensError


def has_network(model: Any) -> bool:
    return hasattr(getattr(model, "module", None), "named_modules") and callable(getattr(model, "preprocess", None))


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    modes = {each: each.training for each in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for each, mode in modes.items():
            each.training = mode


def logits(model: Any, images: Sequence[Image.Image]) -> Any:
    import torch

    weight = next(model.module.parameters(), torch.zeros(0))
    pixels = torch.stack([torch.as_tensor(model.preprocess(image.copy())) for image in images])
    return scores_among(model.module(pixels.to(weight.device, weight.dtype))).reshape(len(images), -1)


def scores_among(output: Any) -> Any:
    """The array or tensor of scores in what a model returns: itself, a tuple, a dict or an object with `.logits`."""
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
    return output


def trace(model: Any) -> tuple[list[tuple[str, Any, Any]], Any]:
    """The name, module and output of each part that runs once, in the order in which they finish; and the logits."""
    import torch

    calls: list[tuple[str, Any, Any]] = []
    hooks = [
        part.register_forward_hook(lambda part, _, output, name=name: calls.append((name, part, output)))
        for name, part in model.module.named_modules()
    ]
    try:
        with evaluating(model.module), torch.no_grad():
            result = logits(model, [Image.radial_gradient("L").convert("RGB")])
    finally:
        for hook in hooks:
            hook.remove()
    names = [name for name, _, _ in calls]
    return [call for call in calls if torch.is_tensor(call[2]) and names.count(call[0]) == 1], result


def last_layer(model: Any) -> str | None:
    """The name of the linear layer whose output is the logits."""
    import torch

    calls, result = trace(model)
    linear = [(name, output) for name, part, output in calls if isinstance(part, torch.nn.Linear)]
    return linear[-1][0] if linear and torch.equal(linear[-1][1].reshape(1, -1), result) else None


def features(model: Any, layer: str, images: Sequence[Image.Image]) -> np.ndarray:
    """What a layer takes in."""
    import torch

    taken: list[Any] = []
    hook = model.module.get_submodule(layer).register_forward_pre_hook(lambda _, inputs: taken.append(inputs[0]))
    try:
        with evaluating(model.module), torch.no_grad():
            logits(model, images)
    finally:
        hook.remove()
    return taken[0].reshape(len(images), -1).float().cpu().numpy()


def field_of_view(model: Any, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """The box of an image that preprocessing keeps, found by passing it ramps from black to white."""
    ramps = Image.linear_gradient("L").transpose(Image.Transpose.TRANSPOSE), Image.linear_gradient("L")
    black, white, across, down = (
        np.asarray(model.preprocess(each.resize(size).convert("RGB")), float)[0]
        for each in (Image.new("L", size, 0), Image.new("L", size, 255), *ramps)
    )
    seen = white > black
    if not seen.any():
        return 0, 0, *size
    (left, right), (top, bottom) = (
        np.quantile((ramp - black)[seen] / (white - black)[seen], [0, 1]).clip(0, 1) * side
        for ramp, side in zip((across, down), size, strict=True)
    )
    return int(left), int(top), max(int(np.ceil(right)), int(left) + 1), max(int(np.ceil(bottom)), int(top) + 1)
