"""The commands that need no run: `train` and `rationales`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from biaslens.app.stored import ModelArguments, StrPath, several
from biaslens.core import store
from biaslens.core.console import log
from biaslens.core.errors import BiaslensError
from biaslens.core.files import write_text
from biaslens.core.results import Skipped
from biaslens.core.vectors import codes
from biaslens.explain.agreement import Agreement, agreement
from biaslens.explain.attributions import pixel_attributions, word_attributions
from biaslens.explain.training import CHECKPOINT, Trainer, Training
from biaslens.inputs.images import USUAL_SIDE
from biaslens.inputs.objects import open_pool
from biaslens.inputs.rationales import read_annotations, read_attributions
from biaslens.inputs.tables import Columns
from biaslens.models.classifier import ModelOptions
from biaslens.models.folders import check_free
from biaslens.models.specs import open_classifier
from biaslens.pipeline.reading import pictures
from biaslens.reports import card, html, markdown, studies


def train(
    pool: Any,
    *,
    out: StrPath,
    attribute: str | None = None,
    labels: Any = None,
    group: str | None = None,
    epochs: int = 15,
    architecture: str = "resnet18.a1_in1k",
    size: int = 224,
    file_column: str | None = None,
    label_column: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Training:
    """Fine-tune a classifier by the reference recipe, and write it to `out`, which is then a SPEC.

    The epoch with the best validation accuracy on its worst class and `attribute` is kept. Called again after an
    interruption, it goes on from the last finished epoch.
    """
    folder = Path(out)
    if epochs < 1 or seed < 0 or not 32 <= size <= 4096:
        raise BiaslensError("Give --epochs from 1, --seed from 0, and --size from 32 to 4096.")
    check_free(folder, overwrite or (folder / CHECKPOINT).exists())
    images = open_pool(pool, labels, Columns(file_column, label_column))
    if not images.sources or not all(images.labels):
        raise BiaslensError(f"{images.origin} lacks labels. Put each class in a folder, or give a table as --labels.")
    if attribute:
        images.attribute(attribute)
    units = codes(images.groups(group)) if group else np.arange(len(images))
    skipped: list[Skipped] = []
    rows = [each.row for each in pictures(images, np.argsort(images.names).tolist(), skipped, USUAL_SIDE)]
    for each in skipped:
        log.warning("Skipped %s: %s", each.file, each.reason)
    trainer = Trainer(images.take(rows), attribute, units[rows], architecture=architecture, size=size, seed=seed)

    def publish(result: Training) -> None:
        write_text(folder / "training.json", store.as_json(result).decode())
        write_text(folder / "training.html", html.render_study("Training", studies.training(result), training=result))

    with store.locked(folder):
        if overwrite:
            (folder / CHECKPOINT).unlink(missing_ok=True)
        return trainer.run(folder, epochs, skipped, publish)


def rationales(
    annotations: StrPath,
    *,
    attributions: StrPath | Sequence[StrPath] = (),
    model: Any = (),
    method: str = "rollout",
    out: StrPath | None = None,
    into: StrPath | None = None,
    seed: int = 0,
    **options: Unpack[ModelArguments],
) -> Agreement:
    """How well each model's attributions agree with each annotator group's rationales, on words or on pixels.

    `attributions` and `model` each take one or a list. `out` is a report to write (.html, .md or .json), and `into` a
    model card, which gets the first model's figures.
    """
    files, models = several(attributions), list(model) if isinstance(model, list | tuple) else [model]
    if not files and not models:
        raise BiaslensError(
            "There is nothing to compare the rationales with. Give --attributions FILE or --model SPEC."
        )
    if method not in ("rollout", "gradient") or seed < 0:
        raise BiaslensError('Give --method as "rollout" or "gradient", and --seed from 0.')
    marks, given = read_annotations(Path(annotations)), ModelOptions.given(**options)
    if out and any(Path(out).resolve() == Path(each).resolve() for each in (annotations, *files)):
        raise BiaslensError(f"{out} is one of the inputs. Choose another --out.")
    stems = [Path(file).stem for file in files]
    scores = {
        stem if stems.count(stem) == 1 else file: read_attributions(Path(file), marks)
        for stem, file in zip(stems, files, strict=True)
    }
    for number, each in enumerate(models, 1):
        spec = os.fspath(each) if isinstance(each, str | os.PathLike) else None
        if marks[0].tokens:
            scores[f"{spec} ({method})"] = word_attributions(spec or "", method, marks)
        else:
            name, classifier = spec or f"model {number}", open_classifier(spec, given) if spec else each
            scores[name] = pixel_attributions(classifier, name, given.classes, marks)
    result = agreement(marks, scores, seed)
    if into:
        block = markdown.blocks(studies.rationales_on_a_card(result))
        card.rewrite(Path(into), lambda text: card.with_block(text, block, card.RATIONALE_MARKERS, str(into)))
    if out:
        renderers = {
            ".json": lambda: store.as_json(result).decode(),
            ".md": lambda: f"# Agreement with rationales\n\n{markdown.blocks(studies.rationales(result))}\n",
        }
        page = renderers.get(Path(out).suffix.lower())
        write_text(
            Path(out),
            page()
            if page
            else html.render_study("Agreement with rationales", studies.rationales(result), agreement=result),
        )
    return result
