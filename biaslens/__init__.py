"""Find, name and test the slices on which an image classifier is biased."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from biaslens.core.errors import BiaslensError
from biaslens.core.version import __version__

if TYPE_CHECKING:
    from biaslens.app.notebook import System, Tools
    from biaslens.app.run import Run, load
    from biaslens.app.scan import scan
    from biaslens.app.studies import rationales, train
    from biaslens.causes.investigate.prompted import Picture
    from biaslens.core.explanation import Explanations
    from biaslens.core.investigation import Investigation
    from biaslens.core.results import Audit, Cause, Slice
    from biaslens.discover.compare.results import Comparison
    from biaslens.discover.match.matches import Matches, SliceMatch
    from biaslens.edits.generator import Edit, Edited, Generator, Job
    from biaslens.embeddings.own import Encoder
    from biaslens.explain.rationales.agreement import Agreement
    from biaslens.repair.last_layer import Repair
    from biaslens.repair.training import Training

__all__ = [
    "Agreement",
    "Audit",
    "BiaslensError",
    "Cause",
    "Comparison",
    "Edit",
    "Edited",
    "Encoder",
    "Explanations",
    "Generator",
    "Investigation",
    "Job",
    "Matches",
    "Picture",
    "Repair",
    "Run",
    "Slice",
    "SliceMatch",
    "System",
    "Tools",
    "Training",
    "__version__",
    "load",
    "rationales",
    "scan",
    "train",
]

# Imported on first use, so that `import biaslens` and `--help` are instant.
_MODULES = {
    "Agreement": "explain.rationales.agreement",
    "Audit": "core.results",
    "Cause": "core.results",
    "Comparison": "discover.compare.results",
    "Edit": "edits.generator",
    "Edited": "edits.generator",
    "Encoder": "embeddings.own",
    "Explanations": "core.explanation",
    "Generator": "edits.generator",
    "Investigation": "core.investigation",
    "Job": "edits.generator",
    "Matches": "discover.match.matches",
    "Picture": "causes.investigate.prompted",
    "Repair": "repair.last_layer",
    "Run": "app.run",
    "Slice": "core.results",
    "SliceMatch": "discover.match.matches",
    "System": "app.notebook",
    "Tools": "app.notebook",
    "Training": "repair.training",
    "load": "app.run",
    "rationales": "app.studies",
    "scan": "app.scan",
    "train": "app.studies",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'biaslens' has no attribute {name!r}")
    return getattr(import_module(f"biaslens.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
