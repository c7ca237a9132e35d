"""Find, name and test the slices on which an image classifier is biased."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from biaslens.core.errors import BiaslensError
from biaslens.core.version import __version__

if TYPE_CHECKING:
    from biaslens.app.notebook import System, Tools
    from biaslens.app.run import Run, load
    from biaslens.app.scanning import scan
    from biaslens.app.studies import rationales, train
    from biaslens.core.results import Audit, Cause, Slice

__all__ = [
    "Audit",
    "BiaslensError",
    "Cause",
    "Run",
    "Slice",
    "System",
    "Tools",
    "__version__",
    "load",
    "rationales",
    "scan",
    "train",
]

# Imported on first use, so that `import biaslens` and `--help` are instant.
_HOMES = {
    "Audit": "core.results",
    "Cause": "core.results",
    "Slice": "core.results",
    "Run": "app.run",
    "load": "app.run",
    "scan": "app.scanning",
    "System": "app.notebook",
    "Tools": "app.notebook",
    "rationales": "app.studies",
    "train": "app.studies",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'biaslens' has no attribute {name!r}")
    return getattr(import_module(f"biaslens.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
