"""Which images of another pool belong to each slice, and how common each slice is there."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

import numpy as np

from biaslens.core.errors import BiaslensError
from biaslens.core.records import Records
from biaslens.core.results import Skipped, Slice
from biaslens.core.review import marked_name
from biaslens.core.stats import figure
from biaslens.core.store import Contents
from biaslens.core.types import Direction, Figure
from biaslens.discover.match.familiarity import unfamiliar_note
from biaslens.discover.match.matcher import Basis, Images
from biaslens.discover.match.slices import SliceLocator, populations
from biaslens.embeddings.neighbours import nearest
from biaslens.inputs.pools.unscored import UnscoredPool

_RELIABLE = 0.8  # the share of its members that a slice's rule recovers
_SAME_IMAGE = 0.999  # the cosine between two embeddings


@dataclass(frozen=True, kw_only=True)
class SliceMatch:
    """A slice in another pool. The shares are of the class `among`, or of all images if that is None.

    `recovered` is the share of the audit's members that are found when they are held out. As many other images are
    then taken for members, so it is the precision and the F1 too. A private run leaves it out.
    """

    id: str
    label: str | None
    name: str
    direction: Direction
    size: int
    share: Figure | None  # None if the slice cannot be matched, or no image is of its class
    audit_share: Figure
    among: str | None
    by: Basis | None  # None: nothing that the pool has tells the members apart, so no image is listed
    recovered: Figure | None
    reliable: bool


@dataclass(frozen=True, kw_only=True)
class Matches:
    """What `Run.match` returns. `matches` has each slice's id, with the pool's files, the most typical first."""

    caveat: str | None = None  # the run's
    matches: dict[str, list[str]] = field(repr=False)
    slices: list[SliceMatch]
    images: int  # that could be read
    labelled: int  # of those, the ones with a label that the run knows
    skipped: list[Skipped] = field(repr=False)
    notes: list[str] = field(repr=False)
    titles: dict[str, str] = field(repr=False)  # words for the labels that are only ids
    _pool: UnscoredPool = field(repr=False, compare=False)
    _run: str = field(repr=False, compare=False)  # the name of its data


@dataclass(frozen=True)
class PoolPass:
    """The readable images of a pool, and what was computed of each."""

    pool: UnscoredPool
    images: Images
    digests: np.ndarray | None
    duplicate_ids: np.ndarray
    skipped: list[Skipped]


def match_pool(run: Contents, slices: Sequence[Slice], read: PoolPass) -> Matches:
    records = run.records
    facts = run.audit.provenance
    audited = _audited_names(records, read)
    notes = read.pool.notes.copy()
    if facts.private and (own := (audited != "") | _copies(records, read)).any():
        read = _without(read, own)
        audited = audited[~own]
        notes.append("This run is private, so its own images are left out.")
    elif any(audited):
        notes.append(f"{np.sum(audited != ''):,} of the images were audited, and keep the slices that they are in.")
    pool = read.pool
    notes += unfamiliar_note(records, read.images.embeddings, "the images", "that was audited")

    def in_class(label: str) -> np.ndarray:
        # Such a run's classes are predictions, which a true label does not give.
        return np.full(len(pool.pool), -1) if facts.task == "unlabelled" else pool.in_class(label)

    columns = {name: np.array(values) for name, values in pool.pool.columns.items()}
    locator = SliceLocator(run, read.images, in_class, columns)
    files = {}
    summaries = []
    for found in run.showable(slices):
        located = locator.locate(found)
        members, within, everyone = populations(records, found)
        known = np.full(len(audited), -1) if found.label is None else in_class(found.label)
        inside = np.isin(np.arange(len(audited)), located.rows)
        if located.by in ("embeddings", "pixels"):
            inside = np.where(audited == "", inside, np.isin(audited, found.members) & (known != 0))
        rows = np.flatnonzero(inside)
        files[found.id] = [pool.pool.names[row] for row in rows[np.argsort(-located.scores[rows], kind="stable")]]
        # Within the class, a pool's mix of classes cannot pass for a change in the slice.
        by_class = bool((known >= 0).all())
        ours, theirs = within if by_class else everyone, (known == 1) | (not by_class)
        ours = records.in_pool(ours)
        summaries.append(
            SliceMatch(
                id=found.id,
                label=found.label,
                name=marked_name(found),
                direction=found.measured.direction,
                size=len(rows),
                share=figure(inside[theirs], read.duplicate_ids[theirs]) if located.by and theirs.any() else None,
                audit_share=figure(members[ours], records.independent[ours]),
                among=found.label if by_class else None,
                by=located.by,
                recovered=None if facts.private else located.recovered,
                reliable=located.by is not None and (located.recovered is None or located.recovered.value >= _RELIABLE),
            )
        )
    labels = {each.label for each in summaries}
    return Matches(
        caveat=run.shared.audit.caveat,
        matches=files,
        slices=summaries,
        images=len(pool.pool),
        labelled=int(pool.labelled.sum()),
        skipped=read.skipped,
        notes=notes,
        titles={label: title for label, title in run.audit.titles.items() if label in labels},
        _pool=pool,
        _run=run.audit.data,
    )


def _audited_names(records: Records, read: PoolPass) -> np.ndarray:
    """Each image's name in the audit, or a blank. Without the content, it must have the same name and embedding."""
    if records.digests is not None and read.digests is not None:
        name_of = dict(zip(records.digests.tolist(), records.names.tolist(), strict=True))
        return np.array([name_of.get(digest, "") for digest in read.digests.tolist()])

    def is_same(name: str, vector: np.ndarray) -> bool:
        row = records.row_of.get(name)
        return row is not None and (not len(vector) or vector.astype(float) @ records.embeddings[row] > _SAME_IMAGE)

    pairs = zip(read.pool.pool.names, read.images.embeddings, strict=True)
    return np.array([name if is_same(name, vector) else "" for name, vector in pairs])


def _copies(records: Records, read: PoolPass) -> np.ndarray:
    """The images that may be the audit's own under another name."""
    vectors = read.images.embeddings
    if not vectors.shape[1]:
        ours = {PurePosixPath(name).name for name in records.row_of}
        return np.array([PurePosixPath(name).name in ours for name in read.pool.pool.names])
    closest = nearest(records.embeddings, 1, vectors)[1][:, 0]
    return np.einsum("ij,ij->i", vectors, records.embeddings[closest], dtype=float) > _SAME_IMAGE


def _without(read: PoolPass, left_out: np.ndarray) -> PoolPass:
    if left_out.all():
        raise BiaslensError(
            f"This run is private, and {read.pool.pool.origin} holds only its own images. Give another pool."
        )
    rows = np.flatnonzero(~left_out)
    return replace(
        read,
        pool=read.pool.take(rows),
        images=read.images.take(rows),
        digests=None,
        duplicate_ids=read.duplicate_ids[rows],
    )
