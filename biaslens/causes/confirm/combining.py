"""Search combinations of a slice's shortlisted attributes, their strengths and wordings, for one that gives its gap."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from biaslens.causes.attributes.addition import leaving_one_out
from biaslens.causes.attributes.maker import PairMaker
from biaslens.causes.confirm.shortlist import Shortlist
from biaslens.core.results import Slice
from biaslens.edits.generator import Edit, Edits
from biaslens.search.combinations import RUNGS, Choice, Combination, Space, search

_MOST_COMBINED = 3
_MOST_WORDINGS = 3
_WORTH_COMBINING = 0.25  # the share of the gap that a combination must add to its best attribute


@dataclass(frozen=True)
class SearchBudget:
    trials: int
    is_spent: Callable[[], bool]  # whether the time is up
    study: Path | None  # the file that keeps the trials of earlier calls


def best_combination(found: Slice, shortlist: Shortlist, maker: PairMaker, budget: SearchBudget) -> list[Edits]:
    """Each attribute of the best combination, and then all together. Empty unless it clearly beats the singles."""
    gap, members = found.measured.gap, maker.sources.records.members(found)
    attributes = {each.name: each for each in shortlist.strengths}
    wordings = {
        name: maker.detector.wordings(each, members)[: 1 if maker.editors.has_strength(each) else _MOST_WORDINGS]
        for name, each in attributes.items()
    }
    if sum(map(len, wordings.values())) <= min(len(shortlist.singles), 1):
        return []
    axes: dict[str, dict[str, list[float]]] = {}
    for each, strengths in shortlist.strengths.items():
        axes.setdefault(each.axis, {})[each.name] = sorted(set(strengths))
    starts = [(Choice(edit.attribute.name, edit.strength),) for [edit] in shortlist.singles]
    facts = found.members, found.gap, attributes, axes, wordings, maker.editors.names, maker.sources.masks_given
    study_name = f"{found.id}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:12]}"

    def edits_of(combination: Combination) -> Edits:
        return tuple(
            Edit(attributes[name], strength, wordings[name][wording] if wording else None)
            for name, strength, wording in combination
        )

    def changes(edits: Edits, start: int, stop: int, controls: Edits | None = None) -> np.ndarray:
        rows = maker.search_rows([edit.attribute for edit in edits], found.label, RUNGS[-1])
        return maker.pairs(rows[start:stop], edits, controls).changes

    def to_beat(effects: dict[Combination, float]) -> float:
        return max((effects.get(start, 0) / gap for start in starts), default=0) + _WORTH_COMBINING

    effects = search(
        Space(axes, {name: len(each) for name, each in wordings.items()}),
        lambda combination, start, stop: changes(edits_of(combination), start, stop),
        gap,
        starts=starts,
        trials=budget.trials,
        seed=maker.sources.seed,
        stored=(budget.study, study_name) if budget.study else None,
        stop=lambda so_far: to_beat(so_far) > 1 or budget.is_spent(),
    )
    best = next((each for each in effects if len(each) <= _MOST_COMBINED), None)
    if best is None or not to_beat(effects) <= min(effects[best] / gap, 1):
        return []
    edits = edits_of(best)
    alone: list[Edits] = [(shortlist.typical(edit.attribute, edit.wording),) for edit in edits]
    # The search compared combinations on different images. On the same ones, each attribute must add to the others.
    additions = [changes(edits, 0, RUNGS[-1], without) for without in leaving_one_out(edits)]
    needed = all(len(each) and each.mean() / gap >= _WORTH_COMBINING for each in additions)
    return [*alone, edits] if needed and len(edits) > 1 else alone
