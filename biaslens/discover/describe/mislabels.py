"""Tell label noise from bias: find the members of a slice that evidence other than the classifier also disowns."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import product, strided
from biaslens.discover.propose.candidates import LARGE, MIN_SIZE, principal_axes

_COMPONENTS = 64
_SHRINKAGE = 0.05
_CLEARLY = 0.6  # of the way from an image's own class to the other
_RELIABLE = 0.8
_MANY = 0.4  # any slice of look-alikes holds a few images that could be either class
_TEXT_LEAD = 0.02  # in cosine
_MOST_TEXTS = 20


class Mislabels:
    """`embed_names` gives the text vectors of class names. It is asked only about classes that the pool lacks."""

    def __init__(self, records: Records, embed_names: Callable[[list[str]], np.ndarray] | None) -> None:
        self._records = records
        self._embed_names = embed_names

    def suspects(self, typical: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """The members that seem mislabelled, if they make most of the slice's gap; else none."""
        records = self._records
        if records.predicted is None or not records.embeddings.shape[1]:
            return typical[:0]
        shortfall = records.confidence[rest].mean() - records.confidence[typical]
        wrong = records.predicted[typical] != records.labels[typical]
        if not 0 < shortfall.sum() <= 2 * shortfall[wrong].sum():
            return typical[:0]
        rows = typical[wrong]
        rivals = records.predicted[typical[wrong]]
        present = np.isin(rivals, records.class_labels)
        disowned = np.zeros(len(typical), bool)
        disowned[np.flatnonzero(wrong)[present]] = self._by_neighbours(rows[present], rivals[present], typical)
        disowned[np.flatnonzero(wrong)[~present]] = self._by_names(rows[~present], rivals[~present])
        explains = shortfall[disowned].sum() / shortfall.sum() >= (0.5 if disowned.mean() >= _MANY else 0.75)
        return typical[disowned] if explains else typical[:0]

    def _by_neighbours(self, rows: np.ndarray, rivals: np.ndarray, members: np.ndarray) -> np.ndarray:
        """Whether each image lies clearly nearer to the rival class's images than to the rest of its own.

        Distances are scaled by how images vary within classes, or a shared background would pass for a shared class.
        """
        records = self._records
        disowned = np.zeros(len(rows), bool)
        outside = np.ones(len(records), bool)
        outside[members] = False
        own = records.classes[rows]
        other = np.searchsorted(records.class_labels, rivals)
        for pair in np.unique(np.c_[own, other], axis=0):
            known = [strided(np.flatnonzero(outside & (records.classes == each)), 1000) for each in pair]
            if min(map(len, known)) >= 2 * MIN_SIZE:
                sides = [product(records.embeddings, self._axes, each) for each in known]
                asked = (own == pair[0]) & (other == pair[1])
                way = _way(sides[0], sides[1], product(records.embeddings, self._axes, rows[asked]))
                disowned[asked] = (way > _CLEARLY) & _tells_apart(*sides)
        return disowned

    def _by_names(self, rows: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        labels = self._records.labels[rows]
        names = np.union1d(labels, rivals)
        if self._embed_names is None or not len(rows) or len(names) > _MOST_TEXTS:
            return np.zeros(len(rows), bool)
        likeness = product(self._records.embeddings, self._embed_names(names.tolist()).T, rows)
        own, other = (likeness[np.arange(len(rows)), np.searchsorted(names, each)] for each in (labels, rivals))
        return other - own > _TEXT_LEAD

    @cached_property
    def _axes(self) -> np.ndarray:
        sample = self._records.embeddings[strided(np.arange(len(self._records)), LARGE)].astype(np.float32)
        return principal_axes(sample - sample.mean(axis=0), _COMPONENTS)


def _way(first: np.ndarray, second: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Where each point lies along Fisher's discriminant: 0 at the first class's mean, and 1 at the second's."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    known = np.r_[first, second]
    ridge = _SHRINKAGE + known.shape[1] / len(known)
    discriminant = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=ridge / (1 + ridge))
    [towards] = discriminant.fit(known, np.arange(len(known)) >= len(first)).coef_
    start, end = discriminant.means_ @ towards
    return (points @ towards - start) / max(end - start, 1e-12)


def _tells_apart(first: np.ndarray, second: np.ndarray) -> bool:
    """Embeddings that cannot tell two classes apart on new images are no evidence about a label."""
    ways = [[_way(first[half::2], second[half::2], side[1 - half :: 2]) for half in (0, 1)] for side in (first, second)]
    return bool(min(np.mean(np.concatenate(ways[0]) < 0.5), np.mean(np.concatenate(ways[1]) > 0.5)) >= _RELIABLE)
