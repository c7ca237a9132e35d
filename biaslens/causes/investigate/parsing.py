"""Turn words, a user's or a language model's, into attributes."""

import numpy as np

from biaslens.causes.investigate.sentences import Sentence, bare, read_sentence, split_prompt
from biaslens.core.errors import BiaslensError
from biaslens.core.investigation import Relation
from biaslens.core.results import MAX_CAPTION_LENGTH
from biaslens.edits.attributes import SETTING, Attribute, can_be_added
from biaslens.edits.detector import AttributeDetector
from biaslens.embeddings.encoders import NamedEncoder
from biaslens.inputs.captions import Caption

# Cosines between the directions of two texts.
_SAME_MEANING = 0.72
_SAME_AXIS = 0.5


class ClaimParser:
    def __init__(self, detector: AttributeDetector, encoder: NamedEncoder) -> None:
        self._detector = detector
        self._attributes = detector.space
        self._encoder = encoder

    def hypothesis(self, text: str, about: str) -> tuple[list[Attribute], Sentence]:
        """The attributes of a sentence, and what it says of them. The class that it is `about` is no attribute."""
        sentence = self._whole(text) or read_sentence(checked(text), about, self._names())
        return self._named_in(sentence, text), sentence

    def claim(self, text: str, about: str) -> tuple[list[Attribute], Relation, int]:
        """The attributes of a prompt or a hypothesis, how they combine, and the sign of their effect, or 0."""
        sentence = self._whole(text) or split_prompt(checked(text), about, self._names())
        sentence = sentence or self.hypothesis(text, about)[1]
        return self._named_in(sentence, text), sentence.relation, sentence.sign

    def _whole(self, text: str) -> Sentence | None:
        name = checked(text).casefold()
        return Sentence([name], "all", 0) if name in self._attributes and can_be_added(name) else None

    def _names(self) -> list[str]:
        """A slice that is called "without grass" must not hide that negation."""
        attributes = [each for each in self._attributes if each in self._attributes.declared or can_be_added(each.name)]
        return [name for each in attributes for name in (each.name, each.prompt)]

    def _named_in(self, sentence: Sentence, text: str) -> list[Attribute]:
        return list(dict.fromkeys(map(self.attribute, sentence.phrases or [text])))

    def attribute(self, text: str) -> Attribute:
        """By its own words; else by the caption that means the same to the encoder; else a new one."""
        phrase = checked(text).strip(" .,;!?\"'")
        if phrase in self._attributes:
            return self._attributes.named(phrase)
        for attribute in self._attributes:
            if bare(phrase) in map(bare, (attribute.name, attribute.prompt, *attribute.names)):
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
