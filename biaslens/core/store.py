"""The run folder.

`audit.json` names the folder that holds its data, and its rename commits a change. So whenever a write stops, the run
is wholly the old one or wholly the new one.

A private run's full findings are in `private.json`. New ones wait under a name that is made from the `audit.json` that
goes with them, and so count from the moment of that same rename.
"""

import hashlib
import os
import re
import shutil
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
from filelock import FileLock, Timeout

from biaslens.core import limits
from biaslens.core.console import log
from biaslens.core.devices import on_threads
from biaslens.core.errors import BiaslensError, explained
from biaslens.core.files import Staging, clear_leftovers, restrict_to_owner
from biaslens.core.migration import migrated_audit, migrated_origin
from biaslens.core.origin import Origin
from biaslens.core.privacy import Redaction
from biaslens.core.records import Records
from biaslens.core.regions import Regions
from biaslens.core.results import FORMAT, Audit, Slice
from biaslens.core.tallies import tallied
from biaslens.core.vectors import embedding_type, strided, taken

AUDIT = "audit.json"
REPORT = "report.html"

_LOCK = ".lock"
_OWN_FILES = AUDIT, REPORT, _LOCK
_DATA_FOLDER = re.compile(r"data-[0-9a-f]{16}")
_UNREDACTED = "private.json"
_REGIONS = "regions.npz"
_DUPLICATE_IDS = "bursts"  # in records.npz
_CHECKED_ROWS = 5000
_RESCAN = "Restore the run from a copy, or scan again with --overwrite."


@dataclass(frozen=True)
class Contents:
    audit: Audit
    records: Records
    origin: Origin
    pictures: dict[str, bytes]  # the JPEGs that the report shows, so that it can be drawn without the pool
    regions: Callable[[], Regions | None] = lambda: None  # they are large, and so read when they are first needed

    @cached_property
    def shared(self) -> "Contents":
        """What reports may show: all of it, unless the run is private."""
        audit = tallied(self.audit, self.records)
        if audit.provenance.private:
            audit = Redaction(audit, self.records, self.origin).audit()
        return replace(self, audit=audit)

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
        shown = {each.id for each in audit.all_slices}
        return [each for each in slices if each.id in shown]


def data_name(records: Records, *, private: bool) -> str:
    """The data folder's name. A private run's differs, so that it holds no picture of the run that it replaces."""
    digest = hashlib.sha256(b"private" * private)
    for array in records.arrays.values():
        digest.update(np.ascontiguousarray(array).data)
    return f"data-{digest.hexdigest()[:16]}"


def thumbnail_key(row: int) -> str:
    return f"thumbnails/{row}.jpg"


def as_json(result: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(result, enc_hook=np.generic.item), indent=1) + b"\n"


def is_part_of_a_run(path: Path) -> bool:
    """Whether the path belongs to any run, even if the file is not there yet."""
    if path.name.casefold() in _OWN_FILES and _data_folders(path.parent):
        return True
    return any(_DATA_FOLDER.fullmatch(each.name) and (each.parent / AUDIT).exists() for each in [path, *path.parents])


