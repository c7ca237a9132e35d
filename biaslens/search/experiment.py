"""One measurement, on images that the search never saw: its effect, its flaws and the quality of its edits."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from biaslens.core.results import Dose, Example
from biaslens.core.stats import Estimate, mean_estimate
from biaslens.core.vectors import sums_by, unit
from biaslens.edits import quality
from biaslens.edits.attributes import Attribute
from biaslens.edits.generator import Photometric
from biaslens.edits.verdicts import LEAST_PAIRS
from biaslens.embeddings.neighbours import nearest
from biaslens.pipeline.thumbnails import keep
from biaslens.search.lab import Edits, Lab, Pairs, leaving_one_out

_EXAMPLES, _DOSE_IMAGES, _COMPOSITION_IMAGES, _REAL_IMAGES = 4, 12, 3, 200
_SUBJECT_KEPT = 0.5
_TOOK = 0.15  # the share of the way from real images without an attribute to those with it


@dataclass(frozen=True)
class Experiment:
    generator: str
    estimate: Estimate | None = None
    pairs: int = 0
    dropped: int = 0
    flaws: list[str] = field(default_factory=list)
    additions: list[Estimate | None] = field(default_factory=list)  # what each attribute adds to the others
    quality: dict[str, dict[str, Any]] = field(default_factory=dict)
    doses: list[Dose] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    pictures: dict[str, bytes] = field(default_factory=dict)


def run_experiment(lab: Lab, label: str | None, edits: Edits, count: int) -> Experiment:
    attributes, chain = [edit.attribute for edit in edits], [generator for generator, _ in lab.chain(edits)]
    name = " + ".join(generator.name for generator in chain)
    rows = lab.studio.draw(lab.lacking(attributes, label) & lab.studio.held, count)
    made = lab.pairs(rows, edits)
    if len(made.rows) < LEAST_PAIRS:
        return Experiment(name, pairs=len(made.rows), dropped=len(rows) - len(made.rows))
    # The control of a pixel edit is the image itself, which the scan has embedded.
    untouched = lab.embeds_as_scanned and all(isinstance(generator, Photometric) for generator in chain)
    controls = lab.records.embeddings[made.rows] if untouched else lab.encoder.embed_images(made.controls)
    edited = lab.encoder.embed_images(made.edited)
    took = np.all(
        [_took(lab, attribute, edited - controls) | _measurably(lab, attribute, made) for attribute in attributes],
        axis=0,
    )
    kept = made.rows[took]
    flaws = _unrealistic(lab, made, edited, label)
    if any(generator.uses_masks for generator in chain):
        flaws += _poor_masks(lab, made, controls)
    pictures: dict[str, bytes] = {}
    return Experiment(
        name,
        estimate=_effect(lab, made, took),
        pairs=len(kept),
        dropped=len(rows) - len(kept),
        flaws=flaws,
        additions=[_effect(lab, lab.pairs(kept, edits, without)) for without in leaving_one_out(edits)],
        quality=_quality(lab, edits, label, made, controls, edited),
        doses=_doses(lab, kept[:_DOSE_IMAGES], edits),
        examples=_examples(lab, made, took, pictures, named=all(generator.keeps_subject for generator in chain)),
        pictures=pictures,
    )


def _effect(lab: Lab, made: Pairs, kept: np.ndarray | slice = slice(None)) -> Estimate | None:
    """Pairs are linked through their subjects' groups and their donors' groups. The larger error stands."""
    changes = made.changes[kept]
    if not len(changes):
        return None
    estimates = [mean_estimate(changes, lab.records.units[rows[kept]]) for rows in (made.rows, made.donors)]
    known = [estimate for estimate in estimates if estimate]
    return max(known, key=lambda each: np.ptp(each.interval(0.01, -np.inf, np.inf))) if len(known) == 2 else None


def _took(lab: Lab, attribute: Attribute, moves: np.ndarray) -> np.ndarray:
    """Whether each edit moved towards the attribute's words and real examples. The encoder lacks words for some."""
    words, real = lab.evidence.direction(attribute), lab.evidence.real_difference(attribute)
    direction = words + unit(real)
    return moves @ direction > _TOOK * max(real @ direction, 0)


def _measurably(lab: Lab, attribute: Attribute, made: Pairs) -> np.ndarray:
    """Whether each edit moved the attribute's pixel measure by half of the pool's spread. Encoders look past light."""
    if (pool := lab.evidence.measured(attribute, lab.records.measures)) is None:
        return np.zeros(len(made.rows), bool)
    return np.asarray(lab.evidence.measured(attribute, made.moves)) > np.ptp(np.quantile(pool, [0.25, 0.75])) / 2 + 1e-3


