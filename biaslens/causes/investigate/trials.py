"""Try a claim: images that should score high beside images that should score low, differing in one thing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from biaslens.causes.attributes.addition import leaving_one_out
from biaslens.causes.attributes.maker import PairMaker
from biaslens.causes.engine.pairs import ScoredPairs, mean_change_figure
from biaslens.core.investigation import Claim, Relation, Shot, Trial, level_of
from biaslens.core.stats import rate_interval
from biaslens.core.types import Figure
from biaslens.edits.attributes import SETTING, Attribute
from biaslens.edits.generator import Edit, Edits
from biaslens.pipeline.thumbnails import keep

EXEMPLARS = 15
PREDICTS_WELL = 0.9

_PAIRS = 10
_LEAST_PAIRS = 4
_LEAST_EXAMPLES = 4
_CLEARLY_WITHOUT = 0.75  # the share of the images without an attribute that are trusted to lack it
_SHOT_SIDE = 96


def predictiveness(high: np.ndarray, low: np.ndarray) -> Figure:
    """The share of the images on the predicted side of their own median. A tie counts a half."""
    middle = np.median(np.r_[high, low])
    hits = (np.sign(np.r_[high - middle, middle - low]) + 1) / 2
    return Figure(float(hits.mean()), rate_interval(hits, np.arange(len(hits))), len(hits))


def sign_of(claim: Claim) -> int:
    return 1 if claim.direction == "high" else -1


def claim_of(edits: Sequence[Edit], sign: int, source: Any, relation: Relation = "all") -> Claim:
    return Claim(
        attributes=[edit.attribute.name for edit in edits],
        relation=relation if len(edits) > 1 else "all",
        direction="high" if sign > 0 else "low",
        strengths=[edit.strength for edit in edits],
        source=source,
    )


@dataclass(frozen=True)
class Contrast:
    """Pairs in which one attribute is added, each with the edits of its control and of its other side."""

    made: list[tuple[ScoredPairs, Edits, Edits]]

    def joined(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(pairs, name) for pairs, _, _ in self.made])

    def predictiveness(self, sign: int) -> Figure | None:
        sides = self.joined("after"), self.joined("before")
        return predictiveness(*sides[::sign]) if len(sides[0]) >= _LEAST_PAIRS else None


class TrialRunner:
    """Tries claims about one class. Rounds use the search set, and verdicts the held-out images."""

    def __init__(self, label: str, maker: PairMaker) -> None:
        self.label = label
        self.maker = maker
        self._records = records = maker.sources.records
        self.own = records.labels == label
        self.pictures: dict[str, bytes] = {}
        rows = maker.sources.draw(self.own, len(self.own))
        self.ranked = rows[np.argsort(-records.confidence[rows], kind="stable")]
        self.top_score = float(records.confidence[self.ranked[:EXEMPLARS]].mean())
        self.strengths = cache(self._strengths)

    def _strengths(self, attribute: Attribute) -> list[float]:
        """A mild, a typical and a strong strength: those of the pool's real examples, where it has some."""
        has = self.maker.detector.has(attribute)
        members = has if has.sum() >= _LEAST_EXAMPLES and attribute.measure else None
        return self.maker.strengths(attribute, self.label, members)

    def claim(self, attributes: Sequence[Attribute], sign: int, source: Any, relation: Relation = "all") -> Claim:
        """A claim about strong edits of the attributes. With a sign of 0, it gets the sign that a few edits show."""
        claim = claim_of([Edit(each, self.strengths(each)[2]) for each in attributes], sign, source, relation)
        if not sign and not self.why_untestable(claim) and self.contrast(claim).joined("changes").sum() > 0:
            return replace(claim, direction="high")
        return claim

    def edits(self, claim: Claim) -> Edits:
        space = self.maker.detector.space
        return tuple(Edit(space.named(n), s) for n, s in zip(claim.attributes, claim.strengths, strict=True))

    def why_untestable(self, claim: Claim) -> str | None:
        attributes = [edit.attribute for edit in self.edits(claim)]
        if claim.relation == "all" and sum(each.axis == SETTING for each in attributes) > 1:
            return "An image cannot have two settings at once."
        return next(filter(None, (self.maker.why_untestable(each, self.label) for each in attributes)), None)

    def rows(
        self, edits: Edits, count: int, *, avoid: Sequence[Attribute] = (), fresh: bool = False, plain: bool = False
    ) -> np.ndarray:
        """Images to add the edits to, without them or `avoid`; those that most clearly lack them first.

        With `plain`, ordinary photos come before those with unusual light, colour or quality.
        """
        detector = self.maker.detector
        attributes = [edit.attribute for edit in edits]
        eligible = self.maker.lacking(attributes, self.label) & (self.maker.sources.held_out == fresh)
        ambiguity = self._is_unusual * int(plain)
        for attribute in [*attributes, *avoid]:
            has = detector.has(attribute)
            score = detector.score(attribute)
            eligible &= ~has | (attribute in attributes)
            ambiguity = ambiguity + (has.all() or score > np.quantile(score[~has], _CLEARLY_WITHOUT))
        drawn = [self.maker.sources.draw(eligible & (ambiguity == each), count) for each in range(ambiguity.max() + 1)]
        return np.concatenate(drawn)[:count]

    @cached_property
    def _is_unusual(self) -> np.ndarray:
        detector = self.maker.detector
        return np.any([detector.has(each) for each in detector.space if each.measure], axis=0)

    def contrast(self, claim: Claim, *, fresh: bool = False) -> Contrast:
        """A claim's pairs. If it needs all attributes, each control lacks one. If any is enough, each edit adds one."""
        edits = self.edits(claim)
        if claim.relation == "all" and len(edits) > 1:
            designs = [(control, edits) for control in leaving_one_out(edits)]
        else:
            designs = [((edit.at(0),), (edit,)) for edit in edits]
        rows = self.rows(edits, _PAIRS, fresh=fresh, plain=True)
        return Contrast(
            [
                (self.maker.pairs(rows[turn :: len(designs)], changed, control), control, changed)
                for turn, (control, changed) in enumerate(designs)
            ]
        )

    def trial(self, claim: Claim) -> Trial:
        fields: dict[str, Any] = vars(claim.claim)
        if reason := self.why_untestable(claim):
            return Trial(**fields, predictiveness=None, effect=None, analysis=reason)
        contrast = self.contrast(claim)
        if (predicts := contrast.predictiveness(sign_of(claim))) is None:
            return Trial(**fields, predictiveness=None, effect=None, analysis="Too few images can take this edit.")
        wrong = round((1 - predicts.value) * predicts.count)
        return Trial(
            **fields,
            predictiveness=predicts,
            effect=mean_change_figure(contrast.joined("changes"), self._records.units[contrast.joined("rows")]),
            analysis=f"{wrong} of {predicts.count} images contradict it." if wrong else "No image contradicts it.",
            shots=self._shots(contrast, sign_of(claim)),
        )

    def _shots(self, contrast: Contrast, sign: int) -> list[Shot]:
        shots = []
        for pairs, control, changed in contrast.made:
            real = self.maker.editors.keep_subject(changed)
            sides = (control, pairs.controls, pairs.before, -sign), (changed, pairs.edited, pairs.after, sign)
            for edits, images, scores, expected in sides:
                prompt = ", ".join(("" if edit.strength else "not ") + edit.attribute.prompt for edit in edits)
                shots += [
                    Shot(
                        file=str(self._records.names[row]) if real else None,
                        picture=keep(self.pictures, image, _SHOT_SIDE),
                        prompt=prompt,
                        expected="high" if expected > 0 else "low",
                        score=float(score),
                        level=level_of(score, self.top_score),
                    )
                    for row, image, score in zip(pairs.rows, images, scores, strict=True)
                ]
        return shots
