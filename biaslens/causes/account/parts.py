"""Exchange each part, judge it, and measure what the confirmed ones explain together."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from biaslens.causes.account.exchange import MASKED, WHOLE, Exchange, Parts
from biaslens.causes.account.intervention import PartExchange
from biaslens.causes.account.matched_sets import MEMBERS, OTHERS, MatchedSets
from biaslens.causes.attributes.maker import CHANGES_LABEL, FORBIDDEN
from biaslens.causes.engine import shown
from biaslens.causes.engine.checks import UNLIKE_SLICE, moves_towards
from biaslens.causes.engine.estimator import Effect
from biaslens.causes.engine.verdicts import LEAST_UNITS, Expectation, share_of, surest, untested
from biaslens.causes.people import protected_parts
from biaslens.causes.setup import Editing
from biaslens.core.results import Cause, Slice
from biaslens.core.stats import figure, placements
from biaslens.core.types import Figure, PicturePart
from biaslens.edits.region import RegionFinder, find_region
from biaslens.edits.texture import texture_difference

# From narrow to broad. A part brings the narrower ones that lie in it: a background has colours, and may hold a logo.
BROUGHT: dict[PicturePart, tuple[PicturePart, ...]] = {
    "region": (),
    "texture": ("region",),
    "colour": ("region",),
    "size": (),
    "background": ("region", "texture", "colour"),
    "subject": ("region", "texture", "colour"),
}

_COMPARED = 16  # images of each side, in which a region or a texture is looked for
_SIZES_DIFFER = 0.7  # the chance that a subject of one side is smaller than one of the other
_WORTH_HOLDING = 0.1  # of the gap
_NEARLY_ALL = 0.8  # of the gap
_SAME_TEXTURE = "The members do not clearly differ from their class in blur, noise or compression."
_TOO_GREY = "Too many of the images on both sides are grey."
_COVERED = "Only the larger subjects could be moved, and a background can matter more behind a small one."
_IN_DOUBT = "The labels of these images are in doubt, so exchanging their subjects might change the label."


@dataclass
class Account:
    """What a slice's exchanges showed.

    `ruled_out` are the parts in which no attribute need be looked for. `region` is one that the members have.
    """

    causes: list[Cause] = field(default_factory=list)
    explained: Figure | None = None
    ruled_out: set[PicturePart] = field(default_factory=set)
    region: RegionFinder | None = None
    pictures: dict[str, bytes] = field(default_factory=dict)

    @property
    def confirmed(self) -> list[PicturePart]:
        return [cause.part for cause in self.causes if cause.part and cause.verdict == "confirmed"]


class PartTests:
    """The exchanges of one slice."""

    def __init__(self, found: Slice, editing: Editing) -> None:
        self._found = found
        self._editing = editing
        self._sources = editing.sources
        self._records = editing.sources.records
        self._members = self._records.mask(found)
        self._unclear: str | None = None  # why the members' subjects cannot be shown
        self._exchange = Exchange(self._sources)

    @cached_property
    def _sets(self) -> MatchedSets:
        return MatchedSets(self._sources, self._members, lambda _: 1)

    @cached_property
    def _masked_sets(self) -> MatchedSets:
        """Sets of images with clear subjects. Failing that, unclear members still lend their sizes and backgrounds."""
        masks = self._editing.masks
        sets = MatchedSets(self._sources, self._members, lambda row: masks.size(row) if masks.is_clear(row) else None)
        if sets.are_enough:
            return sets
        self._unclear = f"No subject was told from its background in {sets.unusable} of {sets.tried} images."
        return MatchedSets(
            self._sources,
            self._members,
            lambda row: masks.size(row) if self._members[row] or masks.is_clear(row) else None,
        )

    def account(self, alpha: float) -> Account:
        """A cause for each part. Those that are tested share `alpha` with the exchange of several at once."""
        reasons = {part: self.prepare(part) for part in BROUGHT}
        tested = sum(reason is None for reason in reasons.values())
        found, gap = self._found, self._found.measured.gap
        expected = Expectation(1 if gap > 0 else -1, alpha / max(tested + (tested > 1), 1), gap)
        account = Account()
        for part, reason in reasons.items():
            if reason:
                cause = untested(found.label, [found.id], part, reason, part)
            else:
                cause = self._test(part, expected, account)
            account.causes.append(cause)
            both_ways = cause.verdict == "refuted" and cause.on_members and cause.on_others
            if both_ways or (part == "texture" and cause.reason in (_SAME_TEXTURE, UNLIKE_SLICE)):
                account.ruled_out.add(part)
        if self._exchange.region and self._exchange.region[0] == MEMBERS:
            account.region = self._exchange.region[1]
        account.explained = self._together(account, expected)
        return account

    def prepare(self, part: PicturePart) -> str | None:
        """Find what there is to exchange in a part. Returns why it must not be exchanged or cannot be, else None."""
        if reason := self._barred().get(part):
            return reason
        if not self._sets.are_enough:
            return f"An exchange needs {2 * LEAST_UNITS} members, and as many other images of their class."
        sides = [rows[:_COMPARED] for rows in self._sets.sides]
        if part == "texture":
            self._exchange.texture = texture_difference(*([*map(self._sources.image, rows)] for rows in sides))
            return None if self._exchange.texture else _SAME_TEXTURE
        if part == "colour":
            return None if self._exchange.sides(self._sets.rows, [part]) else _TOO_GREY
        if part == "region":
            return self._sources.patch_error or self._locate(sides)
        if self._records.lacks(self._found.label or "") and not self._sources.masks_given:
            return "Images that lack a label have no subject to cut out."
        return self._sources.mask_error or self._editing.masks.flaw or self._prepare_pasting(part)

    def _prepare_pasting(self, part: PicturePart) -> str | None:
        sets = self._masked_sets
        if not sets.are_enough:
            return self._unclear
        ours, theirs = (np.array([self._sources.mask(row).mean() for row in rows]) for rows in sets.sides)
        larger = placements(ours, theirs).mean()
        if max(larger, 1 - larger) >= _SIZES_DIFFER:
            self._exchange.smaller = OTHERS if larger > 0.5 else MEMBERS
        if self._unclear and (part == "subject" or self._exchange.smaller != MEMBERS):
            return self._unclear
        is_alike = part == "size" and self._exchange.smaller is None
        return "The members' subjects are about as large as the others." if is_alike else None

    def intervention(self, parts: Parts, held: Parts = ()) -> PartExchange:
        """The exchange of prepared parts. Where subjects differ in size, an exchange of subjects holds that fixed."""
        sets = (self._sets if MASKED.isdisjoint(parts) else self._masked_sets).rows
        if set(parts) & MASKED == {"subject"} and self._exchange.smaller is not None:
            held = [*held, "size"]
        return PartExchange(self._exchange, self._records.embeddings, sets, parts, held)

    def _barred(self) -> Mapping[PicturePart, str]:
        """The parts that must stay as they are, each with its reason."""
        found, pair_maker = self._found, self._editing.pair_maker
        reasons: dict[PicturePart, str] = {}
        if found.possibly_mislabelled:
            reasons["subject"] = reasons["region"] = _IN_DOUBT
        if pair_maker.is_a_place(found.label):
            reasons |= dict.fromkeys(MASKED, CHANGES_LABEL)
        reasons |= protected_parts(self._editing.traits[found.id])
        return reasons | dict.fromkeys(pair_maker.forbidden.parts, FORBIDDEN)

    def _locate(self, sides: list[list[int]]) -> str | None:
        """Look for a region that the members have, then for one that they lack. Returns a reason if there is none."""
        features = list(map(self._sources.patches, sides))
        for side in (MEMBERS, OTHERS):
            if finder := find_region(features[side], features[1 - side]):
                self._exchange.region = side, finder
                return None
        return "No small thing was found that recurs on one side only."

    def _test(self, part: PicturePart, expected: Expectation, account: Account) -> Cause:
        narrower = [each for each in account.causes if each.part in BROUGHT[part] and _may_matter(each)]
        held = [each.part for each in narrower if each.part]
        theirs = sum(each.share or 0 for each in narrower)
        effect, cause = self._measure(part, held if theirs >= _NEARLY_ALL else [], expected)
        if cause.verdict == "confirmed" and (cause.share or 0) / 2 < theirs < _NEARLY_ALL:
            # The narrower parts could be all of its effect. If it adds to them, its whole effect is reported.
            alone, added = self._measure(part, held, expected)
            is_clear = added.ci is not None and min(expected.sign * end for end in added.ci) > 0
            if not (is_clear and expected.sign * (added.effect or 0) >= expected.margin / 2):
                effect, cause = alone, added
        if cause.verdict == "untested":
            return cause
        examples = shown.examples(effect.pairs, self._records.names, account.pictures)
        if part != "region" or self._exchange.region is None:
            return replace(cause, examples=examples)
        is_ours = self._exchange.region[0] == MEMBERS
        having = effect.pairs.rows[self._members[effect.pairs.rows] == is_ours]
        regions = shown.regions(self._sources, self._exchange.region_mask, having, account.pictures)
        detail = f"something small that the members {'have' if is_ours else 'lack'}"
        return replace(cause, examples=examples, regions=regions, detail=detail)

    def _measure(self, part: PicturePart, held: list[PicturePart], expected: Expectation) -> tuple[Effect, Cause]:
        intervention = self.intervention([part], held)
        effect = self._editing.estimator.effect(intervention)
        pairs = effect.pairs
        inside = self._members[pairs.rows]
        on_members, on_others = (
            figure(pairs.changes[side], self._records.independent[pairs.sources[side, 0]])
            if effect.estimate and side.any()
            else None
            for side in (inside, ~inside)
        )
        # A region, a palette and a size are the slice's own, which an encoder may look past.
        is_matched = part in ("region", "colour", "size") or not effect.estimate
        is_like_slice = is_matched or moves_towards(self._records, self._members, effect.move)
        texture = self._exchange.texture
        return effect, effect.cause(
            expected,
            cannot_confirm=None if is_like_slice else UNLIKE_SLICE,
            cannot_refute=_COVERED if part == "background" and self._exchange.smaller is not None else None,
            label=self._found.label,
            slice_ids=[self._found.id],
            attributes=[part],
            part=part,
            detail=texture.degradation.words if texture and part == "texture" else None,
            held=list(intervention.held),
            on_members=on_members,
            on_others=on_others,
        )

    def _together(self, account: Account, expected: Expectation) -> Figure | None:
        """The share that the confirmed parts explain. They are exchanged at once, so that overlaps count once."""
        shares = [
            Figure(cause.share, cause.share_ci, cause.pairs)
            for cause in account.causes
            if cause.verdict == "confirmed" and cause.share is not None
        ]
        if len(shares) > 1 and max(each.value for each in shares) < 1:
            # The subject and the background are the whole picture, and bring all else.
            parts = WHOLE if set(account.confirmed) >= WHOLE else account.confirmed
            effect = self._editing.estimator.effect(self.intervention(parts))
            if estimate := effect.estimate:
                share = share_of(estimate.value, estimate.interval(expected.alpha), expected.gap)
                shares.append(Figure(share["share"], share["share_ci"], len(effect.pairs)))
        return surest(shares)


def _may_matter(cause: Cause) -> bool:
    """Whether a narrow part could be what makes a broader one pass: it is confirmed, or falls just short."""
    doubtful = cause.verdict == "inconclusive" and cause.reason != UNLIKE_SLICE
    return cause.verdict == "confirmed" or (doubtful and (cause.share or 0) >= _WORTH_HOLDING)
