"""Read the tensors of a checkpoint, and what it holds beside them, without running any of its code."""

import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from biaslens.core.errors import BiaslensError

# A file in torch's old format cannot be searched for the names that it uses.
_USUAL = ("argparse.Namespace", "numpy.dtype", "numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar")
_DEPTH = 4


@dataclass(frozen=True)
class Checkpoint:
    path: str
    tensors: dict[str, Any]  # the keys of nested dictionaries are joined by dots
    entries: Mapping[Any, Any]
    key: str | None = None  # under which the user wants the network to be looked for


class _Object:
    """Stands in for a pickled class, which is never imported. An instance is a dict, with the items and attributes.

    It takes no arguments, so a checkpoint that would call a function on some is refused.
    """

    def __new__(cls) -> Any:
        return OrderedDict()


class _Value:
    """Stands in for a plain value that pickle rebuilds by a call, such as a NumPy scalar or a path."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def _stand_in(name: str) -> Any:
    if name == "collections.defaultdict":
        return lambda *_: OrderedDict()
    return _Value if name.startswith(("numpy.", "datetime.")) or name.endswith(("Path", "Mode")) else _Object


def read_checkpoint(path: str) -> Checkpoint:
    """What a checkpoint holds. `path` may end in a colon and a key."""
    file, _, name = path.rpartition(":")
    path, key = (file, name) if Path(file).is_file() and not Path(path).is_file() else (path, None)
    if not Path(path).is_file():
        raise BiaslensError(f"{path} is not there. Check the path of --weights.")
    refuse_torchscript(path)
    unreadable = BiaslensError(
        f"{path} is damaged, or holds a whole model or other Python objects; loading those could run code. "
        "Save model.state_dict() alone, as .safetensors or with torch.save."
    )
    try:
        content, entries = _safetensors(path) if path.endswith(".safetensors") else 2 * (_unpickled(path),)
        tensors = dict(_tensors(content, "", _DEPTH))
    except Exception as error:  # torch's own message advises unpickling
        raise unreadable from error
    if not tensors:
        raise unreadable
    return Checkpoint(path, tensors, entries, key)


def refuse_torchscript(path: str) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                raise BiaslensError(
                    f"{path} is TorchScript, which holds code as well as weights. If you trust it, call "
                    "torch.jit.load on it in a Python file, and name a function from PIL images to its scores as "
                    "--model file.py:name. Or save its state_dict() and give that as --weights, with the model "
                    "torchvision:ARCH or timm:ARCH."
                )


def _safetensors(path: str) -> tuple[Any, Any]:
    from safetensors import safe_open

    with safe_open(path, "pt") as file:
        return file.get_tensors(), file.metadata() or {}


def _unpickled(path: str) -> Any:
    import torch
    from torch.serialization import get_unsafe_globals_in_checkpoint, safe_globals

    names = get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else _USUAL
    with safe_globals([(_stand_in(name), name) for name in names]):
        return torch.load(path, "cpu", weights_only=True)


def _tensors(content: Any, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    import torch

    for key, value in content.items():
        if isinstance(value, torch.Tensor):
            yield f"{prefix}{key}", value
        elif isinstance(value, Mapping) and depth:
            yield from _tensors(value, f"{prefix}{key}.", depth - 1)
