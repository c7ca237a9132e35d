"""Which phrases are true of which images, by the encoder's own match between words and pictures.

A phrase that merely lines up with a slice's difference from its class need not be true of any picture. Here it holds
of an image only if it fits better than nearly all other phrases, and if adding it to a description of the image's
class improves the match. Both are comparisons, so neither needs calibrating for an encoder.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import strided, unit
from biaslens.embeddings.vocabulary import Vocabulary
from biaslens.inputs.captions import Caption

EmbedTexts = Callable[[Sequence[str]], np.ndarray]

_AMONG_THE_BEST = 0.03  # the share of the vocabulary that may fit an image better than a phrase that holds of it
_NEAR_THE_CLASS = 0.5  # of the way from the typical phrase's match to that of the class's description
_GAIN_WEIGHT = 2
# Among thousands of special phrases, one beats the plain one by chance: "in a treetop" for "in a forest".
_COMMON_LEAD = 0.7  # standard deviations of an image's matches
_CLASS_IMAGES = 200


@dataclass(frozen=True)
class Evidence:
    """Of which images a name holds, and how well it fits those of the slice."""

    caption: Caption
    holds: np.ndarray
    fails: np.ndarray  # on both counts; between the two, the encoder cannot say
    fit: float


class PhraseJudge:
    def __init__(self, records: Records, vocabulary: Vocabulary, embed: EmbedTexts, titles: Mapping[str, str]) -> None:
        self.vocabulary = vocabulary
        self._records = records
        self.embed = embed
        self._titles = titles
        self._descriptions: dict[int, tuple[str, np.ndarray]] = {}

    def description(self, label: int) -> tuple[str, np.ndarray]:
        """The best words for a class's images, and their vector. A label can be a code, or mean several things."""
        if label not in self._descriptions:
            records = self._records
            rows = strided(np.flatnonzero(records.classes == label), _CLASS_IMAGES)
            mean = records.embeddings[rows].astype(np.float32).mean(axis=0)
            word = self.class_word(records.class_labels[label])
            texts = [f"a photo of {word}"]
            subjects = np.flatnonzero(self.vocabulary.on_axes("subject"))
            if len(subjects):
                subject = self.vocabulary.captions[subjects[np.argmax(self.vocabulary.vectors[subjects] @ mean)]].text
                texts += [f"a photo of {subject}", f"a photo of {subject}, {word}"]
            vectors = unit(self.embed(texts))
            best = int(np.argmax(vectors @ mean))
            self._descriptions[label] = texts[best], vectors[best]
        return self._descriptions[label]

    def class_word(self, label: str) -> str:
        return re.sub(r"^\d+[._ -]+(?=\D)", "", self._titles.get(label, label)).replace("_", " ")

    def present(
        self, rows: np.ndarray, members: np.ndarray, allowed: np.ndarray, most: int, extra: Sequence[Caption] = ()
    ) -> list[Evidence]:
        """The allowed phrases that are likeliest to hold of the members and not of the other rows, and `extra`."""
        embeddings = self._records.embeddings[rows].astype(np.float32)
        match = embeddings @ self.vocabulary.vectors.T
        bar = np.quantile(match, 1 - _AMONG_THE_BEST, axis=1, keepdims=True)
        bar = np.maximum(bar, self._floor(rows, embeddings, match))
        chosen = _shortlist(match, match >= bar, members, allowed, most)
        captions = [*(self.vocabulary.captions[index] for index in chosen), *extra]
        alone = match[:, chosen]
        if extra:
            alone = np.c_[alone, embeddings @ unit(self.embed([each.prompt for each in extra])).T]
        gains = self._gains(rows, embeddings, captions)
        holds = (alone >= bar) & (gains > 0)
        fits = ((alone + _GAIN_WEIGHT * gains) / match.std(axis=1, keepdims=True))[members].mean(axis=0)
        fits[: len(chosen)] += _COMMON_LEAD * (chosen < self.vocabulary.common)
        return [
            Evidence(*each)
            for each in zip(captions, holds.T, ((alone < bar) & (gains <= 0)).T, fits.tolist(), strict=True)
        ]

    def absent(self, rows: np.ndarray, members: np.ndarray, allowed: np.ndarray, most: int) -> list[Evidence]:
        """Denials of the phrases that hold of most of the other rows."""
        deniable = np.array([_denial(caption.text) is not None for caption in self.vocabulary.captions])
        return [
            replace(each, caption=replace(each.caption, text=str(_denial(each.caption.text))), holds=each.fails)
            for each in self.present(rows, ~members, allowed & deniable, most)
            if each.holds[~members].mean() >= 0.5
        ]

    def _floor(self, rows: np.ndarray, embeddings: np.ndarray, match: np.ndarray) -> np.ndarray:
        """In a domain that the vocabulary lacks, even its best phrases fit far worse than the class's description."""
        typical = np.median(match, axis=1)
        described = np.sum(embeddings * [self.description(each)[1] for each in self._records.classes[rows]], axis=1)
        return (typical + _NEAR_THE_CLASS * (described - typical))[:, None]

    def _gains(self, rows: np.ndarray, embeddings: np.ndarray, captions: Sequence[Caption]) -> np.ndarray:
        """How much better each image matches its class's description once a phrase is added to it."""
        gains = np.zeros((len(rows), len(captions)), np.float32)
        classes = self._records.classes[rows]
        for label in np.unique(classes) if captions else []:
            text, vector = self.description(label)
            composed = unit(self.embed([f"{text}, {caption.text}" for caption in captions]))
            gains[classes == label] = embeddings[classes == label] @ (composed - vector).T
        return gains


def _shortlist(match: np.ndarray, holds: np.ndarray, side: np.ndarray, allowed: np.ndarray, most: int) -> np.ndarray:
    inside = holds[side].mean(axis=0)
    rows = np.flatnonzero(allowed & (inside >= 0.5) & (inside - holds[~side].mean(axis=0) >= 0.25))
    return rows[np.argsort(-match[side][:, rows].mean(axis=0), kind="stable")[:most]]


def _denial(phrase: str) -> str | None:
    """Of a thing or a place. The encoder reads actions too loosely to deny one."""
    if phrase.startswith("with "):
        return f"without {phrase.removeprefix('with ')}"
    return None if re.match(r"an? |\w+ing\b", phrase) else f"not {phrase}"
