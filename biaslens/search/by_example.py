"""Which images are like an example."""

from functools import cached_property

import numpy as np

from biaslens.core.vectors import product, strided, unit
from biaslens.embeddings.index import PoolIndex
from biaslens.search.cutoff import SHARE_OF_TOP, Feedback, Matches, no_matches, top

_SAMPLE = 1000
_PROBES = 50
_ALIKE = 0.5  # of the likeness between an image of the pool and its nearest ones, that the best matches need
_COPY = 0.98


class ExampleSearch:
    def __init__(self, index: PoolIndex, feedback: Feedback) -> None:
        self._index = index
        self._feedback = feedback

    def in_pool(self, example: np.ndarray) -> Matches:
        """By all that sets the example apart from the pool, its class included."""
        return self._matches(example - self._mean, self._mean, np.arange(len(self._index)), self._lengths)

    def in_class(self, example: np.ndarray, rows: np.ndarray, own_class: np.ndarray) -> Matches:
        """By what sets the example apart from `own_class`, a mean: a dark dog finds the dark ones among cats."""
        mean = self._mean_of(rows)
        return self._matches(example - own_class, mean, rows, _distances(self._index.products(mean, rows), mean))

    def _matches(self, query: np.ndarray, mean: np.ndarray, rows: np.ndarray, lengths: np.ndarray) -> Matches:
        query = unit(query)
        likeness = (self._index.products(query, rows) - mean @ query) / lengths
        score = np.full(len(self._index), likeness.mean(), np.float32)
        score[rows] = likeness
        best = top(likeness[(likeness > 0) & (likeness < _COPY)])
        if best < _ALIKE * self._usual_best(mean, rows):
            return Matches(score >= _COPY, score) if likeness.max() >= _COPY else no_matches(score)
        return self._feedback.matches(score, int((likeness >= SHARE_OF_TOP * best).sum()), rows)

    def _usual_best(self, mean: np.ndarray, rows: np.ndarray) -> float:
        sample = unit(self._index.embeddings[strided(rows, _SAMPLE)] - mean)
        cosines = sample[strided(np.arange(len(sample)), _PROBES)] @ sample.T
        return max(float(np.median([top(each[each < _COPY]) for each in cosines])), 1e-6)

    def _mean_of(self, rows: np.ndarray) -> np.ndarray:
        return self._index.embeddings[strided(rows, 4 * _SAMPLE)].astype(np.float32).mean(axis=0)

    @cached_property
    def _mean(self) -> np.ndarray:
        return self._mean_of(np.arange(len(self._index)))

    @cached_property
    def _lengths(self) -> np.ndarray:
        return _distances(product(self._index.embeddings, self._mean), self._mean)


def _distances(products: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Of unit vectors from `mean`, given their products with it."""
    return np.sqrt(np.maximum(1 - 2 * products + mean @ mean, 1e-6))
