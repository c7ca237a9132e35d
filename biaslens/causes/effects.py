"""Measure attributes on images that no search saw, and judge them all under one correction."""

from dataclasses import dataclass

import numpy as np

from biaslens.causes.experiment import Experiment, Experimenter
from biaslens.causes.pairs import Edits, PairMaker
from biaslens.causes.verdicts import judge, margin_for
from biaslens.core.console import log
from biaslens.core.results import Cause, Slice
from biaslens.search.combinations import RUNGS

_LEAST_PAIRS = 32
_MOST_PAIRS = 96
_TYPICAL_CRITICAL = 3.2  # standard errors, after correction


@dataclass(frozen=True)
class CandidateCause:
    """Edits that are expected to move a class's score with this sign, and the slice that they would explain."""

    label: str | None
    edits: Edits
    sign: int
    found: Slice | None = None

    @property
    def margin(self) -> float:
        return margin_for(self.found.gap if self.found else None)


class EffectTests:
    """Estimates effects under one Bonferroni correction. Add every candidate before reading a result."""

    def __init__(self, pair_maker: PairMaker, experimenter: Experimenter, alpha: float) -> None:
        self._pair_maker = pair_maker
        self._experimenter = experimenter
        self._alpha = alpha
        self._experiments: dict[tuple[str | None, Edits], Experiment] = {}
        self.candidates: list[CandidateCause] = []

    @property
    def pictures(self) -> dict[str, bytes]:
        return {key: data for each in self._experiments.values() for key, data in each.pictures.items()}

    def add(self, candidate: CandidateCause) -> None:
        self.candidates.append(candidate)
        if (candidate.label, candidate.edits) not in self._experiments:
            log.info("  Measuring %s.", " and ".join(edit.attribute.name for edit in candidate.edits))
            self._experiments[candidate.label, candidate.edits] = self._experimenter.run(
                candidate.label, candidate.edits, self._size(candidate)
            )

    def _size(self, candidate: CandidateCause) -> int:
        """Enough pairs to tell the effect from zero or from the margin, going by a pilot on the search's images."""
        margin = candidate.margin
        rows = self._pair_maker.search_rows([edit.attribute for edit in candidate.edits], candidate.label, RUNGS[-1])
        changes = self._pair_maker.pairs(rows, candidate.edits).changes
        if len(changes) < 3:
            return _LEAST_PAIRS
        effect = changes.mean() * candidate.sign
        room = max(effect, margin - effect) / 1.5  # the pilot is small, and may flatter
        return int(
            np.clip(16 * np.ceil((_TYPICAL_CRITICAL * changes.std() / room) ** 2 / 16), _LEAST_PAIRS, _MOST_PAIRS)
        )

    def cause(self, candidate: CandidateCause) -> Cause:
        experiment = self._experiments[candidate.label, candidate.edits]
        alpha = self._alpha / len(self._experiments)
        estimate = experiment.estimate
        margin = candidate.margin
        effect, interval = (estimate.value, estimate.interval(alpha)) if estimate else (None, None)
        sign = candidate.sign
        flaws = list(experiment.flaws)
        # A real cause would otherwise get any attribute that is combined with it confirmed.
        for edit, addition in zip(candidate.edits, experiment.additions, strict=False):
            if (
                addition is None
                or min(sign * end for end in addition.interval(alpha)) <= 0
                or sign * addition.value < margin
            ):
                flaws.append(f'"{edit.attribute.name}" adds no clear effect to the rest of this combination.')
        seen = experiment.quality.get("effectiveness", {}).get("seen", {}).get("value", 1)
        verdict, reason = judge(effect, interval, sign, margin, experiment.pairs, experiment.dropped, flaws, seen)
        return Cause(
            label=candidate.label,
            slice_ids=[candidate.found.id] if candidate.found else [],
            attributes=[edit.attribute.name for edit in candidate.edits],
            generator=experiment.generator,
            effect=effect,
            ci=interval,
            pairs=experiment.pairs,
            verdict=verdict,
            reason=reason,
            dropped=experiment.dropped,
            margin=margin,
            strengths=[edit.strength for edit in candidate.edits],
            quality=experiment.quality,
            doses=experiment.doses,
            examples=experiment.examples,
        )
