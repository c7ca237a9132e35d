"""Copy the benchmark's pools with embeddings from the default, fast path, for its scorer's --root."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder


def main(bench, out):
    encoder = CachedEncoder(open_encoder(DEFAULT_ENCODER))
    for file in sorted(bench.glob("*/embeddings.npz")):
        (pool := out / file.parent.name).mkdir(parents=True)
        for entry in set(file.parent.iterdir()) - {file}:
            (pool / entry.name).symlink_to(entry.resolve())
        exact = np.load(file)
        fast = encoder.embed_images([Image.open(pool / "images" / name).convert("RGB") for name in exact["file_name"]])
        np.savez(pool / file.name, file_name=exact["file_name"], embedding=fast, encoder=DEFAULT_ENCODER)
        cosines = np.sum(fast * exact["embedding"], axis=1)
        print(
            f"{pool.name}: cosine to float32, mean {cosines.mean():.3f}, least {cosines.min():.3f}, {len(fast)} images"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path, help="the benchmark's folder")
    parser.add_argument("out", type=Path, help="a new folder")
    main(**vars(parser.parse_args()))
