"""Ask a run about a text or an example image: find the matches blind to the scores, and then test them."""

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
from biaslens.search.by_text import TextSearch
from biaslens.search.cutoff import Feedback, Matches
from biaslens.search.language import parse, tidied


class Queries:
    """Does the work that all queries share once, so that each then takes a fraction of a second.

    Both methods return what `answers` does: nothing, if nothing matches. A large pool's index is kept in `folder`.
    """

    def __init__(self, contents: Contents, encoder: NamedEncoder, folder: Path | None = None) -> None:
        self._records = records = contents.records
        self._encoder = encoder
        # A multi-label run has several rows for an image, which is searched once.
        self._distinct: np.ndarray | slice = slice(None)
        self._image_of = np.arange(len(records))
        if records.images is not None:
            _, self._distinct, self._image_of = np.unique(records.images, return_index=True, return_inverse=True)
        self._index = PoolIndex(records.embeddings[self._distinct], folder)
        self._feedback = Feedback(self._index)
        self._examples = ExampleSearch(self._index, self._feedback)

    def by_text(self, text: str, label: str | None, *, apart: bool = True) -> list[Slice]:
        text = tidied(text)
        request = parse(text)
        return self._answers(self._texts.matches(request), text, label, apart)

    def by_example(
        self, example: Image.Image | int, name: str, label: str | None, *, apart: bool = True
    ) -> list[Slice]:
        """The example is an image, or a row of the pool."""
        records = self._records
        if isinstance(example, int):
            vector = records.embeddings[example].astype(np.float32)
            own = int(records.classes[example])
        else:
            vector = self._encoder.embed_images([example])[0]
            check_width(self._encoder, vector, records.embeddings)
            if self._examples.is_foreign(vector):
                return []
            own = int(np.argmax(unit(self._class_means) @ vector))
        if label is None or records.images is not None:
            matches = self._examples.in_pool(vector)
        else:
            rows = np.flatnonzero(records.classes == records.class_labels.index(label))
            matches = self._examples.in_class(vector, rows, self._class_means[own])
        return self._answers(matches, f"like {name}", label, apart)

    def _answers(self, matches: Matches, name: str, label: str | None, apart: bool) -> list[Slice]:
        return answers(self._records, matches.take(self._image_of), name, label, apart)

    @cached_property
    def _class_means(self) -> np.ndarray:
        return means_by(self._records.classes, self._records.embeddings)

    @cached_property
    def _texts(self) -> TextSearch:
        bank = load_bank(CachedEncoder(self._encoder))
        check_width(self._encoder, bank.vectors, self._records.embeddings)
        measures = None if self._records.measures is None else self._records.measures[self._distinct]
        return TextSearch(self._index, self._feedback, measures, self._encoder, bank.vocabulary.vectors)
