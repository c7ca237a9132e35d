"""Make counterfactual pairs and score them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from PIL import Image

from biaslens.causes.people import REPAINTS, SKIN_TONE, traits_in
from biaslens.core.stats import Estimate, mean_estimate
from biaslens.edits.attributes import OWN, PERSON, SETTING, Attribute, Forbidden
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.generator import Edit, Edited, Generator, Job, Photometric
from biaslens.edits.own import OwnEdits
from biaslens.edits.scene_swap import SceneSwap
from biaslens.edits.sources import SourceImages
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.people import speaks_of_a_trait
from biaslens.inputs.images.decoding import pixel_digest
from biaslens.models.scorer import Scorer
from biaslens.pipeline.measures import measure

Edits = tuple[Edit, ...]
PixelGenerator = Photometric | OwnEdits  # these work on the pixels, and do just what they are asked to

FORBIDDEN = "This edit was forbidden."
CHANGES_LABEL = "This edit would change the label."

_UNMOVED = 0.01
_MATCH_IMAGES = 10
_MATCH_STEPS = 10


@dataclass(frozen=True)
class Pairs:
    """The images that could be edited, each as a control and an edit, with the change in their score."""

    rows: np.ndarray
    controls: list[Image.Image]
    edited: list[Image.Image]
    donors: np.ndarray
    before: np.ndarray
    after: np.ndarray

    @property
    def changes(self) -> np.ndarray:
        return self.after - self.before

    @property
    def counts(self) -> dict[str, Any]:
        """A cause's `fell` and `rose`."""
        return {"fell": int(np.sum(self.changes <= -_UNMOVED)), "rose": int(np.sum(self.changes >= _UNMOVED))}

    def take(self, kept: np.ndarray) -> "Pairs":
        controls, edited = (list(compress(side, kept)) for side in (self.controls, self.edited))
        return Pairs(self.rows[kept], controls, edited, self.donors[kept], self.before[kept], self.after[kept])

    def estimate(self, units: np.ndarray) -> Estimate | None:
        """The mean change, with the larger of its cluster-robust errors by subject and by donor."""
        if not len(self.rows):
            return None
        known = [each for rows in (self.rows, self.donors) if (each := mean_estimate(self.changes, units[rows]))]
        return max(known, key=lambda each: np.ptp(each.interval(0.01, -np.inf, np.inf))) if len(known) == 2 else None

    @property
    def moves(self) -> np.ndarray:
        """How far each edit moved the pixel measures."""
        return np.array(
            [measure(edit) - measure(control) for control, edit in zip(self.controls, self.edited, strict=True)]
        )


class PairMaker:
    """Adds attributes to the run's images, each beside a control, and scores both with the classifier.

    `skin_tone_labels` are the classes with a slice whose people differ from the rest in apparent skin tone.
    """

    def __init__(
        self,
        sources: SourceImages,
        detector: AttributeDetector,
        generators: Sequence[Generator],
        forbidden: Forbidden,
        skin_tone_labels: set[str | None],
        scorer: Scorer,
        encoder: CachedEncoder,
    ) -> None:
        self.generators = generators
        self._sources = sources
        self._records = sources.records
        self._detector = detector
        self._attributes = detector.space
        self.forbidden = forbidden
        self._skin_tone_labels = skin_tone_labels
        self._scorer = scorer
        self._encoder = encoder
        self._scores: dict[tuple[str, str], float] = {}

    def generator(self, attribute: Attribute) -> Generator | None:
        return next((generator for generator in self.generators if generator.can_apply(attribute)), None)

    def chain(self, edits: Edits) -> list[tuple[Generator, list[Edit]]]:
        """The generators that the edits need, with the share of each. Pixel edits come last, over all the frame."""
        used = [(each, [edit for edit in edits if self.generator(edit.attribute) is each]) for each in self.generators]
        used.sort(key=lambda step: (step[0].keeps_subject, isinstance(step[0], PixelGenerator)))
        return [step for step in used if step[1]]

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
        if self.generator(attribute) is None:
            few = attribute.axis == SETTING and any(isinstance(each, SceneSwap) for each in self.generators)
            if few and self._sources.mask_error:
                return self._sources.mask_error
            why = (
                "The pool has too few such backgrounds to borrow." if few else "No generator in use can make this edit."
            )
            return f"{why} A diffusion model given as --generator may."
        return None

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
            if (generator := self.generator(attribute)) and generator.keeps_subject:
                eligible = eligible & ~self._detector.has(attribute) & generator.suits(attribute)
        return eligible

    def search_rows(self, attributes: Sequence[Attribute], label: str | None, count: int) -> np.ndarray:
        """Images to try the attributes on, none of which the measurement will use."""
        return self._sources.draw(self.lacking(attributes, label) & ~self._sources.held_out, count)

    def job(self, row: int) -> Job:
        return Job(int(row), str(self._records.labels[row]), self._sources.seed * len(self._records) + int(row))

    def edit(self, row: int, edits: Edits, image: Image.Image | None = None) -> Edited | None:
        """`image` takes the place of the row's own."""
        result = Edited(image or self._sources.image(row))
        for generator, own in self.chain(edits):
            if (step := generator.apply(self.job(row), result.image, own)) is None:
                return None
            result = Edited(step.image, result.donor if step.donor is None else step.donor)
        return result

    def pairs(self, rows: Sequence[int] | np.ndarray, edits: Edits, controls: Edits | None = None) -> Pairs:
        """By default, the control has none of the attributes."""
        controls = controls or tuple(edit.at(0) for edit in edits)
        made = [(row, self.edit(row, controls), self.edit(row, edits)) for row in rows]
        whole = [(row, control, edited) for row, control, edited in made if control and edited]
        kept = np.array([row for row, _, _ in whole], dtype=int)
        before = [control.image for _, control, _ in whole]
        after = [edited.image for _, _, edited in whole]
        donors = np.array([row if edited.donor is None else edited.donor for row, _, edited in whole], dtype=int)
        labels = self._records.labels[kept].tolist()
        return Pairs(kept, before, after, donors, self.score(before, labels), self.score(after, labels))

    def has_strength(self, attribute: Attribute) -> bool:
        return isinstance(self.generator(attribute), Photometric | SceneSwap)

    def strengths(
        self, attribute: Attribute, label: str | None, members: np.ndarray | None, after: Edits = ()
    ) -> list[float]:
        """The strengths at which edits look like the slice's milder, typical and stronger members.

        Any classifier fails under enough blur, so an edit is only as strong as the slice's real images are. It is
        matched `after` other edits: in a dark photo, mild compression shows as much as a strong one does in daylight.
        """
        low, high = attribute.strengths
        rows = self.search_rows([attribute], label, _MATCH_IMAGES)
        if not isinstance(self.generator(attribute), Photometric):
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
                if (edited := self.edit(row, (*after, Edit(attribute, s))))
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

    def score(self, images: Sequence[Image.Image], labels: Sequence[str]) -> np.ndarray:
        keys = [(pixel_digest(image), label) for image, label in zip(images, labels, strict=True)]
        if fresh := {key: image for key, image in zip(keys, images, strict=True) if key not in self._scores}:
            scores = self._scorer(list(fresh.values()), [label for _, label in fresh])
            self._scores |= zip(fresh, scores.confidence, strict=True)
        return np.array([self._scores[key] for key in keys])


def leaving_one_out(edits: Edits) -> list[Edits]:
    """For each edit of a combination, the control that has all the others."""
    return [tuple(edit.at(0) if edit is one else edit for edit in edits) for one in edits if len(edits) > 1]
