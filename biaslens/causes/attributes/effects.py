"""Measure attributes on images that no search saw, and judge them all under one correction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from biaslens.causes.attributes.addition import Addition, leaving_one_out
from biaslens.causes.attributes.hiding import Hiding
from biaslens.causes.attributes.maker import PairMaker
from biaslens.causes.attributes.quality import EditQuality
from biaslens.causes.engine import shown
from biaslens.causes.engine.checks import UNLIKE_SLICE, moves_towards
from biaslens.causes.engine.estimator import Effect, Estimator
from biaslens.causes.engine.verdicts import Expectation, margin_for
from biaslens.causes.masks import MaskChecks
from biaslens.core.console import log
from biaslens.core.results import Cause, Slice
from biaslens.edits.attributes import OWN
from biaslens.edits.generator import Edits
from biaslens.edits.sources import SourceImages
from biaslens.search.combinations import RUNGS

_LEAST_PAIRS = 32
_MOST_PAIRS = 64
_TYPICAL_CRITICAL = 3.2  # standard errors, after correction
# The shares of the edits in which a probe must recognise the attribute. One that it never sees refutes nothing.
_SEEN_TO_CONFIRM = 0.5
_SEEN_TO_REFUTE = 0.1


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
    hiding: Hiding | None = None  # in place of the edits

    @property
    def gap(self) -> float | None:
        return self.found.measured.gap * (-1 if self.undoes else 1) if self.found else None


class EffectTests:
    """`pictures` gathers those of the causes' examples."""

    def __init__(
        self,
        pair_maker: PairMaker,
        estimator: Estimator,
        quality: EditQuality,
        sources: SourceImages,
        masks: MaskChecks,
        alpha: float,
    ) -> None:
        self._pair_maker = pair_maker
        self._editors = pair_maker.editors
        self._estimator = estimator
        self._quality = quality
        self._sources = sources
        self._records = sources.records
        self._masks = masks
        self._alpha = alpha
        self.pictures: dict[str, bytes] = {}

    def causes(self, candidates: Sequence[CandidateCause]) -> list[Cause]:
        """Under one Bonferroni correction."""
        return [
            self._cause(each, Expectation(each.sign, self._alpha / len(candidates), each.gap)) for each in candidates
        ]

    def _cause(self, candidate: CandidateCause, expected: Expectation) -> Cause:
        edits, label, found = candidate.edits, candidate.label, candidate.found
        log.info("  Measuring %s.", " and ".join(edit.attribute.name for edit in edits))
        effect = self._estimator.effect(candidate.hiding or self._addition(candidate))
        named: dict[str, Any] = {
            "label": label,
            "slice_ids": [found.id] if found else [],
            "attributes": [edit.attribute.name for edit in edits],
            "strengths": [edit.strength for edit in edits],
            "detail": ", ".join(edit.wording for edit in edits if edit.wording) or None,
            "undoes": candidate.undoes,
        }
        if effect.estimate is None:
            return effect.cause(expected, **named)
        if candidate.hiding:
            return effect.cause(
                expected, examples=shown.examples(effect.pairs, self._records.names, self.pictures), **named
            )
        chain = [editor for editor, _ in self._editors.chain(edits)]
        quality = self._quality.measures(edits, label, effect.checked)
        seen = quality["effectiveness"].get("seen", {}).get("value", 1.0)
        is_exact = all(each.is_exact for each in chain)
        unseen = f"Only {seen:.0%} of the edits look like real images with this attribute."
        is_seen = is_exact or seen >= _SEEN_TO_CONFIRM
        bad_masks = self._masks.flaw if any(each.uses_masks for each in chain) else None
        names = self._records.names if self._editors.keep_subject(edits) else None
        return effect.cause(
            expected,
            cannot_confirm=bad_masks
            or (None if is_seen else unseen)
            or self._bystander(edits, effect, expected)
            or (None if self._looks_like(candidate, effect, is_exact) else UNLIKE_SLICE),
            cannot_refute=bad_masks or (None if seen >= _SEEN_TO_REFUTE else unseen),
            quality=quality,
            doses=self._quality.doses(effect.pairs.rows, edits) if is_seen else [],
            examples=shown.examples(effect.pairs, names, self.pictures),
            **named,
        )

    def _addition(self, candidate: CandidateCause) -> Addition:
        lacking = self._pair_maker.lacking([edit.attribute for edit in candidate.edits], candidate.label)
        rows = self._sources.draw(lacking & self._sources.held_out & candidate.among, self._size(candidate))
        return self._pair_maker.addition(rows, candidate.edits)

    def _size(self, candidate: CandidateCause) -> int:
        """Enough pairs to tell the effect from zero or from the margin, going by a pilot on the search's images."""
        if any(editor.uses_masks for editor, _ in self._editors.chain(candidate.edits)):
            return _LEAST_PAIRS  # each pair needs three masks, so a pilot would cost as much as the measurement
        rows = self._pair_maker.search_rows([edit.attribute for edit in candidate.edits], candidate.label, RUNGS[-1])
        changes = self._pair_maker.pairs(rows, candidate.edits).changes
        if len(changes) < 3:
            return _LEAST_PAIRS
        effect = changes.mean() * candidate.sign if candidate.sign else abs(changes.mean())
        room = max(effect, margin_for(candidate.gap) - effect) / 1.5  # the pilot is small, and may flatter
        return int(
            np.clip(16 * np.ceil((_TYPICAL_CRITICAL * changes.std() / room) ** 2 / 16), _LEAST_PAIRS, _MOST_PAIRS)
        )

    def _bystander(self, edits: Edits, effect: Effect, expected: Expectation) -> str | None:
        """A real cause would otherwise get any attribute that is combined with it confirmed."""
        sign = expected.sign or np.sign(effect.pairs.changes.mean())
        for edit, without in zip(edits, leaving_one_out(edits), strict=False):
            added = self._pair_maker.pairs(effect.pairs.rows, edits, without).estimate(self._records.independent)
            if (
                not added
                or min(sign * np.array(added.interval(expected.alpha))) <= 0
                or sign * added.value < expected.margin
            ):
                return f'"{edit.attribute.name}" adds no clear effect to the rest of this combination.'
        return None

    def _looks_like(self, candidate: CandidateCause, effect: Effect, is_exact: bool) -> bool:
        """Light and colour were matched to the members' pixels, and the user's edits tied to them beforehand.

        Sharpness and noise are matched too, but a calm sea measures as blurred and a crowd as noisy.
        """
        attributes = [edit.attribute for edit in candidate.edits]
        is_matched = is_exact and all(
            each.axis == OWN or (each.measure and each.part != "texture") for each in attributes
        )
        if is_matched or candidate.found is None:
            return True
        return moves_towards(self._records, self._records.mask(candidate.found), effect.move)
