"""The attribute space: what an edit can add to an image, and which names of slices stand for it."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import msgspec
from PIL import ImageColor

from biaslens.core.errors import BiaslensError, explained, listing
from biaslens.core.results import UNNAMED
from biaslens.core.types import PicturePart
from biaslens.edits.operations import OPERATIONS
from biaslens.inputs.captions import Caption
from biaslens.inputs.text import read_text
from biaslens.pipeline.measures import MEASURES, THAN_THE_REST

BUILT_IN = Path(__file__).with_name("attributes.toml")
SETTING = "setting"
PERSON = "identity"  # the axis of apparent skin tone, age and gender
OWN = "own"  # the axis of the user's functions and overlays
PARTS: tuple[PicturePart, ...] = get_args(PicturePart)

_PART_OF_AXIS: dict[str, PicturePart] = {
    SETTING: "background",
    "lighting": "colour",
    "colour": "colour",
    "quality": "texture",
    "overlay": "region",
}


class Attribute(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A value on an axis. Its keys are those of the TOML file."""

    name: str
    axis: str
    prompt: str
    names: tuple[str, ...] = ()  # further captions that stand for it
    entails: tuple[str, ...] = ()  # attributes or axes that its edit also brings about
    edit: str | None = None  # the pixel operation that applies it
    colour: str = "white"  # for operations that paint
    measure: str | None = None  # a pixel measure that rises (+) or falls (-) with it
    strengths: tuple[float, float] = (0.0, 1.0)

    @property
    def captions(self) -> list[Caption]:
        return [Caption(text) for text in (self.prompt, *self.names)]

    @property
    def part(self) -> PicturePart | None:
        """The part of a picture that it lies in."""
        return _PART_OF_AXIS.get(self.axis)

    @property
    def has_own_detector(self) -> bool:
        """Whether more than its words tell which images have it: it is a setting, or has a pixel measure."""
        return self.measure is not None or self.axis == SETTING

    def brings(self, other: "Attribute") -> bool:
        return other != self and (other.name in self.entails or other.axis in self.entails)

    def names_class(self, label: str) -> bool:
        """Whether a class is called after it, as "glacier" is after a setting. Editing it would change the label."""
        words = re.sub(r"[\W_]+", " ", label.casefold()).strip().removesuffix("s")
        pattern = rf"((in|on|at|by|among|with|against) )?((an?|the) )?{re.escape(words)}s?( photo)?"
        return any(re.fullmatch(pattern, text.casefold()) for text in (self.name, self.prompt, *self.names))


@dataclass(frozen=True)
class Forbidden:
    """What `--forbid` rules out. Axes and parts go by name, so they cover attributes that are made later."""

    words: frozenset[str]
    attributes: frozenset[Attribute]

    def __contains__(self, attribute: Attribute) -> bool:
        # "colour" is an axis as well as a part. As an axis it does not take in the lighting.
        by_part = attribute.part != "colour" and attribute.part in self.words
        return by_part or attribute.axis in self.words or attribute in self.attributes

    @property
    def parts(self) -> set[PicturePart]:
        return {part for part in PARTS if part in self.words} | {
            part for axis, part in _PART_OF_AXIS.items() if axis in self.words
        }


class AttributeSpace:
    """The built-in attributes, the user's own, and one for any other name that a slice has."""

    def __init__(
        self,
        own: Path | None,
        captions: Sequence[Caption],
        slice_names: Sequence[str],
        own_edits: Sequence[Attribute] = (),
    ) -> None:
        self.own = [*own_edits, *(_read(own) if own else [])]
        taken = {attribute.name for attribute in self.own}
        if len(taken) < len(self.own):
            raise BiaslensError(f"An attribute of {own} has the name of one of your edits. Rename either.")
        self.declared = [*self.own, *(attribute for attribute in _read(BUILT_IN) if attribute.name not in taken)]
        self._named = {
            text: attribute
            for attribute in reversed(self.declared)
            for text in (attribute.name, attribute.prompt, *attribute.names)
        }
        for measure in MEASURES:
            for sign, words in (("-", measure.less), ("+", measure.more)):
                for attribute in self.declared:
                    if words and attribute.measure == sign + measure.key:
                        self._named.setdefault(words + THAN_THE_REST, attribute)
        axes = {caption.text: axis_of(caption) for caption in captions}
        self._axes = set(axes.values())
        others = [name for name in dict.fromkeys(slice_names) if name not in self._named]
        self._others = [Attribute(name=name, axis=axes.get(name, "other"), prompt=name) for name in others]
        self._named |= {attribute.name: attribute for attribute in self._others}

    def __iter__(self) -> Iterator[Attribute]:
        return iter([*self.declared, *self._others])

    def __contains__(self, name: str) -> bool:
        return name in self._named

    def add(self, attribute: Attribute) -> None:
        self._others.append(attribute)
        self._named[attribute.name] = attribute

    def named(self, name: str) -> Attribute:
        return self._named[name]

    def forbidden(self, words: Sequence[str]) -> Forbidden:
        """What the words rule out. Each is a part, an axis or a name of an attribute."""
        kinds = {*PARTS, *self._axes, *(attribute.axis for attribute in self)}
        if unknown := [word for word in words if word not in kinds and word not in self._named]:
            known = [*sorted(kinds), *(attribute.name for attribute in self)]
            raise BiaslensError(
                f"--forbid: {listing(unknown)} is no part, axis or attribute. Use one of {listing(known, 100)}."
            )
        return Forbidden(frozenset(words), frozenset(self._named[word] for word in words if word not in kinds))


def axis_of(caption: Caption) -> str:
    return SETTING if caption.axis == "backdrop" else caption.axis or "other"


def can_be_added(name: str) -> bool:
    """Whether a slice's name says what its images have, and not what they lack."""
    return name != UNNAMED and not name.startswith(("not ", "without "))


def without_entailed(attributes: list[Attribute]) -> list[Attribute]:
    """The attributes, less those that an earlier one's edit brings about: darkening also lowers contrast."""
    kept: list[Attribute] = []
    for attribute in attributes:
        if not any(earlier.brings(attribute) for earlier in kept):
            kept.append(attribute)
    return kept


def _read(path: Path) -> list[Attribute]:
    attributes = []
    with explained(f"{path} is not TOML", "docs/confirm.md shows the format."):
        tables = tomllib.loads(read_text(path))
    if not tables:
        raise BiaslensError(f"{path} holds no attribute. docs/confirm.md shows the format.")
    for name, table in tables.items():
        with explained(f'{path}: the attribute "{name}" is not valid', "docs/confirm.md lists the keys."):
            attribute = msgspec.convert({"axis": "other", "prompt": name, **table, "name": name}, Attribute)
            ImageColor.getrgb(attribute.colour)
            measures = [sign + measure.key for measure in MEASURES for sign in "+-"]
            for key, value, known in (
                ("edit", attribute.edit, list(OPERATIONS)),
                ("measure", attribute.measure, measures),
            ):
                if value not in (None, *known):
                    raise BiaslensError(f'{path}: the {key} of "{name}" is "{value}". Use one of {listing(known, 40)}.')
            if not 0 <= attribute.strengths[0] <= attribute.strengths[1] <= 1 or not attribute.strengths[1]:
                raise ValueError("strengths must be a rising pair from 0 to 1")
        attributes.append(attribute)
    return attributes
