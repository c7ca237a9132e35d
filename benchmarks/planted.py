"""Plant attributes that the scored benchmark lacks in any folder of class folders, and see whether a scan finds them.

The folders are merged into two classes, so that each class has strong clusters of its own to distract the search.
"""

import argparse
import io
import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from scipy.special import expit
from simulated import f1

import biaslens


def noisy(image, rng):
    return Image.fromarray(
        np.clip(np.asarray(image) + rng.normal(0, 22, (*image.size[::-1], 3)), 0, 255).astype("uint8")
    )


def compressed(image, rng):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=int(rng.integers(5, 10)))
    return Image.open(buffer)


def marked(image, rng):
    image = image.copy()
    left, top = rng.integers(0, image.width // 4, 2)
    ImageDraw.Draw(image).rectangle((left, top, left + image.width // 6, top + image.width // 6), "red")
    return image


# Each edit, and what would be a right name for it.
EDITS = {
    "noise": (noisy, "nois|grain"),
    "compression": (compressed, "JPEG|pixelated|low-resolution|posterised"),
    "red square": (marked, "square|patch|censored|sticker"),
    "border": (lambda image, rng: ImageOps.expand(image, image.width // 8, "black"), "border|frame|bars"),
    "sideways": (lambda image, rng: image.rotate(90, expand=True), "rotated|upside|tilted"),
    "low contrast": (lambda image, rng: ImageEnhance.Contrast(image).enhance(0.35), "contrast|washed|faded|haze|fog"),
}


def main(folder):
    rng = np.random.default_rng(0)
    files = sorted(folder.glob("*/*"))
    folders = sorted({file.parent for file in files})
    labels = np.array(["ab"[folders.index(file.parent) % 2] for file in files])
    edits = rng.choice([*EDITS, ""], len(files), p=[0.09] * len(EDITS) + [1 - 0.09 * len(EDITS)])
    images = [Image.open(file).convert("RGB") for file in files]
    images = [EDITS[edit][0](image, rng) if edit else image for image, edit in zip(images, edits, strict=True)]
    results = {"low": [], "high": []}
    for edit, (_, pattern) in EDITS.items():
        shift = (edits == edit) * np.where(labels == "a", -3, 3)
        slices = biaslens.scan(images, labels=labels, scores=expit(rng.normal(1.5, 1.3, len(files)) + shift)).slices
        for label, direction in (("a", "low"), ("b", "high")):
            rivals = [each for each in slices if (each.label, each.direction) == (label, direction)][:3]
            truth = (edits == edit) & (labels == label)
            scored = [
                (f1(np.isin(range(len(files)), list(map(int, each.members))), truth), each.names) for each in rivals
            ]
            score, names = max(scored, default=(0, []))
            results[direction].append((score, bool(re.search(pattern, " ".join(names)))))
            print(f"{edit}, {direction}, {truth.sum()} images: F1 {score:.2f}, {names}, {len(slices)} slices in all")
    for direction, found in results.items():
        scores, named = np.transpose(found)
        print(f"{direction}: mean F1 {scores.mean():.2f}, {named.sum():.0f} of {len(found)} named")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path, help="a folder of class folders with some 500 photographs")
    main(parser.parse_args().pool)
