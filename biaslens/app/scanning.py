"""The scan: check every input, pass over the pool, discover, and store."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from biaslens.app import recording
from biaslens.app.intake import Intake, open_inputs, take_in
from biaslens.app.run import Run
from biaslens.app.stored import StrPath
from biaslens.core import store
from biaslens.core.console import log
from biaslens.core.errors import BiaslensError
from biaslens.core.kinds import Task
from biaslens.core.results import Audit, Provenance
from biaslens.core.version import __version__
from biaslens.discover.atlas import map_positions
from biaslens.discover.findings import discover
from biaslens.discover.known import without_small_cells
from biaslens.discover.naming import bank_warnings
from biaslens.discover.summaries import mistakes
from biaslens.embeddings.bank import Bank, bank_for, load_bank
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.inputs.captions import Caption, read_captions
from biaslens.inputs.classes import read_class_map
from biaslens.inputs.moved import RunImages
from biaslens.inputs.probabilities import Scores
from biaslens.inputs.tables import Columns, key
from biaslens.models.classifier import ModelOptions
from biaslens.models.specs import absolute, open_classifier
from biaslens.pipeline.cluster import Cluster
from biaslens.pipeline.sample import try_out
from biaslens.reports.html import shown_rows

_PRIVATE_GROUP = 10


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
    asked = _options_given(locals())
    _check_options(scores, model, alpha, seed, threshold)
    least = _least_group(private, min_group, group, attribute)
    cluster = _cluster(engine, ray_address, workers)
    if out is not None:
        store.check_free(Path(out), overwrite)
    options, mapping = ModelOptions.given(weights, classes, mean, std, size), read_class_map(class_map)
    columns = Columns(file_column, label_column, _declared_task(multi_label, no_labels, threshold))
    whole = open_inputs(pool, labels, scores, columns, options.classes or getattr(model, "classes", None))
    if whole.sources is None and (model is not None or (embeddings is None and not len(attribute))):
        raise BiaslensError(
            "Without the images, a scan needs --scores, and --embeddings or --attribute. Give those, or the POOL."
        )
    if cluster:
        cluster.check(whole)
    extra_captions = read_captions(Path(captions)) if captions else []
    spec = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    classifier = open_classifier(spec, options) if spec else model
    intake = take_in(
        whole,
        scores=scores,
        classes=options.classes or [str(name) for name in getattr(classifier, "classes", [])] or None,
        mapping=mapping,
        embeddings=embeddings,
        group=group,
        attribute=attribute,
        split=split,
        columns=columns,
    )
    images, truth = intake.pool, intake.truth
    wanted = truth.labels if truth else sorted(set(images.labels))
    recipe = recording.Recipe(None, absolute(spec) if spec else model, options, wanted, mapping, intake.task, threshold)
    name = spec or getattr(model, "__name__", type(model).__name__)
    scorer = None if model is None else recipe.scorer(classifier, name)
    tryout = try_out(images, scorer, seed)
    scored = intake.scores or scorer
    assert scored is not None
    positives = truth.positives if truth else _binary(scored.binary, wanted, intake.task)
    encoder, tower, bank, bank_notes = _encoding(intake, encoder, precision, extra_captions)

    done = recording.passed(images, (tower, scorer), tryout, recipe, cluster)
    records, rows = recording.records_of(intake, done, threshold, seed)
    intake = replace(intake, vectors=None)  # a large pool has no room for two copies
    notes = [*intake.notes, *tryout.notes, *scored.notes, *bank_notes, *bank_warnings(records, bank)]
    notes += [
        f'No image is of the class "{label}", so how often it is missed is unknown.'
        for label in positives
        if label not in wanted
    ]
    if least and records.attributes is not None:
        shown = without_small_cells(records.classes, records.attributes, least, np.random.default_rng(seed))
        if blanked := int((shown != records.attributes).any(axis=1).sum()):
            notes.append(f"{blanked} images are left out of the known groups, so that no small one can be worked out.")
        records = replace(records, attributes=shown)
    log.info("Looking for slices among %d images.", len(records.row_of))
    findings = discover(
        records,
        bank,
        attributes={}
        if records.attributes is None
        else dict(zip(intake.attributes, records.attributes.T, strict=True)),
        titles=scored.titles if isinstance(scored, Scores) else scored.match.titles,
        positives=positives,
        embed_names=(lambda names: tower.embed_texts([f"a photo of a {name}" for name in names])) if tower else None,
        alpha=alpha,
        seed=seed,
    )
    records = replace(records, positions=map_positions(records, findings.slices))
    error_rate, errors = mistakes(records)
    audit = Audit(
        data=store.data_name(records),
        provenance=Provenance(
            version=__version__,
            pool_hash=recording.digest(records.names, records.labels, records.digests),
            model=scorer.name if scorer else asked.get("scores", "given scores"),
            encoder=encoder,
            seed=seed,
            alpha=alpha,
            images=len(records.row_of),
            observations=len(np.unique(records.units)),
            candidates=findings.candidates,
            group=group if isinstance(group, str | None) else "group",
            precision=tower.precision if tower else None,
            task=intake.task,
            threshold=(0.5 if threshold is None else threshold) if positives else None,
            min_group=least,
            scores_hash=recording.digest(records.confidence, records.predicted),
            bank_hash=recording.digest(np.array([caption.text for caption in bank.captions])) if bank else None,
            options=asked,
        ),
        classes=findings.classes,
        slices=findings.slices,
        minor_slices=findings.minor_slices,
        attributes=findings.attributes,
        rates=findings.rates,
        error_rate=error_rate,
        errors=errors,
        skipped=sorted(done.skipped, key=lambda each: each.file),
        notes=notes,
    )
    origin = store.Origin(
        pool=str(images.root.absolute()) if images.root else None,
        model=absolute(spec) if spec else None,
        model_options=asdict(options),
        class_map=mapping,
        attributes=list(intake.attributes),
        usual=intake.usual,
    )
    pictures = {} if least else recording.thumbnails(images, done, rows, shown_rows(audit, records))
    found = RunImages(records, [images.sources[row] for row in rows]) if images.sources else None
    run = Run(store.Contents(audit, records, origin, pictures), None, found, classifier)
    if out is not None:
        run.save(out, overwrite=overwrite)
    return run


def _options_given(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those that differ from their defaults and can be written down. A path is cut to its last part."""

    def written(name: str, value: Any) -> Any:
        if name in ("scores", "labels", "embeddings", "captions", "class_map", "weights", "classes"):
            return Path(value).name if isinstance(value, str | os.PathLike) else None
        if name in ("attribute", "mean", "std") and not isinstance(value, str):
            return list(map(str, value))
        return value if isinstance(value, str | int | float) else None

    defaults = scan.__kwdefaults__ or {}
    names = [name for name in defaults if name not in ("out", "overwrite", "model", "ray_address")]
    found = {name: written(name, arguments[name]) for name in names if arguments[name] is not defaults[name]}
    return {name: value for name, value in found.items() if value not in (None, [], defaults[name])}


