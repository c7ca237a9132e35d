"""An encoder behind the embedding cache."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from biaslens.core.blobs import Blobs
from biaslens.core.console import progress
from biaslens.core.regions import STEPS
from biaslens.embeddings.encoders import NamedEncoder
from biaslens.embeddings.windows import WINDOWS
from biaslens.inputs.images.decoding import pixel_digest

T = TypeVar("T")

_IMAGE_BATCH = 64
_TEXT_BATCH = 32


class CachedEncoder:
    """An encoder that embeds each content once. With `windows`, a pass over a pool also gets those, if it can."""

    def __init__(self, encoder: NamedEncoder, *, windows: bool = False) -> None:
        self.name = encoder.name
        self.embedded = 0
        self._encoder: Any = encoder
        self._windows = windows

    @property
    def has_windows(self) -> bool:
        return self._windows and getattr(self._encoder, "has_windows", False)

    @property
    def precision(self) -> str:
        return self._encoder.precision

    @property
    def fingerprint(self) -> str:
        return self._encoder.fingerprint

    def embed_images(self, images: Sequence[Image.Image], digests: Sequence[str] | None = None) -> np.ndarray:
        """Embed images, known by the digests of their files or else by their pixels."""
        keys = digests or [pixel_digest(image) for image in images]
        return self._through(keys, images, self._encoder.embed_images, _IMAGE_BATCH, lambda _: None)

    def embed_regions(self, images: Sequence[Image.Image], digests: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The images' vectors, and those of their windows in bytes, from one forward pass. For one batch."""
        keys = [f"windows:{digest}" for digest in digests]
        known = self._blobs.get([*digests, *keys])
        places = {key: at for at, key in enumerate(keys) if key not in known or digests[at] not in known}
        if places:
            made = self._encoder.embed_windows([images[at] for at in places.values()])
            fresh = {}
            for (key, at), vectors in zip(places.items(), made, strict=True):
                fresh[key] = np.rint(vectors[1:] * STEPS).astype(np.int8).tobytes()
                if digests[at] not in known:
                    fresh[digests[at]] = vectors[0].astype("<f2").tobytes()
                    self.embedded += 1
            self._blobs.put(fresh)
            known |= fresh
        whole = np.array([np.frombuffer(known[digest], "<f2") for digest in digests], np.float32)
        return whole, np.array([np.frombuffer(known[key], np.int8).reshape(WINDOWS, -1) for key in keys])

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        with progress("Embedding captions", len(texts)) as advance:
            keys = [self._text_key(text) for text in texts]
            return self._through(keys, texts, self._encoder.embed_texts, _TEXT_BATCH, advance)

    def _text_key(self, text: str) -> str:
        if self.precision == "int8":
            return f"text:{text}"
        # At the other precisions, a cache may hold wrong vectors under "text:", and under "text.2:" for capitals.
        return f"text.2:{text}" if text == text.lower() else f"text.3:{text}"

    def _through(
        self,
        keys: Sequence[str],
        items: Sequence[T],
        embed: Callable[[Sequence[T]], np.ndarray],
        batch: int,
        advance: Callable[[int], None],
    ) -> np.ndarray:
        vectors: list[np.ndarray] = []
        for start in range(0, len(keys), batch):
            chunk = dict(zip(keys[start : start + batch], items[start : start + batch], strict=True))
            known = self._blobs.get(list(chunk))
            if missing := [key for key in chunk if key not in known]:
                # Rounded at once, so that a cached scan gives the same findings as the first.
                fresh = embed([chunk[key] for key in missing]).astype("<f2")
                known |= {key: vector.tobytes() for key, vector in zip(missing, fresh, strict=True)}
                self._blobs.put({key: known[key] for key in missing})
                self.embedded += len(missing)
            vectors += [np.frombuffer(known[key], "<f2") for key in keys[start : start + batch]]
            advance(len(keys[start : start + batch]))
        return np.array(vectors, dtype=np.float32)

    @cached_property
    def _blobs(self) -> Blobs:
        return Blobs("embeddings", self.fingerprint)
