"""The caption bank: the phrases that propose and name slices, with their vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from biaslens.core.errors import BiaslensError
from biaslens.core.vectors import unit
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import DEFAULT_ENCODER, Encoder, open_encoder
from biaslens.inputs.captions import Caption, read_captions

CAPTIONS_FILE = Path(__file__).parent / "data" / "captions.txt"
VECTORS_FILE = CAPTIONS_FILE.with_suffix(".npz")


@dataclass(frozen=True)
class Bank:
    captions: list[Caption]
    vectors: np.ndarray

    @cached_property
    def directions(self) -> np.ndarray:
        """The vectors less what all captions share, which says "this is a text" and nothing of an image."""
        return self.direction(self.vectors)

    def direction(self, vectors: np.ndarray) -> np.ndarray:
        return unit(vectors - self.vectors.mean(axis=0))


def load_bank(encoder: Encoder, extra: Sequence[Caption] = ()) -> Bank:
    """The built-in captions and the user's. With the default encoder, only the user's need the model."""
    captions = list({caption.text: caption for caption in [*read_captions(CAPTIONS_FILE), *extra]}.values())
    known: dict[str, np.ndarray] = {}
    if encoder.name == DEFAULT_ENCODER:
        with np.load(VECTORS_FILE) as shipped:
            known = dict(zip(shipped["prompt"].tolist(), shipped["vector"], strict=True))
    if missing := [caption.prompt for caption in captions if caption.prompt not in known]:
        known |= zip(missing, encoder.embed_texts(missing), strict=True)
    return Bank(captions, unit(np.array([known[caption.prompt] for caption in captions])))


def check_width(encoder: Encoder, vectors: np.ndarray, embeddings: np.ndarray) -> None:
    if vectors.shape[-1] != embeddings.shape[1]:
        raise BiaslensError(
            f'The embeddings have {embeddings.shape[1]} dimensions, but "{encoder.name}" gives {vectors.shape[-1]}. '
            "Name the encoder that made them, or scan without --embeddings."
        )


def bank_for(
    encoder: str | None, embeddings: np.ndarray, extra: Sequence[Caption] = ()
) -> tuple[Bank | None, list[str]]:
    """Ready embeddings can be audited even if their encoder is not at hand. A note then says why there is no bank."""
    try:
        if encoder is None:
            raise BiaslensError("The embeddings do not say which encoder made them. Name it with --encoder.")
        model = CachedEncoder(open_encoder(encoder))
        bank = load_bank(model, extra)
        check_width(model, bank.vectors, embeddings)
    except BiaslensError as error:
        if extra:
            raise
        return None, [f"No captions name the slices. {error}"]
    return bank, []
