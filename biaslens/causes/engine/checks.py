"""Which pairs may count. The classifier's scores play no part."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from biaslens.causes.engine.pairs import Intervention, Pairs
from biaslens.core.console import log
from biaslens.core.errors import BiaslensError
from biaslens.core.records import Records
from biaslens.core.vectors import means_by, strided
from biaslens.discover.describe.contrast import difference
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.neighbours import nearest
from biaslens.seeing.judge import Judge

NOT_MADE = "could not be made"
NO_CHANGE = "did not show the change"
LOST_CLASS = "no longer showed their class"
UNREALISTIC = "were unlike any real image"
DAMAGED = "were too damaged, or unevenly so"
UNLIKE_SLICE = "The edits do not make images look more like the slice."

_MOST_FILLED = 0.25  # of a picture
_UNEVENLY_FILLED = 0.15
# On a scale from the other classes' mean image, at 0, to the class's own, at 1.
_SHOWS_CLASS = 0.5
_CLASS_LOST = 0.3
_IN_DOUBT = 0.1  # of either scale, above its bar
_MOST_JUDGED = 3  # pairs, for each question
_REAL_IMAGES = 300
_FARTHER = 1.45  # times the usual distance between neighbours
_FARTHER_THAN_ITS_OWN = 1.1
_LEAST_SHOWN = 0.3  # of the move, that the real members show
_LEAST_MOVE = 0.08  # of the way from the rest of the class to the slice


@dataclass(frozen=True)
class Checked:
    """The pairs that pass, with the embeddings of their pictures. `dropped` counts the others by their first fault."""

    pairs: Pairs
    controls: np.ndarray
    edited: np.ndarray
    dropped: Counter[str]


class Realism:
    """Whether images lie about as near to the pool's as those lie to each other."""

    def __init__(self, embeddings: np.ndarray, duplicate_ids: np.ndarray) -> None:
        self._embeddings = embeddings
        self._duplicate_ids = duplicate_ids

    def accepts(self, vectors: np.ndarray, originals: np.ndarray) -> np.ndarray:
        """Whether each is near a real image, other than the row in `originals` that it was made from, or its copies."""
        own = self._distances(self._embeddings[originals], originals)  # an unusual image may stay so
        return self._distances(vectors, originals) <= np.maximum(self._bar, _FARTHER_THAN_ITS_OWN * own)

    @cached_property
    def _distinct(self) -> np.ndarray:
        """One row of each set of near-duplicates. In a multi-label run, even one image has many rows."""
        return np.unique(self._duplicate_ids, return_index=True)[1]

    @cached_property
    def _bar(self) -> float:
        rows = strided(self._distinct, _REAL_IMAGES)
        return _FARTHER * float(np.median(self._distances(self._embeddings[rows], rows)))

    def _distances(self, vectors: np.ndarray, originals: np.ndarray) -> np.ndarray:
        distances, found = nearest(self._embeddings[self._distinct], 2, vectors)
        is_original = self._duplicate_ids[self._distinct[found[:, 0]]] == self._duplicate_ids[originals]
        return np.where(is_original, distances[:, -1], distances[:, 0])


