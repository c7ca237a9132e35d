"""Which images `explain` can use: all if the user gave masks, and else those in which a subject is found."""

from functools import cache
from itertools import islice

import numpy as np

from biaslens.core.errors import BiaslensError
from biaslens.edits.sources import SourceImages

_TRIED = 32
_LEAST_FOUND = 0.35  # where fewer images have a subject, those few masks are mostly wrong too


class Subjects:
    def __init__(self, sources: SourceImages) -> None:
        self._sources = sources
        self._is_usable = cache(lambda row: sources.masks_given or sources.has_subject(row))

    def sample(self, count: int) -> np.ndarray:
        """Random rows, usable or not. Raises a BiaslensError if too few of the pool's images have a subject."""
        sources, records = self._sources, self._sources.records
        if sources.mask_error:
            raise BiaslensError(sources.mask_error)
        # The images without a label of a multi-label run have no subject.
        eligible = np.array([sources.masks_given or not records.lacks(each) for each in records.class_labels])
        tried, drawn = (sources.draw(eligible[records.classes], each) for each in (_TRIED, count))
        if (found := len(self.usable(tried))) < _LEAST_FOUND * len(tried):
            raise BiaslensError(
                f"A subject was found in only {found} of {len(tried)} images, so it cannot be told from the "
                "background. Subjects are looked for by their class's name. If these images have one, give --masks."
            )
        if not len(self.usable(drawn, 1)):
            raise BiaslensError(
                f"No subject was found in any of the {len(drawn)} images of the sample: none shows what its class "
                "names, apart from a background. Give --masks, or more --images."
            )
        return drawn

    def usable(self, rows: np.ndarray, most: int | None = None) -> np.ndarray:
        """The first rows whose masks can be trusted. Only automatic masks are doubted."""
        return np.fromiter(islice(filter(self._is_usable, rows.tolist()), most), int)
