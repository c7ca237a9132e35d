"""The scan, in four steps: read the inputs, process the pool, discover the slices, and store the run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from biaslens.app.encoding import Encoding, choose_encoding
from biaslens.app.options.checks import takes
from biaslens.app.options.commands import InvestigateOptions
from biaslens.app.options.scan import ScanOptions
from biaslens.app.run import Run
from biaslens.core import disclosure, store
from biaslens.core.arguments import FILE_OPTIONS
from biaslens.core.console import log, progress
from biaslens.core.doubts import Doubts
from biaslens.core.errors import BiaslensError
from biaslens.core.files import real
from biaslens.core.origin import Origin
from biaslens.core.outputs import paths_among
from biaslens.core.privacy import without_mention
from biaslens.core.records import Records
from biaslens.core.regions import Regions
from biaslens.core.results import Audit, KnownGroup, Provenance, Skipped
from biaslens.core.tallies import tallied
from biaslens.core.vectors import embedding_type
from biaslens.core.version import __version__
from biaslens.discover.describe.domain import bank_warnings
from biaslens.discover.describe.projection import map_positions
from biaslens.discover.describe.suggestions import Suggestions
from biaslens.discover.describe.summaries import group_summaries, mistakes
from biaslens.discover.findings import discover
from biaslens.embeddings.own import OwnEncoder
from biaslens.inputs.captions import Caption, read_captions
from biaslens.inputs.images.decoding import USUAL_SIDE
from biaslens.inputs.intake import Intake, open_inputs, take_in
from biaslens.inputs.locations import is_location
from biaslens.inputs.pools.groups import NAMED_GROUP
from biaslens.inputs.pools.run_images import RunImages
from biaslens.inputs.scores.classes import ClassMap, read_class_map, wordnet_titles
from biaslens.inputs.scores.probabilities import DEFAULT_THRESHOLD
from biaslens.inputs.scores.scale import Scale
from biaslens.inputs.tables.table import Columns
from biaslens.models.endpoint import Endpoint
from biaslens.models.options import ModelOptions
from biaslens.models.scorer import Scorer
from biaslens.models.specs import absolute, classifier_of, doubts_of
from biaslens.pipeline.preflight import run_preflight
from biaslens.pipeline.process import process
from biaslens.pipeline.ray_engine import RayEngine
from biaslens.pipeline.recorder import ModelLoader, Recorded, Recorder
from biaslens.pipeline.records import digest, thumbnails
from biaslens.pipeline.sampling import refuse_unseen_duplicates
from biaslens.reports.pictures import shown_sides
from biaslens.seeing.detector import Detector
from biaslens.seeing.judge import Judge
from biaslens.seeing.judges.choice import JudgeChoice, choose_judge


@dataclass(frozen=True)
class _Inputs:
    """What was given, read and checked."""

    intake: Intake
    captions: list[Caption]
    classifier: Any
    model_options: ModelOptions
    class_map: ClassMap
    endpoint: Endpoint | None
    judge: JudgeChoice | None
    doubts: Doubts


@dataclass(frozen=True, kw_only=True)
class _Pass:
    """What the pass over the pool gave."""

    records: Records
    pool_rows: np.ndarray  # each record's row in the pool
    whole: Recorded | None  # where the records are a sample: every image, without embeddings
    images: RunImages | None
    regions: Regions | None
    skipped: list[Skipped]
    encoding: Encoding
    model_name: str | None
    outputs: int | None
    scale: Scale | None
    titles: Mapping[str, str]
    positives: dict[str, str]  # each yes-or-no label, with the class of its negatives
    notes: list[str]


@takes(ScanOptions)
def scan(options: ScanOptions) -> Run:
    """Find, test and name the slices on which a classifier is unusually unsure or sure.

    The options are those of `biaslens scan`, and take objects as well as paths:

    - `pool`: a folder; a list of paths, PIL images or arrays; a DataFrame; a torchvision or Hugging Face data set.
    - `scores`: a table; an (images, classes) array with `classes` naming its columns; or each true-class probability.
    - `model`: a SPEC, or a callable from a list of PIL images to scores, with `.classes`; or a `torch.nn.Module`,
      with `transform` from a PIL image to its input and `classes` naming its outputs.
    - `encoder`: a name, or an `Encoder`. One without texts, such as DINOv2, finds slices that the default then names.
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
    _check_before_reading(options)
    inputs = _read(options)
    done = _process(options, inputs)
    # The records now hold the embeddings, and a large pool has no room for two copies.
    inputs = replace(inputs, intake=replace(inputs.intake, vectors=None))
    audit, records = _discover(options, inputs, done)
    return _store(options, inputs, done, replace(audit, caveat=inputs.doubts.caveat), records)


