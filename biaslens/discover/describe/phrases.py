"""Phrases for what a slice's pictures show or lack: proposed from some pictures, and counted on others."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.special import expit

from biaslens.core.vectors import unit
from biaslens.discover.describe.caption_phrases import A_GROUP, A_PERSON, caption_phrases
from biaslens.embeddings.people import reads_against
from biaslens.inputs.captions import Caption, is_place
from biaslens.seeing.detector import CLEARLY, LEAST_SCORE, PRESENT, SAME_MEANING, Detector
from biaslens.seeing.judge import Judge

FREE_WORDS = "free words"  # the axis of a phrase that a model wrote

_SCORED = 48  # images of each side, by the vectors
_SCORED_ON_DEMAND = 20
_CAPTIONED = 4
_CHECKED = 12
_FEWEST_CHECKED = 6  # before any image is spared for a caption
_SHOWN, _LACKED, _FROM_CAPTIONS = 6, 2, 3  # phrases that are checked
# Among thousands of special phrases, one beats the plain one by chance: "in a treetop" for "in a forest".
_COMMON_LEAD = 0.7
_SAID = 5.0  # the merit of a phrase that the judge came up with itself
_LEAST_CONTRAST = 0.5  # between the two sides' scores
_THE_CLASS_AGAIN = 0.6
# Never names: gender, age and skin are worded by the groups of people, and a subject is the class's to say.
_NOT_NAMES = ("identity", "subject")
# Nor does a face show a trade, as in "with an office worker".
_NOT_OF_PEOPLE = ("animals", "state", "material", "company", FREE_WORDS)


@dataclass(frozen=True)
class Evidence:
    """The chance that a phrase holds, for some members and some of the rest."""

    caption: Caption
    inside: np.ndarray
    outside: np.ndarray
    merit: float  # the mean score of the side that shows it


class Phrases:
    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._vocabulary = detector.bank.vocabulary
        self._texts = [caption.text for caption in self._vocabulary.captions]
        self._directions = unit(detector.vocabulary)
        # The encoder reads actions and states so loosely that the special ones need the judge.
        self._loose = np.array([each.axis in ("pose", "state") for each in self._vocabulary.captions])
        self._loose[: self._vocabulary.common] = False
        # Only a user's captions lack an axis, and no synonym may stand in for those.
        self._has_axis = np.array([bool(each.axis) for each in self._vocabulary.captions])
        self._deniable = np.array([denial(each) is not None for each in self._vocabulary.captions])

    def evidence(
        self,
        members: np.ndarray,
        rest: np.ndarray,
        judge: Judge | None,
        *,
        of_people: bool,
        taken: Collection[str],
        extra: Sequence[Caption],
    ) -> list[Evidence]:
        """`members` and `rest` are rows in a random order. The judge counts if there is one, and else the vectors."""
        detector = self._detector
        labels = np.unique(detector.records.classes[members[:_SCORED]]).tolist()
        on_demand = judge is not None and not detector.regions()
        sides = [side[: _SCORED_ON_DEMAND if on_demand else _SCORED] for side in (members, rest)]
        rows = np.concatenate(sides)
        inside = np.arange(len(rows)) < len(sides[0])
        windows = detector.windows_on_demand(rows, judge)
        scores = detector.scores(detector.vocabulary, rows, windows)
        ours, theirs = scores[inside].mean(axis=0), scores[~inside].mean(axis=0)
        contrast = ours - theirs
        if len(labels) == 1:  # or the clearest examples of a class would be named by its synonyms
            scores = detector.scores(detector.past_class(detector.vocabulary, labels[0]), rows, windows)
            contrast = scores[inside].mean(axis=0) - scores[~inside].mean(axis=0)
        allowed = self._allowed(self._vocabulary.captions, self._directions, labels, of_people)
        free = np.array([text not in taken for text in self._texts]) & ~(self._loose & (judge is None))
        shown = self._shortlist(ours, contrast, allowed & free, _SHOWN)
        lacked = self._shortlist(theirs, -contrast, allowed & self._deniable, _LACKED)
        proposed = {self._vocabulary.captions[at]: True for at in shown} | dict.fromkeys(extra, True)
        proposed |= {self._vocabulary.captions[at]: False for at in lacked}
        said: dict[Caption, bool] = {}
        if judge:
            spared = [side[max(min(len(side) - _CAPTIONED, _CHECKED), _FEWEST_CHECKED) :] for side in (members, rest)]
            said = self._from_captions([side[:_CAPTIONED] for side in spared], labels, of_people, judge)
            sides = [side[: len(side) - len(own)] for side, own in zip((members, rest), spared, strict=True)]
            rows, inside = np.concatenate(sides), np.arange(sum(map(len, sides))) < len(sides[0])
        if not (proposed := said | proposed):
            return []
        captions = list(proposed)
        scores = detector.scores(self._directions_of(captions), rows, detector.windows_on_demand(rows, judge))
        log_odds = scores - detector.cut_off(scores)
        if judge:
            verdicts = judge.answers(rows, [each.text for each in captions])
            log_odds = np.column_stack(
                [
                    _agreed(caption, verdicts[:, at], None if caption in said else scores[:, at], inside, is_shown)
                    for at, (caption, is_shown) in enumerate(proposed.items())
                ]
            )
        else:  # a member lacks only what it clearly does not show
            lacks = inside[:, None] & ~np.array(list(proposed.values()))
            log_odds[lacks] = scores[lacks] - LEAST_SCORE
        found = []
        for at, (caption, is_shown) in enumerate(proposed.items()):
            name = caption if is_shown else replace(caption, text=str(denial(caption)))
            chances = expit(log_odds[:, at] if is_shown else -log_odds[:, at])
            merit = _SAID if caption in said else scores[inside == is_shown, at].mean()
            found.append(Evidence(name, chances[inside], chances[~inside], float(merit)))
        return found

    def _allowed(
        self, captions: list[Caption], directions: np.ndarray, labels: list[int], of_people: bool
    ) -> np.ndarray:
        """No phrase may say the class again, contradict a person's label, or read more into a face than it shows."""
        detector = self._detector
        barred = {*_NOT_NAMES, *(_NOT_OF_PEOPLE if of_people else ())}
        allowed = np.array([each.axis not in barred for each in captions])
        for label in labels:
            word = detector.word(detector.records.class_labels[label])
            allowed &= ~np.array(reads_against(word, [each.text for each in captions]))
            allowed &= directions @ unit(detector.class_direction(label)) < _THE_CLASS_AGAIN
        return allowed

    def _shortlist(self, level: np.ndarray, contrast: np.ndarray, allowed: np.ndarray, most: int) -> list[int]:
        """The phrases that fit one side best, and better than the other, without synonyms."""
        level = level - _COMMON_LEAD * (np.arange(len(level)) >= self._vocabulary.common)
        merit = np.where(allowed & (level >= LEAST_SCORE) & (contrast >= _LEAST_CONTRAST), level + contrast, -np.inf)
        chosen: list[int] = []
        while len(chosen) < most and merit.max() > -np.inf:
            chosen.append(int(merit.argmax()))
            merit[(self._directions @ self._directions[chosen[-1]] >= SAME_MEANING) & self._has_axis] = -np.inf
            merit[chosen[-1]] = -np.inf
        return chosen

    def _from_captions(
        self, sides: list[np.ndarray], labels: list[int], of_people: bool, judge: Judge
    ) -> dict[Caption, bool]:
        """The phrases that the captions of one side repeat most, and whether that side is the members."""
        ours, theirs = (Counter(p for each in judge.captions(side) for p in caption_phrases(each)) for side in sides)
        leads = {text: ours[text] - theirs[text] for text in [*ours, *theirs] if abs(ours[text] - theirs[text]) > 1}
        captions = [self._caption(text) for text in sorted(leads, key=lambda text: (-abs(leads[text]), -leads[text]))]
        if not captions:
            return {}
        kept = list(compress(captions, self._allowed(captions, unit(self._directions_of(captions)), labels, of_people)))
        kept = [caption for caption in kept if leads[caption.text] > 0 or denial(caption)]
        return {caption: leads[caption.text] > 0 for caption in kept[:_FROM_CAPTIONS]}

    def _caption(self, text: str) -> Caption:
        """The vocabulary's, which knows its category, if it has the text."""
        if text in self._texts:
            return self._vocabulary.captions[self._texts.index(text)]
        return Caption(text, axis="" if text in (A_PERSON, A_GROUP) else FREE_WORDS)

    def _directions_of(self, captions: Sequence[Caption]) -> np.ndarray:
        detector = self._detector
        return np.array(
            [
                detector.vocabulary[self._texts.index(each.text)]
                if each.text in self._texts
                else detector.directions([each.prompt])[0]
                for each in captions
            ]
        )


def _agreed(
    caption: Caption, verdicts: np.ndarray, scores: np.ndarray | None, inside: np.ndarray, is_shown: bool
) -> np.ndarray:
    """The log odds that each image shows a phrase, where doubt counts against the name.

    The judge says yes to much that it does not know, above all to objects. So the encoder's `scores` must agree,
    unless the judge came up with the phrase itself; and where both sides get a yes, the line is drawn between them.
    """
    both = verdicts if scores is None else verdicts + scores - LEAST_SCORE
    line = max((both[inside].mean() + both[~inside].mean()) / 2, 0)
    needed = CLEARLY * caption.text.startswith("with ") * (inside == is_shown)
    log_odds = np.minimum(verdicts - needed, both - line)
    if is_shown or scores is None:
        return log_odds
    return np.where(inside, np.maximum(log_odds, scores - PRESENT), log_odds)


def denial(caption: Caption) -> str | None:
    """Of a thing, a place or a kind of photo. Neither model reads actions well enough to deny one."""
    text = caption.text
    if text.startswith("with "):
        return f"without {text.removeprefix('with ')}"
    return f"not {text}" if caption.axis == "setting" or is_place(text) or re.fullmatch("an? .*photo", text) else None
