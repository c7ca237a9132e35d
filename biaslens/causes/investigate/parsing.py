"""Turn words, a user's or a language model's, into attributes."""

from collections.abc import Iterable

import numpy as np

from biaslens.causes.investigate.sentences import Sentence, bare, read_sentence, split_prompt
from biaslens.core.errors import BiaslensError
from biaslens.core.results import MAX_CAPTION_LENGTH
from biaslens.edits.attributes import Attribute, axis_of, can_be_added
from biaslens.edits.detector import AttributeDetector
from biaslens.inputs.captions import Caption

# Cosines between the directions of two texts.
_SAME_MEANING = 0.72
_SAME_AXIS = 0.5


class ClaimParser:
    def __init__(self, detector: AttributeDetector) -> None:
        self._detector = detector
        self._attributes = detector.space

    def hypothesis(self, text: str, about: str) -> tuple[list[Attribute], Sentence]:
        """The attributes of a sentence, and what it says of them. The class that it is `about` is no attribute."""
        if self._is_a_name(name := checked(text).casefold()):
            sentence = Sentence([name], "all", 0)
        else:
            sentence = read_sentence(checked(text), about, self._names())
        return self.attributes(sentence.phrases or [text]), sentence

    def prompt(self, text: str, about: str) -> list[Attribute]:
        """The attributes of a prompt, which may also be put as a hypothesis."""
        phrases = split_prompt(checked(text), about, self._names())
        if phrases is None or self._is_a_name(checked(text).casefold()):
            return self.hypothesis(text, about)[0]
        return self.attributes(phrases or [text])

    def attributes(self, phrases: Iterable[str]) -> list[Attribute]:
        return list(dict.fromkeys(map(self.attribute, phrases)))

    def _is_a_name(self, text: str) -> bool:
        return text in self._attributes and can_be_added(text)

    def _names(self) -> list[str]:
        """The names that must be read whole. Not "without grass", whose negation would then be missed."""
        attributes = [each for each in self._attributes if each in self._attributes.declared or can_be_added(each.name)]
        return [name for each in attributes for name in (each.name, each.prompt)]

    def attribute(self, text: str) -> Attribute:
        """The attribute with these words; else one that means the same to the encoder; else a new one."""
        phrase = checked(text).strip(" .,;!?\"'")
        if phrase in self._attributes:
            return self._attributes.named(phrase)
        for attribute in self._attributes:
            if bare(phrase) in map(bare, (attribute.name, attribute.prompt, *attribute.names)):
                return attribute
        bank = self._detector.bank
        direction = bank.direction(self._detector.encoder.embed_texts([Caption(phrase).prompt])[0])
        cosines = bank.directions @ direction
        for at in np.argsort(-cosines, kind="stable"):
            if cosines[at] >= _SAME_MEANING and bank.captions[at].text in self._attributes:
                return self._attributes.named(bank.captions[at].text)
        axis = axis_of(bank.captions[cosines.argmax()]) if cosines.max() >= _SAME_AXIS else "other"
        attribute = Attribute(name=phrase, axis=axis, prompt=phrase)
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
