"""Which attributes to test for a slice: its names, what goes with them, and what the search picks."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from biaslens.causes.pairs import Edits, PairMaker, leaving_one_out
from biaslens.core.results import Slice
from biaslens.discover.describe.contrast import direction
from biaslens.edits.attributes import Attribute, can_be_added, without_entailed
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.generator import Edit
from biaslens.edits.sources import SourceImages
from biaslens.search.combinations import RUNGS, Combination, Space, search

# An attribute goes with a slice if this share more of its members have it than of the rest.
_GOES_WITH = 0.4
_WORTH_SEARCHING = 0.15  # the same excess, from which a fainter attribute joins the search
_OWN_SIGN = 0.15  # the cosine between an attribute and what the names leave unexplained
_MOST_COMPANIONS = 3
_MOST_SEARCHED = 8
_MOST_COMBINED = 3
_WORTH_COMBINING = 0.25  # the share of the gap that a combination must add to its best attribute


class CandidateAttributes:
    """`named` are the attributes that the slice's names stand for, whether or not they can be tested."""

    def __init__(self, found: Slice, pair_maker: PairMaker, sources: SourceImages, detector: AttributeDetector) -> None:
        self._found = found
        self._pair_maker = pair_maker
        self._sources = sources
        records = sources.records
        members = records.mask(found)
        rest = ~members & np.isin(records.classes, records.classes[members])
        names = [] if found.source == "attribute" else list(filter(can_be_added, found.names))
        self.named = without_entailed(list(dict.fromkeys(map(detector.space.named, names))), [])
        # Words that are only near the slice's names, as "black border" is near "black and white", prove nothing.
        unexplained = direction(records, members)
        if declared := [each for each in self.named if each in detector.space.declared]:
            basis = np.linalg.qr(np.array([detector.direction(each) for each in declared]).T)[0]
            unexplained = unexplained - basis @ (basis.T @ unexplained)
        excess = {
            each: detector.has(each)[members].mean() - detector.has(each)[rest].mean()
            for each in detector.space.declared
            if each not in self.named
            and detector.auroc(each, members, rest) > 0.6
            and (each.measure or detector.direction(each) @ unexplained >= _OWN_SIGN)
        }
        ranked = sorted((each for each in excess if excess[each] >= _WORTH_SEARCHING), key=lambda each: -excess[each])
        others = [each for each in without_entailed(ranked, self.named) if not pair_maker.obstacle(each, found.label)]
        testable = [each for each in self.named if not pair_maker.obstacle(each, found.label)]
        companions = [each for each in others if excess[each] >= _GOES_WITH][:_MOST_COMPANIONS]
        # A faint attribute is searched only if it can be measured, and made as faint.
        faint = [each for each in others if each not in companions and each.measure and pair_maker.has_strength(each)]
        self._searched = [*testable, *companions, *faint][:_MOST_SEARCHED]
        self._strengths = {each: pair_maker.strengths(each, found.label, members) for each in self._searched}
        self.singles = [self._typical(each) for each in [*testable, *companions]]

    def picks(self, trials: int, study: Path | None, out_of_time: Callable[[], bool]) -> list[Edits]:
        """The search's best combination, if it explains clearly more than the attributes that are tested anyway."""
        gap = self._found.gap
        if (len(self._searched) < 2 and self.singles) or not self._searched:
            return []
        axes: dict[str, dict[str, list[float]]] = {}
        for each in self._searched:
            axes.setdefault(each.axis, {})[each.name] = sorted(set(self._strengths[each]))
        starts = [tuple((edit.attribute.name, edit.strength) for edit in edits) for edits in self.singles]
        identity = (
            self._found.members,
            gap,
            self._searched,
            axes,
            [each.name for each in self._pair_maker.generators],
            self._sources.masks_given,
        )
        name = f"{self._found.id}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:12]}"
        effects = search(
            Space(axes),
            lambda combination, start, stop: self._changes(self._edits(combination), start, stop),
            gap,
            starts=starts,
            trials=trials,
            seed=self._sources.seed,
            stored=(study, name) if study else None,
            stop=lambda _: out_of_time(),
        )
        best = next((each for each in effects if len(each) <= _MOST_COMBINED), None)
        explained = max((effects.get(start, 0) / gap for start in starts), default=0)
        if best is None or effects[best] / gap < min(explained, 1) + _WORTH_COMBINING or explained >= 1:
            return []
        edits = self._edits(best)
        singles = [self._typical(edit.attribute) for edit in edits]
        if len(edits) == 1:
            return singles
        # The search compared combinations on different images. On the same ones, each attribute must pull its weight.
        additions = [self._changes(edits, 0, RUNGS[-1], without) for without in leaving_one_out(edits)]
        needed = all(len(changes) and changes.mean() / gap >= _WORTH_COMBINING for changes in additions)
        return [*singles, edits] if needed else singles

    def _typical(self, attribute: Attribute) -> Edits:
        return (Edit(attribute, self._strengths[attribute][1]),)

    def _edits(self, combination: Combination) -> Edits:
        attributes = {each.name: each for each in self._searched}
        return tuple(Edit(attributes[name], strength) for name, strength in combination)

    def _changes(self, edits: Edits, start: int, stop: int, controls: Edits | None = None) -> np.ndarray:
        rows = self._pair_maker.search_rows([edit.attribute for edit in edits], self._found.label, RUNGS[-1])
        return self._pair_maker.pairs(rows[start:stop], edits, controls).changes
