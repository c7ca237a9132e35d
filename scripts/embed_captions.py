"""Refresh the default encoder's vectors for the caption bank. Run it after editing captions.txt."""

import numpy as np

from biaslens.embeddings.bank import CAPTIONS_FILE, VECTORS_FILE
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.inputs.captions import read_captions

if __name__ == "__main__":
    prompts = [caption.prompt for caption in read_captions(CAPTIONS_FILE)]
    vectors = CachedEncoder(open_encoder(DEFAULT_ENCODER, "fp32")).embed_texts(prompts)
    np.savez_compressed(VECTORS_FILE, prompt=prompts, vector=vectors.astype(np.float16), encoder=DEFAULT_ENCODER)
    print(f"Wrote {len(prompts)} vectors to {VECTORS_FILE}")
