"""Refresh the default encoder's vectors for the caption bank and the vocabulary. Run it after editing either."""

import numpy as np

from biaslens.embeddings import bank, people, vocabulary
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.inputs.captions import read_captions


def write_bank() -> None:
    prompts = [caption.prompt for caption in read_captions(bank.CAPTIONS_FILE)] + people.PROMPTS
    vectors = CachedEncoder(open_encoder(DEFAULT_ENCODER, "fp32")).embed_texts(prompts)
    np.savez_compressed(bank.VECTORS_FILE, prompt=prompts, vector=vectors.astype(np.float16), encoder=DEFAULT_ENCODER)


def write_vocabulary() -> None:
    """At a byte a dimension, which halves the file."""
    prompts = [caption.prompt for caption in vocabulary.shipped_captions()]
    vectors = CachedEncoder(open_encoder(DEFAULT_ENCODER, "int8")).embed_texts(prompts)
    mean = vectors.mean(axis=0)
    step = np.abs(vectors - mean).max(axis=0) / 127
    packed = np.rint((vectors - mean) / step).astype(np.int8)
    np.savez_compressed(vocabulary.VECTORS_FILE, prompt=prompts, vector=packed, step=step, mean=mean)


if __name__ == "__main__":
    write_bank()
    write_vocabulary()
