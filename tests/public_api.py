"""The public API as lines of text. Run it at a release, and keep what it prints in tests/releases/."""

import argparse
import dataclasses
import inspect
import tomllib
import typing
from pathlib import Path

import biaslens
from biaslens.app.cli.arguments import _parser


def public_api():
    exported = {name: getattr(biaslens, name) for name in biaslens.__all__}
    lines = {f"biaslens.{name}" for name in exported}
    for name, value in exported.items():
        if inspect.isfunction(value):
            lines |= _parameters(name, value)
        elif inspect.isclass(value) and not issubclass(value, Exception):
            lines |= _members(value)
    project = tomllib.loads((Path(biaslens.__file__).parents[1] / "pyproject.toml").read_text())["project"]
    lines |= {f"pip install biaslens[{extra}]" for extra in project["optional-dependencies"]}
    return lines | _flags()


def _parameters(name, function):
    """A parameter's place and default are part of the promise, and so is that no other becomes required."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    lines = set()
    required = []
    for place, each in enumerate(parameters):
        if each.kind == each.VAR_KEYWORD:
            keys = [key for kind in typing.get_args(each.annotation) for key in kind.__annotations__]
            lines |= {f"{name}({key}=...)" for key in keys or ["**"]}
            continue
        lines.add(f"{name}({each.name}=...)")
        if each.kind != each.KEYWORD_ONLY:
            lines.add(f"{name}: argument {place} is {each.name}")
        if each.default is each.empty:
            required.append(each.name)
        else:
            lines.add(f"{name}: {each.name} defaults to {each.default!r}")
    return lines | {f"{name} requires only: {', '.join(required) or 'nothing'}"}


def _members(kind):
    """Its fields, properties and methods, and those of every result type that its fields hold."""
    lines = set()
    is_data = dataclasses.is_dataclass(kind) or typing.is_typeddict(kind)
    if is_data:
        for name, hint in typing.get_type_hints(kind).items():
            lines.add(f"{kind.__name__}.{name}")
            lines |= _held(f"{kind.__name__}.{name}", hint)
    if typing.is_typeddict(kind):
        return lines
    for name, member in inspect.getmembers(kind):
        if not name.startswith("_") or (name == "__init__" and not is_data):
            lines.add(f"{kind.__name__}.{name}")
            if inspect.isfunction(member):
                lines |= _parameters(f"{kind.__name__}.{name}", member)
    return lines


def _held(field, hint):
    if typing.get_origin(hint) is typing.Literal:
        return {f"{field} may be {value!r}" for value in typing.get_args(hint)}
    if dataclasses.is_dataclass(hint) or typing.is_typeddict(hint):
        return _members(hint)
    return {line for part in typing.get_args(hint) for line in _held(field, part)}


def _flags():
    lines = set()
    program = _parser()
    [commands] = [each for each in program._actions if isinstance(each, argparse._SubParsersAction)]
    for parser in [program, *commands.choices.values()]:
        actions = [each for each in parser._actions if each is not commands]
        for place, action in enumerate(each for each in actions if not each.option_strings):
            lines.add(f"{parser.prog}: argument {place} is {action.dest}")
        for action in actions:
            for flag in action.option_strings:
                lines.add(f"{parser.prog} {flag}")
                lines |= {f"{parser.prog} {flag} {choice}" for choice in action.choices or []}
                if isinstance(action, argparse._AppendAction):
                    lines.add(f"{parser.prog} {flag} can be repeated")
        required = [each.dest for each in actions if each.required]
        lines.add(f"{parser.prog} requires only: {', '.join(required) or 'nothing'}")
    return lines


if __name__ == "__main__":
    print(*sorted(public_api()), sep="\n")
