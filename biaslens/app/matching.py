"""The steps of `match`, `export` and `confirm --train`: read a pool without scores, and gather the images to copy."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from biaslens.causes.training import with_training
from biaslens.core.arguments import StrPath
from biaslens.core.console import log, progress
from biaslens.core.errors import BiaslensError, listing
from biaslens.core.files import real
from biaslens.core.results import Audit, Slice
from biaslens.core.store import Contents
from biaslens.discover.match.matcher import Images
from biaslens.discover.match.matches import Matches, PoolPass, match_pool
from biaslens.embeddings.bank import check_width, load_bank
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.duplicates import near_duplicates
from biaslens.embeddings.encoders import NamedEncoder
from biaslens.inputs.embeddings import read_embeddings
from biaslens.inputs.images.decoding import USUAL_SIDE, Source
from biaslens.inputs.locations import is_location
from biaslens.inputs.pools.class_folders import Exported
from biaslens.inputs.pools.pixel_ranges import with_pixel_ranges
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.pools.run_images import RunImages
from biaslens.inputs.pools.unscored import open_unscored
from biaslens.inputs.scores.probabilities import negative_of
from biaslens.inputs.tables.table import Columns
from biaslens.pipeline.process import Processed, process


def match(
    run: Contents,
    slices: Sequence[Slice],
    encoder: Callable[[], NamedEncoder],
    pool: Any,
    labels: Any,
    embeddings: Any,
    columns: Columns,
) -> Matches:
    return match_pool(run, slices, read_pool(run, encoder, pool, labels, embeddings, columns))


def with_training_images(run: Contents, encoder: Callable[[], NamedEncoder], pool: Any) -> Audit:
    if run.audit.provenance.task == "unlabelled":
        raise BiaslensError("--train compares classes, and this run has no labels. Scan a labelled pool.")
    if run.audit.provenance.encoder is None:
        raise BiaslensError("--train needs the encoder that made this run's embeddings. Scan again with --encoder.")
    read = read_pool(run, encoder, pool, None, None, Columns())
    if not read.pool.labelled.any():
        raise BiaslensError(
            f"No image of {read.pool.pool.origin} has one of the run's classes, {listing(run.records.class_labels)}. "
            "Give --train a folder of class folders, or one with a table of file_name and label."
        )
    for note in [*read.pool.notes, *(f"Skipped {each.file}: {each.reason}" for each in read.skipped[:3])]:
        log.warning("%s", note)
    return with_training(run, read, load_bank(CachedEncoder(encoder())))


def read_pool(
    run: Contents, encoder: Callable[[], NamedEncoder], pool: Any, labels: Any, embeddings: Any, columns: Columns
) -> PoolPass:
    records = run.records
    if pool is None and labels is None and embeddings is not None and not is_location(embeddings):
        labels = [""] * len(embeddings)
    opened = open_unscored(
        pool, labels, columns, records.class_labels, run.audit.titles, multi_label=records.images is not None
    )
    scaled, _ = with_pixel_ranges(opened.pool)
    opened = replace(opened, pool=replace(scaled, pixel_ranges=scaled.pixel_ranges | run.origin.pixel_ranges))
    vectors = _given_vectors(run, opened.pool, embeddings)
    model = CachedEncoder(encoder()) if vectors is None else None
    rows, arrays, skipped = np.arange(len(opened.pool)), {}, []
    if opened.pool.sources:
        done = _processed(opened.pool, model)
        rows, arrays, skipped = done.rows, done.arrays, done.skipped
    if model:
        check_width(model, arrays["embeddings"], records.embeddings)
    vectors = arrays["embeddings"] if vectors is None else vectors[opened.pool.ranks[rows]]
    duplicate_ids = near_duplicates(vectors, arrays.get("layouts"), np.random.default_rng(run.audit.provenance.seed))
    images = Images(vectors, arrays.get("measures"), arrays.get("patches"))
    return PoolPass(opened.take(rows), images, arrays.get("digests"), duplicate_ids, skipped)


def _processed(pool: Pool, encoder: CachedEncoder | None) -> Processed:
    with progress("Embedding images" if encoder else "Reading images", len(pool)) as advance:
        done = process(pool, encoder, None, USUAL_SIDE, advance=advance)
    done.require_an_image(pool)
    return done


def _given_vectors(run: Contents, pool: Pool, embeddings: Any) -> np.ndarray | None:
    """The given embeddings in the order of `pool.ranks`, or None if the images are to be embedded."""
    ours, width = run.audit.provenance.encoder, run.records.embeddings.shape[1]
    if not width:
        return np.zeros((len(pool), 0), np.float32)
    if embeddings is None:
        if pool.sources is None:
            raise BiaslensError(f"{pool.origin} has no images. Give the folder that holds them, or --embeddings.")
        if ours is None:
            raise BiaslensError(
                "This run does not know which encoder made its embeddings. Give the pool's, from the same encoder, "
                "with --embeddings; or scan again with --encoder."
            )
        return None
    vectors, theirs = read_embeddings(embeddings, pool)
    source = str(embeddings) if is_location(embeddings) else "The array of embeddings"
    remedy = "Give embeddings from the run's encoder, or leave out --embeddings."
    if ours and theirs and ours != theirs:
        raise BiaslensError(f'{source} was made by "{theirs}", and the run by "{ours}". {remedy}')
    if vectors.shape[1] != width:
        raise BiaslensError(f"{source} has {vectors.shape[1]} dimensions, and the run has {width}. {remedy}")
    return vectors


def slice_to_export(run: Contents, slice_id: str) -> Slice:
    audit = run.audit
    slices = audit.all_slices
    shown = [each.id for each in run.showable(slices)]
    if slice_id not in shown:
        raise BiaslensError(f'The run has no slice "{slice_id}". It has {listing(shown, 30) or "none"}.')
    return next(each for each in slices if each.id == slice_id)


def members_to_export(run: Contents, found: Slice, images: RunImages) -> list[Exported]:
    records = run.records

    def label(row: int) -> str:
        if run.audit.provenance.task == "unlabelled":  # its classes are the model's predictions
            return ""
        if records.images is None or found.label:
            return str(records.labels[row])
        own = set(records.labels[records.images == records.images[row]].tolist())
        return "; ".join(sorted(own - set(map(negative_of, records.class_labels))))

    def source(row: int) -> Source:
        images.read(row, USUAL_SIDE)  # raises if the file is not the one that was scanned
        return images._sources[row]

    return [Exported(str(records.names[row]), label(row), partial(source, row)) for row in records.members(found)]


def matches_to_export(run: Contents, found: Slice, matched: Matches, out: Path) -> list[Exported]:
    if matched._run != run.audit.data or found.id not in matched.matches:
        raise BiaslensError(
            f"These matches are of another run, or lack {found.id}. Give the pool itself as the source."
        )
    pool = matched._pool.pool
    if (sources := pool.sources) is None:
        raise BiaslensError(f"{pool.origin} has no images to copy. Match the folder that holds them.")
    refuse_inside(out, pool.root)
    [summary] = (each for each in matched.slices if each.id == found.id)
    if not summary.size:
        why = "No image of" if summary.by else "The pictures do not show which images of"
        raise BiaslensError(
            f"{why} {pool.origin} belong{'s' if summary.by else ''} to {found.id}, so nothing was written. "
            "Try another pool or slice."
        )
    for note in matched._pool.notes:
        log.warning("%s", note)
    if not summary.reliable:
        log.warning("%s is matched only roughly. Look at the images before you use them.", found.id)
    row_of = {name: row for row, name in enumerate(pool.names)}
    labels = pool.labels
    if found.label and matched._pool.answers is not None:
        labels = np.where(matched._pool.in_class(found.label) == 1, found.label, "").tolist()
    rows = [row_of[name] for name in matched.matches[found.id]]
    return [Exported(pool.names[row], labels[row], partial(sources.__getitem__, row)) for row in rows]


def refuse_inside(out: Path, pool: StrPath | None) -> None:
    if pool and real(out).is_relative_to(real(str(pool))):
        raise BiaslensError(
            f"{out} is inside the pool {pool}, whose next scan would take the copies for its own images. "
            "Choose another --out."
        )
