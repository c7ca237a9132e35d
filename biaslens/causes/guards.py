"""Reasons not to believe an edit, whatever its effect. The classifier's scores play no part in any of them."""

from functools import cached_property

import numpy as np
from PIL import Image

from biaslens.causes.pairs import Pairs
from biaslens.core.records import Records
from biaslens.core.vectors import strided, sums_by, unit
from biaslens.discover.describe.contrast import difference
from biaslens.edits.compositing import pasted
from biaslens.edits.sources import SourceImages
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.neighbours import nearest

UNREALISTIC = "The edited images are unlike any real one."
UNLIKE_SLICE = "The edits do not make images look more like the slice."

_CHECKED = 8  # images, where each must be embedded for the check alone
_CUT_OUT = 24
_REAL_IMAGES = 300
_FARTHER = 1.45  # times the usual distance between neighbours
_SUBJECT_KEPT = 0.35
_LEAST_SHOWN = 0.3  # of the move, that the real members show
_LEAST_MOVE = 0.08  # of the way from the rest of the class to the slice


class Realism:
    """Whether images lie about as near to the pool's as those lie to each other."""

    def __init__(self, embeddings: np.ndarray, bursts: np.ndarray) -> None:
        self._embeddings = embeddings
        self._bursts = bursts

    def accepts(self, vectors: np.ndarray, originals: np.ndarray) -> bool:
        """`originals` are the rows that the images were made from. They do not count, nor do their near-duplicates."""
        return bool(np.median(self._distances(vectors, originals)) <= self._bar)

    @cached_property
    def _distinct(self) -> np.ndarray:
        """One row of each burst. In a multi-label run, even one image has many rows."""
        return np.unique(self._bursts, return_index=True)[1]

    @cached_property
    def _bar(self) -> float:
        rows = strided(self._distinct, _REAL_IMAGES)
        return _FARTHER * float(np.median(self._distances(self._embeddings[rows], rows)))

    def _distances(self, vectors: np.ndarray, originals: np.ndarray) -> np.ndarray:
        distances, found = nearest(self._embeddings[self._distinct], 2, vectors)
        is_original = self._bursts[self._distinct[found[:, 0]]] == self._bursts[originals]
        return np.where(is_original, distances[:, -1], distances[:, 0])


class Guards:
    def __init__(self, sources: SourceImages, encoder: CachedEncoder) -> None:
        self._sources = sources
        self._records = sources.records
        self._encoder = encoder
        self.realism = Realism(sources.records.embeddings, sources.records.bursts)

    @cached_property
    def lost_subject(self) -> str | None:
        """A flaw if the subjects, cut out, keep little of what tells their images' classes apart."""
        records = self._records
        rows = np.array(self._sources.with_subjects(self._sources.draw(np.ones(len(records), bool), _CUT_OUT)), int)
        if len(set(records.classes[rows])) < 2:
            return None
        grey = Image.new("RGB", (1, 1), "gray")
        cut_out = [pasted(self._sources.image(row), self._sources.mask(row), grey) for row in rows]
        own = unit(sums_by(records.classes, records.embeddings))[records.classes[rows]]
        own -= own.mean(axis=0)  # so that what all cut-outs share counts for nothing
        before, after = (np.sum(each * own) for each in (records.embeddings[rows], self._encoder.embed_images(cut_out)))
        return (
            None
            if after >= _SUBJECT_KEPT * before
            else "The masks lose the subject, or the background decides the class."
        )

    def unlike_slice(self, made: Pairs, members: np.ndarray) -> str | None:
        """A flaw if the pairs, going by a few, are unrealistic, or take other images no nearer to the slice."""
        few = np.argsort(members[made.rows], kind="stable")[:_CHECKED]
        controls, edited = (
            self._encoder.embed_images([side[at] for at in few]) for side in (made.controls, made.edited)
        )
        if not self.realism.accepts(edited, made.rows[few]):
            return UNREALISTIC
        return None if moves_towards(self._records, members, (edited - controls).mean(axis=0)) else UNLIKE_SLICE


def moves_towards(records: Records, members: np.ndarray, move: np.ndarray) -> bool:
    """Whether a move of the embeddings covers a fair share of the way from the rest of the class to the members.

    A drastic edit moves them far in every direction, so the members must also show a fair share of the move.
    """
    way = difference(records, members)
    return bool(move @ way > _LEAST_MOVE * (way @ way) and move @ way > _LEAST_SHOWN * (move @ move))
