"""A classifier with a refitted last layer, and how it compares with the old one on images that the fit never saw."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import logsumexp

from biaslens.causes.account.slices import obstacles, part_tests
from biaslens.causes.pairs import Pairs
from biaslens.causes.setup import Editing
from biaslens.core.console import progress
from biaslens.core.investigation import Hypothesis
from biaslens.core.records import Records
from biaslens.core.results import UNNAMED, Audit, Cause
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
_QUAD = 4  # the most images that go into a pair
_MOST_CAUSES = 3
_AFFORDABLE = 0.15  # the accuracy that giving up a shortcut may cost, on a pool that rewards it


@dataclass(frozen=True, kw_only=True)
class Repair:
    """`model` says whether a model folder was written. `change` is that of accuracy, image by image."""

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
    for made, involved in islice(_pairs(editing, audit, causes, usable), _MOST_CAUSES):
        for rows, *pair in zip(involved, made.controls, made.edited, strict=True):
            if usable[rows].all():
                moves.append(np.diff(anatomy.features(model, layer, pair), axis=0)[0])
                units.append(editing.sources.records.units[np.resize(rows, _QUAD)])
    return refit.Counterfactuals(np.array(moves), np.array(units)) if moves else None


def _pairs(
    editing: Editing, audit: Audit, causes: Sequence[Cause | Hypothesis], usable: np.ndarray
) -> Iterator[tuple[Pairs, np.ndarray]]:
    """With the rows that went into each pair. Attributes come first, as they can be added in every class."""
    pair_maker = editing.pair_maker
    exchanged = [each for each in causes if isinstance(each, Cause) and each.part]
    worded = {
        tuple(each.attributes): each
        for each in causes
        if each not in exchanged
        and all(name in editing.attributes for name in each.attributes)
        and getattr(each, "generator", None) != OwnEdits.name
    }
    for cause in worded.values():
        attributes = list(map(editing.attributes.named, cause.attributes))
        if not any(pair_maker.obstacle(each, None) for each in attributes):
            rows = editing.sources.draw(pair_maker.lacking(attributes, None) & usable, _PAIRS)
            made = pair_maker.pairs(rows, tuple(map(Edit, attributes, cause.strengths)))
            yield made, np.c_[made.rows, made.donors]
    slices = {found.id: found for found in audit.slices}
    for each in exchanged:
        # A model must tell subjects apart, so only the other parts are to make no difference to it.
        if each.part and each.part != "subject" and (found := slices.get(each.slice_ids[0])):
            tests = part_tests(found, editing, audit.provenance.alpha)
            if not (obstacles(found, editing).get(each.part) or tests.prepare(each.part)):
                count = _PAIRS // _QUAD
                made = tests.pairs([each.part], [], count)
                quads = tests.quads([each.part], count).reshape(-1, _QUAD)
                yield made, quads.repeat(len(made.rows) // len(quads), axis=0)


def affordable(problem: refit.Problem, width: int, seed: int) -> np.ndarray:
    """Which attributes are no part of the classes themselves: doing without those would wreck the model."""

    def accuracy(columns: list[int]) -> float:
        logits = refit.cross_fitted(replace(problem, has=problem.has[:, columns]), width, seed)
        return float(np.mean(logits.argmax(axis=1) == problem.classes))

    plain = accuracy([])
    return np.array([accuracy([each]) >= plain - _AFFORDABLE for each in range(problem.has.shape[1])], bool)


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


def compared(
    records: Records, attributes: Mapping[str, np.ndarray], old: np.ndarray, logits: np.ndarray
) -> dict[str, Any]:
    """The fields `before`, `after` and `change`, by class and by the first attribute that has a name."""
    ordered = sorted(attributes.items(), key=lambda item: item[0].startswith(UNNAMED))
    name, has = next(iter(ordered), ("all", np.ones(len(records), bool)))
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
    """A copy of the model."""
    import torch

    module = copy.deepcopy(model.module).float()
    head = torch.nn.Linear(weight.shape[1], len(weight))
    head.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})
    parent, _, name = layer.rpartition(".")
    setattr(module.get_submodule(parent), name, head)
    return TorchClassifier(module, lambda image: torch.as_tensor(model.preprocess(image.copy())), classes)
