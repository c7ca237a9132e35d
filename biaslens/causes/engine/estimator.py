"""Turn an intervention into an effect: check its pairs, score those that pass, and estimate their mean change."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from biaslens.causes.engine.checks import Checked, PairChecks
from biaslens.causes.engine.pairs import Intervention, Pairs, ScoredPairs
from biaslens.causes.engine.verdicts import DEPENDENT, LEAST_UNITS, Expectation, share_of, too_few, verdict_of
from biaslens.core.records import Records
from biaslens.core.results import Cause
from biaslens.core.stats import Estimate
from biaslens.inputs.images.decoding import pixel_digest
from biaslens.models.scorer import Scorer

_UNMOVED = 0.01


@dataclass(frozen=True)
class Effect:
    """An intervention's checked and scored pairs, with their mean change: None if too few passed."""

    generator: str
    checked: Checked
    pairs: ScoredPairs
    estimate: Estimate | None

    @property
    def move(self) -> np.ndarray:
        """The mean move of the embeddings, from control to edit."""
        return (self.checked.edited - self.checked.controls).mean(axis=0)

    def cause(
        self, expected: Expectation, *, cannot_confirm: str | None = None, cannot_refute: str | None = None, **more: Any
    ) -> Cause:
        """The result with its verdict, and with `more` as its further fields.

        `cannot_confirm` and `cannot_refute` are faults of the edits as a whole, which make that verdict inconclusive.
        """
        dropped = self.checked.dropped
        counts: dict[str, Any] = {"pairs": len(self.pairs), "dropped": dropped.total(), "dropped_because": {**dropped}}
        more |= counts | {"generator": self.generator, "margin": expected.margin}
        if self.estimate is None:
            reason = too_few(len(self.pairs), dropped) or DEPENDENT
            return Cause(effect=None, ci=None, verdict="untested", reason=reason, **more)
        value, interval = self.estimate.value, self.estimate.interval(expected.alpha)
        verdict, reason = verdict_of(value, interval, expected)
        if fault := {"confirmed": cannot_confirm, "refuted": cannot_refute}.get(verdict):
            verdict, reason = "inconclusive", fault
        return Cause(
            effect=value,
            ci=interval,
            verdict=verdict,
            reason=reason,
            fell=int(np.sum(self.pairs.changes <= -_UNMOVED)),
            rose=int(np.sum(self.pairs.changes >= _UNMOVED)),
            **share_of(value, interval, expected.gap),
            **more,
        )


class Estimator:
    """Scores pairs, each picture once. Their number is settled before any is scored, so intervals hold as they are."""

    def __init__(self, records: Records, scorer: Scorer, checks: PairChecks) -> None:
        self._records = records
        self._scorer = scorer
        self._checks = checks
        self._scores: dict[tuple[str, str], float] = {}

    def effect(self, intervention: Intervention) -> Effect:
        checked = self._checks(intervention)
        pairs = self.scored(checked.pairs)
        units = self._records.independent
        is_enough = not too_few(len(pairs), checked.dropped) and len(set(units[pairs.sources[:, 0]])) >= LEAST_UNITS
        return Effect(intervention.name, checked, pairs, pairs.estimate(units) if is_enough else None)

    def scored(self, pairs: Pairs) -> ScoredPairs:
        """The pairs with their scores. Those that were not checked may serve only to choose what to measure."""
        labels = self._records.labels[pairs.rows].tolist()
        before, after = (self._scored(side, labels) for side in (pairs.controls, pairs.edited))
        return ScoredPairs(**vars(pairs), before=before, after=after)

    def _scored(self, images: Sequence[Image.Image], labels: Sequence[str]) -> np.ndarray:
        keys = [(pixel_digest(image), label) for image, label in zip(images, labels, strict=True)]
        if fresh := {key: image for key, image in zip(keys, images, strict=True) if key not in self._scores}:
            scores = self._scorer(list(fresh.values()), [label for _, label in fresh])
            self._scores |= zip(fresh, scores.confidence, strict=True)
        return np.array([self._scores[key] for key in keys])
