"""Move a subject onto a real background from the pool."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from scipy import ndimage

from biaslens.core.vectors import codes
from biaslens.edits.attributes import SETTING, Attribute
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.generator import Edit, Edited, Job
from biaslens.edits.sources import SourceImages
from biaslens.embeddings.neighbours import best_matches

_LEAST_DONORS = 6
_MOST_DONORS = 32
_SUBJECT_SHARE = 0.02, 0.8  # outside this, a mask has found no subject or left no background
# A donor must agree with the subject on these, or the swap would change them too.
_CONDITIONS = ("grayscale", "dark", "blur")
_CASTS = ("warm tint", "blue tint", "noise")  # and on these, where enough donors do


class SceneSwap:
    """The control gets a background too, of any other setting, so that the marks of pasting cancel.

    Strength is extent: the share of the frame, from the top, that shows the new setting.
    """

    name = "scene-swap"
    keeps_subject = True
    uses_masks = True

    def __init__(self, sources: SourceImages, detector: AttributeDetector) -> None:
        self._sources = sources
        self._detector = detector
        self._donors: dict[tuple[Attribute, bool, int, bool], np.ndarray] = {}

    def can_apply(self, attribute: Attribute) -> bool:
        return (
            attribute.axis == SETTING
            and (self._detector.has(attribute) & self._sources.held_out).sum() >= _LEAST_DONORS
        )

    def suits(self, attribute: Attribute) -> np.ndarray:
        """The images for which there are enough donors in the same condition."""
        donors = np.bincount(self._conditions, self._detector.has(attribute) & self._sources.held_out)
        return donors[self._conditions] >= _LEAST_DONORS

    def apply(self, job: Job, image: Image.Image, edits: Sequence[Edit]) -> Edited | None:
        mask = self._sources.mask(job.row)
        if not _usable(mask):
            return None
        if not edits:
            return Edited(_paste(image, mask, _without_subject(image, mask)))
        [edit] = edits
        control, donor = (self._donor(job, edit.attribute, wanted) for wanted in (False, True))
        if control is None or donor is None:
            return None
        background = self._background(control, image.size)
        if edit.strength > 0:
            depth = np.linspace(0, 1, image.height)[:, None].repeat(image.width, axis=1)
            extent = np.clip((edit.strength * 1.1 - depth) / 0.1, 0, 1)
            background.paste(self._background(donor, image.size), mask=Image.fromarray((extent * 255).astype(np.uint8)))
        return Edited(_paste(image, mask, background), donor)

    def _donor(self, job: Job, attribute: Attribute, wanted: bool) -> int | None:
        """An image of another group, in the same half and condition as the job's, with or without the setting."""
        sources = self._sources
        records = self._sources.records
        key = attribute, wanted, int(self._conditions[job.row]), bool(sources.held_out[job.row])
        if key not in self._donors:
            alike = (self._conditions == key[2]) & (sources.held_out == key[3])
            score = self._detector.score(attribute)
            has = self._detector.has(attribute)
            if wanted:
                rows = np.flatnonzero(alike & has)
                # The clearer examples, since those that the encoder hesitates over are often of another setting.
                count = min(max(len(rows) * 3 // 4, _LEAST_DONORS), _MOST_DONORS)
                self._donors[key] = rows[
                    best_matches(records.embeddings[rows], self._detector.direction(attribute), count)
                ]
            else:
                clearly_not = score <= np.quantile(score[~has], 0.8) if not has.all() else ~has
                self._donors[key] = sources.draw(alike & ~has & clearly_not, _MOST_DONORS)
        donors = np.random.default_rng(job.seed).permutation(self._donors[key])
        others = donors[records.units[donors] != records.units[job.row]]
        agreeing = others[self._casts[others] == self._casts[job.row]]
        others = agreeing if len(agreeing) >= _LEAST_DONORS else others
        return next((int(row) for row in others[:4] if _usable(sources.mask(row))), None)

    def _background(self, row: int, size: tuple[int, int]) -> Image.Image:
        return ImageOps.fit(_without_subject(self._sources.image(row), self._sources.mask(row)), size)

    @cached_property
    def _conditions(self) -> np.ndarray:
        return self._codes(_CONDITIONS)

    @cached_property
    def _casts(self) -> np.ndarray:
        return self._codes(_CASTS)

    def _codes(self, names: Sequence[str]) -> np.ndarray:
        return codes(*(self._detector.has(self._detector.space.named(name)) for name in names))


def _usable(mask: np.ndarray) -> bool:
    return bool(_SUBJECT_SHARE[0] <= mask.mean() <= _SUBJECT_SHARE[1])


def _paste(image: Image.Image, mask: np.ndarray, background: Image.Image) -> Image.Image:
    soft = Image.fromarray(mask.astype(np.uint8) * 255).filter(ImageFilter.GaussianBlur(min(image.size) / 250))
    return Image.composite(image, background, soft)


def _without_subject(image: Image.Image, mask: np.ndarray) -> Image.Image:
    """Fill the subject, and a margin for the mask's errors, by mirroring its surroundings, mostly sideways."""
    hole = ndimage.distance_transform_edt(~mask) <= min(image.size) / 30
    hole = mask if hole.all() else hole
    edge = ndimage.distance_transform_edt(hole, sampling=(4, 1), return_distances=False, return_indices=True)
    limits = np.array(hole.shape)[:, None, None] - 1
    mirrored = limits - np.abs(limits - np.abs(2 * edge - np.indices(hole.shape)))
    # Where the mirror looks back into the hole, take what the hole's edge shows there.
    source = edge[:, mirrored[0], mirrored[1]]
    return Image.fromarray(np.asarray(image)[source[0], source[1]])
