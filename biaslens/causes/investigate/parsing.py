"""Turn words, a user's or a language model's, into attributes."""

import re

import numpy as np

from biaslens.core.errors import BiaslensError
from biaslens.core.investigation import Relation
from biaslens.core.results import MAX_CAPTION_LENGTH
from biaslens.edits.attributes import SETTING, Attribute
from biaslens.edits.detector import AttributeDetector
from biaslens.embeddings.encoders import Encoder
from biaslens.inputs.captions import Caption

_HARMS = (
    r"fail\w*|wors\w+|struggl\w+|unsure|less (?:sure|confident|accurate)|hurts?|confus\w+|drops?|lowers?|wrong|"
    r"poorly|badly|bad|mistakes|errors|misclassif\w+|biased against|(?:does not|doesn't) work|low confidence"
)
_HELPS = r"rel(?:y|ies)|needs?|depends?|better|best|more (?:sure|confident)|helps?|raises?|requires?|works|prefers?"
_FILLER = (
    r"(?:it|they|there)(?:['’]?(?:s|re))?|(?:the )?(?:model|classifier|photo|image|picture)s?|i think|maybe|perhaps|"
    r"only|is|are|does|do|gets?|makes?|performs?|when(?:ever)?|if|because(?: of)?|that|both|either|scores?|confidence"
)
_SMALL_WORDS = re.compile(r"\b(?:a|an|the|in|on|at|by|with|for|of|photo|image|picture|background|light|lighting)s?\b")
# Cosines between the directions of two texts.
_SAME_MEANING = 0.72
_SAME_AXIS = 0.5


class ClaimParser:
    def __init__(self, detector: AttributeDetector, encoder: Encoder) -> None:
        self._detector = detector
        self._attributes = detector.space
        self._encoder = encoder

    def claim(self, text: str, about: str) -> tuple[list[Attribute], Relation, int]:
        """The attributes of a sentence, how they combine, and the sign of their effect: 0 if it does not say.

        The name of the class that it is `about` is no attribute.
        """
        words = checked(text).casefold()
        sign = 0
        if re.search(rf"\b(?:{_HARMS})\b", words):
            sign = -1
        elif re.search(rf"\b(?:{_HELPS})\b", words):
            sign = 1
        subject = rf"(?:of )?(?:an? |the )?{re.escape(about.casefold())}s?"
        if words not in self._attributes:
            words = re.sub(rf"\b(?:{_HARMS}|{_HELPS}|{_FILLER}|{subject})\b", " ", words)
        # "Black and white" is one attribute.
        for known in (name for each in self._attributes for name in (each.name, each.prompt)):
            for pair in re.findall(r"\w+ and \w+", known):
                words = words.replace(pair, pair.replace(" and ", " & "))
        parts = [part.replace("&", "and") for part in re.split(r"\b(?:and|or)\b|,", words) if _bare(part)] or [text]
        attributes = list(dict.fromkeys(self.attribute(part) for part in parts))
        return attributes, "any" if re.search(r"\bor\b", words) else "all", sign

    def attribute(self, text: str) -> Attribute:
        """By its own words; else by the caption that means the same to the encoder; else a new one."""
        phrase = checked(text).strip(" .,;!?\"'")
        if phrase in self._attributes:
            return self._attributes.named(phrase)
        for attribute in self._attributes:
            if _bare(phrase) in map(_bare, (attribute.name, attribute.prompt, *attribute.names)):
                return attribute
        direction = self._detector.bank.direction(self._encoder.embed_texts([Caption(phrase).prompt])[0])
        cosines = self._detector.bank.directions @ direction
        captions = [self._detector.bank.captions[index] for index in np.flatnonzero(cosines >= _SAME_AXIS)]
        near = sorted(zip(cosines[cosines >= _SAME_AXIS].tolist(), captions, strict=True), key=lambda pair: -pair[0])
        for cosine, caption in near:
            if cosine >= _SAME_MEANING and caption.text in self._attributes:
                return self._attributes.named(caption.text)
        axis = near[0][1].axis if near else ""
        attribute = Attribute(name=phrase, axis=SETTING if axis == "backdrop" else axis or "other", prompt=phrase)
        self._detector.learn(attribute, direction)
        return attribute


def checked(text: str) -> str:
    text = " ".join(text.split())
    if not 0 < len(text) <= MAX_CAPTION_LENGTH:
        raise BiaslensError(
            f"A hypothesis or prompt has {len(text)} characters. Say it in 1 to {MAX_CAPTION_LENGTH}, "
            'such as "it fails at night".'
        )
    return text


def _bare(text: str) -> str:
    return " ".join(re.findall(r"\w+", _SMALL_WORDS.sub(" ", text.casefold().replace("grey", "gray"))))
