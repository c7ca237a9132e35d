"""Rationales and attributions, as JSON Lines: marks on words, or masks on images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.errors import BiaslensError, explained, listing
from biaslens.inputs.images.decoding import load_image
from biaslens.inputs.images.masks import same_proportions
from biaslens.inputs.paths import clean
from biaslens.inputs.tables.formats import json_records
from biaslens.inputs.tables.table import cell_text
from biaslens.inputs.tables.titles import key

_LONGEST_SIDE = 224  # masks are compared at this size


@dataclass(frozen=True)
class Annotation:
    item: str
    group: str
    marked: np.ndarray  # a boolean for each word, or each pixel
    tokens: list[str]  # empty for an image
    image: Path | None
    where: str

    def picture(self) -> Image.Image:
        if self.image is None:
            raise BiaslensError(
                f'{self.where} has no "image" for the model to look at. Add it, or give --attributions.'
            )
        picture = _picture(self.image, self.where)
        if not same_proportions(self.marked.shape, picture.size[::-1]):
            raise BiaslensError(f"{self.where}: the mask has another shape than {self.image}. Save it at that size.")
        return picture


def read_annotations(path: Path) -> list[Annotation]:
    annotations: list[Annotation] = []
    firsts: dict[str, Annotation] = {}
    spellings: dict[str, str] = {}
    for where, record in _records(path):
        words = "mask" not in record
        _need(record, where, "item", "group", *(("tokens", "rationale") if words else ("mask",)))
        tokens, marked = _words(record, where) if words else ([], _mask(_beside(path, record["mask"]), where))
        image = _beside(path, record["image"]) if record.get("image") else None
        group = spellings.setdefault(cell_text(record["group"]).casefold(), cell_text(record["group"]))
        each = Annotation(cell_text(record["item"]), group, marked, tokens, image, where)
        first = firsts.setdefault(each.item, each)
        if annotations and bool(annotations[0].tokens) != words:
            raise BiaslensError(f"{where} mixes words and images. Keep each kind in a file of its own.")
        if (first.tokens, first.marked.shape) != (tokens, marked.shape):
            kind = "words" if words else "mask shapes"
            raise BiaslensError(f'{first.where} and {where} give item "{each.item}" different {kind}. Make them agree.')
        annotations.append(each)
    return annotations


def read_attributions(path: Path, annotations: Sequence[Annotation]) -> dict[str, np.ndarray]:
    """Each annotated item's scores. A line has them as a list, a nested list, or the path of an .npy or image file."""
    shapes = {each.item: each.marked.shape for each in annotations}
    found = dict[str, np.ndarray]()
    for where, record in _records(path):
        _need(record, where, "item", "scores")
        if (item := cell_text(record["item"])) not in shapes:
            continue
        with explained(f"{where}: the scores cannot be read as numbers", "Give a list, or an .npy or image file."):
            scores = _scores(record["scores"], path, where)
        if scores.ndim == len(shapes[item]) == 2 and scores.size:
            # A square map is a model's view of any image. Another shape is that of another image.
            fits = scores.shape[0] == scores.shape[1] or same_proportions(scores.shape, shapes[item])
            scores = resized(scores, shapes[item]) if fits else scores
        if scores.shape != shapes[item] or not np.isfinite(scores).all():
            raise BiaslensError(
                f'{where} has {np.isfinite(scores).sum()} scores for item "{item}", which needs '
                f"{' × '.join(map(str, shapes[item]))}. Give a number for each word or pixel."
            )
        if not np.array_equal(found.setdefault(item, scores), scores):
            raise BiaslensError(f'{where} gives item "{item}" other scores than an earlier line. Keep one.')
    if missing := [item for item in shapes if item not in found]:
        raise BiaslensError(f"{path} has no scores for item {listing(missing)}. Give a line for each annotated item.")
    return found


def resized(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    image = Image.fromarray(values.astype(np.float32))
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def _records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    if not (records := json_records(path)):
        raise BiaslensError(f"{path} is empty. Write a JSON object a line; docs/explain.md shows the format.")
    return ((f"{path} line {number}", {key(name): v for name, v in record.items()}) for number, record in records)


def _need(record: dict[str, Any], where: str, *names: str) -> None:
    if missing := [name for name in names if not cell_text(record.get(name))]:
        raise BiaslensError(f"{where} has no {listing(missing)}. docs/explain.md shows the format.")


def _words(record: dict[str, Any], where: str) -> tuple[list[str], np.ndarray]:
    tokens = record["tokens"]
    marks = record["rationale"]
    tokens = tokens.split() if isinstance(tokens, str) else tokens
    if not isinstance(tokens, list) or not isinstance(marks, list) or any(m not in (0, 1, "0", "1") for m in marks):
        raise BiaslensError(f'{where}: "tokens" must be a list of words, and "rationale" a list of 0 and 1.')
    if len(marks) != len(tokens):
        raise BiaslensError(f"{where} has {len(marks)} marks for {len(tokens)} words. Give a 0 or 1 for each word.")
    return list(map(str, tokens)), np.array([mark in (1, "1") for mark in marks])


def _beside(file: Path, name: Any) -> Path:
    return file.parent / clean(str(name))


def _picture(path: Path, where: str) -> Image.Image:
    with explained(f"{where}: {path} cannot be read", "Paths are relative to that file."):
        return load_image(path)[0]


def _mask(path: Path, where: str) -> np.ndarray:
    mask = _picture(path, where).convert("L")
    top = np.asarray(mask).max()
    if not top:
        raise BiaslensError(f"{where}: the mask {path} is empty. Mark the rationale in white, or remove the line.")
    mask = mask.point(lambda value: 255 * (value > top / 2))
    mask.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    values = np.asarray(mask)
    return values > values.max() // 2  # so that a thin line survives the shrinking


def _scores(given: Any, file: Path, where: str) -> np.ndarray:
    if not isinstance(given, str):
        return np.array(given, float)
    if (path := _beside(file, given)).suffix == ".npy":
        return np.load(path, allow_pickle=False).astype(float)
    return np.asarray(_picture(path, where).convert("F"))
