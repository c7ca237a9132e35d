"""The scan: check every input, pass over the pool, discover, and store."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from biaslens.app.run import Run, StrPath
from biaslens.core import store
from biaslens.core.console import log
from biaslens.core.errors import BiaslensError
from biaslens.core.records import Records
from biaslens.core.results import Audit, Provenance
from biaslens.core.vectors import codes
from biaslens.core.version import __version__
from biaslens.discover.atlas import map_positions
from biaslens.discover.duplicates import find_bursts
from biaslens.discover.findings import discover
from biaslens.embeddings.bank import bank_for, load_bank
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.inputs.captions import read_captions
from biaslens.inputs.classes import ClassMap, read_class_map
from biaslens.inputs.embeddings import read_embeddings
from biaslens.inputs.moved import RunImages
from biaslens.inputs.objects import is_table, open_pool
from biaslens.inputs.pool import Pool
from biaslens.inputs.probabilities import Scores
from biaslens.inputs.score_tables import scores_from_table
from biaslens.inputs.scores import scores_from_array
from biaslens.inputs.tables import Columns, Table
from biaslens.models.classifier import ModelOptions
from biaslens.models.scorer import Scorer
from biaslens.models.specs import open_classifier
from biaslens.pipeline.process import Processed, check_on_sample, process
from biaslens.pipeline.thumbnails import thumbnails
from biaslens.reports.html import shown_images


def scan(
    pool: Any = None,
    *,
    scores: Any = None,
    model: Any = None,
    out: StrPath | None = None,
    labels: Any = None,
    embeddings: Any = None,
    encoder: str | None = None,
    group: str | Sequence[Any] | None = None,
    attribute: str | Sequence[str] | Mapping[str, Sequence[Any]] = (),
    captions: StrPath | None = None,
    classes: Sequence[str] | StrPath | None = None,
    class_map: Mapping[str, Any] | StrPath | None = None,
    weights: StrPath | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    size: int | None = None,
    file_column: str | None = None,
    label_column: str | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    overwrite: bool = False,
) -> Run:
    """Find, test and name the slices on which a classifier is unusually unsure or sure.

    The options are those of `biaslens scan`, and take objects as well as paths:

    - `pool`: a folder; a list of paths, PIL images or arrays; a DataFrame; a torchvision or Hugging Face data set.
    - `scores`: a table; an (images, classes) array with `classes` naming its columns; or each true-class probability.
    - `model`: a SPEC, or a callable from a list of PIL images to scores, with `.classes`.
    - `labels`, `embeddings`, `group`: a file or column name, or a value for each image, in the pool's order.
    - `attribute`: column names, or a mapping from a name to a value for each image.
    - `out`: the run folder. Without it nothing is written until `Run.save`.

    Raises BiaslensError for bad input, before the slow work where it can be known by then.

    >>> import numpy as np, biaslens
    >>> rng = np.random.default_rng(0)
    >>> vectors, confidence = rng.normal(size=(200, 64)), rng.uniform(0.7, 1, 200)
    >>> vectors[:30, 0] += 10
    >>> confidence[:30] -= 0.5
    >>> found = biaslens.scan(labels=["dog"] * 200, scores=confidence, embeddings=vectors).slices[0]
    >>> found.direction, found.size
    ('low', 30)
    """
    _check_options(scores, model, alpha, seed)
    if out is not None:
        store.check_free(Path(out), overwrite)
    if pool is None and labels is None and is_table(scores) and embeddings is not None:
        labels = scores
    images = open_pool(pool, labels, Columns(file_column, label_column))
    if images.sources is None and (model is not None or embeddings is None):
        raise BiaslensError("Without the images, a scan needs --scores and --embeddings. Give those, or the POOL.")
    groups = None if group is None else images.groups(group)
    known = attribute if isinstance(attribute, Mapping) else {name: name for name in np.atleast_1d(attribute).tolist()}
    attributes = {name: images.attribute(column) for name, column in known.items()}
    extra_captions = read_captions(Path(captions)) if captions else []
    mapping = read_class_map(class_map)
    options = ModelOptions.given(weights, classes, mean, std, size)
    vectors, encoder = _given_embeddings(embeddings, encoder, images)
    given = None if scores is None else _given_scores(scores, images, options.classes, mapping, file_column)
    spec = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    notes, scorer = list(images.notes), None
    if model is not None:
        name = spec or getattr(model, "__name__", type(model).__name__)
        scorer = Scorer(
            open_classifier(spec, options) if spec else model, name, images.labels, options.classes, mapping
        )
        notes += check_on_sample(images, scorer, seed)
    tower = CachedEncoder(open_encoder(encoder or DEFAULT_ENCODER))
    bank, bank_notes = (
        (load_bank(tower, extra_captions), []) if vectors is None else bank_for(encoder, vectors, extra_captions)
    )

    if images.sources:
        done = process(images, tower if vectors is None else None, scorer)
    else:
        done = Processed(np.arange(len(images)), {}, [])
    records, rows = _records(images, done, given, vectors, groups, seed)
    used = images.take(rows)

    log.info("Looking for slices among %d images.", len(records))
    titles, score_notes = (
        (scorer.match.titles, scorer.notes) if scorer else (given.titles, given.notes) if given else ({}, [])
    )
    attributes = {name: values[rows] for name, values in attributes.items()}
    findings = discover(records, bank, attributes=attributes, titles=titles, alpha=alpha, seed=seed)
    records = replace(records, positions=map_positions(records, findings.slices))
    audit = Audit(
        data=store.data_name(records),
        provenance=Provenance(
            version=__version__,
            pool_hash=_pool_hash(records),
            model=scorer.name
            if scorer
            else Path(scores).name
            if isinstance(scores, str | os.PathLike)
            else "given scores",
            encoder=encoder,
            seed=seed,
            alpha=alpha,
            images=len(records),
            observations=len(np.unique(records.units)),
            candidates=findings.candidates,
            group=group if isinstance(group, str | None) else "group",
        ),
        classes=findings.classes,
        slices=findings.slices,
        attributes=findings.attributes,
        skipped=sorted(done.skipped, key=lambda each: each.file),
        notes=[*notes, *score_notes, *bank_notes],
    )
    origin = store.Origin(
        pool=str(used.root.absolute()) if used.root else None,
        model=str(Path(spec).absolute()) if spec and Path(spec).exists() else spec,
        model_options=asdict(options),
        class_map=mapping,
    )
    contents = store.Contents(audit, records, origin, thumbnails(used, records.rows(shown_images(audit))))
    run = Run(contents, None, RunImages(records, used.sources) if used.sources else None, scorer and scorer.model)
    if out is not None:
        run.save(out, overwrite=overwrite)
    return run


def _check_options(scores: Any, model: Any, alpha: float, seed: int) -> None:
    if scores is None and model is None:
        raise BiaslensError(
            "There is nothing to audit. Give the classifier as --model SPEC, or its outputs as --scores FILE."
        )
    if scores is not None and model is not None:
        raise BiaslensError("Both --scores and --model were given. Give one of them.")
    if not 0.005 <= alpha <= 0.5:
        raise BiaslensError(f"--alpha is {alpha}. Give a false-alarm rate from 0.005 to 0.5.")
    if seed < 0:
        raise BiaslensError(f"--seed is {seed}. Give a whole number from 0 up.")


def _given_embeddings(embeddings: Any, encoder: str | None, pool: Pool) -> tuple[np.ndarray | None, str | None]:
    """The user's vectors, if any, and the encoder that made or will make them."""
    if embeddings is None:
        return None, encoder or DEFAULT_ENCODER
    vectors, maker = read_embeddings(embeddings, pool)
    if maker and encoder and maker != encoder:
        raise BiaslensError(
            f'{embeddings} was made by "{maker}", not "{encoder}". Leave out --encoder or --embeddings.'
        )
    return vectors, maker or encoder


