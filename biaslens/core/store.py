"""The run folder.

`audit.json` names the folder that holds its data, and is replaced last. So whenever a write stops, the run is wholly
the old one or wholly the new one.
"""

import hashlib
import os
import re
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from filelock import FileLock, Timeout

from biaslens.core.errors import BiaslensError, explained
from biaslens.core.files import replacing
from biaslens.core.origin import Origin
from biaslens.core.privacy import Redaction
from biaslens.core.records import Records
from biaslens.core.results import FORMAT, Audit, Slice
from biaslens.core.vectors import embedding_type, strided, taken

AUDIT = "audit.json"
REPORT = "report.html"

_DATA_FOLDER = re.compile(r"data-[0-9a-f]{16}")
_UNREDACTED = "private.json"
_CHECKED_ROWS = 5000
_RESCAN = "Restore the run from a copy, or scan again with --overwrite."


@dataclass(frozen=True)
class Contents:
    audit: Audit
    records: Records
    origin: Origin
    pictures: dict[str, bytes]  # the JPEGs that the report shows, so that it can be drawn without the pool

    @cached_property
    def shared(self) -> "Contents":
        """What reports may show: all of it, unless the run is private."""
        if not self.audit.provenance.private:
            return self
        return replace(self, audit=Redaction(self.audit, self.records, self.origin).audit())

    def require_whole_pool(self, what: str) -> None:
        if sample := self.audit.provenance.sample:
            raise BiaslensError(
                f"{what} needs every image, and the run of {self.audit.provenance.model} has {sample:,} that were "
                "chosen by their scores. Scan again without --sample, which embeds only the others."
            )

    def showable(self, slices: Sequence[Slice]) -> list[Slice]:
        """Those of the run's own slices that reports show, with their members."""
        if not self.audit.provenance.private:
            return list(slices)
        audit = self.shared.audit
        shown = {each.id for each in [*audit.slices, *audit.minor_slices, *audit.dismissed_slices]}
        return [each for each in slices if each.id in shown]


def format_for(records: Records) -> int:
    """Format 2 has a sample's weights, and one embedding for all of a multi-label image's rows."""
    return 1 if records.weights is None and records.images is None else 2


def data_name(records: Records) -> str:
    digest = hashlib.sha256()
    for array in records.arrays.values():
        digest.update(np.ascontiguousarray(array).data)
    return f"data-{digest.hexdigest()[:16]}"


def thumbnail_key(row: int) -> str:
    return f"thumbnails/{row}.jpg"


def as_json(result: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(result, enc_hook=np.generic.item), indent=1) + b"\n"


