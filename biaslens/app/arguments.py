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
_OTHER_KINDS = {"Sequence": "a list", "Mapping": "a dict", "Path": "a path", "Callable": "a function"}
_LENIENT = ("label", "split", "pool")  # a table's labels are often numbers, and a remote path is no os.PathLike


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Only numbers, strings, paths and switches are checked here. What takes objects has its own reader.

    A keyword that is None takes its default.
    """
    parameters = inspect.signature(function).parameters
    hints = {name: each.annotation for name, each in parameters.items()}
    required = {name for name, each in parameters.items() if each.default is each.empty}
    if options := hints.pop("options", None):
        hints |= get_args(options)[0].__annotations__

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        for name, value in (dict(zip(hints, arguments, strict=False)) | keywords).items():
            if name not in hints:
                guess = "".join(f" Did you mean {each!r}?" for each in get_close_matches(name, hints, 1))
                raise TypeError(f"{function.__qualname__}() got an unexpected keyword argument {name!r}.{guess}")
            if value is None and name not in required:
                keywords.pop(name, None)
            elif name not in _LENIENT and (wanted := _wanted(hints[name], value)):
                raise BiaslensError(f"{name} is {value!r:.60}, of type {type(value).__name__}. Give {wanted}.")
            elif hints[name] in (int, int | None) and name in keywords:
                keywords[name] = int(cast(float, value))
        return function(*arguments, **keywords)

    return call


def _wanted(hint: Any, value: Any) -> str | None:
    """What to give instead of the value, unless it fits."""
    for kind, (wanted, fits) in _KINDS.items():
        if hint in (kind, kind | None):
            return None if fits(value) else wanted
    if hint is Any or not isinstance(value, Real):
        return None
    accepted = [words for name, words in _OTHER_KINDS.items() if name in str(hint)]
    return " or ".join(dict.fromkeys(accepted)) or "an object of the kind that its documentation names"
