"""What marks the subject: the user's masks, automatic ones, or a centre box if none can be made."""

from functools import cached_property
from itertools import islice
from typing import Literal

import numpy as np

from biaslens.core.console import log
from biaslens.core.errors import BiaslensError
from biaslens.edits.sources import SUBJECT_SHARE, SourceImages
from biaslens.explain.interventions import centre_box

_TRIED = 32
_LEAST_FOUND = 0.35  # where fewer images have a subject, those few masks are mostly wrong too


class Subjects:
    def __init__(self, sources: SourceImages) -> None:
        self._sources = sources
        self._usable: dict[int, bool] = {}

    @cached_property
    def kind(self) -> Literal["masks", "automatic masks", "centre box"]:
        if self._sources.masks_given:
            return "masks"
        if error := self._sources.patch_error:
            log.warning("%s A centre box stands in for the subject.", error)
            return "centre box"
        rows = self._sources.draw(np.ones(len(self._sources.records), bool), _TRIED)
        if len(self._sources.with_subjects(rows)) < _LEAST_FOUND * len(rows):
            log.warning("In most images no subject was found, so a centre box stands in for it.")
            return "centre box"
        return "automatic masks"

    def mask(self, row: int) -> np.ndarray:
        return centre_box(self._sources.image(row).size) if self.kind == "centre box" else self._sources.mask(row)

    def usable(self, rows: np.ndarray, most: int | None = None) -> np.ndarray:
        """The first rows whose masks can be trusted. Only automatic masks are doubted."""
        return np.fromiter(islice(filter(self._is_usable, rows.tolist()), most), int)

    def require_some(self, rows: np.ndarray) -> None:
        if not len(self.usable(rows, 1)):
            raise BiaslensError(
                f"No subject was found in any of the {len(rows)} images of the sample: each automatic mask covers "
                f"under {SUBJECT_SHARE[0]:.0%} or over {SUBJECT_SHARE[1]:.0%} of the frame. "
                "Give --masks, or more --images."
            )

    def _is_usable(self, row: int) -> bool:
        if row not in self._usable:
            self._usable[row] = self.kind != "automatic masks" or self._sources.has_subject(row)
        return self._usable[row]
