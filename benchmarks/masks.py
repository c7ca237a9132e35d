"""The automatic subject masks against a pool's true ones."""

import argparse
from pathlib import Path

import numpy as np

from biaslens.edits.patch_encoder import BATCH, PatchEncoder
from biaslens.edits.quality import summary
from biaslens.edits.segmenter import Segmenter
from biaslens.inputs.images.decoding import load_image
from biaslens.inputs.images.masks import MaskFolder


def overlaps(pool, count):
    """For `count` random images: the intersection over union, and the share of the mask that is background."""
    files = np.random.default_rng(0).permutation(sorted((pool / "images").glob("*/*")))[:count]
    names = [file.relative_to(pool / "images").as_posix() for file in files]
    images = [load_image(file)[0] for file in files]
    truth = MaskFolder(pool / "masks", names)
    encoder = PatchEncoder()
    patches = [each for start in range(0, count, BATCH) for each in encoder(images[start : start + BATCH])]
    masks = (each.subject for each in map(Segmenter(patches[:32]), images, patches))
    pairs = list(zip(masks, map(truth.read, names, images), strict=True))
    return (
        np.array([(found & true).sum() / (found | true).sum() for found, true in pairs]),
        np.array([(found & ~true).sum() / max(found.sum(), 1) for found, true in pairs]),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path, help="a folder with images/ and masks/")
    iou, halo = overlaps(parser.parse_args().pool, 300)
    print("Mean IoU:", summary(iou))
    print("Share of a mask that is background:", summary(halo))
