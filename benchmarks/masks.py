"""The automatic subject masks against a pool's true ones."""

import argparse
import time
from pathlib import Path

import numpy as np

from biaslens.edits.quality import summary
from biaslens.edits.subjects import SAMPLE, SubjectFinder
from biaslens.inputs.images.decoding import load_image
from biaslens.inputs.images.masks import MaskFolder


def overlaps(pool, count):
    """For `count` random images: the intersection over union, and the share of the mask that is background.

    An image in which no subject is found has an IoU of 0.
    """
    files = np.random.default_rng(0).permutation(sorted((pool / "images").glob("*/*")))[:count]
    names = [file.relative_to(pool / "images").as_posix() for file in files]
    images = [load_image(file)[0] for file in files]
    labels = [file.parent.name for file in files]
    truth = MaskFolder(pool / "masks", names)
    finder = SubjectFinder()
    kinds = {
        label: finder.kinds(label, [image for image, own in zip(images, labels, strict=True) if own == label][:SAMPLE])
        for label in set(labels)
    }
    masks = (
        finder.masks(image, label, kinds[label] or ()).subject for image, label in zip(images, labels, strict=True)
    )
    pairs = list(zip(masks, map(truth.read, names, images), strict=True))
    return (
        np.array([(found & true).sum() / (found | true).sum() for found, true in pairs]),
        np.array([(found & ~true).sum() / max(found.sum(), 1) for found, true in pairs]),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path, help="a folder with images/ and masks/")
    parser.add_argument("--images", type=int, default=300)
    arguments = parser.parse_args()
    started = time.monotonic()
    iou, halo = overlaps(arguments.pool, arguments.images)
    print("Mean IoU:", summary(iou))
    print(f"Without a subject: {np.sum(iou == 0)}. Mean IoU of the others:", summary(iou[iou > 0]))
    print("Share of a mask that is background:", summary(halo))
    print(f"{(time.monotonic() - started) / len(iou):.2f} s an image, loading included")
