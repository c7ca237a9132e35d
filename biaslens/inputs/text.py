"""Text files that users wrote."""

from pathlib import Path

from charset_normalizer import from_bytes

from biaslens.core.errors import BiaslensError, explained

# What editors and spreadsheets save, the surest first: nearly any bytes are valid in the last.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MAX_LIST_BYTES = 16 << 20  # for captions, class names and attributes


def read_text(path: Path, limit: int = _MAX_LIST_BYTES) -> str:
    with explained(f"{path} cannot be read", "Check the path, and that it is saved as UTF-8."):
        if path.stat().st_size > limit:
            raise BiaslensError(f"{path} is over the limit of {limit >> 20:,} MiB. Check that it is the right file.")
        readings = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=float("inf"))
        if not readings:
            raise ValueError("it is not text in a known encoding")
        return str(min(readings, key=lambda each: _ENCODINGS.index(each.encoding)))
