"""What is reported beside an attribute's effect: the quality of its edits, and its effect at other strengths."""

from typing import Any

import numpy as np

from biaslens.causes.attributes.maker import PairMaker
from biaslens.causes.engine.checks import Checked
from biaslens.causes.engine.pairs import Pairs
from biaslens.core.results import Dose
from biaslens.edits import quality
from biaslens.edits.attributes import SETTING
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.generator import Edits
from biaslens.edits.scene_swap import CONDITIONS
from biaslens.edits.sources import SourceImages
from biaslens.embeddings.cache import CachedEncoder

_DOSE_IMAGES = 12
_COMPOSITION_IMAGES = 3
_REAL_IMAGES = 200


class EditQuality:
    def __init__(
        self, pair_maker: PairMaker, sources: SourceImages, detector: AttributeDetector, encoder: CachedEncoder
    ) -> None:
        self._pair_maker = pair_maker
        self._editors = pair_maker.editors
        self._sources = sources
        self._records = sources.records
        self._detector = detector
        self._encoder = encoder

    def measures(self, edits: Edits, label: str | None, checked: Checked) -> dict[str, dict[str, Any]]:
        """A measure that has no meaning here, such as realism without real examples, is left empty."""
        made, controls, edited = checked.pairs, checked.controls, checked.edited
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
            start = records.embeddings[made.rows] if self._editors.keep_subject(edits) else controls
            result["minimality"] = {"divergence": quality.summary(quality.minimality(start, edited, having, lacking))}
        return result

    def _composition(self, edits: Edits, made: Pairs) -> dict[str, Any]:
        chain = [generator for generator, _ in self._editors.chain(edits)]
        if not self._editors.keep_subject(edits):
            return {}
        rounds = [[self._sources.image(row) for row in made.rows[:_COMPOSITION_IMAGES]]]
        for _ in range(quality.CYCLES):
            images = rounds[-1]
            for generator in chain:
                results = [
                    generator.apply(self._editors.job(row), image, [])
                    for row, image in zip(made.rows, images, strict=False)
                ]
                images = [result.image if result else image for result, image in zip(results, images, strict=True)]
            rounds.append(images)
        return quality.composition(rounds[0], rounds[1], rounds[-1], self._encoder.embed_images)

    def doses(self, rows: np.ndarray, edits: Edits) -> list[Dose]:
        if len(edits) > 1 or not self._editors.has_strength(edits[0].attribute):
            return []
        doses = []
        for strength in np.linspace(*edits[0].attribute.strengths, 5)[1:].round(2).tolist():
            made = self._pair_maker.pairs(rows[:_DOSE_IMAGES], (edits[0].at(strength),))
            if estimate := made.estimate(self._records.independent):
                doses.append(
                    Dose(strength=strength, effect=estimate.value, ci=estimate.interval(), pairs=len(made.rows))
                )
        return doses
