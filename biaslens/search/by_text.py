"""Which images show what a text asks for.

A phrase's score on an image is how much better it fits than the vocabulary's phrases do, in their standard deviations.
That needs no calibration for an encoder, and tells a pool that has the thing from one that only has a best match.
"""

from functools import cached_property

import numpy as np

from biaslens.core.vectors import unit
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import NamedEncoder
from biaslens.embeddings.index import PoolIndex
from biaslens.inputs.captions import Caption
from biaslens.search.by_measure import measured
from biaslens.search.cutoff import SHARE_OF_TOP, Feedback, Matches, best_rows, no_matches, top
from biaslens.search.language import Request, broader

_LEAST_SCORE = 2.0
_PRESENT = 2.7  # what the best matches must score, for the pool to have the thing at all
_LEAST_GAIN = 0.2  # over a broader phrase
_SYNONYM = 0.92  # the cosine from which a broader phrase means the same, as "a pool" does for "a swimming pool"
_SHARE_OF_TOP_GAIN = 0.25
_REDUNDANT = 0.5  # a part that changes hardly any score by this much says nothing new, as in "a diver underwater"
_REDUNDANT_MEDIAN = -0.2
# Text without a meaning fits every picture fairly well, so only the text itself gives it away.
_NONSENSE = ("kdjfhs", "wpoeiru", "mznxbc vlkj", "jjhgfd", "trplk snorv", "83920", "ghuvnik", "fdsa rewq")


class TextSearch:
    def __init__(
        self,
        index: PoolIndex,
        feedback: Feedback,
        measures: np.ndarray | None,
        encoder: NamedEncoder,
        phrases: np.ndarray,
    ) -> None:
        self._index = index
        self._feedback = feedback
        self._measures = measures
        self._encoder = encoder
        self._spreads = index.spreads(phrases)
        self._any_text = phrases.mean(axis=0)
        self._phrases = unit(phrases - self._any_text)

    def matches(self, request: Request) -> Matches:
        everything = Matches(np.ones(len(self._index), bool), np.zeros(len(self._index), np.float32))
        wanted = self._any_of(request.wanted) if request.wanted else everything
        if not (request.unwanted and wanted.inside.any()):
            return Matches(wanted.inside, wanted.score)
        unwanted = self._any_of(request.unwanted)
        return Matches(
            wanted.inside & ~unwanted.inside, wanted.score - unwanted.score, unwanted.inside, unwanted.unseen
        )

    def _any_of(self, phrases: list[str]) -> Matches:
        found = [measured(phrase, self._measures) or self._shown(phrase) for phrase in phrases]
        inside = np.any([each.inside for each in found], axis=0)
        unseen = tuple(phrase for phrase, each in zip(phrases, found, strict=True) if not each.inside.any())
        return Matches(inside, np.max([each.score for each in found], axis=0), unseen=unseen)

    def _shown(self, phrase: str) -> Matches:
        direction, *parts = self._directions([phrase, *broader(phrase)], self._encoder)
        parts = [part for part in parts if unit(part) @ unit(direction) < _SYNONYM]
        score = self._index.products(direction) / self._spreads
        likely = np.flatnonzero(score >= _LEAST_SCORE)
        best = top(score[likely])
        if best < _PRESENT or self._is_nonsense(direction):
            return no_matches(score)
        least = max(_LEAST_SCORE, SHARE_OF_TOP * best)
        count = int((score >= least).sum())
        if not parts:
            return self._feedback.matches(score, count)
        # An image can score well for one part alone. It shows the whole only if the other part adds to its score.
        rows = np.sort(best_rows(score, 2 * count))
        passed = score[rows] >= least
        gains = [self._index.products(direction - part, rows) / self._spreads[rows] for part in parts]
        whole = np.all([gain >= _least_gain(gain[passed]) for gain in gains], axis=0)
        if top(score[rows[whole & passed]]) < _PRESENT:
            return no_matches(score)
        score[rows] += np.min(gains, axis=0)
        return self._feedback.matches(score, int((whole & passed).sum()), rows[whole])

    def _directions(self, phrases: list[str], encoder: NamedEncoder) -> np.ndarray:
        prompts = [prompt if (prompt := Caption(each).prompt) != each else f"a photo of {each}" for each in phrases]
        return unit(encoder.embed_texts(prompts)) - self._any_text

    def _is_nonsense(self, direction: np.ndarray) -> bool:
        return bool(self._nonsense @ direction > (self._phrases @ direction).max() + 1e-4)

    @cached_property
    def _nonsense(self) -> np.ndarray:
        return unit(self._directions(list(_NONSENSE), CachedEncoder(self._encoder)).mean(axis=0))


def _least_gain(gains: np.ndarray) -> float:
    best = top(gains)
    if best < _REDUNDANT and np.median(gains) > _REDUNDANT_MEDIAN:
        return -_REDUNDANT
    return max(_LEAST_GAIN, _SHARE_OF_TOP_GAIN * best)
