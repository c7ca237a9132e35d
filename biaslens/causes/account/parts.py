"""Exchange each part, judge it, and measure what the confirmed ones explain together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from PIL import Image

from biaslens.causes import shown
from biaslens.causes.account.exchange import MASKED, Exchange, Parts
from biaslens.causes.account.quads import MEMBERS, OTHERS, Quads
from biaslens.causes.guards import UNLIKE_SLICE, Guards
from biaslens.causes.pairs import Pairs
from biaslens.causes.verdicts import MOST_DROPPED, judge, margin_for, share_of, untested
from biaslens.core.results import Cause, Slice
from biaslens.core.stats import figure
from biaslens.core.types import Figure, PicturePart
from biaslens.edits.region import RegionFinder, find_region
from biaslens.edits.sources import SourceImages
from biaslens.edits.texture import texture_difference

GENERATOR = "exchange"
# From narrow to broad. A part brings the narrower ones that lie in it: a background has colours, and may hold a logo.
BROUGHT: dict[PicturePart, tuple[PicturePart, ...]] = {
    "region": (),
    "texture": ("region",),
    "colour": ("region",),
    "background": ("region", "texture", "colour"),
    "subject": ("region", "texture", "colour"),
}

_FIRST_QUADS = 8
_MOST_QUADS = 16
_LEAST_COUPLES = 4
_PRECISE = 0.2  # of the gap, either way
_ALL_OF_THE_SUBJECT = 0.7
_WORTH_HOLDING = 0.1  # of the gap
_NEARLY_ALL = 0.8  # of the gap
_SAME_TEXTURE = "The members do not clearly differ from their class in blur, noise or compression."

Score = Callable[[Sequence[Image.Image], Sequence[str]], np.ndarray]


@dataclass
class Account:
    """`ruled_out` are the parts in which no attribute need be looked for. `region` is one that the members have."""

    causes: list[Cause] = field(default_factory=list)
    explained: Figure | None = None
    ruled_out: set[PicturePart] = field(default_factory=set)
    region: RegionFinder | None = None
    pictures: dict[str, bytes] = field(default_factory=dict)

    @property
    def confirmed(self) -> list[PicturePart]:
        return [cause.part for cause in self.causes if cause.part and cause.verdict == "confirmed"]


class PartTests:
    """The exchanges of one slice, under one Bonferroni correction."""

    def __init__(self, found: Slice, sources: SourceImages, score: Score, guards: Guards, alpha: float) -> None:
        self._found = found
        self._sources = sources
        self._records = sources.records
        self._score = score
        self._guards = guards
        self._alpha = alpha / len(BROUGHT)
        self._members = sources.records.mask(found)
        self._quads = Quads(sources, self._members, list)
        self._sign = 1 if found.gap > 0 else -1
        self._margin = margin_for(found.gap)
        self._exchange = Exchange(sources)

    def account(self, obstacles: Mapping[PicturePart, str]) -> Account:
        """`obstacles` says why some parts are not to be exchanged."""
        account = Account()
        for part in BROUGHT:
            if reason := obstacles.get(part) or self.prepare(part):
                account.causes.append(untested(self._found.label, [self._found.id], part, reason, part))
                if part == "texture" and reason == _SAME_TEXTURE:
                    account.ruled_out.add(part)
            else:
                account.causes.append(cause := self._test(part, account))
                both_ways = cause.verdict == "refuted" and cause.on_members and cause.on_others
                if both_ways or (part == "texture" and cause.reason == UNLIKE_SLICE):
                    account.ruled_out.add(part)
        if self._exchange.region and self._exchange.region[0] == MEMBERS:
            account.region = self._exchange.region[1]
        account.explained = self._together(account)
        return account

    def prepare(self, part: PicturePart) -> str | None:
        """Find what is to be exchanged, or say why nothing can be."""
        if _couples(quads := self._quads.first(_FIRST_QUADS)) < _LEAST_COUPLES:
            return f"An exchange needs {2 * _LEAST_COUPLES} members, and as many other images of their class."
        sides = [list(dict.fromkeys(quads[:, side].ravel().tolist())) for side in (MEMBERS, OTHERS)]
        if part == "texture":
            self._exchange.texture = texture_difference(*([*map(self._sources.image, rows)] for rows in sides))
            return None if self._exchange.texture else _SAME_TEXTURE
        if part == "colour":
            return None if self._exchange.sides(quads, [part]) else "Too many of the images on both sides are grey."
        if error := self._sources.mask_error if part in MASKED else self._sources.patch_error:
            return error
        if part == "region":
            return self._locate(sides)
        drawn = self._masked_quads
        if _couples(drawn.first(_FIRST_QUADS)) < _LEAST_COUPLES or drawn.unusable > MOST_DROPPED * drawn.tried:
            return f"No subject was told from its background in {drawn.unusable} of {drawn.tried} images."
        return self._guards.lost_subject

    def quads(self, parts: Parts, count: int) -> np.ndarray:
        return (self._quads if MASKED.isdisjoint(parts) else self._masked_quads).first(count)

    def pairs(self, parts: Parts, held: Parts, count: int) -> Pairs:
        """In each pair, the control has the parts of the rest of the class, and the edit has the slice's."""
        quads = self.quads(parts, count)
        sides = self._exchange.sides(quads[:_FIRST_QUADS], parts)
        jobs = [(quad, own, place) for quad in quads for own in sides for place in (0, 1)]
        both = [[self._exchange.picture(*job, parts, taken, held) for taken in (OTHERS, MEMBERS)] for job in jobs]
        controls, edited = ([pair[side] for pair in both] for side in (0, 1))
        rows = np.array([quad[own, place] for quad, own, place in jobs], int)
        couples = np.array([quad[MEMBERS, 0] for quad, _, _ in jobs], int)
        labels = self._records.labels[rows].tolist()
        return Pairs(rows, controls, edited, couples, self._score(controls, labels), self._score(edited, labels))

    @cached_property
    def _masked_quads(self) -> Quads:
        return Quads(self._sources, self._members, self._sources.with_subjects)

    def _locate(self, sides: list[list[int]]) -> str | None:
        """Look for a region that the members have, and then for one that they lack."""
        sources = self._sources
        features = [[each.features for each in sources.patches(rows)] for rows in sides]
        for side, rows in enumerate(sides):
            if finder := find_region(features[side], features[1 - side]):
                self._exchange.region = side, finder
                masks = [(self._exchange.region_mask(row), sources.mask(row)) for row in rows]
                covered = [region[subject].mean() for region, subject in masks if region is not None and subject.any()]
                if not covered or np.median(covered) < _ALL_OF_THE_SUBJECT:
                    return None
        self._exchange.region = None
        return "No small thing was found that sets the members apart, other than the subject itself."

    def _test(self, part: PicturePart, account: Account) -> Cause:
        narrower = [each for each in account.causes if each.part in BROUGHT[part] and _may_matter(each)]
        held = [each.part for each in narrower if each.part]
        theirs = sum(each.share or 0 for each in narrower)
        made, cause = self._measure(part, held if theirs >= _NEARLY_ALL else [])
        if cause.verdict == "confirmed" and not cause.held and theirs > (cause.share or 0) / 2:
            # The narrower parts could be all of its effect. If it adds to them, its whole effect is reported.
            alone, added = self._measure(part, held, enough=self._adds)
            if not self._adds(added):
                made, cause = alone, added
        if cause.verdict == "confirmed" and (flaw := self._flaw(part, made)):
            cause = replace(cause, verdict="inconclusive", reason=flaw)
        if part == "region" and self._exchange.region:
            having = self._members[made.rows] == (self._exchange.region[0] == MEMBERS)
            places = shown.regions(self._sources, self._exchange.region_mask, made.rows[having], account.pictures)
            whose = "that the members have" if self._exchange.region[0] == MEMBERS else "that the members lack"
            cause = replace(cause, regions=places, detail=f"something small {whose}")
        return replace(cause, examples=shown.examples(made, self._records.names, account.pictures))

    def _adds(self, cause: Cause) -> bool:
        clear = cause.ci is not None and min(self._sign * end for end in cause.ci) > 0
        return clear and self._sign * (cause.effect or 0) >= self._margin / 2

    def _measure(
        self, part: PicturePart, held: list[PicturePart], enough: Callable[[Cause], bool] = lambda _: False
    ) -> tuple[Pairs, Cause]:
        """On a few quads; and on more, unless those show no effect or already measure it precisely."""
        for count in (_FIRST_QUADS, _MOST_QUADS):
            made = self.pairs([part], held, count)
            cause = self._cause(part, held, made)
            precise = cause.ci is not None and np.ptp(cause.ci) <= 2 * _PRECISE * abs(self._found.gap)
            futile = self._sign * (cause.effect or 0) <= 0
            if cause.verdict == "refuted" or futile or (cause.verdict == "confirmed" and precise) or enough(cause):
                break
        return made, cause

    def _cause(self, part: PicturePart, held: list[PicturePart], made: Pairs) -> Cause:
        estimate = made.estimate(self._records.independent)
        effect, interval = (estimate.value, estimate.interval(self._alpha)) if estimate else (None, None)
        verdict, reason = judge(effect, interval, self._sign, self._margin, len(made.rows), 0, [])
        inside = self._members[made.rows]
        on_members, on_others = (
            figure(made.changes[side], self._records.independent[made.donors[side]]) if side.any() else None
            for side in (inside, ~inside)
        )
        texture = self._exchange.texture
        return Cause(
            label=self._found.label,
            slice_ids=[self._found.id],
            attributes=[part],
            part=part,
            detail=texture.degradation.words if texture and part == "texture" else None,
            held=held,
            generator=GENERATOR,
            effect=effect,
            ci=interval,
            pairs=len(made.rows),
            verdict=verdict,
            reason=reason,
            margin=self._margin,
            on_members=on_members,
            on_others=on_others,
            **made.counts,
            **share_of(effect, interval, self._found.gap),
        )

    def _flaw(self, part: PicturePart, made: Pairs) -> str | None:
        """A region and a palette are the slice's own, in an image that is otherwise whole, and need no check."""
        return None if part in ("region", "colour") else self._guards.unlike_slice(made, self._members)

    def _together(self, account: Account) -> Figure | None:
        """All the confirmed parts are exchanged at once, so that what they share is counted once."""
        shares = [
            Figure(cause.share, cause.share_ci, cause.pairs)
            for cause in account.causes
            if cause.verdict == "confirmed" and cause.share is not None
        ]
        if len(shares) > 1 and max(each.value for each in shares) < 1:
            # The subject and the background are the whole picture, and bring all else.
            made = self.pairs(MASKED if set(account.confirmed) >= MASKED else account.confirmed, [], _MOST_QUADS)
            if estimate := made.estimate(self._records.independent):
                share = share_of(estimate.value, estimate.interval(self._alpha), self._found.gap)
                shares.append(Figure(share["share"], share["share_ci"], len(made.rows)))
        return max(shares, key=lambda each: each.value, default=None)


def _may_matter(cause: Cause) -> bool:
    """A part that falls just short of being confirmed could still be what makes a broader one pass."""
    doubtful = cause.verdict == "inconclusive" and cause.reason != UNLIKE_SLICE
    return cause.verdict == "confirmed" or (doubtful and (cause.share or 0) >= _WORTH_HOLDING)


def _couples(quads: np.ndarray) -> int:
    return len(set(quads[:, MEMBERS, 0]))
