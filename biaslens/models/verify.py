"""Open a run's model again, and check that it is the one that was scanned."""

import os
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from biaslens.core.errors import BiaslensError, explained
from biaslens.core.store import Contents
from biaslens.inputs.pools.run_images import RunImages
from biaslens.inputs.scores.scale import LOGITS, PERCENTAGES, PROBABILITIES, Scale
from biaslens.models.options import ModelOptions
from biaslens.models.scorer import Scorer
from biaslens.models.specs import absolute, classifier_of, is_code

_CHECKED_IMAGES = 24
# Half precision and another JPEG decoder move a score by less than these.
_USUAL_DIFFERENCE = 0.02
_LARGEST_DIFFERENCE = 0.15


def checked_scorer(contents: Contents, images: RunImages, model: Any, given: ModelOptions) -> Scorer:
    """The run's model, or the one given, once it has reproduced the run's scores on a sample."""
    scorer = _reopened(contents, model, given)
    records = contents.records
    # Spread over the range of scores: two different models can agree on all the easy images.
    rows = np.unique(np.argsort(records.confidence)[np.linspace(0, len(records) - 1, _CHECKED_IMAGES).astype(int)])
    sample = [images[row] for row in rows]
    labels, names = records.labels[rows].tolist(), records.names[rows].tolist()
    values = scorer.values(sample, names)
    # The run's scores prove what the model's numbers are.
    readings: dict[Scale, np.ndarray] = {}
    for scale in (Scale(*contents.origin.score_scale or PROBABILITIES), PROBABILITIES, PERCENTAGES, LOGITS):
        scorer.scale = scale
        with suppress(BiaslensError) if scale.kind == "probabilities" else nullcontext():
            readings[scale] = scorer.read(values, labels, names).confidence
    scorer.scale = min(readings, key=lambda each: np.abs(readings[each] - records.confidence[rows]).mean())
    scores = readings[scorer.scale]
    differences = np.abs(scores - records.confidence[rows])
    if differences.mean() > _USUAL_DIFFERENCE or differences.max() > _LARGEST_DIFFERENCE:
        worst = int(differences.argmax())
        raise BiaslensError(
            f'The model "{scorer.name}" does not reproduce the run\'s scores: it gives {records.names[rows[worst]]} '
            f"{scores[worst]:.2f}, where the run has {records.confidence[rows[worst]]:.2f}. Give the model that was "
            "scanned, with the same preprocessing, or scan again with this one."
        )
    return scorer


def _reopened(contents: Contents, model: Any, given: ModelOptions) -> Scorer:
    origin = contents.origin
    facts = contents.audit.provenance
    if model is None:
        if origin.model is None:
            raise BiaslensError(
                "This run holds scores but no model, and edited images need one. Give it as --model SPEC."
            )
        if is_code(origin.model):
            raise BiaslensError(
                "This run's model is code, which is never run on a run folder's word. "
                f"If you trust it, give --model {origin.model}."
            )
        model = origin.model
    spec = os.fspath(model) if isinstance(model, str | os.PathLike) else None

    stored = origin.model_options
    if origin.model is not None and (spec and absolute(spec)) != origin.model:
        # The weights and preprocessing belong to the scanned model.
        stored = {name: stored[name] for name in stored.keys() & {"classes", "reads_metadata"}}
    with explained("The run's origin.json is damaged", "Restore the run from a copy, or scan again."):
        options = given.over(stored)

    labels = contents.records.class_labels
    if facts.task == "multi-label":
        labels = sorted({each.label for each in contents.audit.rates})
    classifier = classifier_of(model, options)
    name = spec or type(model).__name__
    return Scorer(classifier, name, labels, options.classes, origin.class_map, facts.task, facts.threshold)