def check_free(folder: Path, overwrite: bool) -> None:
    """Raise unless a new run may be written there."""
    nearest = next(path for path in [folder.absolute(), *folder.absolute().parents] if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise BiaslensError(f"{nearest} is not a folder that can be written to. Choose another --out.")
    if not overwrite and (taken := [name for name in (AUDIT, REPORT) if (folder / name).exists()]):
        raise BiaslensError(f"{folder} already holds a run ({taken[0]}). Add --overwrite, or choose another --out.")


@contextmanager
def locked(folder: Path, patience: float = 10) -> Iterator[None]:
    """Keep other biaslens processes from writing to a run, and clear up after any that failed or was killed."""
    lock = FileLock(folder / _LOCK, is_singleton=True)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(patience)
    except Timeout as error:
        raise BiaslensError(f"Another biaslens command is writing to {folder}. Try again when it has ended.") from error
    except OSError as error:
        raise BiaslensError(f"{folder} cannot be written: {error.strerror}. Use a folder that can.") from error
    try:
        _tidy(folder)
        yield
    finally:
        _tidy(folder)
        lock.release()


def create(folder: Path, contents: Contents, report: str, overwrite: bool) -> None:
    data = folder / contents.audit.data
    private = contents.audit.provenance.private
    arrays: dict[str, Any] = dict(contents.records.arrays)
    embeddings = arrays.pop("embeddings")
    arrays[_DUPLICATE_IDS] = arrays.pop("duplicate_ids")
    if "images" in arrays:
        embeddings = embeddings[contents.records.first_rows]
    writers: dict[str, Callable[[BinaryIO], None]] = {
        "embeddings.npy": lambda file: np.save(file, embeddings.astype(np.float16, copy=False)),
        "records.npz": lambda file: limits.write_arrays(file, arrays, len(contents.records)),
    }
    if regions := contents.regions():
        writers[_REGIONS] = lambda file: limits.write_arrays(file, vars(regions), 2 * len(regions.windows))

    def write(name: str) -> None:
        with staging.open(data / name) as file:
            writers[name](file)

    with locked(folder):
        check_free(folder, overwrite)
        is_new = not data.exists()
        try:
            with explained(f"{data} cannot be written", "Choose another --out."):
                data.mkdir(0o700 if private else 0o777, exist_ok=True)
            with Staging(private=private) as staging:
                on_threads(write, writers)  # one compresses while another waits
                staging.add(data / "origin.json", msgspec.json.encode(contents.origin))
                _commit(staging, folder, contents, report)
        finally:
            if is_new and not (folder / AUDIT).exists():  # beside another run, `_tidy` deletes it
                shutil.rmtree(data, ignore_errors=True)


def update(folder: Path, contents: Contents, report: str) -> None:
    """Store new findings about the same records. Hold the lock."""
    with Staging(private=contents.audit.provenance.private) as staging:
        _commit(staging, folder, contents, report)


def refresh(folder: Path, contents: Contents, report: str) -> None:
    """Write again what is shared, as this version shows it. Hold the lock."""
    private = contents.audit.provenance.private
    if private and _decoded(folder / AUDIT) != contents.shared.audit:
        return update(folder, contents, report)
    with Staging(private=private) as staging:
        staging.add(folder / REPORT, report)
        staging.commit()


def _commit(staging: Staging, folder: Path, contents: Contents, report: str) -> None:
    data = folder / contents.audit.data
    private = contents.audit.provenance.private
    pictures = contents.pictures
    # Until audit.json is replaced, the earlier findings still need their pictures.
    with suppress(Exception):
        pictures = {} if private else limits.read_pictures(data / "pictures.zip") | pictures
    with staging.open(data / "pictures.zip") as file:
        with zipfile.ZipFile(file, "w") as archive:
            for key, picture in pictures.items():
                archive.writestr(zipfile.ZipInfo(key), picture)
        limits.check_size(data / "pictures.zip", file.tell(), limits.MOST_PICTURES, "would have")
    full = as_json(contents.audit)
    limits.check_size(folder / AUDIT, len(full), limits.MOST_JSON, "would have")
    shared = as_json(contents.shared.audit) if private else full
    decisive = folder / AUDIT
    if private:
        staging.add(waiting := _waiting(data, shared), full)
        if decisive.is_file() and _waiting(data, decisive.read_bytes()) == waiting:  # nothing that is shared changes
            decisive = waiting
    staging.add(folder / AUDIT, shared)
    staging.add(folder / REPORT, report)
    staging.commit(decisive)
    try:
        staging.commit()
    except BiaslensError as error:
        log.warning("The run is stored, but its report is not: %s `biaslens report` draws it again.", error)
    with suppress(OSError):
        _settle(data, shared)


def _waiting(data: Path, shared: bytes) -> Path:
    """Where a private run's findings wait for this `audit.json`."""
    return data / f"private-{hashlib.sha256(shared).hexdigest()[:16]}.json"


def _settle(data: Path, shared: bytes) -> None:
    """Move the private findings that were committed to their usual place, and delete those that never were."""
    for path in data.glob("private-*.json"):
        if path == _waiting(data, shared):
            path.replace(data / _UNREDACTED)
        else:
            path.unlink()


class _Version(msgspec.Struct):
    format: int


class _Header(msgspec.Struct):
    """The little of `audit.json` that says what belongs to the run."""

    data: str


def _tidy(folder: Path) -> None:
    """Delete what no committed write needs, and keep a private run to its owner. Hold the lock."""
    with suppress(OSError, ValueError, BiaslensError):
        for name in (AUDIT, REPORT):
            clear_leftovers(folder, name)
        shared = limits.read_json(folder / AUDIT)
        data = folder / msgspec.json.decode(shared, type=_Header).data
        if data not in (everything := _data_folders(folder)):  # then audit.json is the stray, and nothing may go
            return
        for stale in everything:
            if stale != data:
                shutil.rmtree(stale, ignore_errors=True)
        clear_leftovers(data)
        _settle(data, shared)
        if (data / _UNREDACTED).exists() and _decoded(folder / AUDIT).provenance.private:
            own = [path for path in folder.iterdir() if path.name in _OWN_FILES or path == data]
            is_only_the_run = len(own) == len(list(folder.iterdir()))
            for path in [*own, *data.iterdir(), *([folder] if is_only_the_run else [])]:
                restrict_to_owner(path)


def _data_folders(folder: Path) -> list[Path]:
    return [path for path in folder.glob("data-*") if _DATA_FOLDER.fullmatch(path.name)]


def read_audit(folder: Path) -> Audit:
    if not (folder / AUDIT).is_file():
        raise BiaslensError(f"{folder} is not a run: it has no {AUDIT}. Give the folder that scan wrote as --out.")
    audit = _decoded(folder / AUDIT)
    if not audit.provenance.private:
        return audit
    with suppress(BiaslensError):  # it is there only until the write that committed it has ended
        return _decoded(_waiting(folder / audit.data, (folder / AUDIT).read_bytes()))
    return _decoded(folder / audit.data / _UNREDACTED)


def _decoded(path: Path) -> Audit:
    with explained(f"{path} is damaged", _RESCAN):
        content = limits.read_json(path)
        if (version := msgspec.json.decode(content, type=_Version).format) > FORMAT:
            raise BiaslensError(
                f"{path} has format {version}, newer than this version reads ({FORMAT}). Upgrade biaslens."
            )
        audit = msgspec.json.decode(content, type=Audit)
        if not _DATA_FOLDER.fullmatch(audit.data):
            raise ValueError(f'"{audit.data}" is not a data folder')
        return migrated_audit(audit)


def read(folder: Path) -> Contents:
    audit = read_audit(folder)
    data = folder / audit.data
    rows = sum(each.size for each in audit.classes)
    with explained(f"The run's data in {data} is missing or damaged", _RESCAN):
        arrays: dict[str, Any] = {"predicted": None, **limits.read_arrays(data / "records.npz", rows)}
        arrays["duplicate_ids"] = arrays.pop(_DUPLICATE_IDS)
        _check_arrays(arrays, rows)
        limits.file_size(data / "embeddings.npy")
        mapped = np.load(data / "embeddings.npy", mmap_mode="r")
        if len(mapped) > len(arrays["names"]):
            raise ValueError("embeddings.npy has more rows than there are images")
        embeddings = np.asarray(mapped, embedding_type(len(arrays["names"])))
        if "images" in arrays and len(embeddings) < len(arrays["images"]):  # all of an image's labels share one
            embeddings = taken(embeddings, arrays["images"])
        records = Records(**arrays, embeddings=embeddings)
        _check_records(records, audit)
        origin = migrated_origin(msgspec.json.decode(limits.read_json(data / "origin.json"), type=Origin))
        pictures = limits.read_pictures(data / "pictures.zip")
        contents = Contents(audit, records, origin, pictures, cache(lambda: _read_regions(data / _REGIONS, records)))
    with explained(f"{folder / AUDIT} does not fit the run's data, as if it had been edited", _RESCAN):
        _check_findings(audit, records)
    return contents


def _read_regions(path: Path, records: Records) -> Regions | None:
    if not path.exists():
        return None
    with explained(f"{path} is damaged", f"Delete it to go on with whole images alone. {_RESCAN}"):
        images = len(records.row_of)
        regions = Regions(**limits.read_arrays(path, 2 * images))
        if regions.windows.shape[::2] != (images, records.embeddings.shape[1]) or len(regions.detail) != images:
            raise ValueError("it does not have a row for each image")
        return regions


def _check_arrays(arrays: dict[str, Any], rows: int) -> None:
    """Raise if a number is out of range that sets the size of another array."""
    for name in ("duplicate_ids", "groups", "images", "weights"):
        if name in arrays and not (len(arrays[name]) <= rows and 0 <= arrays[name].min() <= arrays[name].max() <= rows):
            raise ValueError(f'the "{name}" of records.npz are out of range')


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
    """Raise if the findings do not fit the records, which the schema cannot check."""
    facts = audit.provenance
    if not 0 < facts.alpha < 1 or facts.seed < 0 or facts.candidates < 0:
        raise ValueError("its alpha, seed or number of candidates is out of range")
    if [each.label for each in audit.classes] != records.class_labels:
        raise ValueError("its classes are not those of the images")
    for found in audit.all_slices:
        if not (
            re.fullmatch(r"s\d+", found.id) and found.names and found.histogram and found.rest_histogram
        ) or None in (found.direction, found.gap, found.ci, found.p_value):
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
