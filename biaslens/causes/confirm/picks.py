"""Search combinations of a slice's candidate attributes, their strengths and wordings, for one that gives its gap."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from biaslens.causes.attributes.addition import leaving_one_out
from biaslens.causes.attributes.maker import PairMaker
from biaslens.causes.confirm.candidates import CandidateAttributes
from biaslens.core.results import Slice
from biaslens.edits.attributes import Attribute
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.generator import Edit, Edits
from biaslens.edits.sources import SourceImages
from biaslens.search.combinations import RUNGS, Choice, Combination, Space, search

_MOST_COMBINED = 3
_MOST_WORDINGS = 3
_WORTH_COMBINING = 0.25  # the share of the gap that a combination must add to its best attribute


class CombinationSearch:
    def __init__(
        self,
        found: Slice,
        candidates: CandidateAttributes,
        pair_maker: PairMaker,
        sources: SourceImages,
        detector: AttributeDetector,
    ) -> None:
        self._found = found
        self._candidates = candidates
        self._pair_maker = pair_maker
        self._sources = sources
        self._attributes = {each.name: each for each in candidates.strengths}
        members = sources.records.members(found)
        self._wordings = {
            name: [each.prompt]
            if pair_maker.editors.has_strength(each)
            else detector.wordings(each, members)[:_MOST_WORDINGS]
            for name, each in self._attributes.items()
        }

    def picks(self, trials: int, study: Path | None, out_of_time: Callable[[], bool]) -> list[Edits]:
        """The best combination and its attributes, if it explains clearly more than those that are tested anyway."""
        gap = self._found.measured.gap
        singles = self._candidates.singles
        if sum(map(len, self._wordings.values())) <= min(len(singles), 1):
            return []
        axes: dict[str, dict[str, list[float]]] = {}
        for each, strengths in self._candidates.strengths.items():
            axes.setdefault(each.axis, {})[each.name] = sorted(set(strengths))
        starts = [tuple(Choice(edit.attribute.name, edit.strength) for edit in edits) for edits in singles]

        def to_beat(effects: dict[Combination, float]) -> float:
            return max((effects.get(start, 0) / gap for start in starts), default=0) + _WORTH_COMBINING

        effects = search(
            Space(axes, {name: len(each) for name, each in self._wordings.items()}),
            lambda combination, start, stop: self._changes(self._edits(combination), start, stop),
            gap,
            starts=starts,
            trials=trials,
            seed=self._sources.seed,
            stored=(study, self._study_name(axes)) if study else None,
            stop=lambda so_far: to_beat(so_far) > 1 or out_of_time(),
        )
        best = next((each for each in effects if len(each) <= _MOST_COMBINED), None)
        if best is None or not to_beat(effects) <= min(effects[best] / gap, 1):
            return []
        edits = self._edits(best)
        alone: list[Edits] = [(Edit(edit.attribute, self._typical(edit.attribute), edit.wording),) for edit in edits]
        # The search compared combinations on different images. On the same ones, each attribute must pull its weight.
        additions = [self._changes(edits, 0, RUNGS[-1], without) for without in leaving_one_out(edits)]
        needed = all(len(changes) and changes.mean() / gap >= _WORTH_COMBINING for changes in additions)
        return [*alone, edits] if needed and len(edits) > 1 else alone

    def _typical(self, attribute: Attribute) -> float:
        return self._candidates.typical(attribute)[0].strength

    def _study_name(self, axes: dict[str, dict[str, list[float]]]) -> str:
        found = self._found
        generators = self._pair_maker.editors.names
        facts = found.members, found.gap, self._attributes, axes, self._wordings, generators, self._sources.masks_given
        return f"{found.id}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:12]}"

    def _edits(self, combination: Combination) -> Edits:
        return tuple(
            Edit(self._attributes[name], strength, self._wordings[name][wording] if wording else None)
            for name, strength, wording in combination
        )

    def _changes(self, edits: Edits, start: int, stop: int, controls: Edits | None = None) -> np.ndarray:
        rows = self._pair_maker.search_rows([edit.attribute for edit in edits], self._found.label, RUNGS[-1])
        return self._pair_maker.pairs(rows[start:stop], edits, controls).changes
