"""Every command, and what can be read from the declarations of its options."""

from collections.abc import Iterator
from dataclasses import MISSING, dataclass, fields
from typing import Any

from biaslens.app.options import commands as of
from biaslens.app.options.scan import ScanOptions
from biaslens.app.options.shared import OnARun, PrintsJson
from biaslens.core.arguments import Flag

# The summary, and the classes of the options. The others beside the Python call's are for the command line alone.
COMMANDS: dict[str, tuple[str, list[type]]] = {
    "demo": ("Train a classifier with a planted shortcut, and audit it", [of.DemoOptions]),
    "scan": ("Find and name the slices where a classifier is unusually unsure or sure", [ScanOptions]),
    "confirm": ("Test by editing images what causes each slice's gap", [OnARun, of.ConfirmOptions]),
    "investigate": ("Form, test and revise hypotheses about one class", [OnARun, of.InvestigateOptions]),
    "explain": ("Show whether the model reads the subject or the background", [OnARun, of.ExplainOptions]),
    "repair": ("Refit the last layer on data balanced over the slices", [OnARun, of.RepairOptions]),
    "train": ("Fine-tune a ResNet-18 by the reference recipe", [of.TrainOptions]),
    "rationales": (
        "Compare a model's attributions with annotator groups' rationales",
        [of.RationalesOptions, PrintsJson],
    ),
    "review": ("Accept, rename or dismiss a slice, with a reason", [OnARun, of.ReviewOptions]),
    "search": (
        "Find the images that match a text or an example, and test them as a slice",
        [OnARun, of.SearchOptions, of.Keeps, PrintsJson],
    ),
    "match": ("Find each slice's images in another pool, labelled or not", [OnARun, of.MatchOptions, PrintsJson]),
    "export": ("Copy a slice's images, or its matches, into class folders with a table", [OnARun, of.ExportOptions]),
    "report": ("Export the findings as HTML, Markdown, JSON or CSV", [OnARun, of.ReportOptions]),
    "serve": ("Open a page to browse, search and review in, on this machine only", [OnARun, of.ServeOptions]),
    "card": ("Write the findings into a model card", [OnARun, of.CardOptions]),
    "compare": ("Compare two runs slice by slice, and fail on a regression", [of.Gates, of.CompareOptions, PrintsJson]),
}


@dataclass(frozen=True)
class Option:
    name: str
    type: Any
    default: Any
    flag: Flag

    @property
    def spelling(self) -> str:
        """On the command line."""
        is_positional = self.flag.kind == "positional"
        return str(self.flag.value) if is_positional else f"--{self.flag.name or self.name.replace('_', '-')}"

    @property
    def is_required(self) -> bool:
        return self.flag.required or self.default is MISSING


def declared(*classes: Any) -> Iterator[Option]:
    """The options that have flags: a class's own, and then those that it inherits."""
    for kind in classes:
        order = [name for base in kind.__mro__[:-1] for name in base.__annotations__]
        for field in sorted(fields(kind), key=lambda field: order.index(field.name)):
            hint: Any = field.type
            for flag in getattr(hint, "__metadata__", ())[-1:]:
                yield Option(field.name, hint.__origin__, field.default, flag)
