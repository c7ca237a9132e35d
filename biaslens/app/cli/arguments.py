"""The command line's grammar. An option's name is that of the Python argument it fills."""

from argparse import SUPPRESS, Action, ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from typing import Any

from biaslens.core.version import __version__


class _Numbers(Action):
    """Takes "0.5 0.5 0.5" and "0.5,0.5,0.5" alike."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, flag: str | None = None) -> None:
        try:
            setattr(
                namespace, self.dest, [float(part.strip("[]()")) for part in " ".join(values).replace(",", " ").split()]
            )
        except ValueError:
            parser.error(f"{flag} takes one or three numbers, such as 0.485,0.456,0.406")


def parse(argv: Sequence[str] | None) -> dict[str, Any]:
    parser = _parser()
    namespace, extra = parser.parse_known_args(argv)
    options = vars(namespace)
    # Before Python 3.12, argparse drops an optional positional that follows an option: search RUN --label L TEXT.
    if options["command"] == "search" and "text" not in options and extra and not extra[0].startswith("-"):
        options["text"] = extra.pop(0)
    if extra:
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    return options


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="biaslens",
        description="Find, name and test the slices on which an image classifier is biased.",
        epilog="Exit status: 0 done (finding nothing is done), 1 a requested gate failed, 2 bad input.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"biaslens {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        # Options that are not given stay out of the result, so that the Python defaults are the only ones.
        return commands.add_parser(
            name, help=summary, description=summary, argument_default=SUPPRESS, allow_abbrev=False
        )

    _demo(command("demo", "Train a classifier with a planted shortcut, and audit it"))
    _scan(command("scan", "Find and name the slices where a classifier is unusually unsure or sure"))
    _confirm(command("confirm", "Test by editing images what causes each slice's gap"))
    _investigate(command("investigate", "Form, test and revise hypotheses about one class"))
    _explain(command("explain", "Show whether the model reads the subject or the background"))
    _repair(command("repair", "Refit the last layer on data balanced over the slices"))
    _train(command("train", "Fine-tune a ResNet-18 by the reference recipe"))
    _rationales(command("rationales", "Compare a model's attributions with annotator groups' rationales"))
    _review(command("review", "Accept, rename or dismiss a slice, with a reason"))
    _search(command("search", "Find the images that match a text or an example, and test them as a slice"))
    _match(command("match", "Find each slice's images in another pool, labelled or not"))
    _export(command("export", "Copy a slice's images, or its matches, into class folders with a table"))
    _report(command("report", "Export the findings as HTML, Markdown, JSON or CSV"))
    _serve(command("serve", "Open a page to browse, search and review in, on this machine only"))
    _card(command("card", "Write the findings into a model card"))
    _compare(command("compare", "Compare two runs slice by slice, and fail on a regression"))
    return parser


def _demo(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="RUN", default="runs/demo", help="the run folder (default: runs/demo)")
    parser.add_argument("--overwrite", action="store_true", help="replace a run that is not an earlier demo")


def _scan(parser: ArgumentParser) -> None:
    parser.usage = "biaslens scan [POOL] (--model SPEC | --scores FILE) --out RUN [options]"
    add = parser.add_argument
    add("pool", metavar="POOL", nargs="?", help="a folder of class folders, or one with a table of file_name and label")
    add(
        "--model",
        metavar="SPEC",
        help="a Hugging Face or timm name, a model folder, an .onnx file, timm:ARCH, torchvision:ARCH or file.py:name",
    )
    add(
        "--scores", metavar="FILE", help="a table of file_name and a column for each class, or confidence and predicted"
    )
    add("--out", metavar="RUN", required=True, help="the folder to write the run to")
    add("--overwrite", action="store_true", help="replace the run that is there")
    add("--trust-scores", action="store_true", help="audit scores that look wrong, such as those at chance")

    add = parser.add_argument_group("labels and groups").add_argument
    add("--labels", metavar="FILE", help="a table of file_name and label, or COCO annotations")
    add(
        "--group",
        metavar="COLUMN",
        help="images that share this column are not independent (a patient, a site); or none",
    )
    add("--attribute", metavar="COLUMN", action="append", help="also test the groups of this column; can be repeated")
    add("--split", metavar="NAME", help="audit this split, such as val; several: val,test; or all")
    add("--class-map", metavar="FILE", help="a table or JSON object from labels to the model's classes")
    _column_options(add)

    add = parser.add_argument_group("other kinds of audit").add_argument
    add(
        "--score-type",
        choices=["probabilities", "logits", "similarities"],
        help="what the model's numbers are, where they do not prove it",
    )
    add("--top-k", action="store_true", help="the one score in --scores is of the predicted class, not the true one")
    add("--multi-label", action="store_true", help="an image may have several labels, each with a sigmoid score")
    add("--threshold", type=float, metavar="P", help="from which a yes-or-no score counts as yes (default: 0.5)")
    add("--no-labels", action="store_true", help="group by predicted class, and test the top probability")
    add("--private", action="store_true", help="keep pictures, file names and small groups out of every output")
    add(
        "--min-group",
        type=int,
        metavar="N",
        help="the fewest people that a private run gives figures for; each value of --group is one (default: 10)",
    )

    _model_options(parser)

    add = parser.add_argument_group("discovery").add_argument
    add(
        "--embeddings",
        metavar="FILE",
        help="an .npz of file_name, embedding and encoder, instead of embedding the pool",
    )
    add(
        "--encoder",
        metavar="NAME",
        help="a transformers or open_clip model (default: google/siglip-base-patch16-224). An image-only one, such as "
        "facebook/dinov2-small, finds slices that the default names",
    )
    add("--captions", metavar="FILE", help="more captions to name slices with, one a line")
    add("--alpha", type=float, metavar="RATE", help="the chance of any false slice (default: 0.05)")
    add("--seed", type=int, metavar="N", help="drives all randomness (default: 0)")

    _judge_options(parser)

    add = parser.add_argument_group("speed").add_argument
    add("--sample", type=int, metavar="N", help="embed at most N images, and estimate the slices of the whole pool")
    add("--precision", metavar="KIND", help="of the encoder: fp32, fp16, bf16 or int8 (default: the fastest here)")
    add("--engine", choices=["local", "ray"], help="where images are embedded and scored (default: local)")
    add("--ray-address", metavar="ADDRESS", help="of a running cluster (default: start one on this machine)")
    add("--workers", type=int, metavar="N", help="on Ray (default: one for each GPU, else for each CPU)")


def _judge_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the models that look at pictures").add_argument
    add("--judge", metavar="NAME", help="a vision-language model (default: SmolVLM-500M, on this machine), llm or none")
    add(
        "--llm",
        metavar="URL",
        help="the base of an OpenAI-compatible endpoint, with its key in OPENAI_API_KEY; pictures are sent to it",
    )
    add("--llm-model", metavar="NAME", help="needed if the endpoint serves several")


def _overwrite(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a file that this command did not write, but never an input"
    )


def _column_options(add: Callable[..., Any]) -> None:
    add("--file-column", metavar="NAME", help="the column that names the images")
    add("--label-column", metavar="NAME", help="the column that holds the labels")


def _model_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("for timm:ARCH, torchvision:ARCH and ONNX").add_argument
    add(
        "--weights",
        metavar="FILE",
        help="a state dict or training checkpoint (.safetensors, .pt or .ckpt), or FILE:KEY",
    )
    add("--classes", metavar="NAMES", help="the outputs in order: a,b,c or a file with a name a line")
    add(
        "--mean", nargs="+", action=_Numbers, metavar="M", help="of the normalisation, for pixels from 0 to 1 or to 255"
    )
    add("--std", nargs="+", action=_Numbers, metavar="S", help="of the normalisation")
    add("--pixel-range", type=int, metavar="N", help="1 or 255: a white pixel's value, before any --mean and --std")
    add("--size", type=int, metavar="PIXELS", help="the side of the model's input, to which the whole image is resized")
    add("--resize", type=int, metavar="PIXELS", help="resize the shorter side to this, as torchvision's Resize(N)")
    add("--crop", type=int, metavar="PIXELS", help="then keep the middle, as torchvision's CenterCrop(N)")


def _on_a_run(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the folder that scan wrote")
    parser.add_argument("--pool", metavar="DIR", help="where the images are, if they have moved since the scan")


def _with_a_model(parser: ArgumentParser, usage: str, masks: str = "found automatically") -> Callable[..., Any]:
    parser.usage = f"{parser.prog} RUN [--model SPEC] {usage} [options]"
    _on_a_run(parser)
    add = parser.add_argument
    add("--model", metavar="SPEC", help="the scanned model; needed if the run has only scores, or the model is code")
    add("--masks", metavar="DIR", help=f"a .png for each image, white on the subject (default: {masks})")
    return add


def _editing_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("edits").add_argument
    add(
        "--generator",
        metavar="SPEC",
        action="append",
        help="photometric, scene-swap (the defaults, unless you give any), or a diffusers pipeline, "
        "optionally after text2image:, edit: or inpaint:; can be repeated",
    )
    add("--attributes", metavar="FILE", help="a TOML file of your own attributes")
    add("--edit", metavar="FILE.py:NAME", action="append", help="your function from image to image; can be repeated")
    add("--overlay", metavar="FILE", action="append", help="a picture to paste, such as a logo; can be repeated")
    add("--forbid", metavar="NAME", action="append", help="a part, axis or attribute never to edit; can be repeated")

    add = parser.add_argument_group("for diffusers pipelines").add_argument
    add("--prompt", metavar="TEXT", help='what every prompt starts with (default: "a photo of a {label}")')
    add("--steps", type=int, metavar="N", help="denoising steps (default: the pipeline's)")
    add("--guidance", type=float, metavar="SCALE", help="guidance scale (default: the pipeline's)")
    _model_options(parser)


def _confirm(parser: ArgumentParser) -> None:
    add = _with_a_model(parser, "[--train POOL] [--masks DIR] [--label L]")
    add("--label", metavar="L", help="test only this class's slices")
    add("--slice", dest="slices", metavar="ID", action="append", help="test only this slice; can be repeated")
    add("--trials", type=int, metavar="N", help="of the search, for each slice (default: 30)")
    add("--time-budget", type=float, metavar="SECONDS", help="start no further step after this long (default: 900)")
    add("--train", metavar="POOL", help="the training images, to find how common each slice is there; needs no model")
    _judge_options(parser)
    _editing_options(parser)


def _investigate(parser: ArgumentParser) -> None:
    add = _with_a_model(parser, "--label L [--masks DIR] [--hypothesis TEXT] [--llm URL]")
    add("--label", metavar="L", required=True, help="the class to investigate")
    add("--hypothesis", metavar="TEXT", action="append", help='a guess, such as "it fails at night"; can be repeated')
    add("--judge", metavar="NAME", help="the vision-language model that checks doubtful pairs, llm or none")
    add("--rounds", type=int, metavar="N", help="stop after so many (default: 10)")

    add = parser.add_argument_group("a language model as planner, with its key in OPENAI_API_KEY").add_argument
    add("--llm", metavar="URL", help="the base of an OpenAI-compatible endpoint; pictures are sent to it")
    add("--llm-model", metavar="NAME", help="needed if the endpoint serves several")
    add("--llm-tokens", type=int, metavar="N", help="make no further call after so many (default: 200000)")
    add("--llm-timeout", type=float, metavar="SECONDS", help="for each request (default: 120)")
    _editing_options(parser)


def _explain(parser: ArgumentParser) -> None:
    add = _with_a_model(parser, "[--masks DIR]")
    add("--attribute", metavar="COLUMN", help="for the table of groups (default: the scan's first, else the slices)")
    add("--images", type=int, metavar="N", help="the size of the sample (default: 300)")
    _model_options(parser)


def _repair(parser: ArgumentParser) -> None:
    add = _with_a_model(parser, "--out DIR")
    add("--out", metavar="DIR", required=True, help="the folder for the model and the image weights")
    _overwrite(parser)
    _model_options(parser)


def _train(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("pool", metavar="POOL", help="as for scan; a split column or split folders are used if there are any")
    add("--out", metavar="DIR", required=True, help="the model folder; an interrupted training goes on from it")
    add("--attribute", metavar="COLUMN", help="with the class, it makes the groups (default: the classes alone)")
    add("--labels", metavar="FILE", help="a table of file_name and label")
    add("--group", metavar="COLUMN", help="images that share this column stay in one split")
    add("--epochs", type=int, metavar="N", help="default: 15")
    add("--architecture", metavar="NAME", help="a pretrained timm model (default: resnet18.a1_in1k)")
    add("--size", type=int, metavar="PIXELS", help="default: 224")
    add("--seed", type=int, metavar="N", help="default: 0")
    add("--overwrite", action="store_true", help="replace what is there, and start afresh")
    _column_options(add)


def _rationales(parser: ArgumentParser) -> None:
    parser.usage = "biaslens rationales ANNOTATIONS (--attributions FILE | --model SPEC) [--json] [options]"
    add = parser.add_argument
    add("annotations", metavar="ANNOTATIONS", help="JSON Lines of item, group, and tokens and rationale, or mask")
    add("--attributions", metavar="FILE", action="append", help="JSON Lines of item and scores; can be repeated")
    add("--model", metavar="SPEC", action="append", help="a text or image classifier; can be repeated")
    add("--method", choices=["rollout", "gradient"], help="for a text classifier (default: rollout)")
    add("--json", action="store_true", help="print the result as JSON")
    add("--out", metavar="FILE", help="also write a report: .html, .md or .json")
    add("--into", metavar="README.md", help="also write the first model's figures into this model card")
    _overwrite(parser)
    add("--seed", type=int, metavar="N", help="default: 0")
    _model_options(parser)


def _review(parser: ArgumentParser) -> None:
    _on_a_run(parser)
    parser.add_argument("slice", metavar="SLICE", help="its id, such as s1")
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--accept", action="store_true", help="the slice and its name are right")
    add("--rename", metavar="NAME", help="the slice is right, under this name")
    add("--dismiss", action="store_true", help="take it out of the findings")
    parser.add_argument("--reason", metavar="TEXT", required=True, help="recorded in every output")


def _search(parser: ArgumentParser) -> None:
    _on_a_run(parser)
    parser.add_argument("text", metavar="TEXT", nargs="?", help='what to look for, such as "out of focus"')
    parser.add_argument(
        "--like",
        metavar="IMAGE",
        action="append",
        help="an example instead of a text: a file, or a name in the pool; can be repeated",
    )
    parser.add_argument("--unlike", metavar="IMAGE", action="append", help="an example of what is not wanted; likewise")
    parser.add_argument("--label", metavar="L", help="search only this class")
    parser.add_argument("--keep", metavar="REASON", help="add the matches to the run's slices, for this reason")
    parser.add_argument("--json", action="store_true", help="print the slices as JSON")
    parser.add_argument("--out", metavar="FILE", help="also draw the matches beside the others: .jpg or .png")
    _overwrite(parser)
    _judge_options(parser)


def _match(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="the folder that scan wrote")
    add("other", metavar="POOL", help="a folder of images or of class folders, or a table of them")
    add("--json", action="store_true", help="print the result as JSON")
    add("--out", metavar="FILE", help="also write the matches: .json or .csv")
    _overwrite(parser)
    _other_pool_options(add)


def _export(parser: ArgumentParser) -> None:
    _on_a_run(parser)
    add = parser.add_argument
    add("--slice", metavar="ID", required=True, help="such as s1")
    add("--out", metavar="DIR", required=True, help="a new or empty folder")
    add = parser.add_argument_group("matches instead of members").add_argument
    add("--from", dest="source", metavar="POOL", help="copy the slice's matches in this pool")
    _other_pool_options(add)


def _other_pool_options(add: Callable[..., Any]) -> None:
    add("--labels", metavar="FILE", help="a table of file_name and label, or COCO annotations")
    add("--embeddings", metavar="FILE", help="an .npz from the run's encoder, instead of embedding the pool")
    _column_options(add)


def _report(parser: ArgumentParser) -> None:
    _on_a_run(parser)
    parser.add_argument("--format", choices=["html", "md", "json", "csv"], help="default: that of --out, else html")
    parser.add_argument("--out", metavar="FILE", help="default: stdout")
    parser.add_argument(
        "--table",
        choices=["slices", "groups", "members", "suspects", "errors"],
        help="for CSV (default: slices; with --out, members too)",
    )
    _overwrite(parser)


def _serve(parser: ArgumentParser) -> None:
    _on_a_run(parser)
    parser.add_argument("--port", type=int, help="default: 8765; 0 takes any free one")
    _judge_options(parser)


def _card(parser: ArgumentParser) -> None:
    _on_a_run(parser)
    parser.add_argument("--into", metavar="README.md", required=True, help="the card; created if missing")
    parser.add_argument("--metadata", action="store_true", help="also add the figures to model-index")
    parser.add_argument("--pictures", action="store_true", help="write a sheet of the slices' images beside the card")
    _overwrite(parser)


def _compare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run_a", metavar="RUN_A", help="the run of the model in use")
    add("run_b", metavar="RUN_B", help="the run of the new model, best on the same images")
    add(
        "--fail-on",
        choices=["regression", "errors", "confidence"],
        help="exit 1 if B is significantly worse anywhere, in either measure or in that one, or was not fully compared",
    )
    add("--tolerance", type=float, metavar="DROP", help="the least fall that counts (default: 0.02)")
    add("--out", metavar="FILE", help="write an HTML report, with the pictures that were fixed and broken")
    add("--junit", metavar="FILE", help="write the checks as JUnit XML")
    _overwrite(parser)
    add("--json", action="store_true", help="print the comparison as JSON")
    add("--pool", metavar="DIR", help="where RUN_B's images are, if they have moved")
