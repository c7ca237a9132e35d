"""Match a pool's labels to a model's classes: by name, by WordNet id, or through the user's mapping."""

import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from biaslens.core.errors import BiaslensError, explained, listing
from biaslens.inputs.tables.table import Table, cell_text
from biaslens.inputs.text import read_text

ClassMap = dict[str, list[str]]  # from the plain spelling of a label

_WORDNET_ID = re.compile(r"n\d{8}")
_NUMBERED = re.compile(r"(n?\d+)[\s:,.)]+(\D.*)")  # as in "0 cat", or "n01440764 tench"


@dataclass(frozen=True)
class ClassMatch:
    classes: list[str]
    columns: dict[str, list[int]]  # a label may stand for several classes, as "dog" does for ImageNet's breeds

    @property
    def titles(self) -> dict[str, str]:
        """The model's words for the labels that are only ids."""
        ids = [label for label, found in self.columns.items() if len(found) == 1 and re.fullmatch(r"n?\d+", label)]
        titles = {label: self.classes[self.columns[label][0]].split(",")[0] for label in ids}
        return {label: title for label, title in titles.items() if not re.fullmatch(r"(n|LABEL_)?\d+", title)}


def wordnet_titles(labels: Collection[str]) -> dict[str, str]:
    """The first word that ImageNet has for each label that is a WordNet id, or ImageNet's list of synonyms."""
    ids = [label for label in labels if _WORDNET_ID.fullmatch(label)]
    if not ids and not any("," in label for label in labels):
        return {}
    words = _imagenet() if _imagenet().keys() >= set(ids) else _imagenet("imagenet-22k") | _imagenet()
    words = words | {synonyms: synonyms for synonyms in words.values() if "," in synonyms}
    return {label: words[label].split(",")[0] for label in labels if label in words}


@cache
def _imagenet(subset: str = "imagenet-1k") -> dict[str, str]:
    """Each class's words by its WordNet id, in the order of the outputs."""
    from timm.data import ImageNetInfo

    return dict(ImageNetInfo(subset).label_descriptions(as_dict=True))


@cache
def _imagenet_finder() -> "ClassFinder":
    return ClassFinder(list(_imagenet().values()))


def plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFC", name).casefold())


def stands_for(label: str, mapping: ClassMap) -> list[str]:
    """The names of the classes that a label is scored by."""
    return mapping.get(plain(label), [label])


def match_classes(labels: Iterable[str], classes: Sequence[str], mapping: ClassMap, whose: str) -> ClassMatch:
    """Each label's columns. Raises, listing the nearest names, if a label matches no class or more than one."""
    finder = ClassFinder(classes)
    columns = {}
    unknown = []
    for label in sorted(set(labels)):
        found = {name: finder.find(name) for name in stands_for(label, mapping)}
        for name, options in found.items():
            if len(options) > 1:
                raise BiaslensError(
                    f'"{name}" matches several classes of {whose}: {listing(f"{i}: {classes[i]}" for i in options)}. '
                    'Pick one with --class-map, by its full name or as "#" and its number.'
                )
        unknown += [name for name, options in found.items() if not options]
        columns[label] = sorted({options[0] for options in found.values() if options})
    if unknown:
        spelt = {plain(name): name for name in classes}
        nearest = [spelt[name] for name in get_close_matches(plain(unknown[0]), spelt, n=5, cutoff=0)]
        others = f" (nor do {listing(unknown[1:])})" if unknown[1:] else ""
        raise BiaslensError(
            f'The label "{unknown[0]}" matches no class of {whose}{others}. The nearest are {listing(nearest)}. '
            "Rename the label, or map it to a class with --class-map."
        )
    return ClassMatch(list(classes), columns)


