"""The embedding cache: one SQLite file for each encoder, keyed by the content of an image or a text."""

import hashlib
import sqlite3
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from biaslens.core.console import log, progress
from biaslens.core.files import cache_folder, cache_part
from biaslens.embeddings.encoders import NamedEncoder
from biaslens.inputs.images.decoding import pixel_digest

T = TypeVar("T")

# Raise this when decoding changes the pixels that an encoder sees.
_FORMAT = 1
_IMAGE_BATCH = 64
_TEXT_BATCH = 32


class CachedEncoder:
    """An encoder that embeds each content once. Every batch is committed, so an interrupted job loses one batch."""

    def __init__(self, encoder: NamedEncoder) -> None:
        self.name = encoder.name
        self.embedded = 0
        self._encoder = encoder
        self._usable = True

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

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        with progress("Embedding captions", len(texts)) as advance:
            keys = [self._text_key(text) for text in texts]
            return self._through(keys, texts, self._encoder.embed_texts, _TEXT_BATCH, advance)

    def _text_key(self, text: str) -> str:
        if self.precision == "int8":
            return f"text:{text}"
        # Caches of the other precisions can hold wrong vectors: under "text:" from a wrongly configured tokenizer, and
        # under "text.2:" from capitals that reached SigLIP 2.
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
            marks = ",".join("?" * len(chunk))
            rows = self._execute(f"SELECT key, vector, checksum FROM vectors WHERE key IN ({marks})", list(chunk))
            known = {key: blob for key, blob, check in rows if isinstance(blob, bytes) and zlib.crc32(blob) == check}
            if missing := [key for key in chunk if key not in known]:
                # Rounded at once, so that a cached scan gives the same findings as the first.
                fresh = embed([chunk[key] for key in missing]).astype("<f2")
                known |= {key: vector.tobytes() for key, vector in zip(missing, fresh, strict=True)}
                cells = [cell for key in missing for cell in (key, known[key], zlib.crc32(known[key]))]
                self._execute(f"REPLACE INTO vectors VALUES {','.join(['(?,?,?)'] * len(missing))}", cells)
                self.embedded += len(missing)
            vectors += [np.frombuffer(known[key], "<f2") for key in keys[start : start + batch]]
            advance(len(keys[start : start + batch]))
        return np.array(vectors, dtype=np.float32)

    def _execute(self, statement: str, values: Sequence[Any]) -> list[Any]:
        """Run one statement. A cache that cannot be used costs time, never the scan."""
        if not self._usable or not self.fingerprint:
            return []
        name = hashlib.sha256(f"{_FORMAT}:{self.fingerprint}".encode()).hexdigest()[:24]
        path = cache_folder() / "embeddings" / f"{name}.sqlite"
        try:
            cache_part("embeddings")
            if not path.exists():
                path.touch(0o600)
            with closing(sqlite3.connect(path, timeout=60)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB, checksum INT)")
                return database.execute(statement, values).fetchall()
        except (OSError, sqlite3.OperationalError) as error:
            log.warning(
                "The cache %s cannot be used (%s). Going on without it; set BIASLENS_CACHE to move it.", path, error
            )
            self._usable = False
        except sqlite3.DatabaseError as error:
            log.warning("The cache %s was damaged (%s), and starts afresh.", path, error)
            path.unlink(missing_ok=True)
        return []