def _given_scores(
    scores: Any, pool: Pool, classes: list[str] | None, mapping: ClassMap, file_column: str | None
) -> Scores:
    if not is_table(scores):
        return scores_from_array(scores, pool, classes, mapping)
    return scores_from_table(Table.read(scores, "the score table", file_column), pool, mapping)


def _records(
    pool: Pool, done: Processed, scores: Scores | None, vectors: np.ndarray | None, groups: np.ndarray | None, seed: int
) -> tuple[Records, np.ndarray]:
    """What was given and what was computed about the readable images, and their rows in the pool."""
    names = np.array(pool.names)
    # Sorted by name, so that the order of a table's rows cannot change the findings.
    order = np.argsort(names[done.rows], kind="stable")
    rows = done.rows[order]
    given = {"names": names, "labels": np.array(pool.labels), "embeddings": vectors}
    given |= {"confidence": scores.confidence, "predicted": scores.predicted} if scores else {}
    arrays: dict[str, Any] = {name: None if array is None else array[rows] for name, array in given.items()}
    arrays |= {name: array[order] for name, array in done.arrays.items()}
    bursts = find_bursts(arrays["embeddings"], arrays.pop("layouts", None), np.random.default_rng(seed))
    return Records(bursts=bursts, groups=None if groups is None else codes(groups[rows]), **arrays), rows


def _pool_hash(records: Records) -> str:
    """Of the names, the labels and, where the images were read, their content."""
    columns = [records.names, records.labels, *([] if records.digests is None else [records.digests])]
    return hashlib.sha256("\n".join(map("\0".join, zip(*columns, strict=True))).encode(errors="replace")).hexdigest()
