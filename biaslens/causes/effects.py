"""Measure attributes on images that no search saw, and judge them all under one correction."""

from dataclasses import dataclass

import numpy as np

from biaslens.causes.experiment import Experiment, Experimenter
from biaslens.causes.guards import UNLIKE_SLICE, moves_towards
from biaslens.causes.pairs import Edits, PairMaker
from biaslens.causes.verdicts import judge, margin_for, share_of
from biaslens.core.console import log
from biaslens.core.records import Records
from biaslens.core.results import Cause, Slice
from biaslens.edits.attributes import OWN
from biaslens.search.combinations import RUNGS

_LEAST_PAIRS = 32
_MOST_PAIRS = 64
_TYPICAL_CRITICAL = 3.2  # standard errors, after correction


@dataclass(frozen=True, eq=False)
class CandidateCause:
    """Edits that are expected to move a class's score with this sign, and the slice that they would explain.

    A sign of 0 is either. `among` are the images to edit. An edit that `undoes` takes away what the members have.
    """

    label: str | None
    edits: Edits
    sign: int
    found: Slice | None = None
    among: np.ndarray | bool = True
    undoes: bool = False

    @property
    def margin(self) -> float:
        return margin_for(self.found.gap if self.found else None)


class EffectTests:
    """Estimates effects under one Bonferroni correction. Add every candidate before reading a result."""

    def __init__(self, pair_maker: PairMaker, experimenter: Experimenter, records: Records, alpha: float) -> None:
        self._records = records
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
                candidate.label, candidate.edits, self._size(candidate), candidate.among
            )

    def _size(self, candidate: CandidateCause) -> int:
        """Enough pairs to tell the effect from zero or from the margin, going by a pilot on the search's images."""
        margin = candidate.margin
        if any(generator.uses_masks for generator, _ in self._pair_maker.chain(candidate.edits)):
            return _LEAST_PAIRS  # each pair needs three masks, so a pilot would cost as much as the measurement
        rows = self._pair_maker.search_rows([edit.attribute for edit in candidate.edits], candidate.label, RUNGS[-1])
        changes = self._pair_maker.pairs(rows, candidate.edits).changes
        if len(changes) < 3:
            return _LEAST_PAIRS
        effect = changes.mean() * candidate.sign if candidate.sign else abs(changes.mean())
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
        sign = candidate.sign or (1 if (effect or 0) > 0 else -1)
        flaws = list(experiment.flaws)
        # A real cause would otherwise get any attribute that is combined with it confirmed.
        for edit, addition in zip(candidate.edits, experiment.additions, strict=False):
            if (
                addition is None
                or min(sign * end for end in addition.interval(alpha)) <= 0
                or sign * addition.value < margin
            ):
                flaws.append(f'"{edit.attribute.name}" adds no clear effect to the rest of this combination.')
        verdict, reason = judge(
            effect,
            interval,
            sign,
            margin,
            experiment.pairs,
            experiment.dropped,
            flaws,
            experiment.seen,
            experiment.exact,
        )
        found = candidate.found
        if verdict == "confirmed" and found and not self._looks_like(found, candidate, experiment):
            verdict, reason = "inconclusive", UNLIKE_SLICE
        if verdict == "refuted" and not candidate.sign:
            rules_out_both = interval is not None and max(map(abs, interval)) < margin
            verdict, reason = (
                ("refuted", f"The interval rules out a change of {margin:.2f}, either way.")
                if rules_out_both
                else ("inconclusive", f"The interval does not rule out a change of {margin:.2f}.")
            )
        return Cause(
            label=candidate.label,
            slice_ids=[found.id] if found else [],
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
            detail=", ".join(edit.wording for edit in candidate.edits if edit.wording) or None,
            undoes=candidate.undoes,
            fell=experiment.counts.get("fell"),
            rose=experiment.counts.get("rose"),
            **share_of(effect, interval, found.gap * (-1 if candidate.undoes else 1) if found else None),
        )

    def _looks_like(self, found: Slice, candidate: CandidateCause, experiment: Experiment) -> bool:
        """Light and colour were matched to the members' pixels, and the user's edits tied to them beforehand.

        Sharpness and noise are matched too, but a calm sea measures as blurred and a crowd as noisy.
        """
        attributes = [edit.attribute for edit in candidate.edits]
        if experiment.exact and all(
            each.axis == OWN or (each.measure and each.part != "texture") for each in attributes
        ):
            return True
        return experiment.move is not None and moves_towards(self._records, self._records.mask(found), experiment.move)
