"""A classifier with a refitted last layer, and how it compares with the old one on images that the fit never saw."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from biaslens.causes.setup import Editing
from biaslens.core.console import progress
from biaslens.core.investigation import Hypothesis
from biaslens.core.records import Records
from biaslens.core.results import UNNAMED, Cause
from biaslens.core.stats import figure
from biaslens.core.types import Figure
from biaslens.edits.generator import Edit
from biaslens.explain.groups import Evaluation, group_table
from biaslens.inputs.images.decoding import USUAL_SIDE
from biaslens.inputs.pools.run_images import RunImages
from biaslens.models import anatomy
from biaslens.models.classifier import TorchClassifier
from biaslens.repair import refit

_BATCH = 16
_PAIRS = 64
_MOST_CAUSES = 3
_AFFORDABLE = 0.15  # the accuracy that giving up a shortcut may cost, on a pool that rewards it


@dataclass(frozen=True, kw_only=True)
class Repair:
    """`model` says whether a model folder was written. `change` is that of accuracy, image by image."""

    model: bool
    attributes: list[str]
    counterfactuals: int = 0
    before: Evaluation | None = None
    after: Evaluation | None = None
    change: Figure | None = None
    notes: list[str]


def pool_features(model: Any, layer: str, images: RunImages, rows: np.ndarray) -> np.ndarray:
    parts = []
    with progress("Reading features", len(rows)) as advance:
        for batch in np.array_split(rows, -(-len(rows) // _BATCH)):
            parts.append(anatomy.features(model, layer, [images.read(row, USUAL_SIDE) for row in batch]))
            advance(len(batch))
    return np.concatenate(parts)


def counterfactuals(
    editing: Editing, causes: Sequence[Cause | Hypothesis], usable: np.ndarray, model: Any, layer: str
) -> refit.Counterfactuals | None:
    """Pairs for the confirmed causes that the generators can make, over all classes."""
    pair_maker = editing.pair_maker
    sources = editing.sources
    moves = []
    units = []
    known = {
        tuple(each.attributes): each for each in causes if all(name in editing.attributes for name in each.attributes)
    }
    for cause in list(known.values())[:_MOST_CAUSES]:
        attributes = list(map(editing.attributes.named, cause.attributes))
        if not any(pair_maker.obstacle(each, None) for each in attributes):
            rows = sources.draw(pair_maker.lacking(attributes, None) & usable, _PAIRS)
            made = pair_maker.pairs(rows, tuple(map(Edit, attributes, cause.strengths)))
            for row, donor, *pair in zip(made.rows, made.donors, made.controls, made.edited, strict=True):
                moves.append(np.diff(anatomy.features(model, layer, pair), axis=0)[0])
                units.append(sources.records.units[[row, donor]])
    return refit.Counterfactuals(np.array(moves), np.array(units)) if moves else None


def affordable(problem: refit.Problem, width: int, seed: int) -> np.ndarray:
    """Which attributes are no part of the classes themselves: doing without those would wreck the model."""

    def accuracy(columns: list[int]) -> float:
        logits = refit.cross_fitted(replace(problem, has=problem.has[:, columns]), width, seed)
        return float(np.mean(logits.argmax(axis=1) == problem.classes))

    plain = accuracy([])
    return np.array([accuracy([each]) >= plain - _AFFORDABLE for each in range(problem.has.shape[1])], bool)


def compared(records: Records, attributes: Mapping[str, np.ndarray], logits: np.ndarray) -> dict[str, Any]:
    """The fields `before`, `after` and `change`, by class and by the first attribute that has a name."""
    ordered = sorted(attributes.items(), key=lambda item: item[0].startswith(UNNAMED))
    name, has = next(iter(ordered), ("all", np.ones(len(records), bool)))
    values = np.where(has, name, "other")
    right = logits.argmax(axis=1) == records.classes
    old = records.confidence > 0.5 if records.correct is None else records.correct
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
    """A copy of the model."""
    import torch

    module = copy.deepcopy(model.module).float()
    head = torch.nn.Linear(weight.shape[1], len(weight))
    head.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})
    parent, _, name = layer.rpartition(".")
    setattr(module.get_submodule(parent), name, head)
    return TorchClassifier(module, lambda image: torch.as_tensor(model.preprocess(image.copy())), classes)