def check_free(folder: Path, overwrite: bool) -> None:
    """Raise unless a new run may be written there."""
    nearest = next(path for path in [folder.absolute(), *folder.absolute().parents] if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise BiaslensError(f"{nearest} is not a folder that can be written to. Choose another --out.")
    if not overwrite and (taken := [name for name in (AUDIT, REPORT) if (folder / name).exists()]):
        raise BiaslensError(f"{folder} already holds a run ({taken[0]}). Add --overwrite, or choose another --out.")


@contextmanager
def locked(folder: Path, patience: float = 10) -> Iterator[None]:
    """Keep other biaslens processes from writing to a run."""
    lock = FileLock(folder / ".lock", is_singleton=True)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(patience)
    except Timeout as error:
        raise BiaslensError(f"Another biaslens command is writing to {folder}. Try again when it has ended.") from error
    except OSError as error:
        raise BiaslensError(f"{folder} cannot be written: {error.strerror}. Use a folder that can.") from error
    try:
        yield
    finally:
        lock.release()


def create(folder: Path, contents: Contents, report: str, overwrite: bool) -> None:
    data = folder / contents.audit.data
    with locked(folder):
        check_free(folder, overwrite)
        arrays: dict[str, Any] = dict(contents.records.arrays)
        embeddings = arrays.pop("embeddings")
        if contents.audit.format > 1 and "images" in arrays:
            embeddings = embeddings[np.unique(arrays["images"], return_index=True)[1]]
        with replacing(data / "embeddings.npy") as file:
            np.save(file, embeddings.astype(np.float16, copy=False))
        with replacing(data / "records.npz") as file:
            np.savez_compressed(file, **arrays)
        with replacing(data / "origin.json") as file:
            file.write(msgspec.json.encode(contents.origin))
        update(folder, contents, report)
        for stale in folder.iterdir():
            if stale != data and _DATA_FOLDER.fullmatch(stale.name):
                shutil.rmtree(stale, ignore_errors=True)


def update(folder: Path, contents: Contents, report: str) -> None:
    """Store new findings about the same records. Hold the lock."""
    path = folder / contents.audit.data / "pictures.zip"
    pictures = contents.pictures
    # Until audit.json is replaced, the earlier findings still need their pictures.
    with suppress(Exception):
        pictures = {} if contents.audit.provenance.private else _read_pictures(path) | pictures
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for key, picture in pictures.items():
            archive.writestr(zipfile.ZipInfo(key), picture)
    if contents.audit.provenance.private:
        with replacing(path.with_name(_UNREDACTED)) as file:
            file.write(as_json(contents.audit))
    with replacing(folder / REPORT) as page:
        page.write(report.encode(errors="backslashreplace"))
        page.flush()
        with replacing(folder / AUDIT) as file:
            file.write(as_json(contents.shared.audit))


def read_audit(folder: Path) -> Audit:
    if not (folder / AUDIT).is_file():
        raise BiaslensError(f"{folder} is not a run: it has no {AUDIT}. Give the folder that scan wrote as --out.")
    audit = _decoded(folder / AUDIT)
    return _decoded(folder / audit.data / _UNREDACTED) if audit.provenance.private else audit


def _decoded(path: Path) -> Audit:
    with explained(f"{path} is damaged", _RESCAN):
        content = msgspec.json.decode(path.read_bytes())
        if content["format"] > FORMAT:
            raise BiaslensError(
                f"{path} has format {content['format']}, newer than this version reads ({FORMAT}). Upgrade biaslens."
            )
        audit = msgspec.convert(content, Audit)
        if not _DATA_FOLDER.fullmatch(audit.data):
            raise ValueError(f'"{audit.data}" is not a data folder')
        return audit


def read(folder: Path) -> Contents:
    audit = read_audit(folder)
    data = folder / audit.data
    with explained(f"The run's data in {data} is missing or damaged", _RESCAN):
        mapped = np.load(data / "embeddings.npy", mmap_mode="r")
        with np.load(data / "records.npz") as stored:
            arrays: dict[str, Any] = {"predicted": None, **stored}
        embeddings = np.asarray(mapped, embedding_type(len(arrays["names"])))
        if audit.format > 1 and "images" in arrays:
            embeddings = taken(embeddings, arrays["images"])
        records = Records(**arrays, embeddings=embeddings)
        _check_records(records, audit)
        origin = msgspec.json.decode((data / "origin.json").read_bytes(), type=Origin)
        contents = Contents(audit, records, origin, _read_pictures(data / "pictures.zip"))
    with explained(f"{folder / AUDIT} does not fit the run's data, as if it had been edited", _RESCAN):
        _check_findings(audit, records)
    return contents


def _check_records(records: Records, audit: Audit) -> None:
    if (
        len(records.row_of) != (audit.provenance.sample or audit.provenance.images)
        or len(set(map(len, records.arrays.values()))) > 1
    ):
        raise ValueError("it does not have a row for each image")
    lengths = np.linalg.norm(strided(records.embeddings, _CHECKED_ROWS).astype(np.float32), axis=1)
    if records.embeddings.shape[1] and not np.allclose(lengths, 1, atol=0.05):
        raise ValueError("embeddings.npy holds vectors that are not of unit length")


def _check_findings(audit: Audit, records: Records) -> None:
    """What the schema cannot say. To change a name, there is `review`."""
    facts = audit.provenance
    if not 0 < facts.alpha < 1 or facts.seed < 0 or facts.candidates < 0:
        raise ValueError("its alpha, seed or number of candidates is out of range")
    if [each.label for each in audit.classes] != records.class_labels:
        raise ValueError("its classes are not those of the images")
    for found in [*audit.slices, *audit.minor_slices, *audit.dismissed_slices]:
        if not (re.fullmatch(r"s\d+", found.id) and found.names and found.histogram and found.rest_histogram):
            raise ValueError(f'the slice "{found.id}" lacks a number, a name or its figures')
        if (
            not 0 < len(found.members) <= found.size
            or (found.size > len(found.members) and not facts.sample)
            or found.rest_size < 1
        ):
            raise ValueError(f"the size of {found.id} is not that of its members")
        if found.label is not None and found.label not in records.class_labels:
            raise ValueError(f'{found.id} is of the unknown class "{found.label}"')
    listed = [
        name for each in [*audit.slices, *audit.minor_slices] for name in each.members + each.contrast + each.suspects
    ]
    if unknown := [name for name in [*listed, *(each.file for each in audit.errors)] if name not in records.row_of]:
        raise ValueError(f'there is no image "{unknown[0]}"')


def _read_pictures(path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
