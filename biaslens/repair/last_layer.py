"""A classifier with a refitted last layer, and how it compares with the old one on images that the fit never saw."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from threading import Lock
from typing import Any

import numpy as np
from PIL import Image
from scipy.special import logsumexp

from biaslens.causes.account.parts import PartTests
from biaslens.causes.attributes.hiding import Hiding
from biaslens.causes.engine.pairs import Intervention
from biaslens.causes.setup import Editing
from biaslens.core.console import progress
from biaslens.core.investigation import Hypothesis
from biaslens.core.records import Records
from biaslens.core.results import Audit, Cause
from biaslens.core.stats import figure
from biaslens.core.types import Figure
from biaslens.edits.generator import Edit
from biaslens.edits.own import OwnEdits
from biaslens.explain.groups import Evaluation, group_table
from biaslens.inputs.images.decoding import USUAL_SIDE
from biaslens.inputs.pools.run_images import RunImages
from biaslens.models import anatomy
from biaslens.models.classifier import TorchClassifier
from biaslens.models.scorer import Scorer
from biaslens.repair import refit

_BATCH = 16
_PAIRS = 64
_MOST_SOURCES = 4  # the most images that go into a pair
_MOST_CAUSES = 3


@dataclass(frozen=True, kw_only=True)
class Repair:
    """The result of `repair`. `model` is whether a model was written, and `change` the paired change of accuracy."""

    caveat: str | None = None  # the run's
    model: bool
    attributes: list[str]
    counterfactuals: int = 0
    before: Evaluation | None = None
    after: Evaluation | None = None
    change: Figure | None = None
    notes: list[str]
    files: dict[str, str] = field(default_factory=dict, repr=False)  # the SHA-256 of each that was written


def pool_features(model: Any, layer: str, images: RunImages, rows: np.ndarray) -> np.ndarray:
    parts = []
    with progress("Reading features", len(rows)) as advance:
        for batch in np.array_split(rows, -(-len(rows) // _BATCH)):
            parts.append(anatomy.features(model, layer, [images.read(row, USUAL_SIDE) for row in batch]))
            advance(len(batch))
    return np.concatenate(parts)


def counterfactuals(
    editing: Editing, audit: Audit, causes: Sequence[Cause | Hypothesis], usable: np.ndarray, model: Any, layer: str
) -> refit.Counterfactuals | None:
    """Pairs for the first confirmed causes that can be made again."""
    moves = []
    units = []
    for intervention in islice(_interventions(editing, audit, causes, usable), _MOST_CAUSES):
        made = intervention.pairs()
        for rows, *pair in zip(np.c_[made.rows, made.sources], made.controls, made.edited, strict=True):
            if usable[rows].all():
                moves.append(np.diff(anatomy.features(model, layer, pair), axis=0)[0])
                units.append(editing.sources.records.units[np.resize(np.unique(rows), _MOST_SOURCES)])
    return refit.Counterfactuals(np.array(moves), np.array(units)) if moves else None


def _interventions(
    editing: Editing, audit: Audit, causes: Sequence[Cause | Hypothesis], usable: np.ndarray
) -> Iterator[Intervention]:
    """Those of the causes that can be made again. Attributes come first, as they can be added in every class."""
    pair_maker = editing.pair_maker
    exchanged = [each for each in causes if isinstance(each, Cause) and each.part]
    added = {
        tuple(each.attributes): each
        for each in causes
        if each not in exchanged
        and all(name in editing.attributes for name in each.attributes)
        and getattr(each, "generator", None) not in (OwnEdits.name, Hiding.name)
    }
    for cause in added.values():
        attributes = list(map(editing.attributes.named, cause.attributes))
        if not any(pair_maker.why_untestable(each, None) for each in attributes):
            rows = editing.sources.draw(pair_maker.lacking(attributes, None) & usable, _PAIRS)
            yield pair_maker.addition(rows, tuple(map(Edit, attributes, cause.strengths)))
    slices = {found.id: found for found in audit.slices}
    for each in exchanged:
        # A model must tell subjects apart, so only the other parts are to make no difference to it.
        if each.part and each.part != "subject" and (found := slices.get(each.slice_ids[0])):
            tests = PartTests(found, editing)
            if not tests.prepare(each.part):
                yield tests.intervention([each.part])


def right_before(scorer: Scorer, layer: str, features: np.ndarray, records: Records) -> np.ndarray:
    """Where the old model is right if it, too, may answer only with the pool's classes."""
    head = scorer.model.module.get_submodule(layer)
    weight, bias = (0 if each is None else each.detach().float().cpu().numpy() for each in (head.weight, head.bias))
    logits = features @ np.transpose(weight) + bias
    if logits.shape[1] == 1:  # its complement is the second class
        logits = np.c_[logits, np.zeros(len(logits))]
    if logits.shape[1] == 2 and records.correct is not None:  # the run's threshold decides
        return records.correct
    own = [logsumexp(logits[:, scorer.match.columns[label]], axis=1) for label in records.class_labels]
    return np.argmax(own, axis=0) == records.classes


def compared(records: Records, name: str, has: np.ndarray, old: np.ndarray, logits: np.ndarray) -> dict[str, Any]:
    """The fields `before`, `after` and `change`, by class and by one attribute."""
    values = np.where(has, name, "other")
    right = logits.argmax(axis=1) == records.classes
    before, after = (
        Evaluation(
            accuracy=figure(each, records.units),
            groups=group_table(records.labels, values, each, records.units, None, {}),
        )
        for each in (old, right)
    )
    return {"before": before, "after": after, "change": figure(right.astype(float) - old, records.units)}


def with_last_layer(
    model: Any, layer: str, weight: np.ndarray, bias: np.ndarray, classes: list[str]
) -> TorchClassifier:
    """A copy of the model, with this weight and bias in that layer."""
    import torch

    module = copy.deepcopy(model.module).float()
    head = torch.nn.Linear(weight.shape[1], len(weight))
    head.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})
    parent, _, name = layer.rpartition(".")
    setattr(module.get_submodule(parent), name, head)
    alone = Lock()  # the user's transform need not be safe on threads

    def preprocess(image: Image.Image) -> Any:
        with alone:
            return torch.as_tensor(model.preprocess(image.copy()))

    return TorchClassifier(module, preprocess, classes)
