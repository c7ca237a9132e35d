"""From an image to a network's input, and the same in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from array_api_compat import array_namespace
from PIL import Image

from biaslens.models.options import ModelOptions

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

_USUAL_SIDES = 32, 64, 128, 384

Size = tuple[int, int]  # width and height


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """torchvision's Resize, CenterCrop, ToTensor and Normalize."""

    resize: Size | int | None = (224, 224)  # one number is the shorter side
    crop: Size | None = None
    interpolation: str = "bilinear"
    mean: Sequence[float] = IMAGENET_MEAN  # for pixels from 0 to 1
    std: Sequence[float] = IMAGENET_STD
    grey: bool = False
    bgr: bool = False
    geometry_from: str = "assumed"
    pixels_from: str = "assumed"

    def __call__(self, image: Image.Image) -> np.ndarray:
        """The network's input, with channels first."""
        return np.asarray(self.normalised(self.pixels(image)))

    def pixels(self, image: Image.Image) -> np.ndarray:
        """The bytes that the network sees, with channels first."""
        pixels = np.atleast_3d(np.asarray(self.cut(image.convert("L") if self.grey else image)))
        return pixels[..., :: -1 if self.bgr else 1].transpose(2, 0, 1).copy()

    def normalised(self, pixels: Any) -> Any:
        """Those bytes, of one image or a batch, as the network's input. A tensor stays on its device."""
        xp = array_namespace(pixels)
        mean, std = (xp.asarray(each, dtype=xp.float32, device=pixels.device) for each in (self.mean, self.std))
        normalised = (xp.astype(pixels, xp.float32) / 255 - mean[:, None, None]) / std[:, None, None]
        return normalised[..., : 1 if self.grey else 3, :, :]

    def tensor(self, image: Image.Image) -> Any:
        import torch

        return torch.from_numpy(self(image))

    def alternatives(self) -> Iterator[tuple["Preprocessing", str]]:
        """The usual other choices for what is only assumed, each with how to ask for it."""
        if self.pixels_from == "assumed":
            usual = {
                "--mean 0.485 0.456 0.406 --std 0.229 0.224 0.225": (IMAGENET_MEAN, IMAGENET_STD),
                "--mean 0.5 --std 0.5": ([0.5], [0.5]),
                "--pixel-range 1": ([0], [1]),
                "--pixel-range 255": ([0], [1 / 255]),
            }
            for options, (mean, std) in usual.items():
                if not (np.allclose(mean, self.mean) and np.allclose(std, self.std)):
                    yield replace(self, mean=mean, std=std), options
            if not self.grey:
                yield replace(self, bgr=not self.bgr), "your own code as --model file.py:name"
        if self.geometry_from == "assumed" and self.size[0] == self.size[1]:
            side = self.size[0]
            wider = round(side / 0.875)
            yield replace(self, resize=wider, crop=self.size), f"--resize {wider} --crop {side}"
            for other in (each for each in _USUAL_SIDES if each != side):
                yield replace(self, resize=(other, other)), f"--size {other}"

    def cut(self, image: Image.Image) -> Image.Image:
        if size := self.resize:
            if isinstance(size, int):
                size = size * image.width // min(image.size), size * image.height // min(image.size)
            image = image.resize(size, Image.Resampling[self.interpolation.upper()])
        if self.crop:
            spare = image.width - self.crop[0], image.height - self.crop[1]
            # A crop larger than the image pads it with black, and torchvision then rounds in another way.
            left, top = (round(each / 2) if each > 0 else int(each / 2) for each in spare)
            image = image.crop((left, top, left + self.crop[0], top + self.crop[1]))
        return image

    @property
    def size(self) -> Size:
        size = self.crop or self.resize
        assert isinstance(size, tuple)
        return size

    def with_options(self, options: ModelOptions, fixed: Size | None = None) -> "Preprocessing":
        """These steps, with what the user gave in their place. `fixed` is the only size that the model takes."""
        steps = self
        if given := options.normalisation():
            whole = len(given) == 2 or self.pixels_from == "given"
            steps = replace(steps, **given, pixels_from="given" if whole else f"partly given, else {self.pixels_from}")
        size = (options.size, options.size) if options.size else None
        if options.crops:
            side = options.crop or options.size or options.resize or 0
            crop = fixed if fixed and not options.crop else (side, side)
            steps = replace(steps, resize=options.resize or size, crop=crop)
        elif size:
            steps = replace(steps, resize=fixed or size, crop=None)
        else:
            return steps
        return replace(steps, interpolation="bilinear", geometry_from="given")

    def __str__(self) -> str:
        pixels = normalisation_text(self.mean, self.std)
        return f"{self.geometry_text()}; {'grey ' * self.grey}{'BGR ' * self.bgr}{pixels} ({self.pixels_from})"

    @property
    def note(self) -> str:
        return f"Preprocessing: {self}."

    def geometry_text(self) -> str:
        steps = []
        if isinstance(self.resize, int):
            steps.append(f"shorter side resized to {self.resize}")
        elif self.resize:
            steps.append(f"whole image squashed to {self.resize[0]}x{self.resize[1]}")
        if self.resize and self.interpolation != "bilinear":
            steps.append(self.interpolation)
        if self.crop:
            steps.append(f"centre crop of {self.crop[0]}x{self.crop[1]}")
        return f"{', '.join(steps)} ({self.geometry_from})"


def normalisation_text(mean: Sequence[float], std: Sequence[float]) -> str:
    if np.allclose(mean, IMAGENET_MEAN, atol=1e-4) and np.allclose(std, IMAGENET_STD, atol=1e-4):
        return "pixels normalised with ImageNet's mean and std"
    white = 255 if np.allclose(std, 1 / 255) else 1
    if not any(mean) and np.allclose(std, 1 / white):
        return f"pixels from 0 to {white}, not normalised"
    means, stds = (" ".join(f"{value * white:.4g}" for value in values) for values in (mean, std))
    return f"pixels from 0 to {white}, normalised with mean {means} and std {stds}"
