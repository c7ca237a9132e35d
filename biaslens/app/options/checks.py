"""Give a public call the signature of its options, and check its arguments against their types before any slow work."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from difflib import get_close_matches
from functools import cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from pydantic import ConfigDict, InstanceOf, TypeAdapter, ValidationError

from biaslens.app.options.table import COMMANDS, Option, declared
from biaslens.core.errors import BiaslensError

P = ParamSpec("P")
Options = TypeVar("Options")
Owner = TypeVar("Owner")
Result = TypeVar("Result")

# By the first word of pydantic's type of error.
_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "bool": "True or False",
    "string": "a string",
    "path": "a path",
    "iterable": "a list",
    "dict": "a dict",
}
_EVERY_OPTION = {each.spelling: each for _, classes in COMMANDS.values() for each in declared(*classes)}


def takes(kind: Callable[P, Options]) -> Callable[[Callable[[Options], Result]], Callable[P, Result]]:
    """Turn a function of an options object into one of that class's fields."""
    return lambda function: _unpacked(function, kind, 0)


def method_takes(
    kind: Callable[P, Options],
) -> Callable[[Callable[[Owner, Options], Result]], Callable[Concatenate[Owner, P], Result]]:
    """The same, for a method."""
    return lambda method: _unpacked(method, kind, 1)


def _unpacked(function: Callable[..., Any], kind: Any, leading: int) -> Any:
    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments[:leading], kind(*arguments[leading:], **keywords))

    own = inspect.signature(function)
    parameters = [*list(own.parameters.values())[:leading], *inspect.signature(kind).parameters.values()]
    shown = [each.replace(annotation=each.empty) for each in parameters]
    vars(call)["__signature__"] = own.replace(parameters=parameters)
    public = checked(call, {each.name: each for each in declared(kind)})
    vars(public)["__signature__"] = own.replace(parameters=shown)
    helps = [f"- `{each.name}`: {_in_python(each.flag.help, _EVERY_OPTION)}" for each in declared(kind)]
    public.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "As on the command line:", "", *helps])
    return public


def checked(function: Callable[P, Result], options: Mapping[str, Option] = {}) -> Callable[P, Result]:
    """The function, with its arguments checked against their annotations. One that is None takes its default."""
    signature = inspect.signature(function)
    parameters = signature.parameters
    flags = {name: each.spelling for name, each in options.items() if each.flag.kind != "positional"}

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> Result:
        for name in keywords.keys() - parameters.keys():
            guess = "".join(f" Did you mean {each!r}?" for each in get_close_matches(name, parameters, 1))
            raise TypeError(f"{function.__qualname__}() got an unexpected keyword argument {name!r}.{guess}")
        bound = signature.bind(*arguments, **keywords)
        for name, value in bound.arguments.items():
            parameter = parameters[name]
            if value is None and parameter.default is not parameter.empty:
                bound.arguments[name] = parameter.default
            elif parameter.annotation is not parameter.empty and not isinstance(parameter.annotation, str):
                bound.arguments[name] = _valid(flags.get(name, name), parameter.annotation, value)
        return function(*bound.args, **bound.kwargs)

    return naming_arguments(call, options)


def naming_arguments(function: Callable[P, Result], options: Mapping[str, Option] = {}) -> Callable[P, Result]:
    """The function, whose errors name Python's arguments in the place of flags."""
    flags = _EVERY_OPTION | {each.spelling: each for each in options.values()}

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except BiaslensError as error:
            error.in_python = _in_python(error.as_written, flags)
            raise

    return call


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    if isinstance(hint, type) and is_dataclass(hint):  # one of our results, whose fields need no check
        return TypeAdapter(InstanceOf[hint])
    return TypeAdapter(hint, config=ConfigDict(arbitrary_types_allowed=True))


def _valid(name: str, hint: Any, value: Any) -> Any:
    """A number or a switch in its declared type, such as NumPy's as Python's. An object stays the caller's own."""
    try:
        converted = _adapter(hint).validate_python(value, strict=isinstance(value, str))
    except ValidationError as error:
        wanted = dict.fromkeys(
            _KINDS.get(each["type"].partition("_")[0]) or each["msg"].replace("Input should be", "a value that is")
            for each in error.errors()
        )
        raise BiaslensError(f"{name} is {value!r:.60}. Give {' or '.join(wanted)}.") from None
    return converted if isinstance(converted, int | float | str) else value


def _in_python(message: str, flags: Mapping[str, Option]) -> str:
    """With each declared flag as its argument. What stands in quotes is the user's own text."""
    parts = message.split('"')
    for place in range(0, len(parts), 2):
        words = parts[place].split(" ")
        for index in reversed(range(len(words))):
            word, following = words[index], "".join(words[index + 1 : index + 2])
            if (flag := word.strip("(),.;:")).startswith("--") and (option := flags.get(flag)):
                sign = "" if following == "is" or word.endswith(":") else "=True" if option.type is bool else "="
                words[index] = word.replace(flag, option.name + sign)
                if word.endswith(flag) and option.flag.value == following.strip("(),.;:"):
                    words[index] += words.pop(index + 1).removeprefix(str(option.flag.value))
        parts[place] = " ".join(words)
    return '"'.join(parts)
