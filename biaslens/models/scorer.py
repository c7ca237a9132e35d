"""A classifier fitted to a pool's labels: images in, true-class probabilities out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.errors import BiaslensError, explained
from biaslens.core.types import Task
from biaslens.inputs.scores.arrays import check_outputs, match_outputs
from biaslens.inputs.scores.classes import ClassMap, match_classes
from biaslens.inputs.scores.probabilities import (
    DEFAULT_THRESHOLD,
    Scores,
    negative_of,
    predicted_at,
    sigmoid_scores,
    top_scores,
    true_class_scores,
)
from biaslens.inputs.scores.scale import Scale, ScoreSource, scale_notes, scale_of, to_probabilities
from biaslens.models.classifier import ModuleClassifier, TorchClassifier, as_array, numbered, output_title
from biaslens.models.specs import notes_of

_BATCH = 16
_FOR_A_MODULE = " For a torch.nn.Module that takes tensors, give its preprocessing as transform=."


class Scorer:
    """A model as a function from images and labels to Scores. Its first numbers settle their scale.

    In a multi-label task, `labels` are the yes-or-no labels. An image is then scored for "car" or "not car"; or, if its
    label is blank, for them all.
    """

    def __init__(
        self,
        model: Any,
        name: str,
        labels: Sequence[str],
        classes: Sequence[str] | None,
        mapping: ClassMap,
        task: Task = "single-label",
        threshold: float | None = None,
        score_type: str | None = None,
    ) -> None:
        self._score_type = score_type
        self._title = ""  # what the model calls its output
        self.model = model
        self.name = name
        self.task = task
        self._threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        self.notes: list[str] = []
        self.scale: Scale | None = None
        self.binary: tuple[str, str] | None = None
        self.outputs: list[str] = []
        self.model_notes = notes_of(model)
        named = bool(classes or mapping)
        classes = classes or getattr(model, "classes", None)
        self._remedy = _FOR_A_MODULE if hasattr(model, "named_modules") else ""
        if not callable(model) or classes is None:
            raise BiaslensError(
                f'The model "{name}" must be a callable from a list of PIL images to scores, with the names of its '
                f"columns in .classes or in --classes.{self._remedy}"
            )
        names = [str(each) for each in classes]
        self._width = self._outputs([Image.new("RGB", (224, 224), "gray")] * 2, "a grey test image").shape[1]
        if not named and names == numbered(self._width) and labels and not any(map(str.isdigit, labels)):
            raise BiaslensError(
                f'The model "{name}" does not name its {self._width} outputs, so they cannot be matched to labels such '
                f'as "{labels[0]}". Name them, in order, with --classes.'
            )
        if task == "single-label":
            self.match = match_outputs(labels, names, self._width, mapping, f'the model "{name}"')
        else:
            check_outputs(names, self._width, f'the model "{name}"')
            self.match = match_classes(labels if task == "multi-label" else [], names, mapping, f'the model "{name}"')

    def __call__(
        self, images: Sequence[Image.Image], labels: Sequence[str], names: Sequence[str] | None = None
    ) -> Scores:
        names = names or ["an edited image"] * len(images)
        return self.read(self.values(images, names), labels, names)

    def values(self, images: Sequence[Image.Image], names: Sequence[str]) -> np.ndarray:
        """The model's own numbers."""
        parts = [slice(start, start + _BATCH) for start in range(0, len(images), _BATCH)]
        return np.concatenate([self._batch(images[part], names[part]) for part in parts])

    def read(self, values: np.ndarray, labels: Sequence[str], names: Sequence[str]) -> Scores:
        whose = f'model "{self.name}"'
        source = ScoreSource(f"the {whose}", lambda row: f"The {whose}, on {names[row]}", self._score_type, self._title)
        first = self.scale is None
        self.scale = self.scale or scale_of(values, source, "each alone" if self.task == "multi-label" else "classes")
        if self.task == "multi-label":
            scores = sigmoid_scores(values, self.scale, self.match, source)
            self.notes = scores.notes
            return self._of_labels(scores.confidence, labels) if any(labels) else scores
        probabilities = to_probabilities(values, self.scale, source)
        if first:
            self.notes = scale_notes(probabilities, self.scale)
        if self.task == "unlabelled":
            return self._of_predictions(probabilities, labels)
        scores = true_class_scores(probabilities, labels, self.match)
        self.binary, self.outputs = scores.binary, scores.outputs
        if self._threshold == DEFAULT_THRESHOLD:
            return scores
        return replace(scores, predicted=predicted_at(self._threshold, scores, np.array(labels)))

    def positives(self, labels: Sequence[str]) -> list[str]:
        """In a multi-label task, the label that each class is a side of: "car" for "car" and for "not car"."""
        own = {side: label for label in self.match.columns for side in (negative_of(label), label)}
        return [own[label] for label in labels]

    def _of_labels(self, probabilities: np.ndarray, labels: Sequence[str]) -> Scores:
        positives = np.array(self.positives(labels))
        present = probabilities[np.arange(len(labels)), np.searchsorted(list(self.match.columns), positives)]
        predicted = np.where(present >= self._threshold, positives, list(map(negative_of, positives)))
        return Scores(np.where(positives == labels, present, 1 - present), predicted)

    def _of_predictions(self, probabilities: np.ndarray, labels: Sequence[str]) -> Scores:
        """The scores of the top classes; or of `labels`, which a later command gives as the scan's predictions."""
        top = top_scores(probabilities, self.match.classes)
        classes = np.array(self.match.classes)
        if not any(labels):
            return top
        if probabilities.shape[1] == 1:
            return replace(top, confidence=np.where(top.predicted == labels, top.confidence, 1 - top.confidence))
        return replace(top, confidence=(probabilities * (classes == np.array(labels)[:, None])).max(axis=1))

    def _batch(self, images: Sequence[Image.Image], names: Sequence[str]) -> np.ndarray:
        """The model's numbers. If it raises, each image is tried without the others, to name the one at fault."""
        try:
            return self._outputs(images, f"a batch of {len(images)} that starts with {names[0]}")
        except BiaslensError:
            for image, name in zip(images, names, strict=True):
                self._outputs([image] * min(len(images), 2), name)  # many models mishandle a batch of one
            raise

    def _outputs(self, images: Sequence[Image.Image], what: str) -> np.ndarray:
        own_logits = self.task == "multi-label" and isinstance(self.model, TorchClassifier)
        call = self.model.logits if own_logits else self.model
        remedy = f"It must take a list of PIL images and return their scores.{self._remedy}"
        if isinstance(self.model, ModuleClassifier):
            remedy = "Check that transform= makes of one PIL image the tensor that the module takes."
        elif self.model_notes:
            remedy = "Check that the size of its input is what --size, or --resize and --crop, make."
        with explained(f'The model "{self.name}" failed on {what}', remedy):
            # Copies, because preprocessing such as thumbnail() changes an image in place.
            output = call([image.copy() for image in images])
            values = as_array(output)
        self._title = "logits" if own_logits else output_title(self.model, output)
        if len(values) != len(images):
            raise BiaslensError(
                f'The model "{self.name}" gave {len(values)} rows for {len(images)} images. It must give one each.'
            )
        return values
