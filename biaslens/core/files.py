"""Write files so that a reader, or a crash, never meets half of one."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from biaslens.core.errors import BiaslensError


def cache_folder() -> Path:
    return Path(os.environ.get("BIASLENS_CACHE") or user_cache_path("biaslens"))


def real(path: str | os.PathLike[str]) -> Path:
    """As `Path.resolve`, which raises on a loop of links. Reading or writing such a path then gives the error."""
    return Path(os.path.realpath(path))


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that takes the place of `path` if the block ends well."""
    target = real(path)
    temporary = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        if path.exists() and not path.is_file() and not path.is_dir():  # a pipe or a device, such as /dev/stdout
            with path.open("wb") as file:
                yield file
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.is_file():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise BiaslensError(
            f"{path} cannot be written: {error.strerror or error}. Free some space or choose another place; "
            "what was there is unchanged."
        ) from error


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))
