"""Where a classifier looks: Grad-CAM where it has gradients, and occlusion where it does not."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from biaslens.core.console import log
from biaslens.core.errors import first_line
from biaslens.models import anatomy

# The last block's output has no gradient at the patches of a class-token ViT, so the norm before its attention serves.
_BEFORE_ATTENTION = ("norm1", "ln_1", "layernorm_before", "layer_norm1")
_GRID = 5


class GradCam:
    def __init__(self, model: Any) -> None:
        calls, _ = anatomy.trace(model)
        tokens = [
            part for name, part, _ in calls if name.endswith(_BEFORE_ATTENTION) and "LayerNorm" in type(part).__name__
        ]
        grids = [part for _, part, output in calls if output.ndim == 4 and min(output.shape[2:]) > 1]
        if not tokens and not grids:
            raise ValueError("it has neither convolutions nor attention")
        self._model = model
        self._layer = (tokens or grids)[-1]
        self._channels_last = bool(tokens)
        self.view = lru_cache(64)(partial(anatomy.field_of_view, model))

    @classmethod
    def of(cls, model: Any) -> "GradCam | None":
        if anatomy.has_network(model):
            try:
                cam = cls(model)
                cam([Image.new("RGB", (64, 64), "gray")])
            except Exception as error:  # a network can defeat hooks and gradients in any number of ways
                log.warning("Grad-CAM does not work on this model (%s), so occlusion is used.", first_line(error))
            else:
                return cam
        return None

    def __call__(self, images: Sequence[Image.Image], columns: Sequence[int] | None = None) -> list[np.ndarray]:
        """A map at each image's size, for the predicted class or those in `columns`; zero outside the model's crop."""
        import torch

        held: list[Any] = []

        def start_gradients(_: Any, __: Any, output: Any) -> Any:
            # Only what follows this layer is recorded, so the backward pass costs next to nothing.
            torch.set_grad_enabled(True)
            held.append(output.detach().requires_grad_())
            return held[0].clone()

        hook = self._layer.register_forward_hook(start_gradients)
        try:
            with torch.inference_mode(False), anatomy.evaluating(self._model.module), torch.no_grad():
                logits = anatomy.logits(self._model, images)
                logits = torch.cat([logits, -logits], dim=1) if logits.shape[1] == 1 else logits
                chosen = logits.max(dim=1).values if columns is None else logits[range(len(images)), list(columns)]
                [gradients] = torch.autograd.grad(chosen.sum(), held)
        finally:
            hook.remove()
        activations, slopes = (self._as_grid(each.detach().float().cpu().numpy()) for each in (held[0], gradients))
        maps = np.maximum(np.einsum("ichw,ic->ihw", activations, slopes.mean(axis=(2, 3))), 0)
        return [_placed(each, image.size, self.view(image.size)) for each, image in zip(maps, images, strict=True)]

    def _as_grid(self, values: np.ndarray) -> np.ndarray:
        if values.ndim == 3:  # class and register tokens come before the patches
            side = int(np.sqrt(values.shape[1]))
            values = values[:, -(side**2) :].reshape(len(values), side, side, -1)
        return values.transpose(0, 3, 1, 2) if self._channels_last else values


def occlusion_map(image: Image.Image, score: Callable[[list[Image.Image]], np.ndarray]) -> np.ndarray:
    """How far the log-odds of a class fall when each part of the image is greyed."""
    from scipy.special import logit

    xs, ys = (np.linspace(0, side, _GRID + 1).astype(int) for side in image.size)
    covered = [image.copy() for _ in range(_GRID**2)]
    for each, (row, column) in zip(covered, np.ndindex(_GRID, _GRID), strict=True):
        each.paste("gray", (xs[column], ys[row], xs[column + 1], ys[row + 1]))
    odds = logit(np.clip(score([image, *covered]), 1e-15, 1 - 1e-15))
    return _placed(np.maximum(odds[0] - odds[1:], 0).reshape(_GRID, _GRID), image.size, (0, 0, *image.size))


def overlay(image: Image.Image, heat: np.ndarray) -> Image.Image:
    """The image under its map, dimmed where the model does not look so that it reads without colour."""
    level = Image.fromarray((255 * heat / max(heat.max(), 1e-12)).astype(np.uint8))
    return Image.blend(ImageOps.colorize(level, "#05051e", "#fff3a0", "#d8442a"), image, 0.42)


def _placed(grid: np.ndarray, size: tuple[int, int], box: tuple[int, int, int, int]) -> np.ndarray:
    whole = Image.new("F", size)
    coarse = Image.fromarray(grid.astype(np.float32))
    whole.paste(coarse.resize((box[2] - box[0], box[3] - box[1]), Image.Resampling.BILINEAR), box[:2])
    return np.asarray(whole)
