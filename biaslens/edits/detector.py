"""Which real images have an attribute, judged from embeddings and pixels and never from the scores."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from biaslens.core.stats import placements
from biaslens.core.vectors import chunks, codes, product, unit
from biaslens.discover.describe.contrast import difference
from biaslens.edits.attributes import OWN, SETTING, Attribute, AttributeSpace, axis_of
from biaslens.pipeline.measures import MEASURES
from biaslens.seeing.detector import Detector

_FEW = 5
_AMONG_THE_BEST = 0.03  # the share of the captions that may fit an image better than its setting
_NEAR_THE_BEST = 0.03
_STANDS_OUT = 2.5  # robust standard deviations above the pool's median
_GREY = float(np.log(0.02))  # of the chroma measure


class AttributeDetector:
    def __init__(self, detector: Detector, space: AttributeSpace) -> None:
        self._detector = detector
        self.records = detector.records
        self.space = space
        self.bank = bank = detector.bank
        directions = dict(zip((caption.text for caption in bank.captions), bank.directions, strict=True))
        # The name of a user's function is no description, so no image is known to have what it does.
        self._captions = {
            each: np.array([directions[caption.text] * (each.axis != OWN) for caption in each.captions])
            for each in space
        }
        self._scores: dict[Attribute, np.ndarray] = {}
        self._has: dict[Attribute, np.ndarray] = {}

    def learn(self, attribute: Attribute, direction: np.ndarray) -> None:
        """Take in an attribute that the bank has no caption for."""
        self.space.add(attribute)
        self._captions[attribute] = direction[None]

    def direction(self, attribute: Attribute) -> np.ndarray:
        """Where its words point in the embedding space."""
        return unit(self._captions[attribute].mean(axis=0))

    def residual(self, vectors: np.ndarray, attributes: Sequence[Attribute]) -> np.ndarray:
        """The vectors with the directions of the attributes' words projected out."""
        if not attributes:
            return vectors
        basis = np.linalg.qr(np.array([self.direction(each) for each in attributes]).T)[0]
        return vectors - vectors @ basis @ basis.T

    def wordings(self, attribute: Attribute, rows: np.ndarray) -> list[str]:
        """Its prompt, and then its other names from the one that fits these images best."""
        fits = product(self.records.embeddings, self._captions[attribute].T, rows).mean(axis=0)
        return [attribute.prompt, *(attribute.names[at] for at in np.argsort(-fits[1:], kind="stable"))]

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

    def codes(self, names: Sequence[str]) -> np.ndarray:
        """A number shared by the images that agree in having or lacking each of these attributes."""
        return codes(*(self.has(self.space.named(name)) for name in names))

    def auroc(self, attribute: Attribute, members: np.ndarray, rest: np.ndarray) -> float:
        """The chance that a member has more of it than an image of the rest."""
        score = self.score(attribute)
        return float(placements(score[members], score[rest]).mean())

    def real_difference(self, attribute: Attribute) -> np.ndarray:
        """From the real images without it to those of their class with it; zero unless there are a few of each."""
        has = self.has(attribute)
        records = self.records
        if min(has.sum(), (~has).sum()) < _FEW:
            return np.zeros(records.embeddings.shape[1], np.float32)
        return difference(records, has)

    def _judge(self, attribute: Attribute) -> np.ndarray:
        score = self.score(attribute)
        if attribute.axis == SETTING:
            # A lake among glaciers is no sea. A slice's own words need only come near the best declared setting.
            lead = score - self._best_setting
            return (score >= self._setting_bar) & (lead >= (0 if attribute in self.space.declared else -0.01))
        if attribute.measure == "-chroma" and self.records.measures is not None:
            return score > -_GREY
        if self.measured(attribute, self.records.measures) is None:  # a thing can lie in one window alone
            directions = self._captions[attribute] * np.linalg.norm(self._detector.vocabulary, axis=1).mean()
            score = self._detector.scores(directions, np.arange(len(self.records))).max(axis=1)
        # The spread is taken from the lower side, which even an attribute on a third of the pool leaves alone.
        low, middle = np.quantile(score, [0.1, 0.4])
        return score > middle + _STANDS_OUT * max(middle - low, 1e-6)

    @cached_property
    def _setting_bar(self) -> np.ndarray:
        """A setting must fit an image well, and about as well as any that the bank has. An image may have none."""
        settings = [axis_of(caption) == SETTING for caption in self.bank.captions]
        bars = []
        for part in chunks(len(self.records)):
            match = product(self.records.embeddings[part], self.bank.directions.T)
            well = np.quantile(match, 1 - _AMONG_THE_BEST, axis=1)
            bars.append(np.maximum(well, match[:, settings].max(axis=1) - _NEAR_THE_BEST))
        return np.concatenate(bars)

    @cached_property
    def _best_setting(self) -> np.ndarray:
        return np.max([self.score(each) for each in self.space.declared if each.axis == SETTING], axis=0)
