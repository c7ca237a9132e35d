"""The phrases that can name a slice: the caption bank, and for the default encoder several thousand more."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from biaslens.core.vectors import unit
from biaslens.embeddings.encoders import DEFAULT_ENCODER
from biaslens.inputs.captions import Caption, read_captions

FOLDER = Path(__file__).parent / "data" / "vocabulary"
VECTORS_FILE = FOLDER / "vectors.npz"


@dataclass(frozen=True)
class Vocabulary:
    captions: list[Caption]
    vectors: np.ndarray
    common: int  # how many, from the first, are the bank's


def shipped_captions() -> list[Caption]:
    return [caption for file in sorted(FOLDER.glob("*.txt")) for caption in read_captions(file)]


def load_vocabulary(captions: list[Caption], vectors: np.ndarray, encoder: str) -> Vocabulary:
    """The bank's captions and the further phrases, which another encoder lacks: it would take minutes to embed them."""
    if encoder != DEFAULT_ENCODER:
        return Vocabulary(captions, vectors, len(captions))
    further = shipped_captions()
    taken = {caption.text for caption in captions}
    new = [row for row, caption in enumerate(further) if caption.text not in taken]
    with np.load(VECTORS_FILE) as shipped:
        theirs = unit(shipped["vector"][new] * shipped["step"] + shipped["mean"])
    return Vocabulary([*captions, *(further[row] for row in new)], np.r_[vectors, theirs], len(captions))
