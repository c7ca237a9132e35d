"""What is reported beside an attribute's effect: the quality of its edits, and its effect at other strengths."""

from typing import Any

import numpy as np

from biaslens.causes.attributes.maker import PairMaker
from biaslens.causes.engine.checks import Checked
from biaslens.core.results import Dose
from biaslens.edits import quality
from biaslens.edits.attributes import SETTING, Attribute
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.generator import Edits
from biaslens.edits.scene_swap import CONDITIONS

_DOSE_IMAGES = 12
_COMPOSITION_IMAGES = 3
_REAL_IMAGES = 200


def edit_quality(maker: PairMaker, edits: Edits, label: str | None, checked: Checked) -> dict[str, dict[str, Any]]:
    """The four measures. One that has no meaning here, such as realism without real examples, is empty."""
    detector, rows, edited = maker.detector, checked.pairs.rows, checked.edited
    attributes = [edit.attribute for edit in edits]
    keeps_subject = maker.editors.keep_subject(edits)
    result: dict[str, dict[str, Any]] = {
        "composition": _composition(maker, edits, rows[:_COMPOSITION_IMAGES]) if keeps_subject else {},
        "effectiveness": _others_moved(detector, attributes, checked),
        "realism": {},
        "minimality": {},
    }
    having, lacking = _real_examples(maker, attributes, label, rows)
    if min(len(having), len(lacking)) >= 5:
        rng = np.random.default_rng(maker.sources.seed)
        start = detector.records.embeddings[rows] if keeps_subject else checked.controls
        result["effectiveness"]["seen"] = quality.summary(quality.seen_by_probe(edited, having, lacking))
        result["realism"] = {"network": detector.encoder.name} | quality.realism(edited, having, rng)
        result["minimality"] = {"divergence": quality.summary(quality.minimality(start, edited, having, lacking))}
    return result


def doses(maker: PairMaker, edits: Edits, rows: np.ndarray) -> list[Dose]:
    """The effect of a single attribute at four strengths, on a few of the rows."""
    if len(edits) > 1 or not maker.editors.has_strength(edits[0].attribute):
        return []
    found = []
    for strength in np.linspace(*edits[0].attribute.strengths, 5)[1:].round(2).tolist():
        made = maker.pairs(rows[:_DOSE_IMAGES], (edits[0].at(strength),))
        if estimate := made.estimate(maker.sources.records.independent):
            found.append(Dose(strength=strength, effect=estimate.value, ci=estimate.interval(), pairs=len(made)))
    return found


def _real_examples(
    maker: PairMaker, attributes: list[Attribute], label: str | None, rows: np.ndarray
) -> list[np.ndarray]:
    """Embeddings of real images with the attributes, and without; like the edited `rows` where there are enough."""
    detector, records = maker.detector, maker.sources.records
    has = np.all([detector.has(attribute) for attribute in attributes], axis=0)
    own = (records.labels == label) | (label is None)
    alike = everyone = np.ones(len(records), bool)
    if all(each.axis == SETTING for each in attributes):
        # If most sea photos are grey, a probe would learn that, and see no sea in colour.
        conditions = detector.codes(CONDITIONS)
        alike = conditions == np.bincount(conditions[rows]).argmax()
    enough = (each for each in (own & alike, alike, own) if min((has & each).sum(), (~has & each).sum()) >= 10)
    scope = next(enough, everyone)
    return [records.embeddings[maker.sources.draw(side & scope, _REAL_IMAGES)] for side in (has, ~has)]


def _others_moved(detector: AttributeDetector, attributes: list[Attribute], checked: Checked) -> dict[str, Any]:
    """How far the edits moved unrelated attributes, in standard deviations of the pool."""
    drift = [
        np.abs(detector.likeness(other, checked.edited) - detector.likeness(other, checked.controls))
        / max(detector.likeness(other, detector.records.embeddings[:5000]).std(), 1e-6)
        for other in detector.space.declared
        if not any(other.axis == each.axis or each.brings(other) for each in attributes)
    ]
    return {"others_moved": quality.summary(np.mean(drift, axis=0))} if drift else {}


def _composition(maker: PairMaker, edits: Edits, rows: np.ndarray) -> dict[str, Any]:
    rounds = [list(map(maker.sources.image, rows))]
    for _ in range(quality.CYCLES):
        images = rounds[-1]
        for editor in maker.editors.used_by(edits):
            results = [editor.apply(maker.editors.job(row), image, []) for row, image in zip(rows, images, strict=True)]
            images = [result.image if result else image for result, image in zip(results, images, strict=True)]
        rounds.append(images)
    return quality.composition(rounds[0], rounds[1], rounds[-1], maker.detector.encoder.embed_images)
