"""The command line's grammar, built from the options' declarations. The Python call checks their values."""

from argparse import SUPPRESS, Action, ArgumentParser, Namespace
from collections.abc import Sequence
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from biaslens.app.options.table import COMMANDS, Option, declared
from biaslens.core.version import __version__


class _Numbers(Action):
    """Takes "0.5 0.5 0.5" and "0.5,0.5,0.5" alike."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, flag: str | None = None) -> None:
        try:
            numbers = [float(part.strip("[]()")) for part in " ".join(values).replace(",", " ").split()]
        except ValueError:
            parser.error(f"{flag} takes one or three numbers, such as 0.485,0.456,0.406")
        setattr(namespace, self.dest, numbers)


def parse(argv: Sequence[str] | None) -> dict[str, Any]:
    """The command, and the options that were given."""
    program = parser()
    namespace, extra = program.parse_known_args(argv)
    options = vars(namespace)
    # Before Python 3.12, argparse drops an optional positional that follows an option: search RUN --label L TEXT.
    if options["command"] == "search" and "text" not in options and extra and not extra[0].startswith("-"):
        options["text"] = extra.pop(0)
    if extra:
        program.error(f"unrecognized arguments: {' '.join(extra)}")
    return options


def parser() -> ArgumentParser:
    program = ArgumentParser(
        prog="biaslens",
        description="Find, name and test the slices on which an image classifier is biased.",
        epilog="Exit status: 0 done (finding nothing is done), 1 a requested gate failed, 2 bad input.",
        allow_abbrev=False,
    )
    program.add_argument("--version", action="version", version=f"biaslens {__version__}")
    commands = program.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, classes) in COMMANDS.items():
        options = list(declared(*classes))
        usage = " ".join(["%(prog)s", *filter(None, map(_usage, options)), "[options]"])
        command = commands.add_parser(
            name, help=summary, description=summary, usage=usage, argument_default=SUPPRESS, allow_abbrev=False
        )
        headings = dict.fromkeys(each.flag.group for each in options)
        groups = {heading: command.add_argument_group(heading) if heading else command for heading in headings}
        for each in options:
            groups[each.flag.group].add_argument(
                each.name if each.flag.kind == "positional" else each.spelling, **_settings(each)
            )
    return program


def _usage(option: Option) -> str:
    if option.flag.kind == "positional":
        return option.spelling if option.is_required else f"[{option.spelling}]"
    return f"{option.spelling} {option.flag.value}" if option.is_required else ""


def _settings(option: Option) -> dict[str, Any]:
    flag = option.flag
    if option.type is bool:
        return {"dest": option.name, "help": flag.help, "action": "store_true"}
    if flag.kind == "positional":
        return {"help": flag.help, "metavar": flag.value, "nargs": None if option.is_required else "?"}
    default = f" (default: {option.default})" if isinstance(option.default, str | int | float) else ""
    kinds = _kinds(option.type)
    return {
        "dest": option.name,
        "help": flag.help + default + "; can be repeated" * (flag.kind == "repeated"),
        "metavar": flag.value,
        "required": option.is_required,
        "type": next((kind for kind in (int, float) if kind in kinds), str),
        "choices": [kind for kind in kinds if isinstance(kind, str)] or None,
        "action": {"repeated": "append", "numbers": _Numbers}.get(flag.kind, "store"),
        "nargs": "+" if flag.kind == "numbers" else None,
    }


def _kinds(hint: Any) -> list[Any]:
    """The types, or the literal values, that a hint allows."""
    is_composed = get_origin(hint) in (Annotated, Literal, Union, UnionType)
    return [kind for part in get_args(hint) for kind in _kinds(part)] if is_composed else [hint]
