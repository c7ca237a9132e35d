"""Write images as class folders with a metadata.csv, which a scan and Hugging Face's imagefolder both read."""

import csv
import io
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from biaslens.core.console import log
from biaslens.core.csv_text import csv_text
from biaslens.core.errors import BiaslensError, explained, listing
from biaslens.core.files import real
from biaslens.core.store import is_part_of_a_run
from biaslens.inputs.images.decoding import Source, as_file

TABLE = "metadata.csv"
UNLABELLED = "unlabelled"

_HEADER = ["file_name", "label", "slice", "slice_class", "rank", "source"]
_RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")  # on Windows
_STAGING = ".export-"
_LONGEST = 120  # bytes in a name


@dataclass(frozen=True)
class Exported:
    name: str  # in its pool
    label: str  # blank if nobody gave one
    source: Callable[[], Source]


def check_free(out: Path) -> None:
    """Refuse a folder that holds anything, even an earlier export, whose table may have been edited."""
    remedy = "Give a new or empty folder as --out."
    with explained(f"{out} cannot be written", remedy):
        if out.exists() and not out.is_dir():
            raise BiaslensError(f"{out} is a file. {remedy}")
        if is_part_of_a_run(real(out)):
            raise BiaslensError(f"{out} is part of a run's own files. {remedy}")
        if out.exists() and any(not path.name.startswith(_STAGING) for path in out.iterdir()):
            raise BiaslensError(f"{out} is not empty, and an export replaces nothing. {remedy}")


def write_class_folders(images: Sequence[Exported], slice_id: str, slice_class: str | None, out: Path) -> list[Path]:
    """The files written, in the order given. Nothing appears in `out` until every image has been copied."""
    check_free(out)
    existed = out.exists()
    try:
        out.mkdir(parents=True, exist_ok=True)
        for killed in out.glob(f"{_STAGING}*"):
            shutil.rmtree(killed)
        with tempfile.TemporaryDirectory(prefix=_STAGING, dir=out) as staging:
            names = _copy(images, Path(staging))
            rows = (
                [name, _label_cell(each.label), slice_id, slice_class, rank, each.name]
                for rank, (name, each) in enumerate(zip(names, images, strict=True), 1)
            )
            Path(staging, TABLE).write_bytes(csv_text(_HEADER, rows).encode())
            for entry in list(Path(staging).iterdir()):
                shutil.move(entry, out)
    except OSError as error:
        raise BiaslensError(f"{out} cannot be written: {error.strerror or error}. Choose another --out.") from error
    finally:
        if not existed and out.is_dir() and not any(out.iterdir()):
            out.rmdir()
    if odd := sorted({each.label for each in images if each.label and not _survives(each.label)}):
        log.warning("%s spells %s so that a spreadsheet shows it as plain text.", out / TABLE, listing(odd))
    return [out / name for name in names]


def _copy(images: Sequence[Exported], root: Path) -> list[str]:
    taken = {TABLE, UNLABELLED}
    labels = sorted({each.label for each in images if each.label}, key=lambda label: (_safe(label) != label, label))
    folders = {"": UNLABELLED} | {label: _unique(_safe(label), "", taken) for label in labels}
    names = []
    for each in images:
        with explained(f'The image "{each.name}" can no longer be read', "Restore it."):
            data, suffix = as_file(each.source(), each.name)
        stem = _safe(PurePosixPath(each.name).name.removesuffix(suffix))
        names.append(_unique(f"{folders[each.label]}/{stem}", suffix, taken))
        (root / names[-1]).parent.mkdir(parents=True, exist_ok=True)
        (root / names[-1]).write_bytes(data)
    return names


def _safe(text: str) -> str:
    """The text as one part of a path on any system: never hidden, a parent or a formula."""
    name = re.sub(r"[^\w .,()+-]", "_", unicodedata.normalize("NFC", text))
    name = name.encode()[:_LONGEST].decode(errors="ignore").lstrip(" ._+-").rstrip(" .") or "_"
    return f"_{name}" if _RESERVED.fullmatch(name) else name


def _unique(stem: str, suffix: str, taken: set[str]) -> str:
    """A name that is not `taken` in any case, which Windows and macOS ignore. It is added to those."""
    name, number = stem + suffix, 1
    while name.casefold() in taken:
        number += 1
        name = f"{stem}-{number}{suffix}"
    taken.add(name.casefold())
    return name


def _label_cell(label: str) -> str | int:
    return int(label) if re.fullmatch(r"-[1-9][0-9]{0,8}", label) else label


def _survives(label: str) -> bool:
    return next(csv.reader(io.StringIO(csv_text(["label"], [[_label_cell(label)]]).partition("\n")[2]))) == [label]