class PairChecks:
    """Makes an intervention's pairs and drops the faulty ones. The judge sees those that the encoder barely passes.

    `subject_of` gives words for what a row's class shows, if it has any.
    """

    def __init__(
        self, records: Records, encoder: CachedEncoder, judge: Judge | None, subject_of: Callable[[int], str | None]
    ) -> None:
        self._records = records
        self._encoder = encoder
        self._judge = judge
        self._subject_of = subject_of
        self._realism = Realism(records.embeddings, records.duplicate_ids)

    def __call__(self, intervention: Intervention) -> Checked:
        pairs = intervention.pairs()
        dropped = Counter({NOT_MADE: pairs.failed})
        if pairs.filled is not None:  # before the pictures are embedded, which takes the time
            even = (pairs.filled.max(axis=1) <= _MOST_FILLED) & (np.ptp(pairs.filled, axis=1) <= _UNEVENLY_FILLED)
            pairs, dropped[DAMAGED] = pairs.take(even), int(np.sum(~even))
        if not len(pairs):
            return Checked(pairs, np.zeros(0), np.zeros(0), +dropped)
        controls, edited = map(self._encoder.embed_images, (pairs.controls, pairs.edited))
        kept = np.ones(len(pairs), bool)

        def drop(reason: str, passes: np.ndarray) -> None:
            dropped[reason] += int(np.sum(kept & ~passes))
            kept[~passes] = False

        shown = intervention.shown(pairs, edited - controls)
        of_both = np.max if pairs.same_subject else np.min
        of_class = of_both([self._class_margins(pairs, each) for each in (controls, edited)], axis=0)
        drop(NO_CHANGE, shown > 0)
        drop(LOST_CLASS, of_class > 0)
        drop(UNREALISTIC, self._realism.accepts(controls, pairs.rows) & self._realism.accepts(edited, pairs.rows))
        for at in _narrowest(shown, kept):
            answers = self._answers(pairs, at, intervention.phrase)
            if answers is not None and answers[1] <= answers[0]:
                drop(NO_CHANGE, np.arange(len(pairs)) != at)
        for at in _narrowest(of_class, kept):
            answers = self._answers(pairs, at, self._subject_of(pairs.rows[at]))
            if answers is not None and of_both(answers) <= 0:
                drop(LOST_CLASS, np.arange(len(pairs)) != at)
        return Checked(pairs.take(kept), controls[kept], edited[kept], +dropped)

    def _class_margins(self, pairs: Pairs, vectors: np.ndarray) -> np.ndarray:
        """By how much each picture shows its class. It need only be about as clear as its sources, if those are odd."""
        records = self._records
        labels = records.classes[pairs.rows]
        origins, ways = (each[labels] for each in self._class_axes)
        sources = np.c_[pairs.rows, pairs.sources]
        theirs = np.einsum("psd,pd->ps", records.embeddings[sources] - origins[:, None], ways)
        least = np.where(records.classes[sources] == labels[:, None], theirs, np.inf).min(axis=1)
        return np.sum((vectors - origins) * ways, axis=1) - np.minimum(_SHOWS_CLASS, least - _CLASS_LOST)

    @cached_property
    def _class_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """For each class, the mean of the others, and the way from there to its own, over its squared length."""
        means = means_by(self._records.classes, self._records.embeddings)
        origins = (means.sum(axis=0) - means) / max(len(means) - 1, 1)
        labels = self._records.class_labels
        # With several labels an image, the only rival is the label's other side.
        for number, label in enumerate(labels):
            if self._records.lacks(label) and (positive := label.removeprefix("not ")) in labels:
                origins[[number, labels.index(positive)]] = means[[labels.index(positive), number]]
        ways = means - origins
        return origins, ways / np.maximum(np.square(ways).sum(axis=1, keepdims=True), 1e-9)

    def _answers(self, pairs: Pairs, at: int, phrase: str | None) -> np.ndarray | None:
        """How clearly the judge sees the phrase in a pair's control and in its edit. None if it cannot be asked."""
        if self._judge is None or phrase is None:
            return None
        try:
            return self._judge.answers_about([pairs.controls[at], pairs.edited[at]], [phrase])[:, 0]
        except BiaslensError as error:
            log.warning("%s The encoder alone checks the pairs.", error)
            self._judge = None
            return None


def _narrowest(margins: np.ndarray, kept: np.ndarray) -> list[int]:
    """The few kept pairs that passed a check most narrowly, if they are in doubt."""
    return [at for at in np.argsort(margins, kind="stable") if kept[at] and margins[at] < _IN_DOUBT][:_MOST_JUDGED]


def moves_towards(records: Records, members: np.ndarray, move: np.ndarray) -> bool:
    """Whether a move of the embeddings covers a fair share of the way from the rest of the class to the members.

    A drastic edit moves them far in every direction, so the members must also show a fair share of the move.
    """
    way = difference(records, members)
    return bool(move @ way > _LEAST_MOVE * (way @ way) and move @ way > _LEAST_SHOWN * (move @ move))
