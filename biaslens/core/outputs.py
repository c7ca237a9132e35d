"""The one writer of the files that a user names."""

import mmap
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from biaslens.core import store
from biaslens.core.errors import BiaslensError
from biaslens.core.files import Staging, clear_leftovers, real


@dataclass(frozen=True)
class Kind:
    """What a command writes, and how it knows a file that it wrote before."""

    description: str  # to follow "is not"
    is_own: Callable[[Path], bool]


def starting_with(*patterns: str) -> Callable[[Path], bool]:
    """A test of whether a file's start matches any of these regular expressions."""

    def matches(path: Path) -> bool:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return any(bool(re.match(pattern.encode(), content, re.DOTALL)) for pattern in patterns)

    return matches


def paths_among(given: Iterable[Any]) -> list[str]:
    """The absolute paths of those arguments that name a file or folder. One of the form file.py:name names its file."""
    texts = [os.fspath(each) for each in given if isinstance(each, str | os.PathLike)]
    names = [name for text in texts for name in (text, text.rpartition(":")[0]) if os.path.exists(name)]  # noqa: PTH110
    return [str(Path(name).absolute()) for name in names]


class Writer:
    """Replaces a command's own earlier output freely, and another file only with `overwrite`.

    It never replaces a file of a run, or one of `inputs`. Of an input that is a folder, it replaces only its own
    output. Every new file is whole before any takes its place.
    """

    def __init__(self, inputs: Iterable[Any] = (), *, overwrite: bool = False) -> None:
        self._inputs = list(map(real, paths_among(inputs)))
        self._overwrite = overwrite

    def check(self, path: Path, kind: Kind) -> None:
        """Raise unless the file may be written. A command calls it before its slow work."""
        target = real(path)
        if store.is_part_of_a_run(target):
            raise BiaslensError(f"{path} is one of a run's own files, which no output replaces. Choose another name.")
        if target.is_dir():
            raise BiaslensError(f"{path} is a folder. Give the name of a file.")
        if not target.is_file():
            return
        if any(map(target.samefile, self._inputs)):
            raise BiaslensError(f"{path} is one of the inputs, which no output replaces. Choose another name.")
        with suppress(OSError, ValueError):  # what cannot be read is not ours
            if not target.stat().st_size or kind.is_own(target):
                return
        if folder := next(filter(target.is_relative_to, self._inputs), None):
            raise BiaslensError(f"{path} is part of the input {folder}, which no output replaces. Choose another name.")
        if not self._overwrite:
            raise BiaslensError(
                f"{path} is already there, and is not {kind.description}. Choose another name, or add --overwrite."
            )

    def write(self, *files: tuple[Path, Kind, str | bytes | Path]) -> None:
        """Write the files, in this order. Each is its path, its kind, and its content or a file to copy."""
        for path, kind, _ in files:
            self.check(path, kind)
        if len({real(path) for path, _, _ in files}) < len(files):
            raise BiaslensError(f"Two outputs would both be {files[-1][0]}. Give each its own name.")
        with Staging() as staging:
            for path, _, content in files:
                clear_leftovers(real(path).parent, real(path).name)
                staging.add(path, content)
            staging.commit()

    def delete_own(self, path: Path, kind: Kind) -> None:
        with suppress(OSError, ValueError):
            if kind.is_own(path) and real(path) not in self._inputs:
                path.unlink()

    def write_folder(self, folder: Path, kind: Kind, files: Mapping[str, str | bytes | Path]) -> None:
        self.write(*((folder / name, kind, content) for name, content in files.items()))

    def check_folder(self, folder: Path, kind: Kind, names: Iterable[str]) -> None:
        if folder.exists() and not folder.is_dir():
            raise BiaslensError(f"{folder} is a file. Give a folder as --out.")
        for name in names:
            self.check(folder / name, kind)
