"""DINOv2's view of an image, patch by patch, from which regions are located."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.devices import best_device
from biaslens.core.hub import cached_first
from biaslens.core.vectors import unit
from biaslens.edits.networks import precision
from biaslens.models.preprocessing import Preprocessing

PATCH_ENCODER = "facebook/dinov2-small"
GRID = 16
BATCH = 8

_SIDE = 224


class PatchEncoder:
    def __init__(self) -> None:
        from transformers import AutoModel

        model = cached_first(lambda: AutoModel.from_pretrained(PATCH_ENCODER, dtype=precision()))
        self._model: Any = model.to(best_device()).eval()

    def __call__(self, images: Sequence[Image.Image]) -> list[np.ndarray]:
        """For each image, a unit vector for each cell of a GRID by GRID grid over all of it."""
        import torch

        pixels = torch.from_numpy(np.stack(list(map(Preprocessing(resize=(_SIDE, _SIDE)), images))))
        with torch.inference_mode():
            tokens = self._model(pixels.to(self._model.device, self._model.dtype)).last_hidden_state
        return list(unit(tokens[:, 1:].float().cpu().numpy()))
