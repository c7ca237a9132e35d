"""The caption bank: the phrases that propose and name slices, with their vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from biaslens.core.vectors import unit
from biaslens.embeddings.encoders import DEFAULT_ENCODER, Encoder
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
        return unit(self.vectors - self.vectors.mean(axis=0))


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
