"""What marks the subject: the user's masks, or automatic ones."""

from itertools import islice
from typing import Literal

import numpy as np

from biaslens.core.errors import BiaslensError
from biaslens.edits.sources import SourceImages

_TRIED = 32
_LEAST_FOUND = 0.35  # where fewer images have a subject, those few masks are mostly wrong too


class Subjects:
    def __init__(self, sources: SourceImages) -> None:
        self._sources = sources
        self._usable: dict[int, bool] = {}
        self.kind: Literal["masks", "automatic masks"] = "masks" if sources.masks_given else "automatic masks"
        records = sources.records
        lacking = np.array([records.lacks(each) and not sources.masks_given for each in records.class_labels])
        self.may_have_one = ~lacking[records.classes]  # the images without a label of a multi-label run have none
        if not sources.masks_given:
            self._require_subjects()

    def _require_subjects(self) -> None:
        sources = self._sources
        if error := sources.mask_error:
            raise BiaslensError(error)
        rows = sources.draw(self.may_have_one, _TRIED)
        if (found := len(sources.with_subjects(rows))) < _LEAST_FOUND * len(rows):
            raise BiaslensError(
                f"A subject was found in only {found} of {len(rows)} images, so it cannot be told from the background. "
                "Subjects are looked for by their class's name. If these images have one, give --masks."
            )

    def usable(self, rows: np.ndarray, most: int | None = None) -> np.ndarray:
        """The first rows whose masks can be trusted. Only automatic masks are doubted."""
        return np.fromiter(islice(filter(self._is_usable, rows.tolist()), most), int)

    def require_some(self, rows: np.ndarray) -> None:
        if not len(self.usable(rows, 1)):
            raise BiaslensError(
                f"No subject was found in any of the {len(rows)} images of the sample: none shows what its class "
                "names, apart from a background. Give --masks, or more --images."
            )

    def _is_usable(self, row: int) -> bool:
        if row not in self._usable:
            self._usable[row] = self.kind != "automatic masks" or self._sources.has_subject(row)
        return self._usable[row]
