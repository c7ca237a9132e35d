"""A classifier fitted to a pool's labels: images in, true-class probabilities out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.errors import BiaslensError, explained
from biaslens.inputs.classes import ClassMap
from biaslens.inputs.probabilities import Scale, Scores, scale_notes, scale_of, to_probabilities, true_class_scores
from biaslens.inputs.scores import match_outputs
from biaslens.models.classifier import as_array

_BATCH = 16


class Scorer:
    """The first images that it scores settle whether the model gives probabilities, percentages or logits."""

    def __init__(
        self, model: Any, name: str, labels: Sequence[str], classes: Sequence[str] | None, mapping: ClassMap
    ) -> None:
        self.model, self.name = model, name
        self.notes: list[str] = []
        self._scale: Scale | None = None
        classes = classes or getattr(model, "classes", None)
        if not callable(model) or classes is None:
            raise BiaslensError(
                f'The model "{name}" must be a callable from a list of PIL images to scores, with the names of its '
                "columns in .classes or in --classes."
            )
        names = [str(each) for each in classes]
        self._width = self._outputs([Image.new("RGB", (224, 224), "gray")] * 2).shape[1]
        self.match = match_outputs(labels, names, self._width, mapping, f'the model "{name}"')

    def __call__(
        self, images: Sequence[Image.Image], labels: Sequence[str], names: Sequence[str] | None = None
    ) -> Scores:
        batches = [self._outputs(list(images[start : start + _BATCH])) for start in range(0, len(images), _BATCH)]
        values = np.concatenate(batches)
        first, self._scale = self._scale is None, self._scale or scale_of(values)

        def where(row: int) -> str:
            return f'The model "{self.name}", on {names[row] if names else "an edited image"}'

        probabilities = to_probabilities(values, self._scale, where)
        if first:
            self.notes = scale_notes(probabilities, self._scale)
        return true_class_scores(probabilities, labels, self.match)

    def _outputs(self, images: list[Image.Image]) -> np.ndarray:
        with explained(f'The model "{self.name}" failed', "It must take a list of PIL images and return their scores."):
            # Copies, because preprocessing such as thumbnail() changes an image in place.
            values = as_array(self.model([image.copy() for image in images]))
        if len(values) != len(images):
            raise BiaslensError(
                f'The model "{self.name}" gave {len(values)} rows for {len(images)} images. It must give one each.'
            )
        return values
