"""The attributes worth trying for a slice: its names and what goes with it, in the parts its account leaves open."""

import numpy as np

from biaslens.causes.account.parts import Account
from biaslens.causes.attributes.maker import PairMaker
from biaslens.core.results import Slice
from biaslens.discover.describe.contrast import direction, rest_of
from biaslens.edits.attributes import OWN, SETTING, Attribute, can_be_added
from biaslens.edits.detector import GOES_WITH
from biaslens.edits.generator import Edit, Edits

TRIED_IMAGES = 8  # to see what an edit does to a picture

_WORTH_SEARCHING = 0.15  # the excess from which a fainter attribute joins the search
_OWN_SIGN = 0.15  # the cosine between an attribute and what the names leave unexplained
_MOST_COMPANIONS = 3
_MOST_SEARCHED = 8
_SETTLED = 0.75  # of the gap; below it, a part that does nothing alone may yet act with another
_BROUGHT = 0.6  # of the way to the members


class Shortlist:
    """A slice's attributes. `singles` are tested alone, and `strengths` has those that the search may combine.

    `named` are those that the slice's names stand for.
    """

    def __init__(self, found: Slice, account: Account, maker: PairMaker) -> None:
        self._found = found
        self._account = account
        self._maker = maker
        self._detector = detector = maker.detector
        self._members = detector.records.mask(found)
        self._rest = rest_of(detector.records, self._members)
        names = [] if found.source == "attribute" else list(filter(can_be_added, found.names))
        self.named = named = [each for each in dict.fromkeys(map(detector.space.named, names)) if each.axis != OWN]
        self.strengths: dict[Attribute, list[float]] = {}
        self.singles: list[Edits] = []

        excess = self._going_with()
        companions = 0
        for each in filter(self._is_open, [*named, *excess]):
            companion = each not in named and excess[each] >= GOES_WITH and companions < _MOST_COMPANIONS
            # A faint attribute is searched only if it can be measured, and made as faint.
            faint = each.measure and maker.editors.has_strength(each) and len(self.strengths) < _MOST_SEARCHED
            if (each in named or companion or faint) and not self._is_covered(each):
                light = [edits for edits in self.singles if edits[0].attribute.axis == "lighting"]
                after = light[0] if light and each.part == "texture" else ()
                self.strengths[each] = maker.strengths(each, found.label, self._members, after)
                if each in named or companion:
                    self.singles.append((self.typical(each),))
                    companions += companion

    def typical(self, attribute: Attribute, wording: str | None = None) -> Edit:
        """The edit that is as strong as in the median member."""
        return Edit(attribute, self.strengths[attribute][1], wording)

    def excess(self, attribute: Attribute) -> float:
        """How much more of it members have, as Somers' D. If it is there or not, that is a difference of shares."""
        return 2 * self._detector.auroc(attribute, self._members, self._rest) - 1

    def _going_with(self) -> dict[Attribute, float]:
        """The declared attributes that more members have than others, with that excess, the largest first."""
        detector = self._detector
        # Words that are only near the slice's names, as "black border" is near "black and white", prove nothing.
        declared = [each for each in self.named if each in detector.space.declared]
        unexplained = detector.residual(direction(detector.records, self._members), declared)
        plausible = [
            each
            for each in detector.space.declared
            if each not in self.named
            and self.excess(each) > 0.2
            and (each.measure or detector.direction(each) @ unexplained >= _OWN_SIGN)
        ]
        return detector.commoner(plausible, self._members, self._rest, _WORTH_SEARCHING)

    def _is_open(self, attribute: Attribute) -> bool:
        """Whether it can be tested, and the exchanges leave room for it."""
        account, space = self._account, self._detector.space
        if self._maker.why_untestable(attribute, self._found.label):
            return False
        if attribute.part is None or attribute in space.own:
            return True
        # An exchange of colours does not move a vignette, nor one of a region a border.
        if attribute.has_own_detector and attribute.part in account.ruled_out:
            return False
        is_settled = account.explained is not None and account.explained.value >= _SETTLED
        is_its_name = attribute == space.named(self._found.names[0])
        return not is_settled or attribute.part in account.confirmed or (is_its_name and attribute.axis != SETTING)

    def _is_covered(self, attribute: Attribute) -> bool:
        """Whether the edit for an earlier attribute already takes images to where the members are in this one.

        Darkening lowers contrast, so low contrast is no rival to darkness, unless the members have even less.
        """
        if attribute.axis == SETTING:
            return any(each.axis == SETTING for each in self.strengths)
        maker, score = self._maker, self._detector.score(attribute)
        least = _BROUGHT * (np.median(score[self._members]) - np.median(score[self._rest]))
        for earlier in filter(maker.editors.is_graded, self.strengths):
            rows = maker.search_rows([earlier], self._found.label, TRIED_IMAGES)
            if len(rows) and np.median(maker.reached(attribute, rows, (self.typical(earlier),)) - score[rows]) >= least:
                return True
        return False
