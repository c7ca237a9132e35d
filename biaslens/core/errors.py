"""The one error that biaslens raises for bad input, and help with wording it."""

import importlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

_FLAG = re.compile(r'"[^"]*"|(?<![^\s(])--(?P<name>[a-z][a-z-]*)(?P<value> [A-Z]{3,}\b| is\b|:)?(?=[\s,;:)]|\.\s|\.?$)')
_SWITCHES = {
    "overwrite",
    "trust_scores",
    "top_k",
    "multi_label",
    "no_labels",
    "private",
    "accept",
    "dismiss",
    "metadata",
    "pictures",
}
_RENAMED = {"from": "source"}


class BiaslensError(Exception):
    """Bad input. The message names the file, the cause and the remedy."""

    _on_the_command_line = False

    def __init__(self, message: object = "", *others: object) -> None:
        """Messages are written with flags, which a Python caller reads as the arguments of the same name."""
        as_written = self._on_the_command_line or not isinstance(message, str)
        super().__init__(message if as_written else _FLAG.sub(_argument, str(message)), *others)


@contextmanager
def naming_flags() -> Iterator[None]:
    """For the command line."""
    BiaslensError._on_the_command_line = True
    try:
        yield
    finally:
        BiaslensError._on_the_command_line = False


def _argument(flag: re.Match[str]) -> str:
    if not flag["name"]:  # the user's own text, in quotes
        return flag[0]
    name = _RENAMED.get(flag["name"], flag["name"].replace("-", "_"))
    if flag["value"] in (" is", ":"):
        return name + flag["value"]
    return f"{name}=True" if name in _SWITCHES else f"{name}="


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items in quotes, and a count of the others."""
    quoted = [f'"{item}"' for item in items]
    others = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + others


def first_line(error: BaseException) -> str:
    """What a library's exception says, cut to fit inside a sentence."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    return " ".join(lines[: 2 if lines[0].endswith(":") else 1])[:300].rstrip(".")


@contextmanager
def explained(problem: str, remedy: str) -> Iterator[None]:
    """Report whatever a library or the user's own code raises inside the block as bad input."""
    try:
        yield
    except BiaslensError:
        raise
    except Exception as error:
        raise BiaslensError(f"{problem}: {first_line(error)}. {remedy}") from error


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    with explained(f"{module} cannot be imported", f'Run pip install ".[{extra}]" in the biaslens checkout.'):
        return importlib.import_module(module)
