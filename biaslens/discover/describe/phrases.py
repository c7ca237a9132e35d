"""Propose phrases for what a slice's pictures show or lack, from the vocabulary and from the judge's captions."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress

import numpy as np

from biaslens.core.vectors import unit
from biaslens.discover.describe.caption_phrases import A_GROUP, A_PERSON, caption_phrases
from biaslens.embeddings.people import reads_against
from biaslens.inputs.captions import Caption, is_place
from biaslens.seeing.detector import LEAST_SCORE, SAME_MEANING, Detector
from biaslens.seeing.judge import Judge

FREE_WORDS = "free words"  # the axis of a phrase that a model wrote

_SHOWN, _LACKED, _FROM_CAPTIONS = 6, 2, 3  # phrases that are checked
# Among thousands of special phrases, one beats the plain one by chance: "in a treetop" for "in a forest".
_COMMON_LEAD = 0.7
_SAID = 5.0  # the fit of a phrase that the judge came up with itself
_LEAST_CONTRAST = 0.5  # between the two sides' scores
_THE_CLASS_AGAIN = 0.6
# Never names: gender, age and skin are left to the groups of people, and the subject to the class.
_NOT_NAMES = ("identity", "subject")
# Nor does a face show a trade, as in "with an office worker".
_NOT_OF_PEOPLE = ("animals", "state", "material", "company", FREE_WORDS)


@dataclass(frozen=True)
class Sides:
    """Rows of members, and of the rest of their classes."""

    members: np.ndarray
    rest: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return np.r_[self.members, self.rest]

    @property
    def inside(self) -> np.ndarray:
        return np.arange(len(self.rows)) < len(self.members)

    def first(self, count: int) -> "Sides":
        return Sides(self.members[:count], self.rest[:count])


@dataclass(frozen=True, eq=False)
class Proposal:
    """A phrase that may name a slice, before it is counted."""

    caption: Caption  # what is looked for
    direction: np.ndarray
    is_shown: bool  # by the members. Otherwise they lack it
    is_said: bool  # by the judge, in its captions
    fit: float  # the mean score of the side that shows it, and less for a special phrase

    @property
    def name(self) -> Caption:
        return self.caption if self.is_shown else replace(self.caption, text=str(denial(self.caption)))


class Phrases:
    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._vocabulary = detector.bank.vocabulary
        self._texts = [caption.text for caption in self._vocabulary.captions]
        self._axes = np.array([each.axis for each in self._vocabulary.captions])
        self._is_special = np.arange(len(self._texts)) >= self._vocabulary.common
        # Both models take any dirt track for "rolling in dust", and any motorcycle for "doing a wheelie".
        self._is_readable = ~(self._is_special & np.isin(self._axes, ("pose", "state")))
        self._is_users = np.array([each in detector.bank.users for each in self._vocabulary.captions])
        self._deniable = np.array([denial(each) is not None for each in self._vocabulary.captions])
        self._fits_class = cache(lambda label: self._fitting(self._texts, detector.phrases, label))

    def proposals(
        self,
        scored: Sides,
        captioned: Sides,
        judge: Judge | None,
        *,
        of_people: bool,
        taken: Collection[str],
        extra: Sequence[Caption],
    ) -> list[Proposal]:
        """The phrases to check: by the encoder's view of `scored`, the judge's captions of `captioned`, and `extra`."""
        detector = self._detector
        labels = np.unique(detector.records.classes[scored.members]).tolist()
        barred = [*_NOT_NAMES, *(_NOT_OF_PEOPLE if of_people else ())]
        rows, inside = scored.rows, scored.inside
        windows = detector.windows_on_demand(rows, judge)
        plain = past = detector.scores(detector.vocabulary, rows, windows)
        if len(labels) == 1:  # or the clearest examples of a class would be named by its synonyms
            past = detector.scores(detector.past_class(detector.vocabulary, labels[0]), rows, windows)
        contrast = past[inside].mean(axis=0) - past[~inside].mean(axis=0)
        ours, theirs = (plain[side].mean(axis=0) - _COMMON_LEAD * self._is_special for side in (inside, ~inside))
        allowed = self._is_readable & ~np.isin(self._axes, barred) & np.all([*map(self._fits_class, labels)], axis=0)
        shown = self._shortlist(ours, contrast, allowed & ~np.isin(self._texts, list(taken)), _SHOWN)
        lacked = self._shortlist(theirs, -contrast, allowed & self._deniable, _LACKED)
        if extra:
            fitting = detector.scores(self._directions(extra), rows, windows)[inside].mean(axis=0)
            shown |= zip(extra, fitting.tolist(), strict=True)
        said = self._from_captions(captioned, labels, barred, judge) if judge else {}
        proposed = said | dict.fromkeys(shown, True) | dict.fromkeys(lacked, False)
        fits = shown | lacked | dict.fromkeys(said, _SAID)
        return [
            Proposal(caption, direction, is_shown, caption in said, fits[caption])
            for (caption, is_shown), direction in zip(proposed.items(), self._directions(list(proposed)), strict=True)
        ]

    def _fitting(self, texts: list[str], directions: np.ndarray, label: int) -> np.ndarray:
        """Whether each may name a class's slice: it neither repeats the class, nor contradicts a person's label."""
        detector = self._detector
        against = reads_against(detector.word(detector.records.class_labels[label]), texts)
        return ~np.array(against) & (directions @ unit(detector.class_direction(label)) < _THE_CLASS_AGAIN)

    def _shortlist(self, fit: np.ndarray, contrast: np.ndarray, allowed: np.ndarray, most: int) -> dict[Caption, float]:
        """The phrases that fit one side best, and better than the other, without synonyms."""
        merit = np.where(allowed & (fit >= LEAST_SCORE) & (contrast >= _LEAST_CONTRAST), fit + contrast, -np.inf)
        phrases = self._detector.phrases
        chosen: dict[Caption, float] = {}
        while len(chosen) < most and merit[best := int(merit.argmax())] > -np.inf:
            chosen[self._vocabulary.captions[best]] = float(fit[best])
            merit[(phrases @ phrases[best] >= SAME_MEANING) & ~self._is_users] = -np.inf
            merit[best] = -np.inf
        return chosen

    def _from_captions(self, sides: Sides, labels: list[int], barred: list[str], judge: Judge) -> dict[Caption, bool]:
        """The phrases that the captions of one side repeat most, and whether that side is the members."""
        ours, theirs = (
            Counter(phrase for each in judge.captions(side) for phrase in caption_phrases(each))
            for side in (sides.members, sides.rest)
        )
        leads = {text: ours[text] - theirs[text] for text in [*ours, *theirs] if abs(ours[text] - theirs[text]) > 1}
        texts = sorted(leads, key=lambda text: (-abs(leads[text]), -leads[text]))
        if not (captions := list(map(self._caption, texts))):
            return {}
        directions = unit(self._directions(captions))
        fitting = compress(captions, np.all([self._fitting(texts, directions, label) for label in labels], axis=0))
        kept = [each for each in fitting if each.axis not in barred and (leads[each.text] > 0 or denial(each))]
        return {caption: leads[caption.text] > 0 for caption in kept[:_FROM_CAPTIONS]}

    def _caption(self, text: str) -> Caption:
        """The text as a caption: the vocabulary's own if it has one, as that knows its category."""
        if text in self._texts:
            return self._vocabulary.captions[self._texts.index(text)]
        return Caption(text, axis="" if text in (A_PERSON, A_GROUP) else FREE_WORDS)

    def _directions(self, captions: Sequence[Caption]) -> np.ndarray:
        detector = self._detector
        return np.array(
            [
                detector.vocabulary[self._texts.index(each.text)]
                if each.text in self._texts
                else detector.directions([each.prompt])[0]
                for each in captions
            ]
        )


def denial(caption: Caption) -> str | None:
    """The negation of an object, a place or a kind of photo. None for an action, which neither model can deny."""
    text = caption.text
    if text.startswith("with "):
        return f"without {text.removeprefix('with ')}"
    return f"not {text}" if caption.axis == "setting" or is_place(text) or re.fullmatch("an? .*photo", text) else None
