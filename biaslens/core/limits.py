"""How large a run's files may be. Runs get passed around, and a small archive can unpack to gigabytes."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from biaslens.core.errors import BiaslensError

MIB = 1 << 20
MOST_JSON = 512 * MIB
MOST_PICTURES = 512 * MIB
MOST_SHOWN = 64 * MIB  # of pictures in one report, each as often as it is shown
LARGEST_PICTURE = MIB // 4  # the largest that a run stores has 360 pixels a side, and takes under 100 KiB
LARGEST_SIDE = 2048

_ALWAYS_UNPACKED = 128 * MIB
_MOST_COMPRESSED = 200  # times. Names and labels are padded to one length, and so compress well
_LARGEST_ROW = 16 << 10
_REMEDY = "Restore the run from a copy, or scan again with --overwrite."


def check_size(path: Path, size: int, limit: int, verb: str = "has") -> None:
    if size > limit:
        amounts = f"{size / MIB:,.1f} MiB, past the limit of {limit / MIB:,.4g} MiB"
        raise BiaslensError(f"{path} {verb} {amounts} for such a file of a run. {_REMEDY}")


def file_size(path: Path) -> int:
    if path.exists() and not path.is_file():  # a pipe or a device may never end
        raise ValueError(f"{path.name} is not an ordinary file")
    return path.stat().st_size


def read_json(path: Path) -> bytes:
    check_size(path, file_size(path), MOST_JSON)
    return path.read_bytes()


def read_pictures(path: Path) -> dict[str, bytes]:
    check_size(path, size := file_size(path), MOST_PICTURES)
    pictures = {}
    with _archive(path, min(max(2 * size, _ALWAYS_UNPACKED), MOST_PICTURES)) as archive:
        for member in archive.infolist():
            check_size(path, member.file_size, LARGEST_PICTURE, "holds a picture of")
            with archive.open(member) as file:
                pictures[member.filename] = file.read(member.file_size)  # without a size, a false one is unpacked whole
    return pictures


def read_arrays(path: Path, rows: int) -> dict[str, np.ndarray]:
    """The arrays of an .npz that is about so many rows."""
    with _archive(path, _most_unpacked(file_size(path), rows)) as archive:
        arrays = {}
        for member in archive.infolist():
            with archive.open(member) as file:
                arrays[member.filename.removesuffix(".npy")] = np.lib.format.read_array(file)
        return arrays


def write_arrays(file: BinaryIO, arrays: dict[str, Any], rows: int) -> None:
    """Write an .npz, which is compressed unless `read_arrays` would then refuse it."""
    np.savez_compressed(file, **arrays)
    if sum(array.nbytes for array in arrays.values()) + MIB > _most_unpacked(file.tell(), rows):
        file.seek(0)
        file.truncate()
        np.savez(file, **arrays)


def _most_unpacked(size: int, rows: int) -> int:
    return max(size, _ALWAYS_UNPACKED, min(_MOST_COMPRESSED * size, _LARGEST_ROW * rows))


@contextmanager
def _archive(path: Path, limit: int) -> Iterator[zipfile.ZipFile]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        check_size(path, sum(member.file_size for member in members), limit, "unpacks to")
        # zipfile unpacks a block of the other methods whole, whatever size is declared.
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise ValueError(f"{path.name} is compressed by a method that runs do not use")
        yield archive
