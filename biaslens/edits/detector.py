"""Which real images have an attribute, judged from embeddings and pixels and never from the scores."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
from PIL import Image

from biaslens.core.stats import placements
from biaslens.core.vectors import chunks, codes, product, unit
from biaslens.discover.describe.contrast import difference
from biaslens.edits.attributes import OWN, SETTING, Attribute, AttributeSpace, axis_of
from biaslens.pipeline.measures import MEASURES, measure
from biaslens.seeing.detector import Detector

GOES_WITH = 0.4  # an attribute goes with a set of images if this share more of them have it than of the rest

_FEW = 5
_AMONG_THE_BEST = 0.03  # the share of the captions that may fit an image better than its setting
_NEAR_THE_BEST = 0.03
_STANDS_OUT = 2.5  # robust standard deviations above the pool's median
_GREY = float(np.log(0.02))  # of the chroma measure


class AttributeDetector:
    def __init__(self, detector: Detector, space: AttributeSpace) -> None:
        self._detector = detector
        self.records = detector.records
        self.encoder = detector.encoder
        self.space = space
        self.bank = bank = detector.bank
        directions = dict(zip((caption.text for caption in bank.captions), bank.directions, strict=True))
        # The name of a user's function is no description, so no image is known to have what it does.
        self._captions = {
            each: np.array([directions[caption.text] * (each.axis != OWN) for caption in each.captions])
            for each in space
        }
        self.score = cache(self._score)
        self.has = cache(self._has)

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
        column = [each.key for each in MEASURES].index(attribute.measure[1:])
        if column >= measures.shape[1]:  # a stored run may lack the last measures
            return None
        return measures[:, column] * (1 if attribute.measure[0] == "+" else -1)

    def likeness(self, attribute: Attribute, embeddings: np.ndarray) -> np.ndarray:
        return product(embeddings, self._captions[attribute].T).max(axis=1)

    def is_measured(self, attribute: Attribute) -> bool:
        """Whether the run has a pixel measure for it."""
        return self.measured(attribute, self.records.measures) is not None

    def score_images(self, attribute: Attribute, images: Sequence[Image.Image]) -> np.ndarray:
        """How much of it each of some new images has, on the scale of `score`."""
        if self.is_measured(attribute):
            return np.asarray(self.measured(attribute, np.array(list(map(measure, images)))))
        return self.likeness(attribute, self.encoder.embed_images(images))

    def commoner(
        self, attributes: Sequence[Attribute], inside: np.ndarray, outside: np.ndarray, least: float = GOES_WITH
    ) -> dict[Attribute, float]:
        """Those whose share `inside` exceeds that `outside` by `least`, with that excess, the largest first."""
        excess = {each: self.has(each)[inside].mean() - self.has(each)[outside].mean() for each in attributes}
        return {each: excess[each] for each in sorted(excess, key=lambda each: -excess[each]) if excess[each] >= least}

    def codes(self, names: Sequence[str]) -> np.ndarray:
        """A number shared by the images that agree in having or lacking each of these attributes."""
        return codes(*(self.has(self.space.named(name)) for name in names))

    def auroc(self, attribute: Attribute, members: np.ndarray, rest: np.ndarray) -> float:
        """The chance that a member has more of it than an image of the rest."""
        score = self.score(attribute)
        return float(placements(score[members], score[rest]).mean())

    def real_difference(self, attribute: Attribute) -> np.ndarray:
        """The mean embedding with it less that without, within classes. Zero unless a few images are on each side."""
        has = self.has(attribute)
        records = self.records
        if min(has.sum(), (~has).sum()) < _FEW:
            return np.zeros(records.embeddings.shape[1], np.float32)
        return difference(records, has)

    def _score(self, attribute: Attribute) -> np.ndarray:
        """How much of it each image of the pool has."""
        measured = self.measured(attribute, self.records.measures)
        return self.likeness(attribute, self.records.embeddings) if measured is None else measured

    def _has(self, attribute: Attribute) -> np.ndarray:
        """Whether each image of the pool has it."""
        score = self.score(attribute)
        if attribute.axis == SETTING:
            # A lake among glaciers is no sea. A slice's own words need only come near the best declared setting.
            lead = score - self._best_setting
            return (score >= self._setting_bar) & (lead >= (0 if attribute in self.space.declared else -0.01))
        if attribute.measure == "-chroma" and self.records.measures is not None:
            return score > -_GREY
        if not self.is_measured(attribute):  # a thing can lie in one window alone
            directions = self._captions[attribute] * np.linalg.norm(self._detector.vocabulary, axis=1).mean()
            score = self._detector.scores(directions, np.arange(len(self.records))).max(axis=1)
        # The spread is taken from the lower side, which even an attribute on a third of the pool leaves alone.
        low, middle = np.quantile(score, [0.1, 0.4])
        return score > middle + _STANDS_OUT * max(middle - low, 1e-6)

    @cached_property
    def _setting_bar(self) -> np.ndarray:
        """The least score at which each image has a setting: among its best captions, and near its best setting."""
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
