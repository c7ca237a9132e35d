"""The command line's grammar. An option's name is that of the Python argument it fills."""

from argparse import SUPPRESS, Action, ArgumentParser, Namespace
from collections.abc import Sequence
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
    _confirm(command("confirm", "Test by editing images which attributes cause the slices"))
    _search(command("search", "Rank the pool by a text or an image, and test the matches as a slice"))
    _report(command("report", "Export the findings as HTML, Markdown, JSON or CSV"))
    _serve(command("serve", "Open the report with a live search box, on this machine only"))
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

    add = parser.add_argument_group("labels and groups").add_argument
    add("--labels", metavar="FILE", help="a table of file_name and label, or COCO annotations")
    add("--group", metavar="COLUMN", help="images that share this column are not independent (a patient, a site)")
    add("--attribute", metavar="COLUMN", action="append", help="also test the groups of this column; can be repeated")
    add("--class-map", metavar="FILE", help="a table or JSON object from labels to the model's classes")
    add("--file-column", metavar="NAME", help="the column that names the images")
    add("--label-column", metavar="NAME", help="the column that holds the labels")

    _model_options(parser)

    add = parser.add_argument_group("discovery").add_argument
    add(
        "--embeddings",
        metavar="FILE",
        help="an .npz of file_name, embedding and encoder, instead of embedding the pool",
    )
    add("--encoder", metavar="NAME", help="a transformers or open_clip model (default: google/siglip-base-patch16-224)")
    add("--captions", metavar="FILE", help="more captions to name slices with, one a line")
    add("--alpha", type=float, metavar="RATE", help="the chance of any false slice (default: 0.05)")
    add("--seed", type=int, metavar="N", help="drives all randomness (default: 0)")


def _model_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("for timm:ARCH, torchvision:ARCH and ONNX").add_argument
    add("--weights", metavar="FILE", help="a state dict (.safetensors, .pt or .pth)")
    add("--classes", metavar="NAMES", help="the outputs in order: a,b,c or a file with a name a line")
    add("--mean", nargs="+", action=_Numbers, metavar="M", help="of the normalisation, for pixels from 0 to 1")
    add("--std", nargs="+", action=_Numbers, metavar="S", help="of the normalisation")
    add("--size", type=int, metavar="PIXELS", help="the side of the model's input")


def _on_a_run(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the folder that scan wrote")
    parser.add_argument("--pool", metavar="DIR", help="where the images are, if they have moved since the scan")


def _confirm(parser: ArgumentParser) -> None:
    parser.usage = "biaslens confirm RUN [--model SPEC] [--masks DIR] [--generator SPEC] [--label L] [options]"
    _on_a_run(parser)
    add = parser.add_argument
    add("--model", metavar="SPEC", help="the scanned model; needed if the run has only scores, or the model is code")
    add("--masks", metavar="DIR", help="a .png for each image, white on the subject (default: found automatically)")
    add(
        "--generator",
        metavar="SPEC",
        action="append",
        help="photometric, scene-swap (the defaults), or a diffusers pipeline, "
        "optionally after text2image:, edit: or inpaint:; can be repeated",
    )
    add("--label", metavar="L", help="test only this class's slices")
    add("--slice", dest="slices", metavar="ID", action="append", help="test only this slice; can be repeated")
    add("--trials", type=int, metavar="N", help="of the search, for each slice (default: 30)")
    add("--time-budget", type=float, metavar="SECONDS", help="start no further slice after this long (default: 900)")
    add("--attributes", metavar="FILE", help="a TOML file of your own attributes, which are always tested")
    add("--forbid", metavar="NAME", action="append", help="an attribute or axis never to edit; can be repeated")

    add = parser.add_argument_group("for diffusers pipelines").add_argument
    add("--prompt", metavar="TEXT", help='what every prompt starts with (default: "a photo of a {label}")')
    add("--steps", type=int, metavar="N", help="denoising steps (default: the pipeline's)")
    add("--guidance", type=float, metavar="SCALE", help="guidance scale (default: the pipeline's)")
    _model_options(parser)


def _search(parser: ArgumentParser) -> None:
    _on_a_run(parser)
    parser.add_argument("text", metavar="TEXT", nargs="?", help='what to look for, such as "out of focus"')
    parser.add_argument("--like", metavar="IMAGE", help="an example instead of a text: a file, or a name in the pool")
    parser.add_argument("--label", metavar="L", help="search only this class")
    parser.add_argument("--json", action="store_true", help="print the slices as JSON")


def _report(parser: ArgumentParser) -> None:
    _on_a_run(parser)
    parser.add_argument("--format", choices=["html", "md", "json", "csv"], help="default: that of --out, else html")
    parser.add_argument("--out", metavar="FILE", help="default: stdout")
    parser.add_argument("--table", choices=["slices", "members"], help="for CSV (default: slices; with --out, both)")


def _serve(parser: ArgumentParser) -> None:
    _on_a_run(parser)
    parser.add_argument("--port", type=int, help="default: 8765; 0 takes any free one")


def _card(parser: ArgumentParser) -> None:
    _on_a_run(parser)
    parser.add_argument("--into", metavar="README.md", required=True, help="the card; created if missing")
    parser.add_argument("--metadata", action="store_true", help="also add the slices' figures to model-index")


def _compare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run_a", metavar="RUN_A", help="the run of the model in use")
    add("run_b", metavar="RUN_B", help="the run of the new model, on the same images")
    add("--fail-on", choices=["regression"], help="exit 1 if B is significantly worse anywhere")
    add("--tolerance", type=float, metavar="DROP", help="the least fall in mean confidence that counts (default: 0.02)")
    add("--junit", metavar="FILE", help="write the checks as JUnit XML")
    add("--json", action="store_true", help="print the comparison as JSON")
    add("--pool", metavar="DIR", help=SUPPRESS)
