"""The caption bank: the phrases that propose and name slices, with their vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from biaslens.core.console import log
from biaslens.core.errors import BiaslensError
from biaslens.core.vectors import chunks, product, single, unit
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import DEFAULT_ENCODER, NamedEncoder, open_encoder
from biaslens.embeddings.people import A_PERSON, PROMPTS, Trait
from biaslens.embeddings.vocabulary import Vocabulary, load_vocabulary
from biaslens.inputs.captions import Caption, read_captions

CAPTIONS_FILE = Path(__file__).parent / "data" / "captions.txt"
VECTORS_FILE = CAPTIONS_FILE.with_suffix(".npz")
_BETTER_THAN_A_PERSON = 0.01


@dataclass(frozen=True)
class Bank:
    captions: list[Caption]
    vectors: np.ndarray
    people: np.ndarray  # the vectors of people.PROMPTS
    encoder: str
    users: frozenset[Caption] = frozenset()  # the captions that the user added

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return load_vocabulary(self.captions, self.vectors, self.encoder)

    @cached_property
    def directions(self) -> np.ndarray:
        """The vectors less what all captions share, which says "this is a text" and nothing of an image."""
        return self.direction(self.vectors)

    def direction(self, vectors: np.ndarray) -> np.ndarray:
        return unit(vectors - self.vectors.mean(axis=0))

    def of_people(self, texts: Sequence[str]) -> np.ndarray:
        """The vectors of some of the descriptions in people.py."""
        return self.people[[PROMPTS.index(f"a photo of {text}") for text in texts]]

    def levels(self, trait: Trait, embeddings: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """For each picture, the position of the level whose words fit it best."""
        vectors = unit(np.array([self.of_people(texts).mean(axis=0) for texts in trait.levels.values()]))
        return product(embeddings, vectors.T, rows).argmax(axis=1)

    def shows_a_person(self, embeddings: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Whether each picture is mainly of a person: hardly any caption about something else fits it better."""
        others = self.vectors[[caption.category != "demographic" for caption in self.captions]]
        most = _BETTER_THAN_A_PERSON * len(others)
        rows = np.arange(len(embeddings)) if rows is None else rows
        shown = np.zeros(len(rows), bool)
        for part in chunks(len(rows)):
            vectors = single(embeddings[rows[part]])
            person = (vectors @ self.of_people(A_PERSON).T).max(axis=1, keepdims=True)
            may_be = (vectors @ others[::8].T > person).sum(axis=1) <= most  # a few captions rule out most pictures
            shown[part][may_be] = (vectors[may_be] @ others.T > person[may_be]).sum(axis=1) <= most
        return shown


def load_bank(encoder: NamedEncoder, extra: Sequence[Caption] = ()) -> Bank:
    """The built-in captions and the user's. With the default encoder, only the user's need the model."""
    captions = list({caption.text: caption for caption in [*read_captions(CAPTIONS_FILE), *extra]}.values())
    prompts = [caption.prompt for caption in captions] + PROMPTS
    known: dict[str, np.ndarray] = {}
    if encoder.name == DEFAULT_ENCODER:
        with np.load(VECTORS_FILE) as shipped:
            known = dict(zip(shipped["prompt"].tolist(), shipped["vector"], strict=True))
    if missing := [prompt for prompt in prompts if prompt not in known]:
        known |= zip(missing, encoder.embed_texts(missing), strict=True)
    vectors = unit(np.array([known[prompt] for prompt in prompts]))
    return Bank(captions, vectors[: len(captions)], vectors[len(captions) :], encoder.name, frozenset(extra))


def check_width(encoder: NamedEncoder, vectors: np.ndarray, embeddings: np.ndarray) -> None:
    if vectors.shape[-1] != embeddings.shape[1]:
        raise BiaslensError(
            f'The embeddings have {embeddings.shape[1]} dimensions, but "{encoder.name}" gives {vectors.shape[-1]}. '
            "Name the encoder that made them, or scan without --embeddings."
        )


def bank_for(
    encoder: NamedEncoder | str | None, embeddings: np.ndarray, extra: Sequence[Caption] = ()
) -> tuple[Bank | None, list[str]]:
    """The bank for ready embeddings; or None and a note, as they can be audited without their encoder at hand."""
    unknown = "The embeddings do not say which encoder made them. Name it with --encoder."
    try:
        if encoder is None:
            raise BiaslensError(unknown)
        model = CachedEncoder(open_encoder(encoder) if isinstance(encoder, str) else encoder)
        bank = load_bank(model, extra)
        check_width(model, bank.vectors, embeddings)
    except BiaslensError as error:
        if extra:
            raise
        if encoder is not None:
            log.warning("%s", error)  # it can hold a path, and notes are published
        why = unknown if encoder is None else "The encoder cannot be loaded, or did not make these embeddings."
        return None, [f"No captions name the slices, and no label is checked. {why}"]
    return bank, []
