"""Filter, count and order a run's rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from biaslens.app.web.parameters import Parameters, whole_number
from biaslens.app.web.responses import NotFound
from biaslens.core.errors import BiaslensError
from biaslens.core.records import Records


@dataclass(frozen=True)
class Facet:
    """Something to filter by: the values that it takes, and each row's position among them."""

    values: list[str]
    codes: np.ndarray


@dataclass(frozen=True)
class Selection:
    rows: np.ndarray
    counts: dict[str, dict[str, int]]  # by facet and value, how many rows choosing it would give


class ImageIndex:
    def __init__(self, records: Records) -> None:
        self.records = records

    @cached_property
    def facets(self) -> dict[str, Facet]:
        records = self.records
        facets = {"label": Facet(records.class_labels, records.classes)}
        if records.predicted is not None:
            predicted, codes = np.unique(records.predicted, return_inverse=True)
            facets["outcome"] = Facet(["wrong", "right"], np.asarray(records.correct, int))
            facets["predicted"] = Facet(predicted.tolist(), codes)
        return facets

    def row(self, text: str) -> int:
        row = whole_number(text)
        if row is None or row >= len(self.records):
            raise NotFound(f'This run has no image number "{text}".')
        return row

    def label(self, parameters: Parameters) -> str | None:
        label = parameters.get("label") or None
        if label is not None and label not in self.records.class_labels:
            raise NotFound(f'This run has no class "{label}".')
        return label

    def of_class(self, label: str) -> np.ndarray:
        return np.flatnonzero(self.records.classes == self.records.class_labels.index(label))

    def of_image(self, row: int) -> np.ndarray:
        """All the rows of a row's image: in a multi-label run, one for each label."""
        images = self.records.images
        return np.array([row]) if images is None else np.flatnonzero(images == images[row])

    def select(self, rows: np.ndarray, chosen: dict[str, str]) -> Selection:
        """The rows that have the `chosen` value of each facet. A facet's counts allow for the other facets' choices."""
        passes = {name: self._has(rows, name, value) for name, value in chosen.items()}

        def passing(ignored: str | None) -> np.ndarray:
            masks = [mask for name, mask in passes.items() if name != ignored]
            return rows[np.all(masks, axis=0)] if masks else rows

        counts = {}
        for name, facet in self.facets.items():
            sizes = np.bincount(facet.codes[passing(name)], minlength=len(facet.values)).tolist()
            counts[name] = {
                value: size
                for value, size in zip(facet.values, sizes, strict=True)
                if size or value == chosen.get(name)
            }
        return Selection(passing(None), counts)

    def ordered(self, rows: np.ndarray, order: str) -> np.ndarray:
        """The rows by "lowest" or "highest" confidence, by "name", or else as they are."""
        confidence = self.records.confidence[rows]
        keys = {"lowest": confidence, "highest": -confidence, "name": rows}  # records are sorted by name
        return rows[np.argsort(keys[order], kind="stable")] if order in keys else rows

    def confusions(self, errors: np.ndarray, most: int) -> list[tuple[str, str]]:
        """The commonest pairs of a class and what it is mistaken for."""
        labels, predicted = self.facets["label"], self.facets["predicted"]
        width = len(predicted.values)
        pairs, sizes = np.unique(labels.codes[errors] * width + predicted.codes[errors], return_counts=True)
        commonest = pairs[np.argsort(-sizes, kind="stable")[:most]]
        return [(labels.values[pair // width], predicted.values[pair % width]) for pair in commonest]

    def _has(self, rows: np.ndarray, name: str, value: str) -> np.ndarray:
        if name not in self.facets:
            raise BiaslensError(f'This run has no predictions to compare with labels, so it has no filter "{name}".')
        facet = self.facets[name]
        if value not in facet.values:
            raise NotFound(f'No image of this run has "{value}" as its {name}.')
        return facet.codes[rows] == facet.values.index(value)
