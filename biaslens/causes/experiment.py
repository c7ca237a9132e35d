"""One measurement, on images that the search never saw: its effect, its flaws and the quality of its edits."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from biaslens.causes import shown
from biaslens.causes.guards import UNREALISTIC, Guards
from biaslens.causes.pairs import Edits, PairMaker, Pairs, PixelGenerator, leaving_one_out
from biaslens.causes.verdicts import LEAST_PAIRS, SEEN_TO_CONFIRM
from biaslens.core.results import Dose, Example
from biaslens.core.stats import Estimate
from biaslens.core.vectors import unit
from biaslens.edits import quality
from biaslens.edits.attributes import OBJECTS, OWN, SETTING, Attribute
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.scene_swap import CONDITIONS
from biaslens.edits.sources import SourceImages
from biaslens.embeddings.cache import CachedEncoder

_DOSE_IMAGES = 12
_COMPOSITION_IMAGES = 3
_REAL_IMAGES = 200
_LEAST_MOVE = 0.15  # the share of the way from real images without an attribute to those with it
_CAME_ALONG = 1.0  # standard deviations of the pool


@dataclass(frozen=True)
class Experiment:
    generator: str
    estimate: Estimate | None = None
    pairs: int = 0
    dropped: int = 0
    counts: dict[str, int] = field(default_factory=dict)
    exact: bool = False  # made by operations on the pixels, which do just what they are asked to
    seen: float = 1.0  # the share of the edits in which a probe recognises the attributes
    move: np.ndarray | None = None  # of the embeddings, on average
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
        guards: Guards,
        precision: str | None,
    ) -> None:
        self._guards = guards
        self._pair_maker = pair_maker
        self._sources = sources
        self._records = sources.records
        self._detector = detector
        self._encoder = encoder
        # Only then can an edit's embedding be set against the scan's embedding of its original.
        self._embeds_as_scanned = encoder.precision == precision

    def run(self, label: str | None, edits: Edits, count: int, among: np.ndarray | bool = True) -> Experiment:
        attributes = [edit.attribute for edit in edits]
        chain = [generator for generator, _ in self._pair_maker.chain(edits)]
        name = " + ".join(generator.name for generator in chain)
        rows = self._sources.draw(self._pair_maker.lacking(attributes, label) & self._sources.held_out & among, count)
        made = self._pair_maker.pairs(rows, edits)
        if len(made.rows) < LEAST_PAIRS:
            return Experiment(name, pairs=len(made.rows), dropped=len(rows) - len(made.rows))
        # The control of a pixel edit is the image itself, which the scan has embedded.
        exact = all(isinstance(generator, PixelGenerator) for generator in chain)
        untouched = exact and self._embeds_as_scanned
        controls = self._records.embeddings[made.rows] if untouched else self._encoder.embed_images(made.controls)
        edited = self._encoder.embed_images(made.edited)
        took = np.all(
            [
                self._shows_in_embedding(attribute, edited - controls) | self._shows_in_pixels(attribute, made)
                for attribute in attributes
            ],
            axis=0,
        )
        kept = made.take(took)
        flaws = [
            None if self._guards.realism.accepts(edited, made.rows) else UNREALISTIC,
            self._guards.lost_subject if any(each.uses_masks for each in chain) else None,
            self._came_along(edits, made.rows, controls, edited),
        ]
        measures = self._quality(edits, label, made, controls, edited)
        seen = measures["effectiveness"].get("seen", {}).get("value", 1.0)
        units = self._records.independent
        pictures: dict[str, bytes] = {}
        named = all(generator.keeps_subject for generator in chain)
        return Experiment(
            name,
            estimate=kept.estimate(units),
            pairs=len(kept.rows),
            dropped=len(rows) - len(kept.rows),
            counts=kept.counts,
            exact=exact,
            move=(edited - controls).mean(axis=0),
            flaws=[flaw for flaw in flaws if flaw],
            additions=[
                self._pair_maker.pairs(kept.rows, edits, without).estimate(units) for without in leaving_one_out(edits)
            ],
            quality=measures,
            seen=seen,
            doses=self._doses(kept.rows[:_DOSE_IMAGES], edits) if exact or seen >= SEEN_TO_CONFIRM else [],
            examples=shown.examples(kept, self._records.names if named else None, pictures),
            pictures=pictures,
        )

    def _shows_in_embedding(self, attribute: Attribute, moves: np.ndarray) -> np.ndarray:
        """Whether each edit moved towards the attribute's words and real examples. The encoder lacks words for some."""
        words = self._detector.direction(attribute)
        real = self._detector.real_difference(attribute)
        direction = words + unit(real)
        return moves @ direction > _LEAST_MOVE * max(real @ direction, 0)

    def _shows_in_pixels(self, attribute: Attribute, made: Pairs) -> np.ndarray:
        """Whether each edit moved the pixel measure by half of the pool's spread. Encoders look past light."""
        if attribute.axis == OWN:
            return np.array([control != edit for control, edit in zip(made.controls, made.edited, strict=True)])
        if (pool := self._detector.measured(attribute, self._records.measures)) is None:
            return np.zeros(len(made.rows), bool)
        return (
            np.asarray(self._detector.measured(attribute, made.moves))
            > np.ptp(np.quantile(pool, [0.25, 0.75])) / 2 + 1e-3
        )

    def _came_along(self, edits: Edits, rows: np.ndarray, controls: np.ndarray, edited: np.ndarray) -> str | None:
        """A flaw if a new setting brings a person or a fence with it, which the controls do not have.

        It is judged without the pixel edits: they bring nobody, yet a dark photo is nearer to the words for a person.
        """
        detector = self._detector
        attributes = [edit.attribute for edit in edits]
        if all(each.axis != SETTING for each in attributes):
            return None
        scene = tuple(
            edit.at(0) if isinstance(self._pair_maker.generator(edit.attribute), PixelGenerator) else edit
            for edit in edits
        )
        if scene != edits:
            moved = [made.image for row in rows if (made := self._pair_maker.edit(row, scene))]
            edited = self._encoder.embed_images(moved)
        for other, spread in self._object_spreads.items():
            before, after = (detector.likeness_beyond_setting(other, each).mean() for each in (controls, edited))
            if other not in attributes and after - before > _CAME_ALONG * spread:
                return f'"{other.name}" may have come with the new backgrounds, and be what the model reacts to.'
        return None

    @cached_property
    def _object_spreads(self) -> dict[Attribute, float]:
        """The standard deviation, over the pool, of the likeness to each object."""
        return {
            each: float(self._detector.likeness_beyond_setting(each, self._records.embeddings).std())
            for each in self._detector.space.declared
            if each.axis == OBJECTS
        }

    def _quality(
        self, edits: Edits, label: str | None, made: Pairs, controls: np.ndarray, edited: np.ndarray
    ) -> dict[str, dict[str, Any]]:
        """A measure that has no meaning here, such as realism without real examples, is left empty."""
        records = self._records
        detector = self._detector
        attributes = [edit.attribute for edit in edits]
        has = np.all([detector.has(attribute) for attribute in attributes], axis=0)
        own = (records.labels == label) | (label is None)
        alike = np.ones(len(records), bool)
        if all(each.axis == SETTING for each in attributes):
            # If most sea photos are grey, a probe would learn that, and see no sea in colour.
            conditions = detector.codes(CONDITIONS)
            alike = conditions == np.bincount(conditions[made.rows]).argmax()
        enough = (each for each in (own & alike, alike, own) if min((has & each).sum(), (~has & each).sum()) >= 10)
        scope = next(enough, np.ones(len(records), bool))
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
            if estimate := made.estimate(self._records.independent):
                doses.append(
                    Dose(strength=strength, effect=estimate.value, ci=estimate.interval(), pairs=len(made.rows))
                )
        return doses
