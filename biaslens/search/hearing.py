"""Measure attributes on images that no search saw, and judge them all under one correction."""

from dataclasses import dataclass

import numpy as np

from biaslens.core.console import log
from biaslens.core.results import Cause, Slice
from biaslens.edits.verdicts import judge, margin_for
from biaslens.search.combinations import RUNGS
from biaslens.search.experiment import Experiment, run_experiment
from biaslens.search.lab import Edits, Lab

_LEAST_PAIRS, _MOST_PAIRS = 32, 96
_TYPICAL_CRITICAL = 3.2  # standard errors, after correction


@dataclass(frozen=True)
class Charge:
    """That the edits move a class's score with this sign; for a slice, if there is one."""

    label: str | None
    edits: Edits
    sign: int
    found: Slice | None = None

    @property
    def margin(self) -> float:
        return margin_for(self.found.gap if self.found else None)


class Hearing:
    """Measure every charge before asking for any cause: the correction counts the experiments."""

    def __init__(self, lab: Lab, alpha: float) -> None:
        self._lab, self._alpha = lab, alpha
        self._experiments: dict[tuple[str | None, Edits], Experiment] = {}
        self.charges: list[Charge] = []

    @property
    def pictures(self) -> dict[str, bytes]:
        return {key: data for each in self._experiments.values() for key, data in each.pictures.items()}

    def measure(self, charge: Charge) -> None:
        self.charges.append(charge)
        if (charge.label, charge.edits) not in self._experiments:
            log.info("  Measuring %s.", " and ".join(edit.attribute.name for edit in charge.edits))
            self._experiments[charge.label, charge.edits] = run_experiment(
                self._lab, charge.label, charge.edits, self._size(charge)
            )

    def _size(self, charge: Charge) -> int:
        """Enough pairs to tell the effect from zero or from the margin, going by a pilot on the search's images."""
        lab, margin = self._lab, charge.margin
        rows = lab.search_rows([edit.attribute for edit in charge.edits], charge.label, RUNGS[-1])
        changes = lab.pairs(rows, charge.edits).changes
        if len(changes) < 3:
            return _LEAST_PAIRS
        effect = changes.mean() * charge.sign
        room = max(effect, margin - effect) / 1.5  # the pilot is small, and may flatter
        return int(
            np.clip(16 * np.ceil((_TYPICAL_CRITICAL * changes.std() / room) ** 2 / 16), _LEAST_PAIRS, _MOST_PAIRS)
        )

    def cause(self, charge: Charge) -> Cause:
        experiment = self._experiments[charge.label, charge.edits]
        alpha = self._alpha / len(self._experiments)
        estimate, margin = experiment.estimate, charge.margin
        effect, interval = (estimate.value, estimate.interval(alpha)) if estimate else (None, None)
        sign = charge.sign
        flaws = list(experiment.flaws)
        # A real cause would otherwise carry any passenger to a verdict.
        for edit, addition in zip(charge.edits, experiment.additions, strict=False):
            if (
                addition is None
                or min(sign * end for end in addition.interval(alpha)) <= 0
                or sign * addition.value < margin
            ):
                flaws.append(f'"{edit.attribute.name}" adds no clear effect to the rest of this combination.')
        seen = experiment.quality.get("effectiveness", {}).get("seen", {}).get("value", 1)
        verdict, reason = judge(effect, interval, sign, margin, experiment.pairs, experiment.dropped, flaws, seen)
        return Cause(
            label=charge.label,
            slice_ids=[charge.found.id] if charge.found else [],
            attributes=[edit.attribute.name for edit in charge.edits],
            generator=experiment.generator,
            effect=effect,
            ci=interval,
            pairs=experiment.pairs,
            verdict=verdict,
            reason=reason,
            dropped=experiment.dropped,
            margin=margin,
            strengths=[edit.strength for edit in charge.edits],
            quality=experiment.quality,
            doses=experiment.doses,
            examples=experiment.examples,
        )
