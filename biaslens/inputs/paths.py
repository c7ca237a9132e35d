"""List a pool's files, and match a table's file names to them however the two spell the same path."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from biaslens.core.errors import BiaslensError, explained, listing
from biaslens.inputs.images.decoding import is_image_name
from biaslens.inputs.images.dicom import is_dicom

SPLITS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing", "eval"}

_LABEL_STUDIO = re.compile(r".*\?d=|(?:.*/)?[0-9a-f]{8}-")  # what it puts before a local file's name, or an upload's
_HIDDEN = (".", "__MACOSX", "@eaDir")


def clean(name: str) -> str:
    """The path with forward slashes, without "./", and with accents composed as on Linux and Windows."""
    return posixpath.normpath(unicodedata.normalize("NFC", name.strip().replace("\\", "/"))) if name.strip() else ""


def walk(root: Path) -> dict[str, Path]:
    """The files under `root` by their clean relative names, in one order on every system. Hidden ones are left out."""
    if hasattr(root, "fs"):
        return _walk_remote(root)
    files: dict[str, Path] = {}
    visited = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        visited.add(os.path.realpath(folder))
        visible = [name for name in subfolders if not name.startswith(_HIDDEN)]
        subfolders[:] = sorted(name for name in visible if os.path.realpath(Path(folder, name)) not in visited)
        # A run kept inside its pool is not a class.
        if "audit.json" in names and Path(folder) != root:
            subfolders.clear()
            continue
        paths = (Path(folder, name) for name in names if not name.startswith("."))
        files |= {clean(os.fsencode(path.relative_to(root)).decode(errors="replace")): path for path in paths}
    return dict(sorted(files.items()))


def images_among(files: dict[str, Path]) -> dict[str, Path]:
    """The files with an image's suffix. DICOM files often have none, or a number, so their first bytes tell."""

    def is_unmarked_dicom(path: Path) -> bool:
        if not (path.suffix[1:] or "0").isdigit() or path.name == "DICOMDIR":
            return False
        with suppress(OSError), path.open("rb") as file:
            return is_dicom(file.read(132))
        return False

    return {name: path for name, path in files.items() if is_image_name(name) or is_unmarked_dicom(path)}


def _walk_remote(root: Any) -> dict[str, Path]:
    with explained(f"{root} cannot be listed", "Check the URL and the credentials."):
        names = [posixpath.relpath(f"/{name}", f"/{root.path}") for name in root.fs.find(root.path)]
    visible = (name for name in names if not any(part.startswith(_HIDDEN) for part in name.split("/")))
    return dict(sorted((clean(name), root / name) for name in visible))


def _tails(name: str) -> Iterator[str]:
    parts = name.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


def matched_rows(names: Iterable[str], known: Sequence[str], where: Callable[[int], str]) -> list[int | None]:
    """Each name's row among the `known` ones, or None. `where` says in an error where the nth name stands.

    A name is sought exactly; else with leading folders added or dropped; else in other case, or without its suffix.
    """
    exact = {name: row for row, name in enumerate(known)}

    @cache
    def loose() -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        whole, by_tail = defaultdict(list), defaultdict(list)
        for row, name in enumerate(known):
            whole[name.casefold()].append(row)
            for tail in _tails(name.casefold()):
                for spelling in {tail, posixpath.splitext(tail)[0]}:
                    by_tail[spelling].append(row)
        return whole, by_tail

    def find(name: str, at: int) -> int | None:
        if name in exact or (name := clean(name)) in exact:
            return exact[name]
        whole, by_tail = loose()
        rows = next((whole[tail] for tail in _tails(name.casefold()) if tail in whole), by_tail.get(name.casefold()))
        if not rows:
            return find(unquote(name[prefix.end() :]), at) if (prefix := _LABEL_STUDIO.match(name)) else None
        if len(rows) > 1:
            raise BiaslensError(
                f'{where(at)}: "{name}" could be {listing(known[row] for row in rows)}. '
                "Write each path relative to the pool's folder."
            )
        return rows[0]

    return [find(name, at) if name else None for at, name in enumerate(names)]
