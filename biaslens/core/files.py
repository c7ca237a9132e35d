"""Write files so that a reader, or a crash, never meets half of one."""

import glob
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from platformdirs import user_cache_path

from biaslens.core.errors import BiaslensError

_OTHERS = 0o077  # the permissions of everyone but the owner


def cache_folder() -> Path:
    return Path(os.environ.get("BIASLENS_CACHE") or user_cache_path("biaslens"))


def cache_part(name: str) -> Path:
    """A folder of the cache that only its owner can open, as embeddings give the images away. Raises OSError."""
    root = cache_folder()
    root.mkdir(0o700, parents=True, exist_ok=True)
    (root / name).mkdir(0o700, exist_ok=True)
    if not is_owners_alone(root / name):
        for path in [*(root / name).iterdir(), root / name]:
            restrict_to_owner(path)
    return root / name


def real(path: str | os.PathLike[str]) -> Path:
    """As `Path.resolve`, which raises on a loop of links. Reading or writing such a path then gives the error."""
    return Path(os.path.realpath(path))


def is_owners_alone(path: Path) -> bool:
    return not path.stat().st_mode & _OTHERS


def restrict_to_owner(path: Path) -> None:
    if not is_owners_alone(path):
        path.chmod(path.stat().st_mode & ~_OTHERS)


class Staging:
    """New files wait under temporary names beside their places, so that all are whole before any replaces another."""

    def __init__(self, *, private: bool = False) -> None:
        self._private = private
        self._waiting: dict[Path, Path] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for temporary in self._waiting.values():
            with suppress(OSError):
                temporary.unlink()

    @contextmanager
    def open(self, path: Path) -> Iterator[BinaryIO]:
        target = real(path)
        with _writing(path):
            if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout. A folder raises
                with path.open("wb") as file:
                    yield file
                return
            target.parent.mkdir(parents=True, exist_ok=True)
            temporary = self._waiting[path] = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
            temporary.touch(0o600 if self._private else 0o666, exist_ok=False)
            with temporary.open("wb") as file:
                with suppress(OSError):  # some network file systems have no locks
                    _lock(file)
                if target.is_file() and not self._private:
                    shutil.copymode(target, temporary)
                yield file
                file.flush()
                os.fsync(file.fileno())

    def add(self, path: Path, content: str | bytes | Path) -> None:
        """A `Path` is a file to copy."""
        with self.open(path) as file:
            if isinstance(content, Path):
                with content.open("rb") as source:
                    shutil.copyfileobj(source, file)
            else:
                file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)

    def commit(self, last: Path | None = None) -> None:
        """Rename the files in the order in which they were added: all of them, or those up to `last`."""
        for path, temporary in list(self._waiting.items()):
            with _writing(path):
                temporary.replace(real(path))
            del self._waiting[path]
            if path == last:
                break


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Yield a temporary file that takes the place of `path` if the block ends well.

    It is for the files of a run or the cache. Those that a user names go through `outputs.Writer`.
    """
    with Staging(private=private) as staging:
        with staging.open(path) as file:
            yield file
        staging.commit()


def clear_leftovers(folder: Path, name: str | None = None) -> None:
    """Delete the temporary files that killed writers left in a folder: all, or those for one name."""
    for path in folder.glob(f".{glob.escape(name) if name else '*'}.{'[0-9a-f]' * 8}.tmp"):
        with suppress(OSError):  # its writer is still at work
            with path.open("rb") as file:
                _lock(file)
            path.unlink()


def _lock(file: BinaryIO) -> None:
    """Raises OSError if another process has the lock. Windows needs none, as it deletes no file that is open."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BiaslensError(
            f"{path} cannot be written: {error.strerror or error}. Free some space or choose another place; "
            "what was there is unchanged."
        ) from error
