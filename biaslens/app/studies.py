"""The commands that need no run: `train` and `rationales`."""

from pathlib import Path

from biaslens.app.options import commands as of
from biaslens.app.options.checks import takes
from biaslens.core import store
from biaslens.core.arguments import several
from biaslens.core.errors import BiaslensError
from biaslens.core.outputs import Kind, Writer, starting_with
from biaslens.explain.rationales.agreement import Agreement, agreement
from biaslens.explain.rationales.attributions import all_attributions
from biaslens.inputs.pools.objects import open_pool
from biaslens.inputs.pools.pixel_ranges import with_pixel_ranges
from biaslens.inputs.rationales import read_annotations
from biaslens.inputs.tables.table import Columns
from biaslens.models.folders import MODEL_FILES
from biaslens.models.options import ModelOptions
from biaslens.repair.training import CHECKPOINT, Trainer, Training, training_pool
from biaslens.reports import card, html, markdown, studies

# Training again takes too long for a slip to replace its result.
_TRAINED = Kind("replaced unasked, even if an earlier training wrote it", lambda _: False)
_TRAINING_FILES = "training.json", "training.html"
_AGREEMENT_TITLE = "Agreement with rationales"
_AGREEMENT = Kind(
    "an earlier report on rationales",
    starting_with(
        r'\{\n "unit": "\w+",\n "groups": ',
        rf"# {_AGREEMENT_TITLE}\n.*\| F1 between their rationales \|[^#]*\|\n\Z",
        rf"# {_AGREEMENT_TITLE}\n.*Intervals are 95%\.\n\Z",
        rf"\s*<!doctype html>.{{,1000}}?<title>{_AGREEMENT_TITLE}</title>",
    ),
)


@takes(of.TrainOptions)
def train(options: of.TrainOptions) -> Training:
    """Fine-tune a classifier by the reference recipe, and write it to `out`, which is then a SPEC.

    The epoch with the best validation accuracy on its worst class and `attribute` is kept. Called again after an
    interruption, it goes on from the last finished epoch.
    """
    folder = Path(options.out)
    # A training that goes on was allowed its folder when it began. A checkpoint of anything else is refused below.
    resume = (folder / CHECKPOINT).exists() and not options.overwrite
    start = options.architecture.removeprefix("local-dir:")
    writer = Writer([options.pool, options.labels, start], overwrite=options.overwrite or resume)
    writer.check_folder(folder, _TRAINED, [*MODEL_FILES, *_TRAINING_FILES])
    images, _ = with_pixel_ranges(
        open_pool(options.pool, options.labels, Columns(options.file_column, options.label_column))
    )
    readable, units, skipped = training_pool(images, options.attribute, options.group)
    trainer = Trainer(
        readable, options.attribute, units, architecture=options.architecture, size=options.size, seed=options.seed
    )
    with store.locked(folder):
        result, model = trainer.run(folder, options.epochs, skipped, resume=resume)
        reports = store.as_json(result), html.render_study("Training", studies.training(result), training=result)
        writer.write_folder(folder, _TRAINED, {**dict(zip(_TRAINING_FILES, reports, strict=True)), **model})
        (folder / CHECKPOINT).unlink()
    return result


@takes(of.RationalesOptions)
def rationales(options: of.RationalesOptions) -> Agreement:
    """How well each model's attributions agree with each annotator group's rationales, on words or on pixels.

    `attributions` and `model` each take one or a list. `out` is a report to write (.html, .md or .json), and `into` a
    model card, which gets the first model's figures.
    """
    model, out, into = options.model, options.out, options.into
    files = several(options.attributions)
    models = list(model) if isinstance(model, list | tuple) else [model]
    if not files and not models:
        raise BiaslensError(
            "There is nothing to compare the rationales with. Give --attributions FILE or --model SPEC."
        )
    marks = read_annotations(Path(options.annotations))
    given = ModelOptions.given(options)
    pictures = [each.image for each in marks]
    writer = Writer(
        [options.annotations, *files, *models, *pictures, given.weights, options.classes], overwrite=options.overwrite
    )
    for path, kind in ((out, _AGREEMENT), (into, card.CARD)):
        if path:
            writer.check(Path(path), kind)
    scores = all_attributions(marks, files, models, options.method, given)
    result = agreement(marks, scores, options.seed)
    outputs: list[tuple[Path, Kind, str | bytes]] = []
    if into:
        block = markdown.blocks(studies.rationales_on_a_card(result))
        outputs.append(
            card.rewritten(Path(into), lambda text: card.with_block(text, block, card.RATIONALE_MARKERS, str(into)))
        )
    if out:
        outputs.append((Path(out), _AGREEMENT, _rationales_report(result, Path(out).suffix.lower())))
    writer.write(*outputs)
    return result


def _rationales_report(result: Agreement, suffix: str) -> str:
    if suffix == ".json":
        return store.as_json(result).decode()
    if suffix == ".md":
        return f"# {_AGREEMENT_TITLE}\n\n{markdown.blocks(studies.rationales(result))}\n"
    return html.render_study(_AGREEMENT_TITLE, studies.rationales(result), agreement=result)