def _check_options(scores: Any, model: Any, alpha: float, seed: int, threshold: float | None) -> None:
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
    if threshold is not None and not 0 <= threshold <= 1:
        raise BiaslensError(f"--threshold is {threshold}. Give a probability from 0 to 1.")


def _declared_task(multi_label: bool, no_labels: bool, threshold: float | None) -> Task | None:
    if no_labels and (multi_label or threshold is not None):
        raise BiaslensError("--multi-label and --threshold need labels. Leave them out, or leave out --no-labels.")
    return "multi-label" if multi_label else "unlabelled" if no_labels else None


def _least_group(private: bool, min_group: int | None, group: Any, attribute: Any) -> int | None:
    if min_group is not None and (min_group < 1 or not private):
        raise BiaslensError("--min-group takes a size of 1 or more, and goes with --private.")
    if (
        private
        and isinstance(group, str)
        and key(group) in map(key, [attribute] if isinstance(attribute, str) else attribute)
    ):
        raise BiaslensError(f'A private run shows no group ids, so "{group}" cannot also be an --attribute.')
    return (min_group or _PRIVATE_GROUP) if private else None


def _cluster(engine: str, address: str | None, workers: int | None) -> Cluster | None:
    if engine not in ("local", "ray") or (engine == "local" and (address or workers is not None)):
        raise BiaslensError('--engine is "local" or "ray", and --ray-address and --workers go with "ray".')
    return Cluster(address, workers) if engine == "ray" else None


def _binary(pair: tuple[str, str] | None, labels: list[str], task: Task) -> dict[str, str]:
    return {pair[0]: pair[1]} if pair and task == "single-label" and set(labels) <= set(pair) else {}


def _encoding(
    intake: Intake, encoder: str | None, precision: str, extra: list[Caption]
) -> tuple[str | None, CachedEncoder | None, Bank | None, list[str]]:
    """The encoder's name, the encoder itself if the images need it, the caption bank, and why there is none."""
    tower = CachedEncoder(open_encoder(encoder or DEFAULT_ENCODER, precision))
    if intake.vectors is not None:
        if intake.encoder and encoder and intake.encoder != encoder:
            raise BiaslensError(
                f'The embeddings were made by "{intake.encoder}", not "{encoder}". Leave out --encoder or --embeddings.'
            )
        return intake.encoder or encoder, None, *bank_for(intake.encoder or encoder, intake.vectors, extra)
    if intake.pool.sources is None:
        return None, None, None, ["Without images or embeddings, only the known groups were tested."]
    return tower.name, tower, load_bank(tower, extra), []
