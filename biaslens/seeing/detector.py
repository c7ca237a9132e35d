"""Which of a run's images show a phrase. Nothing here sees the classifier's scores.

An image's score is how much better the phrase fits it, or its best window, than the vocabulary's phrases usually do,
in their standard deviations. That needs no calibration for an encoder. Scores rank well, but where the matches end
differs from phrase to phrase, and what is absent has best matches too. So the judge looks at a few.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np

from biaslens.core.records import Records
from biaslens.core.regions import STEPS, Regions
from biaslens.core.vectors import product, single, strided, unit
from biaslens.embeddings.bank import Bank
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.index import PoolIndex
from biaslens.inputs.images.decoding import USUAL_SIDE
from biaslens.seeing.judge import Judge

LEAST_SCORE = 2.2  # that any match needs
PRESENT = 2.7  # what the best matches must score, for the vectors alone to say that a phrase is shown at all
CLEARLY = 1.0  # the same, in the judge's log odds
SAME_MEANING = 0.8  # the cosine between the directions of two phrases
SHARE_OF_TOP = 0.7  # of the best matches' score, that a match needs

_SHARE_WITHOUT_WINDOWS = 0.6  # a whole image dilutes all but its main subject
_BY_CHANCE = 0.5  # how much the best of an image's windows outscores the whole image, for what is absent
_TOP_COUNT = 3
_TOP_SHARE = 0.01
_SAMPLE = 200
_CHUNK = 64


def top(scores: np.ndarray) -> np.ndarray:
    """The mean of the best few, along the first axis. They are a share of many, so it does not grow with the pool."""
    count = min(max(_TOP_COUNT, round(_TOP_SHARE * len(scores))), len(scores))
    return np.partition(scores, -count, axis=0)[-count:].mean(axis=0)


def class_word(label: str, titles: Mapping[str, str]) -> str:
    """A class in plain words: without a leading number or its synonyms."""
    title = titles[label].partition(",")[0] if label in titles else label
    return re.sub(r"^\d+[._ -]+(?=\D)", "", title).replace("_", " ")


class Detector:
    """Scores phrases against rows of the records. `titles` has words for labels, and `index` speeds up one phrase."""

    def __init__(
        self,
        records: Records,
        bank: Bank,
        encoder: CachedEncoder,
        titles: Mapping[str, str],
        regions: Callable[[], Regions | None] = lambda: None,
        index: PoolIndex | None = None,
    ) -> None:
        self.records = records
        self.bank = bank
        self.encoder = encoder
        self.regions = regions
        self._titles = titles
        self._index = index
        self._class_directions: dict[int, np.ndarray] = {}

    def word(self, label: str) -> str:
        return class_word(label, self._titles)

    def directions(self, prompts: Sequence[str]) -> np.ndarray:
        """A row for each text, whose product with an image's vector is its score."""
        return (unit(self.encoder.embed_texts(prompts)) - self._any_text) / self._spread

    @cached_property
    def vocabulary(self) -> np.ndarray:
        """The directions of the bank's vocabulary."""
        return (self.bank.vocabulary.vectors - self._any_text) / self._spread

    @cached_property
    def phrases(self) -> np.ndarray:
        """The same, of unit length."""
        return unit(self.vocabulary)

    def class_direction(self, label: int) -> np.ndarray:
        """The direction of a class's name. Zero for the images that lack a label of a multi-label run."""
        if label not in self._class_directions:
            name = self.records.class_labels[label]
            lacks = self.records.lacks(name)
            self._class_directions[label] = self.directions([f"a photo of {self.word(name)}"])[0] * (not lacks)
        return self._class_directions[label]

    def past_class(self, directions: np.ndarray, label: int) -> np.ndarray:
        """The directions less what they share with a class's name, which would rank its clearest examples first."""
        own = unit(self.class_direction(label))
        return directions - np.multiply.outer(directions @ own, own)

    def scores(self, directions: np.ndarray, rows: np.ndarray, windows: np.ndarray | None = None) -> np.ndarray:
        """Each row's score for each direction. `windows` are those of the rows, in place of the run's."""
        images = self.records.image_of[rows]
        if len(directions) == 1 and self._index is not None:
            scores = self._index.products(directions[0], images)[:, None]
        else:
            scores = product(self.records.embeddings, directions.T, rows)
        if windows is not None:
            images = np.arange(len(rows))
        elif regions := self.regions():
            windows = regions.windows
        else:
            return scores
        for start in range(0, len(rows), _CHUNK):
            part = slice(start, start + _CHUNK)
            best = window_scores(windows[images[part]], directions).max(axis=1)
            scores[part] = np.maximum(scores[part], best - _BY_CHANCE)
        return scores

    def cut_off(self, scores: np.ndarray) -> np.ndarray:
        """The score that a match needs, by the vectors alone, along the first axis."""
        best = top(scores)
        share = SHARE_OF_TOP if self.regions() else _SHARE_WITHOUT_WINDOWS
        return np.where(best >= PRESENT, np.maximum(LEAST_SCORE, share * best), scores.max(axis=0) + 1)

    def windows_on_demand(self, rows: np.ndarray, judge: Judge | None) -> np.ndarray | None:
        """The rows' windows, computed now if the run keeps none and a judge reads its pictures anyway."""
        if judge is None or self.regions() or not self.encoder.has_windows:
            return None
        images, keys = zip(*(judge.pictures.keyed(row, USUAL_SIDE) for row in rows), strict=True)
        return self.encoder.embed_regions(images, keys)[1]

    @cached_property
    def _any_text(self) -> np.ndarray:
        return self.bank.vocabulary.vectors.mean(axis=0)

    @cached_property
    def _spread(self) -> float:
        sample = single(strided(self.records.embeddings, _SAMPLE))
        return max(float((sample @ self.bank.vocabulary.vectors.T).std(axis=1).mean()), 1e-6)


def window_scores(windows: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The scores of stored windows, as (images, windows, directions)."""
    flat = windows.reshape(-1, windows.shape[2]).astype(np.float32)
    return (flat @ (directions.T / STEPS)).reshape(*windows.shape[:2], -1)
