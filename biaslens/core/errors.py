"""The one error that biaslens raises for bad input, and help with wording it."""

import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType


class BiaslensError(Exception):
    """Bad input. The message names the file, the cause and the remedy."""

    in_python: str | None = None  # set by a public call: the message with arguments in the place of flags

    @property
    def as_written(self) -> str:
        """The message for the command line."""
        return super().__str__()

    def __str__(self) -> str:
        return self.in_python or self.as_written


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
