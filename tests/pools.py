"""A small pool on disk with one planted slice: dark cats score low."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from biaslens.embeddings.bank import load_bank
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder

MODEL = '''
import numpy as np

class Model:
    """Cats are red and dogs are blue, but a dark picture is taken for a dog."""
    classes = ["cat", "dog"]

    def __call__(self, images):
        means = np.array([np.asarray(image).mean(axis=(0, 1)) for image in images])
        cat = (means[:, 0] - means[:, 2]) / means.mean(axis=1) * 8 - 5 * (means.mean(axis=1) < 60)
        return np.c_[cat, np.zeros(len(cat))]

model = Model()
'''


@dataclass
class Planted:
    images: Path
    scores: Path
    embeddings: Path
    model: str
    names: list
    labels: list
    dark: np.ndarray
    confidence: np.ndarray
    vectors: np.ndarray

    def write_masks(self):
        """The pictures have no subject, so each gets a square."""
        folder = self.images.with_name("masks")
        for name in self.names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.pad(np.full((16, 16), 255, "uint8"), 8)).save(folder / name)
        return folder

    @property
    def truth(self):
        return {
            name
            for name, label, dark in zip(self.names, self.labels, self.dark, strict=True)
            if dark and label == self.labels[0]
        }

    @property
    def given(self):
        return {"scores": self.scores, "embeddings": self.embeddings}

    def arguments(self, out):
        return "scan", self.images, "--scores", self.scores, "--embeddings", self.embeddings, "--out", out


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def write_pool(folder, classes=("cat", "dog"), size=50, stem="", gap=0.6):
    rng = np.random.default_rng(0)
    labels = [label for label in classes for _ in range(size)]
    names = [f"{label}/{stem}{row:03}.png" for row, label in enumerate(labels)]
    dark = np.arange(len(labels)) % size % 3 == 0
    first = np.array(labels) == classes[0]
    for name, is_dark, is_first in zip(names, dark, first, strict=True):
        colour = np.array([170, 140, 110] if is_first else [110, 140, 170])
        pixels = (colour + rng.normal(0, 30, (8, 8, 3))) * (0.25 if is_dark else 1)
        (folder / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype("uint8")).resize((32, 32)).save(folder / "images" / name)
    bank = load_bank(open_encoder(DEFAULT_ENCODER))
    night = bank.directions[[caption.text for caption in bank.captions].index("a dark photo")]
    vectors = rng.normal(0, 0.04, (len(names), len(night))) + dark[:, None] * night
    np.savez(folder / "embeddings.npz", file_name=names, embedding=vectors, encoder=DEFAULT_ENCODER)
    confidence = (rng.uniform(0.7, 0.99, len(names)) - gap * (dark & first)).round(4)
    scores = np.where(first, confidence, 1 - confidence)
    rows = [(name, f"{score:.4f}", f"{1 - score:.4f}") for name, score in zip(names, scores, strict=True)]
    write_csv(folder / "scores.csv", [("file_name", *classes), *rows])
    (folder / "model.py").write_text(MODEL)
    files = folder / "images", folder / "scores.csv", folder / "embeddings.npz", f"{folder / 'model.py'}:model"
    return Planted(*files, names, labels, dark, confidence, vectors)
