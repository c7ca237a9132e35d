"""Make the pictures of an exchange: one image with some of its parts taken from a member, and from another image."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image

from biaslens.causes.account.matched_sets import MEMBERS, OTHERS
from biaslens.core.types import PicturePart
from biaslens.edits import region
from biaslens.edits.colour import Palette, recoloured
from biaslens.edits.compositing import cut_edge, filled, pasted, rescaled, visible_fill
from biaslens.edits.sources import SourceImages
from biaslens.edits.texture import TextureDifference

Parts = Collection[PicturePart]

MASKED: frozenset[PicturePart] = frozenset({"background", "subject", "size"})
WHOLE: frozenset[PicturePart] = frozenset({"background", "subject"})

_MOST_GREY = 0.3  # of the recipients, that would have to be given colours
_TRIMMED = 0.02
_SHRUNK = 0.8  # of its area


@dataclass(frozen=True)
class _Treatment:
    """What is done to an image before its pieces are used."""

    without_region: bool
    degraded: bool
    colours_of: int | None


@dataclass(frozen=True)
class Picture:
    image: Image.Image
    filled: float = 0.0  # the share of it that is made up


class Exchange:
    """Makes the pictures of one slice. Both of a pair get the same treatment, so that its artefacts cancel.

    An image gets a region or a degradation only if its donor has it, so that an effect is as common as its cause.
    `region` is the side that mostly shows a region, with its finder, and `smaller` the one whose subjects are clearly
    the smaller.
    """

    def __init__(self, sources: SourceImages) -> None:
        self._sources = sources
        self.region: tuple[int, region.RegionFinder] | None = None
        self.texture: TextureDifference | None = None
        self.smaller: int | None = None
        self._treated: Callable[[int, _Treatment], Image.Image] = lru_cache(16)(self._treat)
        self._emptied: Callable[[int, _Treatment], Image.Image] = lru_cache(4)(self._empty)
        # The tests of the background and of the subject, and of both together, use the same four pastings.
        self._pasted: Callable[[int, _Treatment, int, _Treatment, float | None], Picture] = lru_cache(256)(self._paste)
        self._palette: Callable[[int], Palette] = lru_cache(None)(lambda row: Palette.of(sources.image(row)))
        self._is_degraded: Callable[[int], bool] = lru_cache(None)(
            lambda row: bool(self.texture and self.texture.is_degraded(sources.image(row)))
        )

    def sides(self, sets: np.ndarray, parts: Parts) -> list[int]:
        """The sides that can be given the other's parts. Blur, greyness and smallness cannot be undone."""
        sides = [self.texture.better] if "texture" in parts and self.texture else [MEMBERS, OTHERS]
        if self.smaller is not None and not MASKED.isdisjoint(parts):
            sides = [side for side in sides if side != self.smaller] or sides
        if WHOLE.issubset(parts):
            return sides[-1:]  # nothing of the recipient is left, so both directions give the same pictures
        if "colour" not in parts:
            return sides
        grey = np.array([self._palette(row).is_grey for row in sets.ravel()]).reshape(sets.shape)
        return [side for side in sides if np.mean(grey[:, side] & ~grey[:, 1 - side, ::-1]) <= _MOST_GREY]

    def picture(self, matched: np.ndarray, own: int, place: int, parts: Parts, taken: int, held: Parts) -> Picture:
        """The image `matched[own, place]` with `parts` from the side `taken`, and `held` parts alike on both sides."""
        masked = not MASKED.isdisjoint(parts)
        donors = matched[:, 1 - place]
        worsened = "texture" in held or ("texture" in parts and self._is_degraded(donors[taken]))

        def treatment(row: int) -> _Treatment:
            return _Treatment(
                without_region="region" in held or ("region" in parts and masked),
                degraded=worsened and not self._is_degraded(row),
                # The dullest of the four, because colours can be taken away but not made up.
                colours_of=min(matched.flat, key=lambda each: self._palette(each).colourfulness)
                if "colour" in held
                else None,
            )

        front = matched[taken if "subject" in parts else own, place]
        share = self._share(matched, place, parts, taken, held)
        # A shrunken subject would lay bare the hole that a large one leaves.
        usual = own if self.smaller is None else self.smaller
        back = donors[taken if "background" in parts else usual]
        if masked:
            pasting = self._pasted(front, treatment(front), back, treatment(back), share)
        else:
            pasting = Picture(self._treated(front, treatment(front)))
        image = pasting.image
        if "colour" in parts:
            image = recoloured(image, self._palette(donors[taken]))
        if "region" in parts:
            image = self._with_region_of(donors[taken], donors[1 - taken], image, None if masked else front)
        if "texture" in parts:
            # The control would otherwise be the pool's own file, which a model may know by heart.
            width, height = (side - max(round(side * _TRIMMED), 1) for side in image.size)
            image = image.crop((0, 0, width, height))
        return Picture(image, pasting.filled)

    def _share(self, matched: np.ndarray, place: int, parts: Parts, taken: int, held: Parts) -> float | None:
        """The share of the frame that the subject is to have. None leaves it as it is."""
        if "size" in held:  # the smaller of the two, since no detail can be made up
            return min(float(self._sources.mask(row).mean()) for row in matched[:, place]) * (1 - _TRIMMED)
        if "size" in parts and "subject" not in parts:
            return float(self._sources.mask(matched[taken, 1 - place]).mean())
        return None

    def region_mask(self, row: int) -> np.ndarray | None:
        if self.region is None:
            return None
        return self.region[1].mask(self._sources.patches([row])[0], self._sources.image(row).size)

    def _with_region_of(self, donor: int, other_donor: int, image: Image.Image, row: int | None) -> Image.Image:
        """The image with a region if `donor` has one, else without. `row` is its own, unless its region is gone."""
        wanted = self.region_mask(donor)
        if row is not None and (own := self.region_mask(row)) is not None:
            # An image that keeps its region loses a piece of the same shape elsewhere.
            return filled(image, own if wanted is None else np.roll(own, region.elsewhere(own, row), (0, 1)) & ~own)
        if wanted is not None:
            return region.with_piece(image, self._sources.image(donor), wanted)
        if (shape := self.region_mask(other_donor)) is None:
            return image
        # One that stays without gains a piece of the same shape, from elsewhere in the other picture's donor.
        plain = np.asarray(filled(self._sources.image(other_donor), shape))
        moved = np.roll(plain, np.negative(region.elsewhere(shape, other_donor)), (0, 1))
        return region.with_piece(image, Image.fromarray(moved), shape)

    def _treat(self, row: int, treatment: _Treatment) -> Image.Image:
        image = self._sources.image(row)
        if treatment.without_region and (mask := self.region_mask(row)) is not None:
            image = filled(image, mask)
        if treatment.colours_of is not None:
            image = recoloured(image, self._palette(treatment.colours_of))
        return self.texture.degradation(image, row) if treatment.degraded and self.texture else image

    def _paste(
        self, subject: int, treatment: _Treatment, donor: int, donors_treatment: _Treatment, share: float | None
    ) -> Picture:
        image, mask = self._treated(subject, treatment), self._sources.mask(subject)
        damage = cut_edge(mask) if share is not None and share < _SHRUNK * mask.mean() else 0
        if share is not None:
            image, mask = rescaled(image, mask, share)
        background = self._emptied(donor, donors_treatment)
        return Picture(
            pasted(image, mask, background), damage + visible_fill(background, self._sources.hole(donor), mask)
        )

    def _empty(self, row: int, treatment: _Treatment) -> Image.Image:
        return filled(self._treated(row, treatment), self._sources.hole(row))
