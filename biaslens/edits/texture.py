"""How much more blurred, noisy or compressed one set of images is than another, as operations that make it so.

The measures look at the sharpest edges and the flattest areas. A whole-image measure would call a picture of a calm sea
blurred, and one of a crowd noisy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from biaslens.core.stats import placements
from biaslens.edits.operations import OPERATIONS
from biaslens.pipeline.measures import blockiness

_WORDS = {"blur": "blur", "noise": "noise", "compress": "compression"}  # in the order of a camera
_DIFFERS = 0.8  # the chance that an image of the worse set measures worse than one of the other
_SIDE = 224
_MATCHED_IMAGES = 8
_HALVINGS = 5


@dataclass(frozen=True)
class Degradation:
    """Operations with their strengths. None of them can be undone, so they apply to the better set alone."""

    steps: dict[str, float]

    @property
    def words(self) -> str:
        return " and ".join(word for name, word in _WORDS.items() if name in self.steps)

    def __call__(self, image: Image.Image, seed: int = 0) -> Image.Image:
        for name in _WORDS:
            if name in self.steps:
                image = OPERATIONS[name](image, self.steps[name], "", np.random.default_rng(seed))
        return image


@dataclass(frozen=True)
class TextureDifference:
    """A difference between two sets: `degradation` makes the `better` one, 0 or 1, look like the other."""

    better: int
    degradation: Degradation
    column: int  # of the measure in which they differ most
    midpoint: float

    def is_degraded(self, image: Image.Image) -> bool:
        return bool(_measures(image)[self.column] > self.midpoint)


def texture_difference(first: Sequence[Image.Image], second: Sequence[Image.Image]) -> TextureDifference | None:
    """How one set of images is degraded against the other. None if they hardly differ."""
    sets = first, second
    measures = [np.array(list(map(_measures, images))) for images in sets]
    scale = np.concatenate(measures).std(axis=0) + 1e-6
    found = []
    for better in (0, 1):
        target = np.median(measures[1 - better], axis=0)
        images = sets[better][:_MATCHED_IMAGES]
        worse = [placements(measures[1 - better][:, each], measures[better][:, each]).mean() for each in range(3)]
        # Blur also removes noise, so "those are blurred" competes with "these are noisy". The closer match wins.
        degradation = Degradation({})
        miss = np.inf
        for column in (each for each in np.argsort(worse, kind="stable")[::-1] if worse[each] >= _DIFFERS):
            longer = _matched(images, degradation, int(column), target[column])
            if (left := np.abs((_typical(images, longer) - target) / scale).sum()) < miss - 0.25:
                degradation, miss = longer, left
        if degradation.steps:
            leading = int(np.argmax(worse))
            midpoint = float(target[leading] + np.median(measures[better][:, leading])) / 2
            found.append((miss, TextureDifference(better, degradation, leading, midpoint)))
    return min(found, key=lambda each: each[0])[1] if found else None


def _matched(images: Sequence[Image.Image], before: Degradation, column: int, target: float) -> Degradation:
    name = list(_WORDS)[column]
    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        reached = _typical(images, Degradation(before.steps | {name: middle}))[column] >= target
        low, high = (low, middle) if reached else (middle, high)
    return Degradation(before.steps | {name: (low + high) / 2})


def _typical(images: Sequence[Image.Image], degradation: Degradation) -> np.ndarray:
    return np.median([_measures(degradation(image)) for image in images], axis=0)


def _measures(image: Image.Image) -> np.ndarray:
    """Softness, noise and blockiness. The first two are ratios, which a change of light leaves alone."""
    grey = np.asarray(image.convert("L").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR), np.float32)
    steep, softened = (np.quantile(ndimage.gaussian_gradient_magnitude(grey, reach), 0.995) for reach in (0.7, 2.5))
    grain = np.abs(ndimage.laplace(grey)).reshape(14, 16, 14, 16).mean(axis=(1, 3))
    softness = np.log((softened + 0.1) / (steep + 0.1))
    noise = np.log(np.quantile(grain, 0.1) / (grey.std() + 2) + 0.02)
    return np.array([softness, noise, blockiness(image)])
