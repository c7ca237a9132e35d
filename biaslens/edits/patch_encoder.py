"""DINOv2's view of an image, patch by patch. Subjects and regions are both located from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.devices import best_device
from biaslens.core.errors import explained
from biaslens.core.hub import cached_first
from biaslens.core.vectors import unit
from biaslens.models.classifier import ModelOptions, normaliser

PATCH_ENCODER = "facebook/dinov2-small"
GRID = 16
BATCH = 8

_SIDE = 224
_PROJECTIONS = {"query": "query", "q_proj": "query", "key": "key", "k_proj": "key"}  # as transformers has named them


@dataclass(frozen=True)
class Patches:
    """A row for each cell of a GRID by GRID grid over the whole image."""

    features: np.ndarray  # unit length
    attention: np.ndarray  # that the class token pays to the cell


class PatchEncoder:
    def __init__(self) -> None:
        import torch
        from transformers import AutoModel

        with explained(
            f'"{PATCH_ENCODER}", which finds subjects and regions, cannot be loaded',
            "Check the network. For subjects, --masks can take its place.",
        ):
            model = cached_first(lambda: AutoModel.from_pretrained(PATCH_ENCODER, dtype=torch.float32))
        self._model: Any = model.to(best_device()).eval()
        # Asking the model for its attention would slow every layer by half, so the last one's is worked out here.
        self._projected: dict[str, Any] = {}
        for name, module in self._model.encoder.layer[-1].attention.named_modules():
            if kind := _PROJECTIONS.get(name.rpartition(".")[2]):
                module.register_forward_hook(lambda _, __, output, kind=kind: self._projected.update({kind: output}))

    def __call__(self, images: Sequence[Image.Image]) -> list[Patches]:
        import torch

        pixels = torch.from_numpy(np.stack(list(map(normaliser(ModelOptions(), (_SIDE, _SIDE)), images))))
        with torch.inference_mode():
            features = self._model(pixels.to(self._model.device)).last_hidden_state[:, 1:]
            heads = self._model.config.num_attention_heads
            queries, keys = (self._projected[kind].unflatten(2, (heads, -1)) for kind in ("query", "key"))
            logits = (queries[:, :1] * keys).sum(dim=3) / keys.shape[3] ** 0.5
            attention = logits.softmax(dim=1)[:, 1:].mean(dim=2)
        return list(map(Patches, unit(features.cpu().numpy()), attention.cpu().numpy()))


def enlarged(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A square map of values, interpolated to (width, height)."""
    side = round(values.size**0.5)
    small = Image.fromarray(values.reshape(side, side).astype(np.float32))
    return np.asarray(small.resize(size, Image.Resampling.BICUBIC))
