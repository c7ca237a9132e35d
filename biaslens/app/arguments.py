"""Check the arguments of a public call against its annotations, before any slow work."""

import inspect
import os
from collections.abc import Callable
from difflib import get_close_matches
from functools import wraps
from numbers import Real
from typing import Any, ParamSpec, TypeVar, cast, get_args

from biaslens.core.arguments import StrPath
from biaslens.core.errors import BiaslensError

P = ParamSpec("P")
R = TypeVar("R")

_KINDS: dict[Any, tuple[str, Callable[[Any], bool]]] = {
    int: ("a whole number", lambda value: isinstance(value, Real) and value % 1 == 0),
    float: ("a number", lambda value: isinstance(value, Real)),
    str: ("a string", lambda value: isinstance(value, str)),
    StrPath: ("a path", lambda value: isinstance(value, str | os.PathLike)),
    bool: ("True or False", lambda value: not isinstance(value, str)),
}
_LENIENT = ("label", "split", "pool")  # a table's labels are often numbers, and a remote path is no os.PathLike


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Only numbers, strings, paths and switches are checked here. What takes objects has its own reader."""
    signature = inspect.signature(function)
    hints = {name: each.annotation for name, each in signature.parameters.items()}
    if options := hints.pop("options", None):
        hints |= get_args(options)[0].__annotations__

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        for name, value in (dict(zip(hints, arguments, strict=False)) | keywords).items():
            if name not in hints:
                guess = "".join(f" Did you mean {each!r}?" for each in get_close_matches(name, hints, 1))
                raise TypeError(f"{function.__qualname__}() got an unexpected keyword argument {name!r}.{guess}")
            for kind, (wanted, fits) in _KINDS.items():
                if hints[name] not in (kind, kind | None) or name in _LENIENT or value is None:
                    continue
                if not fits(value):
                    raise BiaslensError(f"{name} is {value!r:.60}, of type {type(value).__name__}. Give {wanted}.")
                if kind is int and name in keywords:
                    keywords[name] = int(cast(float, value))
        return function(*arguments, **keywords)

    return call
