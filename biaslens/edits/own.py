"""The user's own edits: functions from an image to an image, and pictures to paste."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from biaslens.core.arguments import Paths, Texts, several
from biaslens.core.errors import BiaslensError, explained
from biaslens.core.user_code import defined_in
from biaslens.edits.attributes import OWN, Attribute
from biaslens.edits.generator import Edit, Edited, Editor, Job
from biaslens.inputs.images.decoding import STORED_SIZE, UnreadableImage, load_image, load_with_alpha, pixel_digest

Function = Callable[[Image.Image], Image.Image]

_REMEDY = "An edit is a function that takes a PIL image and returns one."


class OwnEdits(Editor):
    """Applies the user's functions and overlays. The control is the image itself."""

    name = "own"
    is_exact = True

    def __init__(self, functions: Mapping[str, Function], specs: Texts, overlays: Paths) -> None:
        named = [
            *functions.items(),
            *((spec.rpartition(":")[2], _function(spec)) for spec in dict.fromkeys(several(specs))),
            *((Path(file).name, _overlay(Path(file))) for file in dict.fromkeys(several(overlays))),
        ]
        self._functions: dict[str, Function] = {}
        for name, function in named:
            if not isinstance(name, str) or not name.strip() or name in self._functions:
                raise BiaslensError(f'Each edit needs a name of its own, and "{name}" is none. Rename it.')
            if not callable(function):
                raise BiaslensError(f'The edit "{name}" cannot be called. {_REMEDY}')
            self._functions[name] = function
        self.attributes = [Attribute(name=name, axis=OWN, prompt=name) for name in self._functions]

    def can_apply(self, attribute: Attribute) -> bool:
        return attribute in self.attributes

    def apply(self, job: Job, image: Image.Image, edits: Sequence[Edit]) -> Edited:
        for name in (edit.attribute.name for edit in edits if edit.strength > 0):
            with explained(f'The edit "{name}" failed', _REMEDY):
                result = self._functions[name](image.copy())
                if not isinstance(result, Image.Image):
                    raise BiaslensError(f'The edit "{name}" returned {type(result).__name__}. {_REMEDY}')
                image = load_image(result)[0]
        return Edited(image)


def _function(spec: str) -> Function:
    if not spec.rpartition(":")[0].endswith(".py"):
        raise BiaslensError(f'--edit "{spec}" names no function. Write it as file.py:name.')
    with explained(f'The edit "{spec}" cannot be loaded', "Check the path, and that the file runs by itself."):
        return defined_in(spec, _REMEDY)


def _overlay(path: Path) -> Function:
    """An edit that pastes a picture: over all the image if transparent and half its size, else near a corner."""
    try:
        picture = load_with_alpha(path)
    except UnreadableImage as reason:
        raise BiaslensError(f"--overlay {path} cannot be read: {reason}. Give a picture, such as a PNG.") from reason
    clearest, densest = np.quantile(np.asarray(picture.getchannel("A")), [0, 1])
    if not densest:
        raise BiaslensError(f"--overlay {path} is wholly transparent, and would change nothing. Export it again.")

    def paste(image: Image.Image) -> Image.Image:
        scale = max(image.size) / max(image.info.get(STORED_SIZE, image.size))  # a large photo comes reduced
        piece = picture.resize([max(round(side * scale), 1) for side in picture.size])
        if clearest < 255 and 2 * min(piece.size) >= min(image.size):
            piece = piece.resize(image.size)
        else:
            piece.thumbnail((image.width / 2, image.height / 2))
        corner = np.random.default_rng(list(pixel_digest(image).encode())).choice([0.05, 0.95], 2)
        left, top = np.rint(corner * np.subtract(image.size, piece.size)).astype(int).tolist()
        image.paste(piece, (left, top), piece)
        return image

    return paste
