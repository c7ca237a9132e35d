"""Automatic subject masks, from DINOv2's attention and patch features."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from biaslens.core.devices import best_device
from biaslens.core.errors import explained
from biaslens.core.hub import cached_first
from biaslens.core.vectors import unit
from biaslens.models.classifier import ModelOptions, normaliser

SEGMENTER = "facebook/dinov2-small"

_SIDE = 224
_GRID = 16
_POOL_WEIGHT = 0.8
_CUT = 0.47


class Segmenter:
    """Attention roughly marks each image's subject. A probe fitted to those marks over `sample` learns what the
    pool's subjects look like, and so leaves out a passer-by or a bright sign that draws attention in one image."""

    def __init__(self, sample: Iterable[Image.Image]) -> None:
        import torch
        from transformers import AutoModel

        with explained(f'"{SEGMENTER}", which finds subjects, cannot be loaded', "Check the network, or give --masks."):
            model = cached_first(
                lambda: AutoModel.from_pretrained(SEGMENTER, dtype=torch.float32, attn_implementation="eager")
            )
        self._model: Any = model.to(best_device()).eval()
        features, shares = zip(*map(self._look, sample), strict=True)
        self._probe = _ridge(np.concatenate(features), np.concatenate(shares) > 0.55, len(features))

    def __call__(self, image: Image.Image) -> np.ndarray:
        """True on the subject, at the image's size, without specks and holes."""
        features, own = self._look(image)
        share = (_POOL_WEIGHT * features @ self._probe + (1 - _POOL_WEIGHT) * own).reshape(_GRID, _GRID)
        mask = np.asarray(Image.fromarray(share.astype(np.float32)).resize(image.size, Image.Resampling.BICUBIC)) > _CUT
        pieces, count = ndimage.label(mask)
        sizes = np.bincount(pieces.ravel()) * (np.arange(count + 1) > 0)
        return ndimage.binary_fill_holes(mask & (sizes >= sizes.max() / 4)[pieces])

    def _look(self, image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
        """Each patch's features, and how much it looks like this image's most attended patches and not its frame."""
        import torch

        pixels = torch.from_numpy(normaliser(ModelOptions(), (_SIDE, _SIDE))(image))[None]
        with torch.inference_mode():
            output = self._model(pixels.to(self._model.device), output_attentions=True)
        features = np.c_[unit(output.last_hidden_state[0, 1:].cpu().numpy()), np.ones(_GRID**2)]
        attention = output.attentions[-1][0, :, 0, 1:].mean(dim=0).cpu().numpy().reshape(_GRID, _GRID)
        # The median removes the lone background patches in which the network keeps global information.
        seen = ndimage.median_filter(attention, 3, mode="mirror").ravel()
        frame = np.pad(np.zeros((_GRID - 2, _GRID - 2), bool), 1, constant_values=True).ravel()
        subject = seen > 1.2 * seen.mean()
        known = subject | frame | (seen < np.quantile(seen, 0.4))
        return features, features @ _ridge(features[known], subject[known], 4)


def _ridge(points: np.ndarray, targets: np.ndarray, strength: float) -> np.ndarray:
    from sklearn.linear_model import ridge_regression

    return ridge_regression(points, targets.astype(float), strength)
