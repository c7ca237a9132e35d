"""Which attributes to test for a slice: its names and what goes with it, in the parts that its account leaves open."""

import numpy as np

from biaslens.causes.account.parts import Account
from biaslens.causes.attributes.maker import PairMaker
from biaslens.core.results import Slice
from biaslens.discover.describe.contrast import direction, rest_of
from biaslens.edits.attributes import OWN, SETTING, Attribute, can_be_added
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.generator import Edit, Edits
from biaslens.embeddings.cache import CachedEncoder
from biaslens.pipeline.measures import measure

# An attribute goes with a slice if this share more of its members have it than of the rest.
_GOES_WITH = 0.4
_WORTH_SEARCHING = 0.15  # the same excess, from which a fainter attribute joins the search
_OWN_SIGN = 0.15  # the cosine between an attribute and what the names leave unexplained
_MOST_COMPANIONS = 3
_MOST_SEARCHED = 8
_SETTLED = 0.75  # of the gap; below it, a part that does nothing alone may yet act with another
_BROUGHT = 0.6  # of the way to the members
_TRIED_IMAGES = 8


class CandidateAttributes:
    """`singles` are tested alone, and `strengths` has those that the search may combine.

    `obstacle` is the slice's first name and the reason, if it cannot be tested. `settled` says whether the exchanges
    explain most of the gap.
    """

    def __init__(
        self, found: Slice, account: Account, pair_maker: PairMaker, detector: AttributeDetector, encoder: CachedEncoder
    ) -> None:
        self._found = found
        self._account = account
        self._pair_maker = pair_maker
        self._detector = detector
        self._encoder = encoder
        self._members = detector.records.mask(found)
        self._rest = rest_of(detector.records, self._members)
        names = [] if found.source == "attribute" else list(filter(can_be_added, found.names))
        named = [each for each in dict.fromkeys(map(detector.space.named, names)) if each.axis != OWN]
        reason = pair_maker.obstacle(named[0], found.label) if named else None
        self.obstacle = (named[0].name, reason) if reason else None

        self.settled = account.explained is not None and account.explained.value >= _SETTLED
        excess = self._going_with(named)
        self.strengths: dict[Attribute, list[float]] = {}
        self.singles: list[Edits] = []
        companions = 0
        for each in filter(self._is_open, [*named, *excess]):
            companion = each not in named and excess[each] >= _GOES_WITH and companions < _MOST_COMPANIONS
            # A faint attribute is searched only if it can be measured, and made as faint.
            faint = each.measure and pair_maker.editors.has_strength(each) and len(self.strengths) < _MOST_SEARCHED
            if (each in named or companion or faint) and not self._is_covered(each):
                light = [edits for edits in self.singles if edits[0].attribute.axis == "lighting"]
                after = light[0] if light and each.part == "texture" else ()
                self.strengths[each] = pair_maker.strengths(each, found.label, self._members, after)
                if each in named or companion:
                    self.singles.append(self.typical(each))
                    companions += companion

    def typical(self, attribute: Attribute) -> Edits:
        return (Edit(attribute, self.strengths[attribute][1]),)

    def excess(self, attribute: Attribute) -> float:
        """How much more common it is among the members. If it is there or not, this is the difference of the shares."""
        return 2 * self._detector.auroc(attribute, self._members, self._rest) - 1

    def _going_with(self, named: list[Attribute]) -> dict[Attribute, float]:
        """The declared attributes that more members have than others, with that excess, the largest first."""
        detector = self._detector
        # Words that are only near the slice's names, as "black border" is near "black and white", prove nothing.
        declared = [each for each in named if each in detector.space.declared]
        unexplained = detector.residual(direction(detector.records, self._members), declared)
        excess = {
            each: detector.has(each)[self._members].mean() - detector.has(each)[self._rest].mean()
            for each in detector.space.declared
            if each not in named
            and self.excess(each) > 0.2
            and (each.measure or detector.direction(each) @ unexplained >= _OWN_SIGN)
        }
        return {
            each: excess[each] for each in sorted(excess, key=lambda e: -excess[e]) if excess[each] >= _WORTH_SEARCHING
        }

    def _is_open(self, attribute: Attribute) -> bool:
        """Whether it can be tested, and the exchanges leave room for it."""
        account = self._account
        if self._pair_maker.obstacle(attribute, self._found.label):
            return False
        if attribute.part is None or attribute in self._detector.space.own:
            return True
        # An exchange of colours does not move a vignette, nor one of a region a border.
        in_its_part = attribute.axis == SETTING or attribute.measure is not None
        if in_its_part and attribute.part in account.ruled_out:
            return False
        is_its_name = attribute == self._detector.space.named(self._found.names[0])
        return not self.settled or attribute.part in account.confirmed or (is_its_name and attribute.axis != SETTING)

    def _is_covered(self, attribute: Attribute) -> bool:
        """Whether the edit for an earlier attribute already takes images to where the members are in this one.

        Darkening lowers contrast, so low contrast is no rival to darkness, unless the members have even less.
        """
        if attribute.axis == SETTING:
            return any(each.axis == SETTING for each in self.strengths)
        detector = self._detector
        score = detector.score(attribute)
        for earlier in filter(self._pair_maker.editors.is_graded, self.strengths):
            rows = self._pair_maker.search_rows([earlier], self._found.label, _TRIED_IMAGES)
            images = [each.image for row in rows if (each := self._pair_maker.editors.edit(row, self.typical(earlier)))]
            if not images:
                continue
            if detector.measured(attribute, detector.records.measures) is None:
                reached = detector.likeness(attribute, self._encoder.embed_images(images))
            else:
                reached = np.asarray(detector.measured(attribute, np.array(list(map(measure, images)))))
            way = np.median(score[self._members]) - np.median(score[self._rest])
            if np.median(reached - score[rows]) >= _BROUGHT * way:
                return True
        return False
