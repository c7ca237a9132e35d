"""A cache of what models computed: one SQLite file for each model, keyed by the content that it was given."""

import hashlib
import sqlite3
import zlib
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from biaslens.core.console import log
from biaslens.core.files import cache_folder, cache_part

# Raise this when decoding changes the pixels that a model sees.
_FORMAT = 1


class Blobs:
    """One model's results, in the cache's folder `part`. They are keyed by `fingerprint`, and not kept without it."""

    def __init__(self, part: str, fingerprint: str) -> None:
        self._part = part
        self._name = hashlib.sha256(f"{_FORMAT}:{fingerprint}".encode()).hexdigest()[:24]
        self._usable = bool(fingerprint)

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        """The blobs of those keys that are there, and undamaged."""
        marks = ",".join("?" * len(keys))
        rows = self._execute(f"SELECT key, vector, checksum FROM vectors WHERE key IN ({marks})", keys)
        return {key: blob for key, blob, check in rows if isinstance(blob, bytes) and zlib.crc32(blob) == check}

    def put(self, blobs: Mapping[str, bytes]) -> None:
        """Store them. They are committed at once, so an interrupted job keeps its work."""
        if cells := [cell for key, blob in blobs.items() for cell in (key, blob, zlib.crc32(blob))]:
            self._execute(f"REPLACE INTO vectors VALUES {','.join(['(?,?,?)'] * len(blobs))}", cells)

    def _execute(self, statement: str, values: Sequence[Any]) -> list[Any]:
        """Run one statement. A cache that cannot be used costs time, never the scan."""
        if not self._usable:
            return []
        path = cache_folder() / self._part / f"{self._name}.sqlite"
        try:
            cache_part(self._part)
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
