"""Text files that users wrote."""

from pathlib import Path
from typing import TextIO

from charset_normalizer import CharsetMatch, from_bytes

from biaslens.core.errors import BiaslensError

# What editors and spreadsheets save. Among all the code pages that exist, a few accents are ambiguous.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MAX_LIST_BYTES = 16 << 20  # for captions, class names and attributes


def read_text(path: Path, limit: int = _MAX_LIST_BYTES) -> str:
    return str(_decoded(path, limit))


def open_text(path: Path, limit: int) -> TextIO:
    """To read a large file line by line."""
    return path.open(encoding=_decoded(path, limit).encoding.replace("utf_8", "utf_8_sig"))


def _decoded(path: Path, limit: int) -> CharsetMatch:
    try:
        if path.stat().st_size > limit:
            raise BiaslensError(f"{path} is over the limit of {limit >> 20:,} MiB. Check that it is the right file.")
        match = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1.0).best()
    except OSError as error:
        raise BiaslensError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    if match is None:
        raise BiaslensError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    return match
