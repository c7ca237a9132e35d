"""Where an attribute can be added, how strongly, and quick pairs to see what it does."""

from collections.abc import Sequence
from dataclasses import dataclass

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
from biaslens.embeddings.people import speaks_of_a_trait

FORBIDDEN = "This edit was forbidden."
CHANGES_LABEL = "This edit would change the label."

_MATCHED = 10  # images, and strengths, that are tried to match an edit to real images
_MATCHED_BY_ENCODER = 4


@dataclass(frozen=True)
class PairMaker:
    """Adds attributes to a run's images, where that is allowed."""

    sources: SourceImages
    detector: AttributeDetector
    editors: Editors
    estimator: Estimator
    forbidden: Forbidden
    skin_tone_labels: set[str | None]  # the classes with a slice that differs from them in apparent skin tone

    def why_untestable(self, attribute: Attribute, label: str | None) -> str | None:
        """Why the attribute cannot be tested in that class, if it cannot."""
        if attribute in self.forbidden:
            return FORBIDDEN
        if attribute not in self.detector.space.own:
            if attribute.axis == PERSON or speaks_of_a_trait(attribute.prompt) or traits_in(attribute.prompt):
                return REPAINTS
            if attribute.part == "colour" and {label, None} & self.skin_tone_labels:
                return SKIN_TONE
        names_a_class = attribute.axis != OWN and any(map(attribute.names_class, self.sources.records.class_labels))
        if self.is_a_place(label) if attribute.axis == SETTING else names_a_class:
            return CHANGES_LABEL
        return None if self.editors.of(attribute) else self.editors.why_none(attribute)

    def is_a_place(self, label: str | None) -> bool:
        """Whether the class is a place, or most classes are. Any other background is then another class."""
        labels = self.sources.records.class_labels
        settings = [each for each in self.detector.space.declared if each.axis == SETTING]
        places = [each for each in labels if any(setting.names_class(each) for setting in settings)]
        return len(places) >= len(labels) / 2 or label in places

    def lacking(self, attributes: Sequence[Attribute], label: str | None) -> np.ndarray:
        """The images of a class that the attributes can be added to."""
        eligible = (self.sources.records.labels == label) | (label is None)
        for attribute in attributes:
            if (generator := self.editors.of(attribute)) and generator.keeps_subject:
                eligible = eligible & ~self.detector.has(attribute) & generator.suits(attribute)
        return eligible

    def search_rows(self, attributes: Sequence[Attribute], label: str | None, count: int) -> np.ndarray:
        """Images to try the attributes on, none of which the measurement will use."""
        return self.sources.draw(self.lacking(attributes, label) & ~self.sources.held_out, count)

    def addition(self, rows: Sequence[int] | np.ndarray, edits: Edits, controls: Edits | None = None) -> Addition:
        return Addition(self.editors, self.detector, rows, edits, controls)

    def pairs(self, rows: Sequence[int] | np.ndarray, edits: Edits, controls: Edits | None = None) -> ScoredPairs:
        """Scored but unchecked pairs, for a planner to choose by."""
        return self.estimator.scored(self.addition(rows, edits, controls).pairs())

    def reached(self, attribute: Attribute, rows: np.ndarray, edits: Edits) -> np.ndarray:
        """How much of an attribute the rows' images have after some exact edits, which never fail."""
        made = [self.editors.edit(row, edits) for row in rows]
        return self.detector.score_images(attribute, [each.image for each in made if each])

    def strengths(
        self, attribute: Attribute, label: str | None, members: np.ndarray | None, after: Edits = ()
    ) -> list[float]:
        """The strengths at which edits look like the slice's milder, typical and stronger members.

        Any classifier fails under enough blur, so an edit is only as strong as the slice's real images are. It is
        matched `after` other edits: in a dark photo, mild compression shows as much as a strong one does in daylight.
        """
        low, high = attribute.strengths
        rows = self.search_rows([attribute], label, _MATCHED)
        if not self.editors.is_graded(attribute):
            return [high] * 3
        if members is None or not len(rows):
            return [round(low + share * (high - low), 2) for share in (0.3, 0.5, 0.7)]
        # The encoder is slower than a pixel measure, so it gets fewer images and steps.
        count = _MATCHED if self.detector.is_measured(attribute) else _MATCHED_BY_ENCODER
        grid = np.linspace(low, high, count + 1)[1:]
        reached = [
            np.median(self.reached(attribute, rows[:count], (*after, Edit(attribute, each)))) for each in grid.tolist()
        ]
        real = self.detector.score(attribute)
        # The mildest strength that nearly gets there: a measure can level off, and is only ever approximate.
        rising = np.maximum.accumulate(reached)
        targets = np.minimum(np.quantile(real[members], [0.25, 0.5, 0.75]), rising[-1] - 0.03 * np.ptp(rising))
        return [round(float(strength), 2) for strength in np.ceil(np.interp(targets, rising, grid) * 20 - 1e-9) / 20]
