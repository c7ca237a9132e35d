"""Where an attribute can be added, how strongly, and quick pairs to see what it does."""

from collections.abc import Sequence

import numpy as np

from biaslens.causes.attributes.addition import Addition
from biaslens.causes.engine.estimator import Estimator
from biaslens.causes.engine.pairs import ScoredPairs
from biaslens.causes.people import REPAINTS, SKIN_TONE, traits_in
from biaslens.edits.attributes import OWN, PERSON, SETTING, Attribute, Forbidden
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.editors import Editors
from biaslens.edits.generator import Edit, Edits
from biaslens.edits.sources import SourceImages
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.people import speaks_of_a_trait
from biaslens.pipeline.measures import measure

FORBIDDEN = "This edit was forbidden."
CHANGES_LABEL = "This edit would change the label."

_MATCH_IMAGES = 10
_MATCH_STEPS = 10


class PairMaker:
    """`skin_tone_labels` are the classes with a slice whose people differ from the rest in apparent skin tone."""

    def __init__(
        self,
        sources: SourceImages,
        detector: AttributeDetector,
        editors: Editors,
        forbidden: Forbidden,
        skin_tone_labels: set[str | None],
        estimator: Estimator,
        encoder: CachedEncoder,
    ) -> None:
        self.editors = editors
        self._sources = sources
        self._records = sources.records
        self._detector = detector
        self._attributes = detector.space
        self.forbidden = forbidden
        self._skin_tone_labels = skin_tone_labels
        self._estimator = estimator
        self._encoder = encoder

    def obstacle(self, attribute: Attribute, label: str | None) -> str | None:
        """Why the attribute cannot be tested in that class, if it cannot."""
        if attribute in self.forbidden:
            return FORBIDDEN
        if attribute not in self._attributes.own:
            if attribute.axis == PERSON or speaks_of_a_trait(attribute.prompt) or traits_in(attribute.prompt):
                return REPAINTS
            if attribute.part == "colour" and {label, None} & self._skin_tone_labels:
                return SKIN_TONE
        names_a_class = attribute.axis != OWN and any(map(attribute.names_class, self._records.class_labels))
        if self.is_a_place(label) if attribute.axis == SETTING else names_a_class:
            return CHANGES_LABEL
        return None if self.editors.of(attribute) else self.editors.why_none(attribute)

    def is_a_place(self, label: str | None) -> bool:
        """Where the classes are places, any other background is another class."""
        labels = self._records.class_labels
        settings = [each for each in self._attributes.declared if each.axis == SETTING]
        places = [each for each in labels if any(setting.names_class(each) for setting in settings)]
        return len(places) >= len(labels) / 2 or label in places

    def lacking(self, attributes: Sequence[Attribute], label: str | None) -> np.ndarray:
        """The images of a class that the attributes can be added to."""
        eligible = (self._records.labels == label) | (label is None)
        for attribute in attributes:
            if (generator := self.editors.of(attribute)) and generator.keeps_subject:
                eligible = eligible & ~self._detector.has(attribute) & generator.suits(attribute)
        return eligible

    def search_rows(self, attributes: Sequence[Attribute], label: str | None, count: int) -> np.ndarray:
        """Images to try the attributes on, none of which the measurement will use."""
        return self._sources.draw(self.lacking(attributes, label) & ~self._sources.held_out, count)

    def addition(self, rows: Sequence[int] | np.ndarray, edits: Edits, controls: Edits | None = None) -> Addition:
        return Addition(self.editors, self._detector, rows, edits, controls)

    def pairs(self, rows: Sequence[int] | np.ndarray, edits: Edits, controls: Edits | None = None) -> ScoredPairs:
        """Unchecked, for a planner to choose by."""
        return self._estimator.scored(self.addition(rows, edits, controls).pairs())

    def strengths(
        self, attribute: Attribute, label: str | None, members: np.ndarray | None, after: Edits = ()
    ) -> list[float]:
        """The strengths at which edits look like the slice's milder, typical and stronger members.

        Any classifier fails under enough blur, so an edit is only as strong as the slice's real images are. It is
        matched `after` other edits: in a dark photo, mild compression shows as much as a strong one does in daylight.
        """
        low, high = attribute.strengths
        rows = self.search_rows([attribute], label, _MATCH_IMAGES)
        if not self.editors.is_graded(attribute):
            return [high] * 3
        if members is None or not len(rows):
            return [round(low + share * (high - low), 2) for share in (0.3, 0.5, 0.7)]
        real = self._detector.measured(attribute, self._records.measures)
        by_pixels = real is not None
        grid = np.linspace(low, high, (_MATCH_STEPS if by_pixels else 4) + 1)[1:]
        made = [
            [
                edited.image
                for row in rows[: None if by_pixels else 4]
                if (edited := self.editors.edit(row, (*after, Edit(attribute, s))))
            ]
            for s in grid.tolist()
        ]
        if real is None:
            real = self._detector.score(attribute)
            reached = [
                np.median(self._detector.likeness(attribute, self._encoder.embed_images(images))) for images in made
            ]
        else:
            measures = [np.array([measure(image) for image in images]) for images in made]
            reached = [np.median(np.asarray(self._detector.measured(attribute, each))) for each in measures]
        # The mildest strength that nearly gets there: a measure can level off, and is only ever approximate.
        rising = np.maximum.accumulate(reached)
        targets = np.minimum(np.quantile(real[members], [0.25, 0.5, 0.75]), rising[-1] - 0.03 * np.ptp(rising))
        return [round(float(strength), 2) for strength in np.ceil(np.interp(targets, rising, grid) * 20 - 1e-9) / 20]
