"""Ask a run about a text or example images: find the matches blind to the scores, and then test them."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from biaslens.core.results import Slice
from biaslens.core.store import Contents
from biaslens.core.vectors import means_by, unit
from biaslens.embeddings.bank import check_width, load_bank
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import NamedEncoder
from biaslens.embeddings.index import PoolIndex
from biaslens.search.answers import answers
from biaslens.search.by_example import ExampleSearch
from biaslens.search.by_measure import measured
from biaslens.search.by_text import TextSearch
from biaslens.search.language import parse, tidied
from biaslens.search.matches import Matches
from biaslens.seeing.detector import Detector
from biaslens.seeing.judge import Judge
from biaslens.seeing.subject import subject_shares

Example = Image.Image | int  # a picture, or a row of the run


class Queries:
    """Does the work that all queries share once, so that each then takes a fraction of a second without a judge.

    Both methods return what `answers` does: nothing, if nothing matches. A large pool's index is kept in `folder`.
    """

    def __init__(self, contents: Contents, encoder: NamedEncoder, folder: Path | None = None) -> None:
        self._contents = contents
        self._records = records = contents.records
        self._encoder = encoder
        # A row for each image: a multi-label run has several records for one.
        self._index = PoolIndex(
            records.embeddings[slice(None) if records.images is None else records.first_rows], folder
        )
        self._examples = ExampleSearch(self._index)

    def by_text(self, text: str, label: str | None, judge: Judge | None = None) -> list[Slice]:
        text = tidied(text)
        request = parse(text)
        # The vectors' cut-off is steadier over the whole pool, and the judge's few looks are better spent in the class.
        rows = self._rows(label if judge else None)
        return answers(self._records, self._texts.matches(request, rows, judge), text, label)

    def by_example(
        self, like: Sequence[Example], unlike: Sequence[Example], name: str, label: str | None
    ) -> list[Slice]:
        records = self._records
        vectors = np.array(list(map(self._vector, [*like, *unlike])))
        if all(map(self._examples.is_foreign, vectors[: len(like)])):
            return []
        origins = None
        if label is not None and records.images is None:
            nearest = np.argmax(vectors @ unit(self._class_means).T, axis=1)
            own = [
                records.classes[each] if isinstance(each, int) else at
                for each, at in zip([*like, *unlike], nearest, strict=True)
            ]
            origins = self._class_means[own]
        rows = self._rows(None if origins is None else label)
        matches = self._examples.matches(vectors[: len(like)], vectors[len(like) :], origins, records.image_of[rows])
        matches = Matches(records.by_image(matches.inside, rows, False), records.by_image(matches.score, rows, 0))
        return answers(records, matches, name, label)

    def _vector(self, example: Example) -> np.ndarray:
        if isinstance(example, int):
            return self._records.embeddings[example].astype(np.float32)
        vector = self._encoder.embed_images([example])[0]
        check_width(self._encoder, vector, self._records.embeddings)
        return np.asarray(vector)

    def _rows(self, label: str | None) -> np.ndarray:
        """A row for each image, of a class or of all."""
        records = self._records
        if label is not None:
            return np.flatnonzero(records.classes == records.class_labels.index(label))
        return records.first_rows

    @cached_property
    def _texts(self) -> TextSearch:
        measures = self._records.measures
        return TextSearch(self._detector, self._index, lambda phrase: measured(phrase, measures, lambda: self._shares))

    @cached_property
    def _detector(self) -> Detector:
        """Made when a text first needs it, as an example from the pool needs no model."""
        cached = CachedEncoder(self._encoder, windows=True)
        bank = load_bank(cached)
        check_width(cached, bank.vectors, self._records.embeddings)
        return Detector(self._records, bank, cached, self._contents.audit.titles, self._contents.regions, self._index)

    @cached_property
    def _class_means(self) -> np.ndarray:
        return means_by(self._records.classes, self._records.embeddings)

    @cached_property
    def _shares(self) -> np.ndarray | None:
        return subject_shares(self._detector)
