"""Gather what was given and what was computed into the run's records."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from biaslens.core.records import Records
from biaslens.core.regions import Regions
from biaslens.core.store import thumbnail_key
from biaslens.core.vectors import codes, embedding_type, taken
from biaslens.embeddings.duplicates import near_duplicates
from biaslens.inputs.intake import Intake
from biaslens.inputs.pools.multilabel import Truth
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.scores.probabilities import DEFAULT_THRESHOLD, negative_of, predicted_at
from biaslens.pipeline.process import Processed
from biaslens.pipeline.reading import decode_images
from biaslens.pipeline.thumbnails import thumbnail

_OF_REGIONS = "windows", "detail"


def records_of(intake: Intake, done: Processed, threshold: float | None, seed: int) -> tuple[Records, np.ndarray]:
    """The records of the readable images, and each record's row in the pool."""
    names = np.array(intake.pool.names)
    scores = intake.scores
    # Sorted by name, so that the order of a table's rows cannot change the findings.
    order = np.argsort(intake.pool.ranks[done.rows])
    rows = done.rows[order]
    given = {"names": names, "labels": np.array(intake.pool.labels), "groups": intake.groups, "predicted": None}
    given["attributes"] = np.column_stack(list(intake.known_columns.values())) if intake.known_columns else None
    if scores:
        moved = threshold is not None and intake.task == "single-label"
        predicted = predicted_at(threshold or 0, scores, np.array(intake.pool.labels)) if moved else scores.predicted
        given |= {"confidence": scores.confidence, "predicted": predicted, **scores.top}
    arrays: dict[str, Any] = {name: None if array is None else taken(array, rows) for name, array in given.items()}
    vectors = np.zeros((len(names), 0), np.float32) if intake.vectors is None else intake.vectors
    arrays["embeddings"] = taken(vectors, intake.pool.ranks[rows])
    arrays |= {name: taken(array, order) for name, array in done.arrays.items() if name not in _OF_REGIONS}
    if intake.task == "unlabelled":
        arrays |= {"labels": arrays["predicted"], "predicted": None}
    arrays["groups"] = None if intake.groups is None else codes(arrays["groups"])
    duplicate_ids = near_duplicates(arrays["embeddings"], arrays.pop("layouts", None), np.random.default_rng(seed))
    records = Records(duplicate_ids=duplicate_ids, **arrays)
    if intake.truth is None:
        return records, rows
    records, images = _by_label(records, replace(intake.truth, answers=intake.truth.answers[rows]), threshold)
    return records, rows[images]


def regions_of(done: Processed, pool_rows: np.ndarray) -> Regions | None:
    """The regions of the records' images, if the pass made any. `pool_rows` has each record's row in the pool."""
    if "windows" not in done.arrays:
        return None
    places = done.places(pool_rows[np.r_[True, np.diff(pool_rows) != 0]])
    return Regions(*(taken(done.arrays[name], places) for name in _OF_REGIONS))


def _by_label(records: Records, truth: Truth, threshold: float | None) -> tuple[Records, np.ndarray]:
    """A row for each image and label that is known, and the image of each row."""
    images, columns = np.nonzero(truth.answers >= 0)
    present = truth.answers[images, columns] == 1
    score = records.confidence[images, columns]
    yes = np.array(truth.labels)[columns]
    no = np.array(list(map(negative_of, truth.labels)))[columns]
    compact = records.embeddings.astype(embedding_type(len(images)), copy=False)
    return replace(
        replace(records, embeddings=compact[:, :0], images=np.arange(len(records))).take(images),
        embeddings=taken(compact, images),
        labels=np.where(present, yes, no),
        confidence=np.where(present, score, 1 - score),
        predicted=np.where(score >= (DEFAULT_THRESHOLD if threshold is None else threshold), yes, no),
    ), images


def thumbnails(pool: Pool, pool_rows: np.ndarray, sides: dict[int, int]) -> dict[str, bytes]:
    """JPEGs of the records in `sides`, by key. Reading these few again costs less than keeping a picture of all."""
    if not (pool.sources and sides):
        return {}
    records = {int(pool_rows[row]): row for row in sorted(sides, key=sides.__getitem__)}
    images = decode_images(pool, sorted(records), [], max(sides.values()))
    made = {each.row: thumbnail(each.image, sides[records[each.row]]) for each in images}
    return {thumbnail_key(row): made[pool_rows[row]] for row in sorted(sides) if pool_rows[row] in made}


def digest(*columns: np.ndarray | None) -> str:
    rows = zip(*(map(str, column.tolist()) for column in columns if column is not None), strict=True)
    return hashlib.sha256("\n".join(map("\0".join, rows)).encode(errors="replace")).hexdigest()
