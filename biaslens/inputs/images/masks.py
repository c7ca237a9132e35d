"""Subject masks that the user brings: a folder that mirrors the pool, with PNG files, white on the subject."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from biaslens.core.errors import BiaslensError, explained, listing
from biaslens.inputs.images.decoding import load_image
from biaslens.inputs.paths import walk


def same_proportions(one: Sequence[int], other: Sequence[int]) -> bool:
    return bool(abs(np.log(one[0] * other[1] / (one[1] * other[0]))) <= 0.03)


class MaskFolder:
    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        files = {name.casefold(): path for name, path in walk(folder).items()}
        self._paths = {}
        for name in names:
            # Masks may mirror the class folders alone, where the pool keeps those under "images".
            stems = [str(PurePosixPath(name).with_suffix("")), name]
            spellings = [f"{tail}.png".casefold() for stem in stems for tail in (stem, stem.removeprefix("images/"))]
            if found := [files[spelling] for spelling in spellings if spelling in files]:
                self._paths[name] = found[0]
        if missing := [name for name in names if name not in self._paths]:
            raise BiaslensError(
                f"{folder} has no mask for {listing(missing, 3)}. It must mirror the pool, with a .png for each image; "
                "or leave out --masks to have them made."
            )

    def read(self, name: str, image: Image.Image) -> np.ndarray:
        """True on the subject. A mask of the same proportions is scaled to the image."""
        path = self._paths[name]
        with explained(f"The mask {path} cannot be read", "Save it again."):
            mask = load_image(path)[0].convert("L")
        if not same_proportions(mask.size, image.size):
            raise BiaslensError(
                f"The mask {path} is {mask.width}×{mask.height}, but its image is {image.width}×{image.height}. "
                "Save it at the image's size."
            )
        values = np.asarray(mask.resize(image.size, Image.Resampling.NEAREST))
        if not values.any():
            raise BiaslensError(f"The mask {path} is empty. Mark the subject in white.")
        return values > values.max() / 2  # also right for a mask of 0 and 1
