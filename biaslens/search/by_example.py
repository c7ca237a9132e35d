"""Which images are like some examples, and unlike others."""

from functools import cached_property

import numpy as np

from biaslens.core.vectors import strided, unit
from biaslens.embeddings.index import PoolIndex
from biaslens.embeddings.neighbours import distance_to_closest
from biaslens.search.matches import Matches
from biaslens.seeing.detector import top
from biaslens.seeing.relevance import distinct_group

_SAMPLE = 1000
_PROBES = 50
_SHARE_OF_TOP = 0.5  # of the best matches' likeness, that a match needs
_ALIKE = 0.5  # of the likeness between an image of the pool and its nearest ones, that the best matches need
_COPY = 0.98
_FARTHEST = 2.2  # times the usual cosine distance between neighbours; about one image in 50 of a pool lies further off
_ALWAYS_NEAR = 0.2  # for a pool of near-duplicates, such as the frames of a film


class ExampleSearch:
    def __init__(self, index: PoolIndex) -> None:
        self._index = index

    def is_foreign(self, example: np.ndarray) -> bool:
        """Whether it is unlike all of the pool, as a car is among faces. It would still have best matches."""
        cosines = self._index.products(example)
        return bool(cosines.max() < _COPY and distance_to_closest(cosines) > self._farthest)

    def matches(self, like: np.ndarray, unlike: np.ndarray, origins: np.ndarray | None, images: np.ndarray) -> Matches:
        """The matches among `images`, by what sets the examples apart from their `origins`, or else from the mean.

        With the mean of its own class as its origin, a dark dog finds the dark ones among cats. No match is more like
        one of `unlike` than like the others together.
        """
        mean = self._index.embeddings[strided(images, 4 * _SAMPLE)].astype(np.float32).mean(axis=0)
        lengths = np.sqrt(np.maximum(1 - 2 * self._index.products(mean, images) + mean @ mean, 1e-6))
        examples = unit(np.r_[like, unlike] - (mean if origins is None else origins))
        likeness, *against = (
            (self._index.products(query, images) - mean @ query) / lengths
            for query in [unit(examples[: len(like)].mean(axis=0)), *examples[len(like) :]]
        )
        own = [(self._index.products(each, images) - mean @ each) / lengths for each in unit(like - mean)]
        is_example = np.max(own, axis=0) >= _COPY
        best = _top_but_copies(likeness * ~is_example)
        is_alike = best >= _ALIKE * self._usual_best(mean, images)
        rival = np.max([np.zeros(len(images)), *against], axis=0)
        inside = is_example | (likeness >= (_SHARE_OF_TOP * best if is_alike else _COPY))
        if (group := distinct_group(self._index, images, likeness, inside & (likeness > rival))) is not None:
            inside = group > 0
        return Matches(inside & (likeness > rival), likeness - rival / 2)

    def _usual_best(self, mean: np.ndarray, images: np.ndarray) -> float:
        sample = unit(self._index.embeddings[strided(images, _SAMPLE)] - mean)
        cosines = sample[strided(np.arange(len(sample)), _PROBES)] @ sample.T
        return max(float(np.median(list(map(_top_but_copies, cosines)))), 1e-6)

    @cached_property
    def _farthest(self) -> float:
        sample = self._index.embeddings[strided(np.arange(len(self._index)), _SAMPLE)].astype(np.float32)
        probes = strided(np.arange(len(sample)), _PROBES)
        usual = np.median([distance_to_closest(np.delete(sample @ sample[row], row)) for row in probes])
        return max(_FARTHEST * float(usual), _ALWAYS_NEAR)


def _top_but_copies(likeness: np.ndarray) -> float:
    return float(top(np.where(likeness < _COPY, likeness, 0)))