class ClassFinder:
    """Finds the columns of the classes that a name can mean."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = classes
        self._exact = defaultdict(list)
        self._plain = defaultdict(list)
        self._synonyms = defaultdict(list)
        for column, name in enumerate(classes):
            self._exact[name].append(column)
            self._plain[plain(name)].append(column)
            numbered = _NUMBERED.fullmatch(name)
            for synonym in {plain(part) for part in (",".join(numbered.groups()) if numbered else name).split(",")}:
                self._synonyms[synonym].append(column)

    def find(self, name: str) -> list[int]:
        if re.fullmatch(r"#\d+", name) and int(name[1:]) < len(self._classes):
            return [int(name[1:])]
        return self._by_name(name) or self._by_wordnet(name)

    def labels_by_column(self, labels: Iterable[str], mapping: ClassMap) -> dict[int, str]:
        """The label of each column that one stands for."""
        return {column: label for label in labels for name in stands_for(label, mapping) for column in self.find(name)}

    def _by_name(self, name: str) -> list[int]:
        numbered = self._plain.get(f"label{name}") if name.isdigit() else None
        return (
            self._exact.get(name) or self._plain.get(plain(name)) or self._synonyms.get(plain(name)) or numbered or []
        )

    def _by_wordnet(self, name: str) -> list[int]:
        is_id = _WORDNET_ID.match(name)
        if not is_id and not any(map(_WORDNET_ID.fullmatch, self._classes[:1])):
            return []
        words = _imagenet()
        if not is_id:
            ids = list(words)
            return [column for row in _imagenet_finder()._by_name(name) for column in self._by_name(ids[row])]
        if is_id[0] not in words:
            return self._by_name(is_id[0])
        return (
            self._by_name(is_id[0])
            or self._imagenet_positions.get(is_id[0])
            or self._by_name(words[is_id[0]])
            or self._by_name(words[is_id[0]].split(",")[0])
        )

    @cached_property
    def _imagenet_positions(self) -> dict[str, list[int]]:
        """Each WordNet id's column, if the classes are ImageNet's in its order. No name tells its "crane"s apart."""
        words = _imagenet()
        pairs = zip(self._classes, words.values(), strict=False)
        same = sum(plain(ours.split(",")[0]) == plain(theirs.split(",")[0]) for ours, theirs in pairs)
        in_order = len(self._classes) >= len(words) and same > 0.9 * len(words)
        return {name: [position] for position, name in enumerate(words)} if in_order else {}


def read_class_map(given: Mapping[Any, Any] | str | os.PathLike[str] | None) -> ClassMap:
    """The class map in a dict, a JSON object, or a table with the columns "label" and "class"."""
    if isinstance(given, str | os.PathLike) and Path(given).suffix.lower() == ".json":
        with explained(f"{given} is not a JSON object", 'Write it as {"label": "class"}.'):
            given = dict(json.loads(read_text(Path(given))))
    pairs = _mapped_rows(Path(given)) if isinstance(given, str | os.PathLike) else (given or {}).items()
    mapping: ClassMap = defaultdict(list)
    for label, names in pairs:
        mapping[plain(cell_text(label))] += map(cell_text, names if isinstance(names, list | tuple) else [names])
    return dict(mapping)


def _mapped_rows(path: Path) -> list[tuple[str, str]]:
    table = Table.read(path, "the class map", "label")
    pairs = list(zip(table.texts(table.file_column), table.texts(table.named("class")), strict=True))
    if blank := [row for row, pair in enumerate(pairs) if not all(pair)]:
        raise BiaslensError(f"{table.where(blank[0])} lacks a label or a class. Fill it in, or remove the row.")
    return pairs


def read_class_names(given: Iterable[Any] | str | os.PathLike[str]) -> list[str]:
    """The names in a list, a comma-separated text, a file with a name a line, or JSON (a list, or names by number)."""
    if not isinstance(given, str | os.PathLike):
        return [cell_text(name) for name in given]
    path = Path(given)
    if "," in str(given) and not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a long list of names)
        return [name.strip() for name in str(given).split(",") if name.strip()]
    if path.suffix.lower() != ".json":
        if not path.suffix and not path.exists():
            return [str(given)]
        if not (lines := [line.strip() for line in read_text(path).splitlines() if line.strip()]):
            raise BiaslensError(f"{path} is empty. Write a class name a line, in the order of the model's outputs.")
        places = {int(each[1]): each[0] for each in map(_NUMBERED.fullmatch, lines) if each and each[1].isdigit()}
        return [places[place] for place in sorted(places)] if set(places) == set(range(len(lines))) else lines
    with explained(f"{path} does not list classes", "Write a JSON list of names, in the order of the model's outputs."):
        names = json.loads(read_text(path))
        if isinstance(names, dict) and all(isinstance(value, int) for value in names.values()):
            names = {str(number): name for name, number in names.items()}
        return [cell_text(names[str(index) if isinstance(names, dict) else index]) for index in range(len(names))]
