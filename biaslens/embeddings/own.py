"""An encoder that the user gives as a Python object."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from PIL import Image

from biaslens.core.errors import BiaslensError, explained
from biaslens.core.vectors import unit

OBJECT = "object:"  # starts the name that a run records


@runtime_checkable
class Encoder(Protocol):
    """Maps images and texts into one space. Each method returns an array or a tensor, with a row for each item.

    The rows need not have unit length. Give the object a `fingerprint`, a text that changes whenever its vectors would,
    to have them cached.
    """

    def embed_images(self, images: Sequence[Image.Image]) -> Any: ...

    def embed_texts(self, texts: Sequence[str]) -> Any: ...


class OwnEncoder:
    """The user's object as a `NamedEncoder`, with what it returns checked. It may lack `embed_texts`."""

    precision = "fp32"

    def __init__(self, encoder: Any) -> None:
        if not callable(getattr(encoder, "embed_images", None)):
            raise BiaslensError(
                f"The encoder is of type {type(encoder).__name__}. Give a model's name, or an object with the methods "
                "embed_images and embed_texts."
            )
        self._encoder = encoder
        self.name = OBJECT + type(encoder).__name__
        self.has_texts = isinstance(encoder, Encoder)
        own = getattr(encoder, "fingerprint", None)
        self.fingerprint = f"{self.name}@{own}" if own else ""

    def embed_images(self, images: Sequence[Image.Image]) -> np.ndarray:
        return self._vectors("embed_images", [image.copy() for image in images])

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self._vectors("embed_texts", list(texts))

    def _vectors(self, name: str, items: list[Any]) -> np.ndarray:
        with explained(
            f"The encoder's {name} failed", "It must return a row of finite numbers for each item of a list."
        ):
            output = getattr(self._encoder, name)(items)
            vectors = np.asarray(output.detach().cpu().float() if hasattr(output, "detach") else output, np.float32)
            if vectors.ndim != 2 or len(vectors) != len(items) or not np.isfinite(vectors).all():
                raise ValueError(f"it gave an array of shape {vectors.shape} for {len(items)} items")
        return unit(vectors)
