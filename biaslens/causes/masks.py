"""Whether masks are of the subjects, going by what the encoder sees in the cut-outs."""

from functools import cached_property

import numpy as np
from PIL import Image, ImageOps

from biaslens.core.vectors import strided, sums_by, unit
from biaslens.edits.compositing import bounds, pasted
from biaslens.edits.sources import SourceImages
from biaslens.seeing.detector import PRESENT, Detector

_CUT_OUT = 24
_SUBJECT_KEPT = 0.35
_SIDE = 224


class MaskChecks:
    def __init__(self, sources: SourceImages, detector: Detector) -> None:
        self._sources = sources
        self._detector = detector

    def size(self, row: int) -> float | None:
        """The share of the frame that its subject fills, if it has one."""
        return float(self._sources.mask(row).mean()) if self._sources.has_subject(row) else None

    def is_clear(self, row: int) -> bool:
        """Whether it has a subject which, cut out, shows its class.

        The encoder can deny that only where it knows the class by its name, and a cut-out diver is just a person.
        """
        sources, label = self._sources, int(self._sources.records.classes[row])
        if not (sources.has_subject(row) and sources.is_of_a_thing(row) and self._is_known(label)):
            return sources.has_subject(row)
        piece = ImageOps.pad(self._cut_out(row).crop(bounds(sources.mask(row))), (_SIDE, _SIDE), color="gray")
        return bool(self._detector.encoder.embed_images([piece])[0] @ self._detector.class_direction(label) >= PRESENT)

    def _is_known(self, label: int) -> bool:
        records = self._sources.records
        rows = strided(np.flatnonzero(records.classes == label), _CUT_OUT)
        return bool(np.median(records.embeddings[rows] @ self._detector.class_direction(label)) >= PRESENT)

    @cached_property
    def flaw(self) -> str | None:
        """A reason to distrust the user's masks, if their cut-outs keep little of what tells the classes apart."""
        sources, records = self._sources, self._sources.records
        if not sources.masks_given:
            return None
        rows = np.array(sources.with_subjects(sources.draw(np.ones(len(records), bool), _CUT_OUT)), int)
        if len(set(records.classes[rows])) < 2:
            return None
        own = unit(sums_by(records.classes, records.embeddings))[records.classes[rows]]
        own -= own.mean(axis=0)  # so that what all cut-outs share counts for nothing
        cut_out = self._detector.encoder.embed_images(list(map(self._cut_out, rows)))
        is_lost = np.sum(cut_out * own) < _SUBJECT_KEPT * np.sum(records.embeddings[rows] * own)
        return "The masks lose the subject, or the background decides the class." if is_lost else None

    def _cut_out(self, row: int) -> Image.Image:
        return pasted(self._sources.image(row), self._sources.mask(row), Image.new("RGB", (1, 1), "gray"))
