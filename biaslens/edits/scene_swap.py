"""Move a subject onto a real background from the pool."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from PIL import Image, ImageOps

from biaslens.edits.attributes import SETTING, Attribute
from biaslens.edits.compositing import filled, pasted
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.generator import Edit, Edited, Editor, Job
from biaslens.edits.sources import SourceImages
from biaslens.embeddings.neighbours import best_matches

_LEAST_DONORS = 6
_MOST_DONORS = 48  # pairs that share one are not independent
# A donor must agree with the subject on these, or the swap would change them too.
CONDITIONS = ("grayscale", "dark", "blur")
_CASTS = ("warm tint", "blue tint", "noise")  # and on these, where enough donors do


class SceneSwap(Editor):
    """Adds a setting. The control gets a background too, one usual in its class, so pasting artefacts cancel.

    Strength is extent: the share of the frame, from the top, that shows the new setting.
    """

    name = "scene-swap"
    uses_masks = has_strength = True

    def __init__(self, sources: SourceImages, detector: AttributeDetector) -> None:
        self._sources = sources
        self._detector = detector
        self._donors: dict[tuple[Attribute, bool, int, bool, int], np.ndarray] = {}

    def can_apply(self, attribute: Attribute) -> bool:
        return (
            attribute.axis == SETTING
            and (self._detector.has(attribute) & self._sources.held_out).sum() >= _LEAST_DONORS
            and not self._sources.mask_error
        )

    def why_not(self, attribute: Attribute) -> str | None:
        few = "The pool has too few such backgrounds to borrow. A diffusion model given as --generator may."
        return (self._sources.mask_error or few) if attribute.axis == SETTING else None

    def suits(self, attribute: Attribute) -> np.ndarray:
        """The images for which there are enough donors in the same condition."""
        donors = np.bincount(self._conditions, self._detector.has(attribute) & self._sources.held_out)
        return donors[self._conditions] >= _LEAST_DONORS

    def apply(self, job: Job, image: Image.Image, edits: Sequence[Edit]) -> Edited | None:
        mask = self._sources.mask(job.row)
        if not self._sources.has_subject(job.row):
            return None
        if not edits:
            return Edited(pasted(image, mask, filled(image, self._sources.hole(job.row))))
        [edit] = edits
        control, donor = (self._donor(job, edit.attribute, wanted) for wanted in (False, True))
        if control is None or donor is None:
            return None
        background = self._background(control, image.size)
        if edit.strength == 0:
            return Edited(pasted(image, mask, background), control)
        depth = np.linspace(0, 1, image.height)[:, None].repeat(image.width, axis=1)
        extent = np.clip((edit.strength * 1.1 - depth) / 0.1, 0, 1)
        background.paste(self._background(donor, image.size), mask=Image.fromarray((extent * 255).astype(np.uint8)))
        return Edited(pasted(image, mask, background), donor)

    def _donor(self, job: Job, attribute: Attribute, wanted: bool) -> int | None:
        """An image of another group and in the same condition as the job's, with or without the setting."""
        sources = self._sources
        records = sources.records
        row = job.row
        key = attribute, wanted, int(self._conditions[row]), bool(sources.held_out[row]), int(records.classes[row])
        if key not in self._donors:
            self._donors[key] = (self._with_setting if wanted else self._usual)(attribute, row)
        donors = np.random.default_rng(job.seed).permutation(self._donors[key])
        others = donors[records.independent[donors] != records.independent[row]]
        agreeing = others[self._casts[others] == self._casts[row]]
        preferred = agreeing.tolist() if len(agreeing) >= _LEAST_DONORS else []
        return next(filter(sources.has_subject, [*preferred, *others.tolist()]), None)

    def _with_setting(self, attribute: Attribute, row: int) -> np.ndarray:
        """Donors with the setting, from the row's side of the held-out split and, if enough are, from its class."""
        records = self._sources.records
        detector = self._detector
        held_out = self._sources.held_out
        alike = detector.has(attribute) & (self._conditions == self._conditions[row]) & (held_out == held_out[row])
        rows = np.flatnonzero(_narrowed(alike, records.classes == records.classes[row]))
        # The clearer examples, since those that the encoder hesitates over are often of another setting.
        count = min(max(len(rows) * 3 // 4, _LEAST_DONORS), _MOST_DONORS)
        return rows[best_matches(records.embeddings[rows], detector.direction(attribute), count)]

    def _usual(self, attribute: Attribute, row: int) -> np.ndarray:
        """Donors without the setting, from the row's class: beside a car in the sky, any road would seem to help."""
        sources = self._sources
        classes = sources.records.classes
        score = self._detector.score(attribute)
        lacking = ~self._detector.has(attribute) & (classes == classes[row])
        if not lacking.any():
            return np.zeros(0, int)
        alike = lacking & (self._conditions == self._conditions[row])
        clearly = score <= np.quantile(score[lacking], 0.8)
        same_half = sources.held_out == sources.held_out[row]
        return sources.draw(_narrowed(alike, clearly, same_half), _MOST_DONORS)

    def _background(self, row: int, size: tuple[int, int]) -> Image.Image:
        return ImageOps.fit(self._sources.scenery(row), size)

    @cached_property
    def _conditions(self) -> np.ndarray:
        return self._detector.codes(CONDITIONS)

    @cached_property
    def _casts(self) -> np.ndarray:
        return self._detector.codes(_CASTS)


def _narrowed(donors: np.ndarray, *conditions: np.ndarray) -> np.ndarray:
    """The donors that meet each condition in turn, passing over any that would leave too few."""
    for each in conditions:
        donors = donors & each if (donors & each).sum() >= _LEAST_DONORS else donors
    return donors
