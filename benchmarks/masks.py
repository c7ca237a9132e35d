"""The automatic subject masks against a pool's true ones."""

import argparse
from pathlib import Path

import numpy as np

from biaslens.edits.quality import summary
from biaslens.edits.segmenter import Segmenter
from biaslens.inputs.images.decoding import load_image
from biaslens.inputs.images.masks import MaskFolder


def overlaps(pool, count):
    """The intersection over union of `count` random images."""
    files = np.random.default_rng(0).permutation(sorted((pool / "images").glob("*/*")))[:count]
    names = [file.relative_to(pool / "images").as_posix() for file in files]
    images = [load_image(file)[0] for file in files]
    truth = MaskFolder(pool / "masks", names)
    segmenter = Segmenter(images[:32])
    pairs = [(segmenter(image), truth.read(name, image)) for name, image in zip(names, images, strict=True)]
    return np.array([(found & true).sum() / (found | true).sum() for found, true in pairs])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path, help="a folder with images/ and masks/")
    print("Mean IoU:", summary(overlaps(parser.parse_args().pool, 300)))
