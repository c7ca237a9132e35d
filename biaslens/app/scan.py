"""The scan, in four steps: read the inputs, process the pool, discover the slices, and store the run."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from biaslens.app.run import Run
from biaslens.app.scan_options import ScanOptions
from biaslens.core import store
from biaslens.core.arguments import StrPath
from biaslens.core.console import log
from biaslens.core.errors import BiaslensError
from biaslens.core.records import Records
from biaslens.core.results import Audit, Provenance, Skipped
from biaslens.core.version import __version__
from biaslens.discover.describe.known_groups import without_small_cells
from biaslens.discover.describe.naming import bank_warnings
from biaslens.discover.describe.projection import map_positions
from biaslens.discover.describe.summaries import mistakes
from biaslens.discover.findings import discover
from biaslens.embeddings.bank import Bank, bank_for, load_bank
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.inputs.captions import Caption, read_captions
from biaslens.inputs.intake import Intake, open_inputs, take_in
from biaslens.inputs.pools.run_images import RunImages
from biaslens.inputs.scores.classes import ClassMap, read_class_map
from biaslens.inputs.scores.probabilities import DEFAULT_THRESHOLD
from biaslens.inputs.tables.table import Columns
from biaslens.models.classifier import ModelOptions
from biaslens.models.scorer import Scorer
from biaslens.models.specs import absolute, open_classifier
from biaslens.pipeline.preflight import run_preflight
from biaslens.pipeline.records import ModelLoader, digest, process_pool, records_of, thumbnails
from biaslens.reports.html import shown_rows


@dataclass(frozen=True)
class _Inputs:
    """What was given, read and checked."""

    intake: Intake
    captions: list[Caption]
    classifier: Any
    model_options: ModelOptions
    class_map: ClassMap


@dataclass(frozen=True)
class _Encoding:
    name: str | None
    encoder: CachedEncoder | None  # None where the embeddings were given
    bank: Bank | None
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class _Pass:
    """What the pass over the pool gave."""

    records: Records
    pool_rows: np.ndarray  # each record's row in the pool
    thumbnails: dict[int, bytes]
    skipped: list[Skipped]
    encoding: _Encoding
    model_name: str | None
    titles: Mapping[str, str]
    positives: dict[str, str]  # each yes-or-no label, with the class of its negatives
    notes: list[str]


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
    split: str | None = None,
    multi_label: bool = False,
    no_labels: bool = False,
    threshold: float | None = None,
    private: bool = False,
    min_group: int | None = None,
    precision: str = "auto",
    engine: str = "local",
    ray_address: str | None = None,
    workers: int | None = None,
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
      With several labels an image, `labels` is a list of lists of names, or an (images, classes) array of 1, 0 and NaN.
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
    options = ScanOptions(**locals())
    inputs = _read(options)
    done = _process(options, inputs)
    # The records now hold the embeddings, and a large pool has no room for two copies.
    inputs = replace(inputs, intake=replace(inputs.intake, vectors=None))
    audit, records = _discover(options, inputs.intake, done)
    return _store(options, inputs, done, audit, records)


def _read(options: ScanOptions) -> _Inputs:
    model_options = ModelOptions.given(options.weights, options.classes, options.mean, options.std, options.size)
    class_map = read_class_map(options.class_map)
    columns = Columns(options.file_column, options.label_column, options.declared_task)
    given_classes = model_options.classes or getattr(options.model, "classes", None)
    pool = open_inputs(options.pool, options.labels, options.scores, columns, given_classes)
    needs_images = options.model is not None or (options.embeddings is None and not len(options.attribute))
    if pool.sources is None and needs_images:
        raise BiaslensError(
            "Without the images, a scan needs --scores, and --embeddings or --attribute. Give those, or the POOL."
        )
    if options.ray_engine:
        options.ray_engine.check(pool)
    captions = read_captions(Path(options.captions)) if options.captions else []
    classifier = open_classifier(options.spec, model_options) if options.spec else options.model
    intake = take_in(
        pool,
        scores=options.scores,
        classes=model_options.classes or [str(name) for name in getattr(classifier, "classes", [])] or None,
        mapping=class_map,
        embeddings=options.embeddings,
        group=options.group,
        attribute=options.attribute,
        split=options.split,
        columns=columns,
    )
    return _Inputs(intake, captions, classifier, model_options, class_map)


def _process(options: ScanOptions, inputs: _Inputs) -> _Pass:
    intake = inputs.intake
    labels = intake.truth.labels if intake.truth else sorted(set(intake.pool.labels))
    model = absolute(options.spec) if options.spec else options.model
    loader = ModelLoader(None, model, inputs.model_options, labels, inputs.class_map, intake.task, options.threshold)
    scorer: Scorer | None = None
    if model is not None:
        scorer = loader.scorer(inputs.classifier, options.spec or getattr(model, "__name__", type(model).__name__))
    preflight = run_preflight(intake.pool, scorer, options.seed)
    encoding = _encoding(intake, options.encoder, options.precision, inputs.captions)
    processed = process_pool(intake.pool, (encoding.encoder, scorer), preflight, loader, options.ray_engine)
    records, pool_rows = records_of(intake, processed, options.threshold, options.seed)

    scored = intake.scores or scorer
    assert scored is not None
    positives = intake.truth.positives if intake.truth else {}
    if intake.task == "single-label" and scored.binary and set(labels) <= set(scored.binary):
        positives = dict([scored.binary])
    notes = [*intake.notes, *preflight.notes, *scored.notes, *encoding.notes, *bank_warnings(records, encoding.bank)]
    for label in positives:
        if label not in labels:
            notes.append(f'No image is of the class "{label}", so how often it is missed is unknown.')
    if options.least_group and records.attributes is not None:
        rng = np.random.default_rng(options.seed)
        shown = without_small_cells(records.classes, records.attributes, options.least_group, rng)
        if blanked := int((shown != records.attributes).any(axis=1).sum()):
            notes.append(f"{blanked} images are left out of the known groups, so that no small one can be worked out.")
        records = replace(records, attributes=shown)
    return _Pass(
        records=records,
        pool_rows=pool_rows,
        thumbnails=processed.thumbnails,
        skipped=sorted(processed.skipped, key=lambda each: each.file),
        encoding=encoding,
        model_name=scorer.name if scorer else None,
        titles=scored.match.titles if isinstance(scored, Scorer) else scored.titles,
        positives=positives,
        notes=notes,
    )


def _encoding(intake: Intake, name: str | None, precision: str, captions: list[Caption]) -> _Encoding:
    encoder = CachedEncoder(open_encoder(name or DEFAULT_ENCODER, precision))
    if intake.vectors is not None:
        if intake.encoder and name and intake.encoder != name:
            raise BiaslensError(
                f'The embeddings were made by "{intake.encoder}", not "{name}". Leave out --encoder or --embeddings.'
            )
        name = intake.encoder or name
        return _Encoding(name, None, *bank_for(name, intake.vectors, captions))
    if intake.pool.sources is None:
        return _Encoding(None, None, None, ["Without images or embeddings, only the known groups were tested."])
    return _Encoding(encoder.name, encoder, load_bank(encoder, captions), [])


def _discover(options: ScanOptions, intake: Intake, done: _Pass) -> tuple[Audit, Records]:
    """The audit, and the records with their places on the map."""
    records = done.records
    encoder = done.encoding.encoder
    known_columns = {}
    if records.attributes is not None:
        known_columns = dict(zip(intake.known_columns, records.attributes.T, strict=True))
    log.info("Looking for slices among %d images.", len(records.row_of))
    findings = discover(
        records,
        done.encoding.bank,
        known_columns=known_columns,
        titles=done.titles,
        positives=done.positives,
        embed_names=(lambda names: encoder.embed_texts([f"a photo of a {n}" for n in names])) if encoder else None,
        alpha=options.alpha,
        seed=options.seed,
    )
    records = replace(records, positions=map_positions(records, findings.slices))
    error_rate, errors = mistakes(records)
    audit = Audit(
        data=store.data_name(records),
        provenance=_provenance(options, intake, done, findings.candidates),
        classes=findings.classes,
        slices=findings.slices,
        minor_slices=findings.minor_slices,
        attributes=findings.known_groups,
        rates=findings.rates,
        error_rate=error_rate,
        errors=errors,
        skipped=done.skipped,
        notes=done.notes,
    )
    return audit, records


def _provenance(options: ScanOptions, intake: Intake, done: _Pass, candidates: int) -> Provenance:
    records = done.records
    encoding = done.encoding
    recorded = options.recorded(scan.__kwdefaults__ or {})
    threshold = DEFAULT_THRESHOLD if options.threshold is None else options.threshold
    return Provenance(
        version=__version__,
        pool_hash=digest(records.names, records.labels, records.digests),
        model=done.model_name or recorded.get("scores", "given scores"),
        encoder=encoding.name,
        seed=options.seed,
        alpha=options.alpha,
        images=len(records.row_of),
        observations=len(np.unique(records.units)),
        candidates=candidates,
        group=options.group if isinstance(options.group, str | None) else "group",
        precision=encoding.encoder.precision if encoding.encoder else None,
        task=intake.task,
        threshold=threshold if done.positives else None,
        min_group=options.least_group,
        scores_hash=digest(records.confidence, records.predicted),
        bank_hash=digest(np.array([each.text for each in encoding.bank.captions])) if encoding.bank else None,
        options=recorded,
    )


def _store(options: ScanOptions, inputs: _Inputs, done: _Pass, audit: Audit, records: Records) -> Run:
    pool = inputs.intake.pool
    origin = store.Origin(
        pool=str(pool.root.absolute()) if pool.root else None,
        model=absolute(options.spec) if options.spec else None,
        model_options=asdict(inputs.model_options),
        class_map=inputs.class_map,
        attributes=list(inputs.intake.known_columns),
        usual=inputs.intake.usual,
    )
    pictures = {} if options.private else thumbnails(pool, done.thumbnails, done.pool_rows, shown_rows(audit, records))
    images = RunImages(records, [pool.sources[row] for row in done.pool_rows]) if pool.sources else None
    run = Run(store.Contents(audit, records, origin, pictures), None, images, inputs.classifier)
    if options.out is not None:
        run.save(options.out, overwrite=options.overwrite)
    return run