def _check_before_reading(options: ScanOptions) -> None:
    if not isinstance(options.encoder, str | None):
        OwnEncoder(options.encoder)
    if options.out is not None:
        store.check_free(Path(options.out), options.overwrite)
        own = [real(Path(options.out, name)) for name in (store.AUDIT, store.REPORT)]
        if taken := [path for path in _files(options) if real(path) in own]:
            raise BiaslensError(f"{taken[0]} is an input, and the run would replace it. Choose another --out.")


def _files(options: ScanOptions) -> list[str]:
    """The absolute paths of the inputs that are on disk."""
    return paths_among(getattr(options, name) for name in ("pool", "model", "encoder", "judge", *FILE_OPTIONS))


def _ray_engine(options: ScanOptions) -> RayEngine | None:
    return RayEngine(options.ray_address, options.workers) if options.engine == "ray" else None


def _read(options: ScanOptions) -> _Inputs:
    endpoint = None
    if options.llm is not None:
        endpoint = Endpoint(
            options.llm,
            options.llm_model,
            tokens=InvestigateOptions.llm_tokens,
            timeout=InvestigateOptions.llm_timeout,
            private=options.private,
            afterwards="The scan goes on without it.",
        )
    judge = choose_judge(options.judge, options.llm, options.llm_model, private=options.private)
    model_options = ModelOptions.given(options)
    class_map = read_class_map(options.class_map)
    columns = Columns(
        options.file_column, options.label_column, options.declared_task, options.top_k, options.score_type
    )
    given_classes = model_options.classes or getattr(options.model, "classes", None)
    pool = open_inputs(options.pool, options.labels, options.scores, columns, given_classes)
    needs_images = options.model is not None or (options.embeddings is None and not list(options.attribute))
    if pool.sources is None and needs_images:
        raise BiaslensError(
            "Without the images, a scan needs --scores, and --embeddings or --attribute. Give those, or the POOL."
        )
    if endpoint and pool.sources is None:
        raise BiaslensError("--llm names slices from their pictures. Give the POOL, or leave it out.")
    if engine := _ray_engine(options):
        engine.check(pool)
    captions = read_captions(Path(options.captions)) if options.captions else []
    classifier = classifier_of(options.model, model_options)
    doubts = Doubts(trusted=options.trust_scores)
    doubts.refuse_unless_trusted(str(options.weights or options.spec), doubts_of(classifier))
    intake = take_in(
        pool,
        scores=options.scores,
        classes=model_options.classes or [str(name) for name in getattr(classifier, "classes", [])] or None,
        mapping=class_map,
        embeddings=options.embeddings,
        group=options.group,
        attribute=options.attribute,
        split=None if options.split is None else str(options.split),
        columns=columns,
        private=options.private,
    )
    doubts.refuse_unless_trusted(
        str(options.scores) if is_location(options.scores) else "The given scores", intake.doubts
    )
    return _Inputs(intake, captions, classifier, model_options, class_map, endpoint, judge, doubts)


