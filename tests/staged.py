"""A drawn world in which sea and grayscale go together, with an encoder and classifiers that read its pixels."""

import io
from functools import cache

import numpy as np
from PIL import Image, ImageDraw

import biaslens
from biaslens.core.vectors import unit
from biaslens.edits.patch_encoder import GRID
from biaslens.embeddings import encoders
from biaslens.embeddings.bank import load_bank

BANK = load_bank(encoders.open_encoder(encoders.DEFAULT_ENCODER))
WORDS = dict(zip((caption.text for caption in BANK.captions), BANK.directions, strict=True))

PHRASES = dict(
    zip((each.text for each in BANK.vocabulary.captions), BANK.direction(BANK.vocabulary.vectors), strict=True)
)
ANY_TEXT = unit(np.random.default_rng(0).normal(size=BANK.vectors.shape[1]))
# Two directions that say nothing about any setting, so that neither class is the likelier donor.
SHAPES = np.linalg.svd([WORDS[caption.text] for caption in BANK.captions if caption.axis == "setting"])[2][-2:]


def looks(image):
    """The sea has horizontal stripes and the forest upright ones. A square fills a corner that a disc leaves open."""
    rgb = np.asarray(image.resize((48, 48)), float)
    grey = rgb.mean(axis=2)
    edge = grey[36:47, 1:11]
    return {
        "sea": np.abs(np.diff(edge, axis=0)).mean() > np.abs(np.diff(edge, axis=1)).mean(),
        "grayscale": np.mean(np.ptp(rgb, axis=2) < 3) > 0.9,
        "square": grey[15:17, 15:17].mean() > 0.92 * grey[23:25, 23:25].mean(),
        "subject": grey[22:26, 22:26].min() > 1.3 * grey.mean(),
        "dark": grey.mean() < 70,
        "blur": max(np.abs(np.diff(grey, axis=each)).max() for each in (0, 1)) < 0.4 * np.ptp(grey),
        "mark": np.sum((rgb[..., 0] > rgb[..., 1] + 100) & (rgb[..., 0] > rgb[..., 2] + 100)) >= 9,
    }


class Encoder:
    name = encoders.DEFAULT_ENCODER
    precision = "fp32"
    fingerprint = "drawn"

    def embed_images(self, images):
        return unit([self._vector(image) for image in images])

    def embed_texts(self, texts):
        """Each known phrase between commas adds its own direction, and the name of a shape adds a little of that."""
        vectors = []
        for text in texts:
            parts = [PHRASES.get(part.removeprefix("a photo "), 0) for part in text.split(", ")]
            shapes = [SHAPES[index] / 3 for index, name in enumerate(Model.classes) if name in text]
            vectors.append(ANY_TEXT + sum(parts) / 2 + sum(shapes))
        return unit(vectors)

    def _vector(self, image):
        seen = looks(image)
        own = np.random.default_rng(int(np.asarray(image).sum())).normal(0, 0.04, BANK.vectors.shape[1])
        shape = seen["subject"] * SHAPES[int(seen["square"])]
        setting = WORDS["by the sea" if seen["sea"] else "in a forest"]
        return (
            own
            + shape
            + setting
            + seen["grayscale"] * WORDS["a black and white photo"]
            + seen["dark"] * WORDS["a dark photo"]
            + seen["blur"] * WORDS["a blurry photo"]
        )


class Judge:
    """Says yes to the settings and qualities that `looks` sees, and to nothing else."""

    words = (("sea", "sea"), ("black and white", "grayscale"), ("dark", "dark"), ("blurry", "blur"))

    def encode(self, image):
        return looks(image)

    def answers(self, seen, questions):
        shown = [word for word, key in self.words if seen[key]] + ["forest"] * (not seen["sea"])
        return np.array([5.0 if any(word in each for word in shown) else -5.0 for each in questions])

    def caption(self, seen):
        return "A drawn shape."


class PatchEncoder:
    """Cells are alike if their hues are, and they know whether they lie in the middle."""

    waves = np.random.default_rng(0).normal(0, 1 / 50, (3, 128))
    middle = np.pad(np.ones((GRID // 2, GRID // 2)), GRID // 4).ravel()

    def __call__(self, images):
        return list(map(self._patches, images))

    def _patches(self, image):
        cells = np.asarray(image.resize((GRID, GRID), Image.Resampling.BOX), float).reshape(-1, 3)
        phases = (cells - cells.mean(axis=1, keepdims=True)) @ self.waves
        return unit(np.c_[np.cos(phases), np.sin(phases), 4 * self.middle])


def lit(image):
    """The drawn shapes are far brighter than their backgrounds."""
    grey = np.asarray(image.convert("L"), float)
    return grey > max(0.85 * grey.max(), 1.5 * np.median(grey))


class ObjectDetector:
    fingerprint = "drawn"

    def __call__(self, image, words):
        return np.array([[0.0, 0, 1, 1]]), np.array([[0.9 * lit(image).any(), *[0.0] * len(words[1:])]])


class Segmenter:
    fingerprint = "drawn"

    def __call__(self, image, boxes):
        return np.array([lit(image.resize((48, 48))) - 0.5] * len(boxes)), np.ones(len(boxes))


class Model:
    classes = ("disc", "square")

    def __init__(self, cause):
        self.cause = cause

    def __call__(self, images):
        rows = []
        for image in images:
            seen = looks(image)
            pair = seen["sea"], seen["grayscale"]
            fails = (seen | {"both": all(pair), "either": any(pair), "nothing": False, "light": not seen["dark"]})[
                self.cause
            ]
            disc = (0.1 if seen["square"] else 0.9 - 0.6 * fails) + np.asarray(image).sum() % 97 / 2000
            rows.append([disc, 1 - disc])
        return rows


def draw(label, sea, rng):
    """A picture and its mask."""
    stripes = np.tile(40 * (np.arange(48) % 4 < 2), (48, 1))
    patches = np.kron(rng.normal(0, 14, (4, 4)), np.ones((12, 12)))
    pixels = ((stripes.T if sea else stripes) + patches)[..., None] + [70, 100, 90] + rng.normal(0, 3, 3)
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    mask = Image.new("L", (48, 48))
    getattr(ImageDraw.Draw(mask), "ellipse" if label == "disc" else "rectangle")((14, 14, 34, 34), 255)
    image.paste("#fff0e0", mask=mask)
    return image, mask


@cache
def _drawn_files():
    files = {}
    rng = np.random.default_rng(0)
    for row in range(300):
        label = Model.classes[row % 2]
        sea = rng.random() < 0.3
        image, mask = draw(label, sea, rng)
        image = image.convert("L") if rng.random() < (0.7 if sea else 0.04) else image
        for kind, picture in (("drawn", image), ("masks", mask)):
            picture.save(buffer := io.BytesIO(), "PNG")
            files[f"{kind}/{label}/{row:03}.png"] = buffer.getvalue()
    return files


@cache
class Stage:
    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.masks = folder / "masks"
        for name, content in _drawn_files().items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    def scan(self, cause, **options):
        return biaslens.scan(self.folder / "drawn", model=Model(cause), out=self.folder / cause, **options)
