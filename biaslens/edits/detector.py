"""Which real images have an attribute, judged from embeddings and pixels and never from the scores."""

from functools import cached_property

import numpy as np

from biaslens.core.records import Records
from biaslens.core.stats import placements
from biaslens.core.vectors import means_by, product, unit
from biaslens.edits.attributes import SETTING, Attribute, AttributeSpace
from biaslens.embeddings.bank import Bank
from biaslens.pipeline.measures import MEASURES

_FEW = 5
_STANDS_OUT = 2.5  # robust standard deviations above the pool's median
_GREY = float(np.log(0.02))  # of the chroma measure


class AttributeDetector:
    def __init__(self, records: Records, space: AttributeSpace, bank: Bank) -> None:
        self.records = records
        self.space = space
        self.bank = bank
        directions = dict(zip((caption.text for caption in bank.captions), bank.directions, strict=True))
        self._captions = {each: np.array([directions[caption.text] for caption in each.captions]) for each in space}
        self._scores: dict[Attribute, np.ndarray] = {}
        self._has: dict[Attribute, np.ndarray] = {}

    def learn(self, attribute: Attribute, direction: np.ndarray) -> None:
        """Take in an attribute that the bank has no caption for."""
        self.space.add(attribute)
        self._captions[attribute] = direction[None]

    def direction(self, attribute: Attribute) -> np.ndarray:
        """Where its words point in the embedding space."""
        return unit(self._captions[attribute].mean(axis=0))

    def measured(self, attribute: Attribute, measures: np.ndarray | None) -> np.ndarray | None:
        """Its pixel measure, signed to rise with it, for each row of `measures`."""
        if attribute.measure is None or measures is None:
            return None
        column = [measure.key for measure in MEASURES].index(attribute.measure[1:])
        if column >= measures.shape[1]:  # a run from an earlier version
            return None
        return measures[:, column] * (1 if attribute.measure[0] == "+" else -1)

    def likeness(self, attribute: Attribute, embeddings: np.ndarray) -> np.ndarray:
        return product(embeddings, self._captions[attribute].T).max(axis=1)

    def score(self, attribute: Attribute) -> np.ndarray:
        """How much of it each image of the pool has."""
        if attribute not in self._scores:
            measured = self.measured(attribute, self.records.measures)
            self._scores[attribute] = (
                self.likeness(attribute, self.records.embeddings) if measured is None else measured
            )
        return self._scores[attribute]

    def has(self, attribute: Attribute) -> np.ndarray:
        if attribute not in self._has:
            self._has[attribute] = self._judge(attribute)
        return self._has[attribute]

    def auroc(self, attribute: Attribute, members: np.ndarray, rest: np.ndarray) -> float:
        """The chance that a member has more of it than an image of the rest."""
        score = self.score(attribute)
        return float(placements(score[members], score[rest]).mean())

    def real_difference(self, attribute: Attribute) -> np.ndarray:
        """From the real images without it to those with it; zero unless there are a few of each."""
        has = self.has(attribute)
        embeddings = self.records.embeddings
        if min(has.sum(), (~has).sum()) < _FEW:
            return np.zeros(embeddings.shape[1], np.float32)
        return np.diff(means_by(has.astype(int), embeddings), axis=0)[0]

    def _judge(self, attribute: Attribute) -> np.ndarray:
        score = self.score(attribute)
        if attribute.axis == SETTING:
            # The declared settings share the pool between them. Any other must beat them all.
            return score >= self._best_setting - (0 if attribute in self.space.declared else 0.01)
        if attribute.measure == "-chroma" and self.records.measures is not None:
            return score > -_GREY
        # The spread is taken from the lower side, which even an attribute on a third of the pool leaves alone.
        low, middle = np.quantile(score, [0.1, 0.4])
        return score > middle + _STANDS_OUT * max(middle - low, 1e-6)

    @cached_property
    def _best_setting(self) -> np.ndarray:
        return np.max([self.score(each) for each in self.space.declared if each.axis == SETTING], axis=0)
