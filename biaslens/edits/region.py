"""A small thing that recurs in one set of images and not in another, such as a ruler or a logo. No list names it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from biaslens.core.vectors import unit
from biaslens.edits.compositing import bounds, enlarged, feathered, widened
from biaslens.edits.patch_encoder import GRID

_TRIED_IMAGES = 6  # whose patches are each tried as the thing
_REFINED = 24
_LARGEST = 0.12  # of the frame
_LEAST_EXCESS = 0.5  # of the share of images that show it
# In cosine. Heads and handles also recur, but each is a little different, and other images have their like.
_LEAST_LEAD = 0.55
_MARGIN = 0.6 / GRID


@dataclass(frozen=True)
class RegionFinder:
    """Finds one thing in images: it is there if a patch is more than `threshold` like `prototype`."""

    prototype: np.ndarray
    threshold: float

    def shows(self, features: np.ndarray) -> bool:
        return bool((features @ self.prototype).max() > self.threshold)

    def mask(self, features: np.ndarray, size: tuple[int, int]) -> np.ndarray | None:
        """Where the thing is, if anywhere. It has a margin, as a piece left behind would be mirrored into the hole."""
        cells = _extent(features @ self.prototype, self.threshold)
        mask = enlarged(cells, size) > 0.4
        return widened(mask, _MARGIN) if mask.any() and cells.mean() <= 2 * _LARGEST else None


def find_region(having: Sequence[np.ndarray], lacking: Sequence[np.ndarray]) -> RegionFinder | None:
    """A finder for the small thing that most clearly sets `having` apart, given each image's patch features."""
    inside, outside = np.array(having), np.array(lacking)
    tried = np.concatenate(inside[:_TRIED_IMAGES])
    near, far = (np.array([(tried @ each.T).max(axis=1) for each in side]) for side in (inside, outside))
    leads = np.median(near, axis=0) - np.quantile(far, 0.75, axis=0)
    # A broad difference, such as snow, has thousands of patches that would crowd out a small one.
    level = np.median(near, axis=0) - leads / 2
    broad = np.median([(tried @ each.T > level[:, None]).mean(axis=1) for each in inside[:_TRIED_IMAGES]], axis=0)
    best: tuple[float, RegionFinder | None] = _LEAST_LEAD * _LEAST_EXCESS, None
    for prototype in tried[np.argsort(-leads * (broad <= _LARGEST), kind="stable")[:_REFINED]]:
        for _ in range(2):
            likeness = inside @ prototype
            closer = np.flatnonzero(likeness.max(axis=1) >= np.median(likeness.max(axis=1)))
            prototype = unit(inside[closer, likeness[closer].argmax(axis=1)].mean(axis=0))
        likeness = inside @ prototype
        peaks, other_peaks = likeness.max(axis=1), (outside @ prototype).max(axis=1)
        lead = float(np.median(peaks) - np.quantile(other_peaks, 0.75))
        threshold = float(np.median(peaks) - lead / 2)
        excess = np.mean(peaks > threshold) - np.mean(other_peaks > threshold)
        extents = [_extent(each, threshold) for each in likeness]
        small = np.median([each.mean() for each in extents]) <= _LARGEST
        is_one_piece = np.median([ndimage.label(each, np.ones((3, 3)))[1] for each in extents]) <= 1
        if small and is_one_piece and lead >= _LEAST_LEAD and excess >= _LEAST_EXCESS and lead * excess > best[0]:
            best = lead * excess, RegionFinder(prototype, threshold)
    return best[1]


def _extent(likeness: np.ndarray, threshold: float) -> np.ndarray:
    """The cells that pass, and those next to them that are far more like the thing than the image's usual cell is."""
    cells = likeness.reshape(GRID, GRID)
    related = cells > min(threshold, (np.median(cells) + cells.max()) / 2)
    return ndimage.binary_dilation(cells > threshold, np.ones((3, 3)), 2, related)


def elsewhere(mask: np.ndarray, seed: int, avoid: np.ndarray | bool = False) -> tuple[int, int]:
    """A shift, down and across, that takes the mask as far as it can off itself and off `avoid`.

    What leaves the frame wraps round.
    """
    shifts = np.random.default_rng(seed).integers(0, mask.shape, (12, 2))
    moved = [np.roll(mask, shift, (0, 1)) for shift in shifts]
    pieces = ndimage.label(mask)[1]
    overlaps = [(each & (mask | avoid)).sum() + (ndimage.label(each)[1] > pieces) for each in moved]
    down, across = shifts[np.argmin(overlaps)]
    return int(down), int(across)


def with_piece(image: Image.Image, donor: Image.Image, mask: np.ndarray) -> Image.Image:
    """The image with the donor's masked piece, at the same relative place and size, and in its own proportions."""
    piece = donor.convert("RGBA")
    piece.putalpha(feathered(mask))
    left, top, right, bottom = box = bounds(mask)
    room = image.width / (right - left), image.height / (bottom - top)
    scale = min(min(image.size) / min(donor.size), *room)
    piece = piece.crop(box).resize((max(round((right - left) * scale), 1), max(round((bottom - top) * scale), 1)))
    x = left / max(donor.width - right + left, 1) * (image.width - piece.width)
    y = top / max(donor.height - bottom + top, 1) * (image.height - piece.height)
    result = image.copy()
    result.paste(piece, (round(x), round(y)), piece)
    return result


def outlined(image: Image.Image, mask: np.ndarray) -> Image.Image:
    result = image.copy()
    width = max(min(image.size) // 60, 1)
    pieces, count = ndimage.label(mask)
    for box in (bounds(pieces == number + 1) for number in range(count)):
        ImageDraw.Draw(result).rectangle(box, outline="black", width=2 * width)
        ImageDraw.Draw(result).rectangle(box, outline="yellow", width=width)
    return result