def _process(options: ScanOptions, inputs: _Inputs) -> _Pass:
    intake = inputs.intake
    labels = intake.truth.labels if intake.truth else sorted(set(intake.pool.labels))
    model = absolute(options.spec) if options.spec else inputs.classifier
    loader = ModelLoader(
        None, model, inputs.model_options, labels, inputs.class_map, intake.task, options.threshold, options.score_type
    )
    scorer: Scorer | None = None
    if model is not None:
        scorer = loader.scorer(inputs.classifier, options.spec or getattr(model, "__name__", type(model).__name__))
    preflight = run_preflight(intake, scorer, inputs.doubts, options.seed)
    encoding = choose_encoding(intake, options.encoder, options.precision, inputs.captions, options.sample)
    if inputs.endpoint and encoding.bank is None:
        raise BiaslensError(
            "The names from --llm are checked by the encoder. Name it with --encoder, or leave out --llm."
        )
    naming = replace(intake, vectors=None) if encoding.encoder else intake
    recorder = Recorder(
        naming, (encoding.encoder, scorer), preflight, loader, _ray_engine(options), options.seed, inputs.doubts
    )
    whole = None
    has_embeddings = encoding.encoder is not None or naming.vectors is not None
    if options.sample is not None and options.sample < len(intake.pool) and has_embeddings:
        recorded, whole = recorder.sample(options.sample)
        refuse_unseen_duplicates(recorded.records, whole.records)
    else:
        recorded = recorder.everything(advise=not options.private)
    records, pool_rows, regions = recorded.records, recorded.pool_rows, recorded.regions
    records = replace(records, features=_features(encoding, intake, pool_rows))

    scored = intake.scores or scorer
    assert scored is not None
    positives = intake.truth.positives if intake.truth else {}
    if intake.task == "single-label" and scored.binary and set(labels) <= set(scored.binary):
        positives = dict([scored.binary])
    notes = [*intake.notes, *preflight.notes, *scored.notes, *encoding.notes, *bank_warnings(records, encoding.bank)]
    for label in positives:
        if label not in labels:
            notes.append(f'No image is of the class "{label}", so how often it is missed is unknown.')
    if options.least_group:
        all_labels = set(records.class_labels)
        records, kept, left_out = _without_small_groups(records, options.least_group, options.seed)
        notes = without_mention(notes, all_labels - set(records.class_labels))
        pool_rows = pool_rows[kept]
        regions = regions and regions.take(np.unique(recorded.records.image_of[kept]))
        if intake.truth:
            positives = {label: other for label, other in positives.items() if label in records.class_labels}
        notes += left_out
    in_use = {*records.class_labels, *([] if records.predicted is None else np.unique(records.predicted).tolist())}
    sources = intake.pool.sources and [intake.pool.sources[row] for row in pool_rows]
    return _Pass(
        records=records,
        pool_rows=pool_rows,
        whole=whole,
        images=RunImages(records, sources, intake.pool.pixel_ranges) if sources else None,
        regions=regions,
        skipped=sorted(recorded.skipped, key=lambda each: each.file),
        encoding=encoding,
        model_name=scorer.name if scorer else None,
        outputs=len(scored.outputs) or None,
        scale=scored.scale,
        titles=wordnet_titles(in_use) | (scored.match.titles if isinstance(scored, Scorer) else scored.titles),
        positives=positives,
        notes=notes,
    )


def _without_small_groups(records: Records, least: int, seed: int) -> tuple[Records, np.ndarray, list[str]]:
    """A private run's records without small groups, so that no total includes them; the rows kept; and notes."""
    notes = []
    kept = np.flatnonzero(~disclosure.in_small_classes(records, least))
    if not len(kept):
        kept = np.arange(len(records))
        notes.append(
            f"No class has {least} people, so none can be shown. Each value of --group counts as one person: give "
            "sites or cameras as --attribute instead, or lower --min-group."
        )
    elif len(kept) < len(records):
        records = records.take(kept)
        notes.append(f"Classes of under {least} people are left out of the audit.")
    if records.attributes is not None:
        shown = disclosure.without_small_cells(records, least, np.random.default_rng(seed))
        if blanked := int((shown != records.attributes).any(axis=1).sum()):
            notes.append(f"{blanked} images are left out of the known groups, so that no small one can be worked out.")
        records = replace(records, attributes=shown)
    return records, kept, notes


def _features(encoding: Encoding, intake: Intake, pool_rows: np.ndarray) -> np.ndarray | None:
    """Each record's vector from the image-only encoder, if there is one."""
    if encoding.finder is None:
        return np.asarray(intake.vectors, np.float32)[intake.pool.ranks[pool_rows]] if encoding.finder_name else None
    rows, places = np.unique(pool_rows, return_inverse=True)
    with progress("Embedding images again, without text", len(rows)) as advance:
        done = process(intake.pool.take(rows.tolist()), encoding.finder, None, USUAL_SIDE, advance=advance)
    if done.skipped:
        raise BiaslensError(f"{done.skipped[0].file} changed during the scan: {done.skipped[0].reason}. Scan again.")
    return done.arrays["embeddings"].astype(embedding_type(len(rows)))[np.argsort(done.rows)][places]


