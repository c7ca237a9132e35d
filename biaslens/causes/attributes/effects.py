"""Measure attributes on images that no search saw, and judge them all under one correction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from biaslens.causes.attributes.addition import Addition, leaving_one_out
from biaslens.causes.attributes.hiding import Hiding
from biaslens.causes.attributes.maker import PairMaker
from biaslens.causes.attributes.quality import doses, edit_quality
from biaslens.causes.engine import shown
from biaslens.causes.engine.checks import UNLIKE_SLICE, moves_towards
from biaslens.causes.engine.estimator import Effect
from biaslens.causes.engine.verdicts import Expectation, margin_for, verdict_of
from biaslens.causes.setup import Editing
from biaslens.core.console import log
from biaslens.core.records import Records
from biaslens.core.results import Cause, Slice
from biaslens.edits.attributes import OWN
from biaslens.edits.generator import Edits
from biaslens.search.combinations import RUNGS

_LEAST_PAIRS = 32
_MOST_PAIRS = 64
_TYPICAL_CRITICAL = 3.2  # standard errors, after correction
# The shares of the edits in which a probe must recognise the attribute. One that it never sees refutes nothing.
_SEEN_TO_CONFIRM = 0.5
_SEEN_TO_REFUTE = 0.1


@dataclass(frozen=True, eq=False)
class CandidateCause:
    """Edits that are expected to move a class's score with this sign, or either way if it is 0."""

    label: str | None
    edits: Edits
    sign: int
    found: Slice | None = None  # the slice that they would explain
    excess: float = 0.0  # how much more common their change is among its members
    undoes: bool = False  # they take away what the members have
    among: np.ndarray | bool = True  # the images to edit
    hiding: Hiding | None = None  # in place of the edits

    @classmethod
    def of(cls, found: Slice, edits: Edits, excess: float, *, undoes: bool = False, **more: Any) -> "CandidateCause":
        """A cause of a slice. It should move the score as the gap does, or the other way if it `undoes`."""
        return cls(found.label, edits, 1 if (found.measured.gap > 0) != undoes else -1, found, excess, undoes, **more)

    @property
    def gap(self) -> float | None:
        return self.found.measured.gap * (-1 if self.undoes else 1) if self.found else None


def measured_causes(editing: Editing, candidates: Sequence[CandidateCause], pictures: dict[str, bytes]) -> list[Cause]:
    """A verdict for each candidate, under one Bonferroni correction. Their examples are added to `pictures`."""
    return [
        _cause(editing, each, Expectation(each.sign, editing.alpha / len(candidates), each.gap), pictures)
        for each in candidates
    ]


def _cause(editing: Editing, candidate: CandidateCause, expected: Expectation, pictures: dict[str, bytes]) -> Cause:
    maker, records, edits = editing.pair_maker, editing.sources.records, candidate.edits
    log.info("  Measuring %s.", " and ".join(edit.attribute.name for edit in edits))
    effect = editing.estimator.effect(candidate.hiding or _addition(maker, candidate))
    named: dict[str, Any] = {
        "label": candidate.label,
        "slice_ids": [candidate.found.id] if candidate.found else [],
        "attributes": [edit.attribute.name for edit in edits],
        "strengths": [edit.strength for edit in edits],
        "detail": ", ".join(edit.wording for edit in edits if edit.wording) or None,
        "undoes": candidate.undoes,
    }
    if effect.estimate:
        names = records.names if maker.editors.keep_subject(edits) else None
        named["examples"] = shown.examples(effect.pairs, names, pictures)
    if effect.estimate is None or candidate.hiding:
        return effect.cause(expected, **named)
    quality = edit_quality(maker, edits, candidate.label, effect.checked)
    seen = quality["effectiveness"].get("seen", {}).get("value", 1.0)
    is_exact = all(each.is_exact for each in maker.editors.used_by(edits))
    unseen = f"Only {seen:.0%} of the edits look like real images with this attribute."
    is_seen = is_exact or seen >= _SEEN_TO_CONFIRM
    bad_masks = editing.masks.flaw if maker.editors.use_masks(edits) else None
    return effect.cause(
        expected,
        cannot_confirm=bad_masks
        or (None if is_seen else unseen)
        or _idle_attribute(maker, edits, effect, expected)
        or (None if _is_like_slice(records, candidate, effect, is_exact) else UNLIKE_SLICE),
        cannot_refute=bad_masks or (None if seen >= _SEEN_TO_REFUTE else unseen),
        quality=quality,
        doses=doses(maker, edits, effect.pairs.rows) if is_seen else [],
        **named,
    )


def _addition(maker: PairMaker, candidate: CandidateCause) -> Addition:
    lacking = maker.lacking([edit.attribute for edit in candidate.edits], candidate.label)
    rows = maker.sources.draw(lacking & maker.sources.held_out & candidate.among, _sample_size(maker, candidate))
    return maker.addition(rows, candidate.edits)


def _sample_size(maker: PairMaker, candidate: CandidateCause) -> int:
    """Enough pairs to tell the effect from zero or from the margin, going by a pilot on the search's images."""
    if maker.editors.use_masks(candidate.edits):
        return _LEAST_PAIRS  # each pair needs three masks, so a pilot would cost as much as the measurement
    rows = maker.search_rows([edit.attribute for edit in candidate.edits], candidate.label, RUNGS[-1])
    changes = maker.pairs(rows, candidate.edits).changes
    if len(changes) < 3:
        return _LEAST_PAIRS
    effect = changes.mean() * candidate.sign if candidate.sign else abs(changes.mean())
    room = max(effect, margin_for(candidate.gap) - effect) / 1.5  # the pilot is small, and may flatter
    return int(np.clip(16 * np.ceil((_TYPICAL_CRITICAL * changes.std() / room) ** 2 / 16), _LEAST_PAIRS, _MOST_PAIRS))


def _idle_attribute(maker: PairMaker, edits: Edits, effect: Effect, expected: Expectation) -> str | None:
    """A reason, if an attribute adds too little to its combination. A real cause would get any companion confirmed."""
    signed = replace(expected, sign=expected.sign or (1 if effect.pairs.changes.mean() > 0 else -1))
    for edit, without in zip(edits, leaving_one_out(edits), strict=False):
        added = maker.pairs(effect.pairs.rows, edits, without).estimate(maker.sources.records.independent)
        if not added or verdict_of(added.value, added.interval(expected.alpha), signed)[0] != "confirmed":
            return f'"{edit.attribute.name}" adds no clear effect to the rest of this combination.'
    return None


def _is_like_slice(records: Records, candidate: CandidateCause, effect: Effect, is_exact: bool) -> bool:
    """Whether the edits make images look more like the candidate's slice, if it has one.

    Light and colour were matched to the members' pixels, and the user's edits tied to them beforehand. Sharpness and
    noise are matched too, but a calm sea measures as blurred and a crowd as noisy.
    """
    attributes = [edit.attribute for edit in candidate.edits]
    is_matched = is_exact and all(each.axis == OWN or (each.measure and each.part != "texture") for each in attributes)
    return is_matched or candidate.found is None or moves_towards(records, records.mask(candidate.found), effect.move)
