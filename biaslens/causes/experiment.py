"""One measurement, on images that the search never saw: its effect, its flaws and the quality of its edits."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from biaslens.causes.pairs import Edits, PairMaker, Pairs, leaving_one_out
from biaslens.causes.verdicts import LEAST_PAIRS
from biaslens.core.results import Dose, Example
from biaslens.core.stats import Estimate, mean_estimate
from biaslens.core.vectors import sums_by, unit
from biaslens.edits import quality
from biaslens.edits.attributes import Attribute
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.generator import Photometric
from biaslens.edits.sources import SourceImages
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.neighbours import nearest
from biaslens.pipeline.thumbnails import keep

_EXAMPLES = 4
_DOSE_IMAGES = 12
_COMPOSITION_IMAGES = 3
_REAL_IMAGES = 200
_SUBJECT_KEPT = 0.5
_LEAST_MOVE = 0.15  # the share of the way from real images without an attribute to those with it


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


class Experimenter:
    """Runs experiments on the held-out images. `precision` is that of the encoder during the scan."""

    def __init__(
        self,
        pair_maker: PairMaker,
        sources: SourceImages,
        detector: AttributeDetector,
        encoder: CachedEncoder,
        precision: str | None,
    ) -> None:
        self._pair_maker = pair_maker
        self._sources = sources
        self._records = sources.records
        self._detector = detector
        self._encoder = encoder
        # Only then can an edit's embedding be set against the scan's embedding of its original.
        self._embeds_as_scanned = encoder.precision == precision

    def run(self, label: str | None, edits: Edits, count: int) -> Experiment:
        attributes = [edit.attribute for edit in edits]
        chain = [generator for generator, _ in self._pair_maker.chain(edits)]
        name = " + ".join(generator.name for generator in chain)
        rows = self._sources.draw(self._pair_maker.lacking(attributes, label) & self._sources.held_out, count)
        made = self._pair_maker.pairs(rows, edits)
        if len(made.rows) < LEAST_PAIRS:
            return Experiment(name, pairs=len(made.rows), dropped=len(rows) - len(made.rows))
        # The control of a pixel edit is the image itself, which the scan has embedded.
        untouched = self._embeds_as_scanned and all(isinstance(generator, Photometric) for generator in chain)
        controls = self._records.embeddings[made.rows] if untouched else self._encoder.embed_images(made.controls)
        edited = self._encoder.embed_images(made.edited)
        took = np.all(
            [
                self._shows_in_embedding(attribute, edited - controls) | self._shows_in_pixels(attribute, made)
                for attribute in attributes
            ],
            axis=0,
        )
        kept = made.rows[took]
        flaws = self._unrealistic(made, edited, label)
        if any(generator.uses_masks for generator in chain):
            flaws += self._poor_masks(made, controls)
        pictures: dict[str, bytes] = {}
        return Experiment(
            name,
            estimate=self._effect(made, took),
            pairs=len(kept),
            dropped=len(rows) - len(kept),
            flaws=flaws,
            additions=[
                self._effect(self._pair_maker.pairs(kept, edits, without)) for without in leaving_one_out(edits)
            ],
            quality=self._quality(edits, label, made, controls, edited),
            doses=self._doses(kept[:_DOSE_IMAGES], edits),
            examples=self._examples(made, took, pictures, named=all(generator.keeps_subject for generator in chain)),
            pictures=pictures,
        )

    def _effect(self, made: Pairs, kept: np.ndarray | slice = slice(None)) -> Estimate | None:
        """The mean change, with the larger of its cluster-robust errors by subject and by donor."""
        changes = made.changes[kept]
        if not len(changes):
            return None
        estimates = [mean_estimate(changes, self._records.units[rows[kept]]) for rows in (made.rows, made.donors)]
        known = [estimate for estimate in estimates if estimate]
        return max(known, key=lambda each: np.ptp(each.interval(0.01, -np.inf, np.inf))) if len(known) == 2 else None

    def _shows_in_embedding(self, attribute: Attribute, moves: np.ndarray) -> np.ndarray:
        """Whether each edit moved towards the attribute's words and real examples. The encoder lacks words for some."""
        words = self._detector.direction(attribute)
        real = self._detector.real_difference(attribute)
        direction = words + unit(real)
        return moves @ direction > _LEAST_MOVE * max(real @ direction, 0)

    def _shows_in_pixels(self, attribute: Attribute, made: Pairs) -> np.ndarray:
        """Whether each edit moved the pixel measure by half of the pool's spread. Encoders look past light."""
        if (pool := self._detector.measured(attribute, self._records.measures)) is None:
            return np.zeros(len(made.rows), bool)
        return (
            np.asarray(self._detector.measured(attribute, made.moves))
            > np.ptp(np.quantile(pool, [0.25, 0.75])) / 2 + 1e-3
        )

    def _unrealistic(self, made: Pairs, edited: np.ndarray, label: str | None) -> list[str]:
        """A flaw if the typical edit is farther from every other real image than 90% of its class's pairs are apart."""
        records = self._records
        distances, rows = nearest(records.embeddings, 2, edited)
        closest = np.where(rows[:, 0] == made.rows, distances[:, -1], distances[:, 0])
        real = records.embeddings[self._sources.draw((records.labels == label) | (label is None), _REAL_IMAGES)]
        apart = np.linalg.norm(real[1:] - real[:-1], axis=1)
        return ["The edited images are unlike any real one."] if np.median(closest) > np.quantile(apart, 0.9) else []

    def _poor_masks(self, made: Pairs, controls: np.ndarray) -> list[str]:
        """A flaw if the controls keep under half of the originals' lead in likeness to their own class."""
        records = self._records
        means = unit(sums_by(records.classes, records.embeddings))
        own = (means - means.mean(axis=0))[records.classes[made.rows]]
        before, after = (np.sum(vectors * own) for vectors in (records.embeddings[made.rows], controls))
        return (
            ["The masks lose the subject, or the background decides the class."]
            if after < _SUBJECT_KEPT * before
            else []
        )

    def _quality(
        self, edits: Edits, label: str | None, made: Pairs, controls: np.ndarray, edited: np.ndarray
    ) -> dict[str, dict[str, Any]]:
        """A measure that has no meaning here, such as realism without real examples, is left empty."""
        records = self._records
        detector = self._detector
        attributes = [edit.attribute for edit in edits]
        has = np.all([detector.has(attribute) for attribute in attributes], axis=0)
        own = (records.labels == label) | (label is None)
        scope = own if min((has & own).sum(), (~has & own).sum()) >= 10 else np.ones(len(records), bool)
        having, lacking = (records.embeddings[self._sources.draw(side & scope, _REAL_IMAGES)] for side in (has, ~has))
        related = [
            other
            for other in detector.space.declared
            if any(other.axis == each.axis or each.brings(other) for each in attributes)
        ]
        drift = [
            np.abs(detector.likeness(other, edited) - detector.likeness(other, controls))
            / max(detector.likeness(other, records.embeddings[:5000]).std(), 1e-6)
            for other in detector.space.declared
            if other not in related
        ]
        result: dict[str, dict[str, Any]] = {
            "composition": self._composition(edits, made),
            "effectiveness": {"others_moved": quality.summary(np.mean(drift, axis=0))} if drift else {},
            "realism": {},
            "minimality": {},
        }
        if min(len(having), len(lacking)) >= 5:
            result["effectiveness"]["seen"] = quality.summary(quality.seen_by_probe(edited, having, lacking))
            result["realism"] = {"network": self._encoder.name} | quality.realism(
                edited, having, np.random.default_rng(self._sources.seed)
            )
            start = (
                records.embeddings[made.rows]
                if all(each.keeps_subject for each, _ in self._pair_maker.chain(edits))
                else controls
            )
            result["minimality"] = {"divergence": quality.summary(quality.minimality(start, edited, having, lacking))}
        return result

    def _composition(self, edits: Edits, made: Pairs) -> dict[str, Any]:
        chain = [generator for generator, _ in self._pair_maker.chain(edits)]
        if not all(generator.keeps_subject for generator in chain):
            return {}
        rounds = [[self._sources.image(row) for row in made.rows[:_COMPOSITION_IMAGES]]]
        for _ in range(quality.CYCLES):
            images = rounds[-1]
            for generator in chain:
                results = [
                    generator.apply(self._pair_maker.job(row), image, [])
                    for row, image in zip(made.rows, images, strict=False)
                ]
                images = [result.image if result else image for result, image in zip(results, images, strict=True)]
            rounds.append(images)
        return quality.composition(rounds[0], rounds[1], rounds[-1], self._encoder.embed_images)

    def _doses(self, rows: np.ndarray, edits: Edits) -> list[Dose]:
        if len(edits) > 1 or not self._pair_maker.has_strength(edits[0].attribute):
            return []
        doses = []
        for strength in np.linspace(*edits[0].attribute.strengths, 5)[1:].round(2).tolist():
            made = self._pair_maker.pairs(rows, (edits[0].at(strength),))
            if estimate := self._effect(made):
                doses.append(
                    Dose(strength=strength, effect=estimate.value, ci=estimate.interval(), pairs=len(made.rows))
                )
        return doses

    def _examples(self, made: Pairs, took: np.ndarray, pictures: dict[str, bytes], *, named: bool) -> list[Example]:
        """Pairs spread over the range of effects, so that the pictures do not overstate it. Adds their thumbnails."""
        order = np.flatnonzero(took)[np.argsort(-np.abs(made.changes[took]))]
        return [
            Example(
                file=str(self._records.names[made.rows[index]]) if named else None,
                before=keep(pictures, made.controls[index]),
                after=keep(pictures, made.edited[index]),
                confidence_before=float(made.before[index]),
                confidence_after=float(made.after[index]),
            )
            for index in (part[len(part) // 2] for part in np.array_split(order, _EXAMPLES) if len(part))
        ]