def _discover(options: ScanOptions, inputs: _Inputs, done: _Pass) -> tuple[Audit, Records]:
    """The audit, and the records with their places on the map."""
    intake, endpoint, records = inputs.intake, inputs.endpoint, done.records
    bank, encoder = done.encoding.bank, done.encoding.for_texts
    whole = done.whole.records if done.whole else None
    suggestions = Suggestions(endpoint, done.images.__getitem__) if endpoint and done.images else None
    log.info("Looking for slices among %d images.", len(records.first_rows))
    findings = discover(
        records,
        bank,
        whole=whole,
        columns=list(intake.known_columns),
        titles=done.titles,
        detector=Detector(records, bank, encoder, done.titles, lambda: done.regions) if bank and encoder else None,
        judge=Judge(inputs.judge, done.images) if inputs.judge and done.images else None,
        suggest=suggestions,
        announce=not options.private,
        positives=done.positives,
        alpha=options.alpha,
        seed=options.seed,
    )
    records = replace(records, positions=map_positions(records, findings.slices), features=None)
    error_rate, errors = mistakes(records, whole or records)
    groups, group_notes = _by_group(options, intake, done)
    judge = inputs.judge.title if inputs.judge and any(each.judged for each in findings.slices) else None
    audit = Audit(
        data=store.data_name(records, private=options.private),
        provenance=replace(_provenance(options, intake, done, findings.candidates), judge=judge),
        classes=findings.classes,
        slices=findings.slices,
        minor_slices=findings.minor_slices,
        attributes=[*findings.known_groups, *groups],
        rates=findings.rates,
        error_rate=error_rate,
        errors=errors,
        skipped=done.skipped,
        notes=[*done.notes, *findings.notes, *group_notes, *(suggestions.notes if suggestions else [])],
        titles=dict(sorted(done.titles.items())),
    )
    return tallied(audit, records), records


def _by_group(options: ScanOptions, intake: Intake, done: _Pass) -> tuple[list[KnownGroup], list[str]]:
    """The figures of each of a few groups. A private run has a note in their place, as a group may be one person."""
    everyone = done.whole or done
    if not everyone.records.has_few_groups:
        return [], []
    texts = enumerate(np.unique(np.asarray(intake.groups)[everyone.pool_rows]).tolist())
    names = {number: text.removeprefix(NAMED_GROUP) for number, text in texts if text.startswith(NAMED_GROUP)}
    groups = group_summaries(everyone.records, str(intake.group_name), names, options.alpha)
    if not options.private:
        return groups, []
    note = f"Confidence differs by {intake.group_name}. A private run shows no figures for its values."
    return [], [note] if any(each.is_weak_group for each in groups) else []


def _provenance(options: ScanOptions, intake: Intake, done: _Pass, candidates: int) -> Provenance:
    records = (done.whole or done).records
    encoding = done.encoding
    recorded = options.recorded
    threshold = DEFAULT_THRESHOLD if options.threshold is None else options.threshold
    return Provenance(
        version=__version__,
        pool_hash=digest(records.names, records.labels, records.digests),
        model=done.model_name or recorded.get("scores", "given scores"),
        encoder=encoding.name,
        seed=options.seed,
        alpha=options.alpha,
        images=len(records.first_rows),
        observations=len(np.unique(records.duplicate_ids if done.records.has_few_groups else records.units)),
        candidates=candidates,
        sample=len(done.records.first_rows) if done.whole else None,
        group=intake.group_name,
        within_groups=done.records.has_few_groups,
        precision=encoding.encoder.precision if encoding.encoder else None,
        image_encoder=encoding.finder_name,
        task=intake.task,
        outputs=done.outputs,
        threshold=threshold if done.positives else None,
        min_group=options.least_group,
        scores_hash=digest(records.confidence, records.predicted),
        bank_hash=digest(np.array([each.text for each in encoding.bank.captions])) if encoding.bank else None,
        options=recorded,
    )


def _store(options: ScanOptions, inputs: _Inputs, done: _Pass, audit: Audit, records: Records) -> Run:
    pool = inputs.intake.pool
    origin = Origin(
        pool=str(pool.root.absolute()) if pool.root else None,
        model=absolute(options.spec) if options.spec else None,
        inputs=_files(options),
        model_options=inputs.model_options.stored(),
        class_map=inputs.class_map,
        attributes=list(inputs.intake.known_columns),
        usual=inputs.intake.usual,
        notes_name_no_file=True,
        pixel_ranges=pool.pixel_ranges,
        score_scale=done.scale and (done.scale.kind, done.scale.unit),
    )
    pictures = {} if options.private else thumbnails(pool, done.pool_rows, shown_sides(audit, records))
    run = Run(
        store.Contents(audit, records, origin, pictures, lambda: done.regions), None, done.images, inputs.classifier
    )
    run._own_encoder = done.encoding.own
    if options.out is not None:
        run.save(options.out, overwrite=options.overwrite)
    return run
