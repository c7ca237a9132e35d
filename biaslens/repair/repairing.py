"""`repair` from end to end: what to balance over, the refit, and the files that it writes."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from biaslens.causes.setup import Editing
from biaslens.core.console import log
from biaslens.core.csv_text import csv_text
from biaslens.core.disclosure import safe_size
from biaslens.core.errors import BiaslensError
from biaslens.core.files import real
from biaslens.core.investigation import Hypothesis
from biaslens.core.records import Records
from biaslens.core.results import UNNAMED, Audit, Cause
from biaslens.core.review import has_clear_gap, standing_causes
from biaslens.core.store import Contents
from biaslens.core.vectors import strided
from biaslens.discover.describe.naming import Namer
from biaslens.discover.propose.candidates import Material
from biaslens.embeddings.bank import Bank, bank_for
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import NamedEncoder
from biaslens.inputs.pools.run_images import RunImages
from biaslens.models import anatomy
from biaslens.models.folders import NotWritable, model_files
from biaslens.models.scorer import Scorer
from biaslens.repair import last_layer, refit
from biaslens.repair.destination import WEIGHTS, Destination
from biaslens.repair.held_out import held_out
from biaslens.repair.last_layer import Repair
from biaslens.repair.shortcuts import Group, searched, shortcuts
from biaslens.seeing.detector import Detector

_LEAST_GROUPS = 10


def check_repairable(contents: Contents, out: Path, model: Any, weights: Any) -> None:
    source = model or contents.origin.model
    weights = weights or contents.origin.model_options.get("weights")
    places = [Path(source)] if isinstance(source, str | os.PathLike) else []
    if real(out) in [real(place) for place in [*places, *([Path(weights).parent] if weights else [])]]:
        raise BiaslensError(f"{out} holds the model itself, which is never changed in place. Choose another --out.")
    contents.require_whole_pool("A repair")
    if contents.audit.provenance.task == "unlabelled" or len(contents.records.class_labels) < 2:
        raise BiaslensError("A repair needs labelled images of two classes or more. Scan such a pool.")


def repair(
    contents: Contents,
    images: RunImages,
    scorer: Scorer,
    editing: Callable[[], Editing],
    out: Destination,
    encoder: NamedEncoder | None,
) -> Repair:
    audit, everything, seed = contents.audit, contents.records, contents.audit.provenance.seed
    usable = np.ones(len(everything), bool)
    for found in audit.slices:
        usable[everything.rows(found.suspects, found.label)] = False
    rows = np.flatnonzero(usable)
    notes = []
    if not usable.all():
        notes.append(f"{(~usable).sum()} possibly mislabelled images were left out, and weigh 0.")
    records = everything.take(rows)
    width = len(np.unique(everything.labels[rows]))
    shown = {each.id for each in contents.shared.audit.slices}
    slices = [
        (each.source, Group(each.names[0] if each.id in shown else UNNAMED, each.measured.gap, inside))
        for each in audit.slices
        if has_clear_gap(each) and not each.possibly_mislabelled and (inside := everything.mask(each)[rows]).any()
    ]
    dismissed = [everything.mask(each)[rows] for each in audit.dismissed_slices]
    bank, _ = bank_for(encoder, records.embeddings)
    namer = _namer(audit, records, bank, encoder)

    def name_of(has: np.ndarray) -> str:
        return next((each.caption.text for each in namer.names(has)), UNNAMED)

    def chosen_afresh(scores: Records) -> np.ndarray:
        """The attributes that other scores would give. Groups that a user named stay, and the rest are found again."""
        groups = searched(scores, bank, audit.provenance.alpha, seed)
        groups += [group for source, group in slices if source in ("query", "attribute")]
        return _columns(_not_dismissed(shortcuts(scores, groups, bank, lambda _: UNNAMED), dismissed, records), records)

    attributes = _not_dismissed(shortcuts(records, [group for _, group in slices], bank, name_of), dismissed, records)
    has = _columns(attributes, records)
    result = Repair(caveat=contents.shared.audit.caveat, model=False, attributes=[], notes=[])
    files: dict[str, bytes] = {}
    try:
        layer = _last_layer(scorer, records.units)
        features = last_layer.pool_features(scorer.model, layer, images, rows)
        problem = refit.Problem(features, records.classes, has, everything.units[rows])
        kept = refit.affordable(problem, width, seed)
        attributes = {name: attributes[name] for name in np.array(list(attributes))[kept].tolist()}
        has = has[:, kept]
        problem = replace(problem, has=has)
        if causes := _confirmed(audit):
            made = last_layer.counterfactuals(editing(), audit, causes, usable, scorer.model, layer)
            if made and refit.counterfactuals_help(paired := replace(problem, counterfactuals=made), width, seed):
                problem = paired
        pairs = len(problem.counterfactuals.moves) if problem.counterfactuals else 0
        if pairs:
            notes.append(f"{pairs} counterfactual pairs were added.")
        elif causes:
            notes.append("Counterfactuals did not help, so none were added.")
        scale = refit.calibrated(problem, refit.cross_fitted(problem, width, seed))[0]
        weight, bias = refit.fit(problem, width)
        repaired = last_layer.with_last_layer(scorer.model, layer, scale * weight, scale * bias, records.class_labels)
        files = model_files(repaired, [images[row] for row in strided(rows, 8)])
        was_right = last_layer.right_before(scorer, layer, features, records)
        name = min(attributes, key=lambda each: each.startswith(UNNAMED), default="all")
        log.info("Repeating the repair without each fifth of the images, to judge it on those.")
        logits, inside = held_out(records, problem, chosen_afresh, attributes.get(name, usable[rows]), seed)
        figures = last_layer.compared(records, name, inside, was_right, logits)
        result = replace(result, model=True, counterfactuals=pairs, **figures)
        if len(scorer.match.classes) > width:
            notes.append(f"The new model knows only the pool's {width} classes, so both are judged among those.")
    except NotWritable as reason:
        if audit.provenance.private:
            raise BiaslensError(
                f"The last layer cannot be refitted, because {reason}; and a private run writes no image weights, "
                "which name files. Scan again without --private to get them."
            ) from reason
        notes.append(f"The last layer was not refitted, because {reason}. Retrain with the image weights instead.")
    balanced = ", ".join(f"“{name}”" for name in attributes)
    notes.insert(0, f"The classes were balanced over {balanced or 'nothing else: no slice or shortcut was found'}.")
    weights = np.zeros(len(everything))
    weights[rows] = refit.balancing_weights(records.classes, has)
    return _written(replace(result, attributes=list(attributes), notes=notes), contents, weights, files, out)


def _not_dismissed(
    attributes: dict[str, np.ndarray], dismissed: list[np.ndarray], records: Records
) -> dict[str, np.ndarray]:
    """The attributes that are neither a dismissed slice nor its opposite."""
    for inside in dismissed:
        own = np.isin(records.classes, records.classes[inside])
        attributes = {
            name: has for name, has in attributes.items() if abs(np.mean(has[own] == inside[own]) - 0.5) < 0.4
        }
    return attributes


def _columns(attributes: dict[str, np.ndarray], records: Records) -> np.ndarray:
    return np.array(list(attributes.values()), bool).reshape(-1, len(records)).T


def _namer(audit: Audit, records: Records, bank: Bank | None, encoder: NamedEncoder | None) -> Namer:
    """A namer for what is balanced over. Without the encoder at hand, it goes by the pixels alone."""
    if bank and encoder:
        detector = Detector(records, bank, CachedEncoder(encoder), audit.titles)
        with suppress(BiaslensError):
            detector.class_direction(0)
            return Namer(records, detector, is_of_people=Material(records, bank, ()).is_of_people)
    return Namer(records, None)


def _last_layer(scorer: Scorer, units: np.ndarray) -> str:
    if scorer.task != "single-label":
        raise NotWritable("the refit is for models that pick one class")
    if not anatomy.has_network(scorer.model):
        raise NotWritable("the model has no .module and .preprocess to reach it through")
    if (layer := anatomy.last_layer(scorer.model)) is None:
        raise NotWritable("the model's output is not that of a linear layer")
    if len(np.unique(units)) < _LEAST_GROUPS:
        raise NotWritable(f"it takes {_LEAST_GROUPS} independent images or groups to fit and check one")
    return layer


def _confirmed(audit: Audit) -> list[Cause | Hypothesis]:
    causes = [each for each in standing_causes(audit) if each.slice_ids]
    claims = [each for found in audit.investigations for each in found.hypotheses if not each.sensitivity]
    found: list[Cause | Hypothesis] = [*causes, *(each for each in claims if each.relation == "all")]
    return [each for each in found if each.verdict == "confirmed"]


def _written(
    result: Repair, contents: Contents, weights: np.ndarray, files: dict[str, bytes], out: Destination
) -> Repair:
    records = contents.records
    if (least := contents.audit.provenance.min_group) is None:
        rows = zip(records.names.tolist(), records.labels.tolist(), weights.round(5).tolist(), strict=True)
        table = csv_text(["file_name", "label", "weight"], rows, result.caveat)
        files = {WEIGHTS: table.encode(errors="backslashreplace"), **files}
        note = f"A weight for each image is in {out.folder / WEIGHTS}."
    else:
        note = "This run is private, so no list of image weights is written."
        if result.after and min(cell.accuracy.count for cell in result.after.groups.cells) < safe_size(records, least):
            result = replace(result, before=None, after=None)
    return out.write(replace(result, notes=[*result.notes, note]), files)
