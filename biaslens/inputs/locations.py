"""A pool's files may be on disk or at any fsspec URL."""

import os
from pathlib import Path
from typing import Any, cast

from biaslens.core.errors import explained


def is_location(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) or hasattr(value, "read_bytes")


def locate(value: Any) -> Path:
    """The value as a Path; or for a URL a UPath, which has the same methods."""
    if hasattr(value, "read_bytes"):
        return value
    if "://" not in os.fspath(value):
        return Path(value)
    from upath import UPath

    with explained(f"{value} cannot be opened", "Check the URL, and install fsspec's package for its protocol."):
        path = UPath(value)
        path.exists()
    return Path(path.path) if path.protocol in ("file", "local") else cast(Path, path)