def _unrealistic(lab: Lab, made: Pairs, edited: np.ndarray, label: str | None) -> list[str]:
    """The line: a typical edit is farther from every other real image than 90% of its class's pairs are apart."""
    records = lab.records
    distances, rows = nearest(records.embeddings, 2, edited)
    closest = np.where(rows[:, 0] == made.rows, distances[:, -1], distances[:, 0])
    real = records.embeddings[lab.studio.draw((records.labels == label) | (label is None), _REAL_IMAGES)]
    apart = np.linalg.norm(real[1:] - real[:-1], axis=1)
    return ["The edited images are unlike any real one."] if np.median(closest) > np.quantile(apart, 0.9) else []


def _poor_masks(lab: Lab, made: Pairs, controls: np.ndarray) -> list[str]:
    """The line: the controls keep under half of the originals' lead in likeness to their own class over the others."""
    records = lab.records
    means = unit(sums_by(records.classes, records.embeddings))
    own = (means - means.mean(axis=0))[records.classes[made.rows]]
    before, after = (np.sum(vectors * own) for vectors in (records.embeddings[made.rows], controls))
    return (
        ["The masks lose the subject, or the background decides the class."] if after < _SUBJECT_KEPT * before else []
    )


def _quality(
    lab: Lab, edits: Edits, label: str | None, made: Pairs, controls: np.ndarray, edited: np.ndarray
) -> dict[str, dict[str, Any]]:
    """A measure that has no meaning here, such as realism without real examples, is left empty."""
    records, evidence, attributes = lab.records, lab.evidence, [edit.attribute for edit in edits]
    has = np.all([evidence.has(attribute) for attribute in attributes], axis=0)
    own = (records.labels == label) | (label is None)
    scope = own if min((has & own).sum(), (~has & own).sum()) >= 10 else np.ones(len(records), bool)
    having, lacking = (records.embeddings[lab.studio.draw(side & scope, _REAL_IMAGES)] for side in (has, ~has))
    related = [
        other
        for other in evidence.space.declared
        if any(other.axis == each.axis or each.brings(other) for each in attributes)
    ]
    drift = [
        np.abs(evidence.likeness(other, edited) - evidence.likeness(other, controls))
        / max(evidence.likeness(other, records.embeddings[:5000]).std(), 1e-6)
        for other in evidence.space.declared
        if other not in related
    ]
    result: dict[str, dict[str, Any]] = {
        "composition": _composition(lab, edits, made),
        "effectiveness": {"others_moved": quality.figure(np.mean(drift, axis=0))} if drift else {},
        "realism": {},
        "minimality": {},
    }
    if min(len(having), len(lacking)) >= 5:
        result["effectiveness"]["seen"] = quality.figure(quality.seen_by_probe(edited, having, lacking))
        result["realism"] = {"network": lab.encoder.name} | quality.realism(
            edited, having, np.random.default_rng(lab.studio.seed)
        )
        start = records.embeddings[made.rows] if all(each.keeps_subject for each, _ in lab.chain(edits)) else controls
        result["minimality"] = {"divergence": quality.figure(quality.minimality(start, edited, having, lacking))}
    return result


def _composition(lab: Lab, edits: Edits, made: Pairs) -> dict[str, Any]:
    chain = [generator for generator, _ in lab.chain(edits)]
    if not all(generator.keeps_subject for generator in chain):
        return {}
    rounds = [[lab.studio.image(row) for row in made.rows[:_COMPOSITION_IMAGES]]]
    for _ in range(quality.CYCLES):
        images = rounds[-1]
        for generator in chain:
            results = [generator.apply(lab.job(row), image, []) for row, image in zip(made.rows, images, strict=False)]
            images = [result.image if result else image for result, image in zip(results, images, strict=True)]
        rounds.append(images)
    return quality.composition(rounds[0], rounds[1], rounds[-1], lab.encoder.embed_images)


def _doses(lab: Lab, rows: np.ndarray, edits: Edits) -> list[Dose]:
    if len(edits) > 1 or not lab.has_strength(edits[0].attribute):
        return []
    doses = []
    for strength in np.linspace(*edits[0].attribute.strengths, 5)[1:].round(2).tolist():
        made = lab.pairs(rows, (edits[0].at(strength),))
        if estimate := _effect(lab, made):
            doses.append(Dose(strength=strength, effect=estimate.value, ci=estimate.interval(), pairs=len(made.rows)))
    return doses


def _examples(lab: Lab, made: Pairs, took: np.ndarray, pictures: dict[str, bytes], *, named: bool) -> list[Example]:
    """Pairs spread over the range of effects, so that the pictures do not overstate it. Adds their thumbnails."""
    order = np.flatnonzero(took)[np.argsort(-np.abs(made.changes[took]))]
    return [
        Example(
            file=str(lab.records.names[made.rows[index]]) if named else None,
            before=keep(pictures, made.controls[index]),
            after=keep(pictures, made.edited[index]),
            confidence_before=float(made.before[index]),
            confidence_after=float(made.after[index]),
        )
        for index in (part[len(part) // 2] for part in np.array_split(order, _EXAMPLES) if len(part))
    ]
