"""Automatic subject masks, from patch features and attention, with edges that follow the image's colours."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage
from threadpoolctl import ThreadpoolController

from biaslens.edits.patch_encoder import GRID, Patches, enlarged

_POOL_WEIGHT = 0.8
_ATTENDED = 1.7  # times the mean attention; any less takes in the wall with the climber
_CUT = 0.47
_LOOSE_CUT = 0.35
_COLOUR_WEIGHT = 1.3
_SIDE = 128  # at which edges are placed
_PLACES = 8  # along each side, within which colours are counted
_COLOUR_STEPS = (16, 8, 8)  # in Y, Cb and Cr
_ROUNDS = 3


@dataclass(frozen=True)
class Masks:
    """At the image's size."""

    subject: np.ndarray  # without specks and holes
    salient: np.ndarray  # loosely, all that draws attention: the subject, and whoever holds it


class Segmenter:
    """Attention roughly marks each image's subject. A probe fitted to those marks over `sample` learns what the
    pool's subjects look like, and so leaves out a passer-by or a bright sign that draws attention in one image."""

    def __init__(self, sample: Iterable[Patches]) -> None:
        self._threads = ThreadpoolController()
        points, shares = zip(*((_points(each), self._attended(each)) for each in sample), strict=True)
        self._probe = _ridge(np.concatenate(points), np.concatenate(shares) > 0.55, len(points))

    def __call__(self, image: Image.Image, patches: Patches) -> Masks:
        own = self._attended(patches)
        likeness = _POOL_WEIGHT * _points(patches) @ self._probe + (1 - _POOL_WEIGHT) * own
        mask = enlarged(_along_colours(image, likeness - _CUT), image.size) > 0
        pieces, count = ndimage.label(mask)
        sizes = np.bincount(pieces.ravel()) * (np.arange(count + 1) > 0)
        subject = ndimage.binary_fill_holes(mask & (sizes >= sizes.max() / 4)[pieces])
        return Masks(subject, enlarged(np.maximum(likeness, own), image.size) > _LOOSE_CUT)

    def _attended(self, patches: Patches) -> np.ndarray:
        # On so small a system, BLAS's threads only fight with the network's.
        with self._threads.limit(limits=1, user_api="blas"):
            return _attended(patches)


def _points(patches: Patches) -> np.ndarray:
    return np.c_[patches.features, np.ones(GRID**2)]


def _attended(patches: Patches) -> np.ndarray:
    """How much each patch looks like this image's most attended patches, and not like its frame."""
    points = _points(patches)
    # The median removes the lone background patches in which the network keeps global information.
    seen = ndimage.median_filter(patches.attention.reshape(GRID, GRID), 3, mode="mirror").ravel()
    frame = np.pad(np.zeros((GRID - 2, GRID - 2), bool), 1, constant_values=True).ravel()
    subject = seen > _ATTENDED * seen.mean()
    known = subject | frame | (seen < np.quantile(seen, 0.4))
    return points @ _ridge(points[known], subject[known], 4)


def _along_colours(image: Image.Image, lead: np.ndarray) -> np.ndarray:
    """Let each pixel side with the nearby pixels of its colour, in a bilateral grid. Positive is the subject.

    A patch on the subject's edge also holds some sky. Those pixels go with the rest of the sky, and leave no halo.
    """
    prior = enlarged(lead, (_SIDE, _SIDE))
    colours = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BOX).convert("YCbCr")) // _COLOUR_STEPS
    axes = (*(np.indices(prior.shape) * _PLACES // _SIDE), *(colours - colours.min(axis=(0, 1))).transpose(2, 0, 1))
    shape = [int(axis.max()) + 1 for axis in axes]
    cells = np.ravel_multi_index(axes, shape)

    def nearby(weights: np.ndarray) -> np.ndarray:
        grid = np.bincount(cells.ravel(), weights.ravel(), np.prod(shape)).reshape(shape).astype(np.float32)
        return ndimage.gaussian_filter(grid, (1, 1, 0.6, 0.6, 0.6), mode="constant", truncate=2).ravel()[cells]

    total = nearby(np.ones(prior.shape))
    result = prior
    for _ in range(_ROUNDS):
        result = ndimage.gaussian_filter(prior + _COLOUR_WEIGHT * (nearby(result > 0) / total - 0.5), 1)
    return result


def _ridge(points: np.ndarray, targets: np.ndarray, strength: float) -> np.ndarray:
    from sklearn.linear_model import ridge_regression

    return ridge_regression(points, targets.astype(float), strength)
