"""Small torch classifiers whose behaviour is known."""

import numpy as np
import torch
from PIL import Image
from torch import nn


class Wrapped:
    def __init__(self, module, classes, size=32):
        self.module = module
        self.classes = classes
        self._size = size

    def preprocess(self, image):
        pixels = np.array(image.resize((self._size, self._size), Image.Resampling.BICUBIC))
        return (torch.from_numpy(pixels).permute(2, 0, 1) / 255 - 0.5) / 0.25

    def __call__(self, images):
        with torch.inference_mode():
            return self.module(torch.stack([self.preprocess(image) for image in images])).softmax(-1)


def colour_reader(channel):
    """Says "warm" or "cool" by how red or blue the pixels are that are high (1) or low (-1) in green."""
    detector = nn.Conv2d(3, 2, 1)
    head = nn.Linear(2, 2)
    detector.weight.data = torch.tensor([[-1.0, 2 * channel, 1], [1, 2 * channel, -1]])[..., None, None]
    detector.bias.data = torch.full((2,), -3.0)
    head.weight.data = 3 * torch.eye(2)
    head.bias.data = torch.tensor([0.1, 0])
    return Wrapped(nn.Sequential(detector, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head), ["cool", "warm"])


def write_squares(folder, count=40):
    """A greenish square on a ground without green. Both are red in the class "warm", and blue in "cool"."""
    rng = np.random.default_rng(0)
    mask = np.zeros((32, 32), bool)
    mask[8:24, 8:24] = True
    for row in range(count):
        label = ("cool", "warm")[row % 2]
        pixels = rng.normal(0, 8, (32, 32, 3)) + ([200, 30, 50] if label == "warm" else [50, 30, 200])
        pixels[mask, 1] += 190
        for kind, array in (("images", pixels.clip(0, 255).astype("uint8")), ("masks", mask)):
            (folder / kind / label).mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(folder / kind / label / f"{row:02}.png")
    names = [path.relative_to(folder / "images").as_posix() for path in (folder / "images").glob("*/*")]
    np.savez(folder / "embeddings.npz", file_name=names, embedding=rng.normal(size=(count, 16)))
