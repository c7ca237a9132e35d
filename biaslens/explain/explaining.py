"""Measure where a model looks, and what it does without the background or the subject."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from biaslens.causes.engine.pairs import mean_change_figure
from biaslens.core.console import progress
from biaslens.core.explanation import Explanations, Groups, Overlay, Part, Response
from biaslens.core.results import Slice
from biaslens.core.stats import figure
from biaslens.core.types import Figure
from biaslens.core.vectors import strided
from biaslens.edits.sources import SourceImages
from biaslens.explain.groups import group_table
from biaslens.explain.interventions import INTERVENTIONS
from biaslens.explain.saliency import GradCam, occlusion_map, overlay
from biaslens.explain.subjects import Subjects
from biaslens.models.scorer import Scorer
from biaslens.pipeline.thumbnails import keep

_BATCH = 8
_MOST_PARTS = 12
_IN_A_PART = 16
_OVERLAYS = 4
_OCCLUDED = 48
_UNTOUCHED = "untouched"


class Explainer:
    def __init__(self, sources: SourceImages, scorer: Scorer, *, labelled: bool) -> None:
        self._sources = sources
        self._scorer = scorer
        self._records = sources.records
        self._labelled = labelled
        self._subjects = Subjects(sources)
        self._cam = GradCam.of(scorer.model)
        self._seen: dict[tuple[str, str], dict[int, Any]] = defaultdict(dict)  # by condition and quantity, then row
        self.pictures: dict[str, bytes] = {}

    def explain(
        self, slices: Sequence[Slice], column: str | None, values: np.ndarray, usual: Mapping[str, str], count: int
    ) -> Explanations:
        """The figures for a random sample of `count` images, and for slices and groups, which get more of their own.

        Images without a usable mask count only in the table of groups.
        """
        records, sources, subjects = self._records, self._sources, self._subjects
        drawn = subjects.sample(count)
        groups = self._groups(column, values, usual)
        parts: list[tuple[dict[str, Any], np.ndarray]] = [
            ({"name": found.names[0], "label": found.label, "slice_id": found.id}, records.mask(found))
            for found in slices[:_MOST_PARTS]
        ]
        cells = sorted(groups.cells if groups else [], key=lambda cell: cell.accuracy.value)[: 2 * _MOST_PARTS]
        parts += [
            ({"name": cell.value, "label": cell.label}, (records.labels == cell.label) & (values == cell.value))
            for cell in sorted(cells, key=lambda cell: (cell.label, cell.value))
        ]
        draws = [sources.draw(inside, _IN_A_PART) for _, inside in parts]
        shown = {None: subjects.usable(drawn, 2 * _OVERLAYS)} | {
            titles["slice_id"]: subjects.usable(own, _OVERLAYS)
            for (titles, _), own in zip(parts, draws, strict=True)
            if "slice_id" in titles
        }
        pictured = np.concatenate(list(shown.values()))
        rows = np.unique(np.concatenate([drawn, *draws]))
        mapped = rows if self._cam else np.r_[pictured, subjects.usable(drawn, _OCCLUDED)]
        self._observe(rows, mapped=set(mapped), pictured=set(pictured))
        rows, sample = subjects.usable(rows), subjects.usable(drawn)
        described = [
            Part(**titles, **self._figures(rows[inside[rows]])) for titles, inside in parts if inside[rows].any()
        ]
        overlaid = self._seen[_UNTOUCHED, "overlay"]
        overall: Any = self._figures(sample)
        result = Explanations(
            method="grad-cam" if self._cam else "occlusion",
            subject="masks" if sources.masks_given else "automatic masks",
            left_out=len(drawn) - len(sample),
            reads=self._reads(sample),
            slices=[part for part in described if part.slice_id],
            by_group=[part for part in described if not part.slice_id],
            groups=groups,
            overlays=[self._overlay(row, key) for key, own in shown.items() for row in own if row in overlaid],
            examples={name: keep(self.pictures, first) for name, [first] in self._conditions(sample[:1]).items()},
        )
        return result | overall

    def _groups(self, column: str | None, values: np.ndarray, usual: Mapping[str, str]) -> Groups | None:
        records = self._records
        known = records.in_pool(values != "")
        if records.correct is None or not len(known):
            return None
        return group_table(
            records.labels[known], values[known], records.correct[known], records.units[known], column, usual
        )

    def _conditions(self, rows: np.ndarray) -> dict[str, list[Image.Image]]:
        """The rows' images, untouched and under each intervention."""
        sources = self._sources
        return {_UNTOUCHED: list(map(sources.image, rows))} | {
            name: [edit(sources.image(r), sources.mask(r), np.random.default_rng([sources.seed, r])) for r in rows]
            for name, edit in INTERVENTIONS.items()
        }

    def _observe(self, rows: np.ndarray, mapped: set[int], pictured: set[int]) -> None:
        with progress("Explaining", len(rows)) as advance:
            for start in range(0, len(rows), _BATCH):
                chunk = rows[start : start + _BATCH]
                batch = self._subjects.usable(chunk).tolist()
                for condition, images in self._conditions(np.array(batch)).items() if batch else ():
                    labels = self._records.labels[batch].tolist()
                    scores = self._scorer(images, labels)
                    self._seen[condition, "confidence"].update(zip(batch, scores.confidence, strict=True))
                    self._seen[condition, "predicted"].update(zip(batch, np.asarray(scores.predicted), strict=True))
                    if self._cam:
                        heats = dict(zip(batch, self._cam(images, self._columns(labels)), strict=True))
                    else:
                        heats = {row: self._occluded(row) for row in batch if row in mapped and condition == _UNTOUCHED}
                    for row, heat in heats.items():
                        self._note(row, condition, heat, pictured=row in pictured)
                advance(len(chunk))

    def _note(self, row: int, condition: str, heat: np.ndarray, *, pictured: bool) -> None:
        """Keep the share of a map that lies outside the subject. A map that is zero everywhere is left out."""
        image = self._sources.image(row)
        outside = ~self._sources.mask(row)
        if heat.any():
            self._seen[condition, "bias"][row] = float(heat[outside].sum() / heat.sum())
        if condition == _UNTOUCHED:
            left, top, right, bottom = self._cam.view(image.size) if self._cam else (0, 0, *image.size)
            self._seen[condition, "flat"][row] = float(outside[top:bottom, left:right].mean())
            if pictured and heat.any():
                self._seen[condition, "overlay"][row] = keep(self.pictures, overlay(image, heat))

    def _columns(self, labels: list[str]) -> list[int] | None:
        """The output to map for each label of a multi-label run. None otherwise, for the predicted class."""
        if self._scorer.task != "multi-label":
            return None
        return [self._scorer.match.columns[label][0] for label in self._scorer.positives(labels)]

    def _occluded(self, row: int) -> np.ndarray:
        predicted = self._seen[_UNTOUCHED, "predicted"][row]
        label = predicted if predicted in self._records.class_labels else self._records.labels[row]
        return occlusion_map(
            self._sources.image(row), lambda images: self._scorer(images, [label] * len(images)).confidence
        )

    def _values(self, condition: str, quantity: str, rows: np.ndarray) -> np.ndarray:
        return np.array([self._seen[condition, quantity][row] for row in rows])

    def _mean(self, condition: str, quantity: str, rows: np.ndarray) -> Figure | None:
        rows = np.array([row for row in rows if row in self._seen[condition, quantity]], int)
        return figure(self._values(condition, quantity, rows), self._records.units[rows], low=0) if len(rows) else None

    def _flips(self, condition: str, rows: np.ndarray) -> np.ndarray:
        return self._values(condition, "predicted", rows) != self._values(_UNTOUCHED, "predicted", rows)

    def _figures(self, rows: np.ndarray) -> dict[str, Any]:
        units = self._records.units[rows]
        before = self._values(_UNTOUCHED, "confidence", rows)

        def accuracy(condition: str) -> Figure | None:
            right = self._values(condition, "predicted", rows) == self._records.labels[rows]
            return figure(right, units) if self._labelled else None

        return {
            "accuracy": accuracy(_UNTOUCHED),
            "attention_bias": self._mean(_UNTOUCHED, "bias", rows),
            "flat_attention_bias": self._mean(_UNTOUCHED, "flat", rows),
            "interventions": {
                name: Response(
                    flip_rate=figure(self._flips(name, rows), units),
                    confidence_change=mean_change_figure(self._values(name, "confidence", rows) - before, units),
                    accuracy=accuracy(name),
                    attention_bias=self._mean(name, "bias", rows),
                )
                for name in INTERVENTIONS
            },
        }

    def _reads(self, rows: np.ndarray) -> Any:
        """What the model mainly reads: the side whose greying flips more predictions, image by image."""
        subject, background = (self._flips(name, rows) for name in ("foreground_mask", "background_mask"))
        low, high = figure(subject.astype(float) - background, self._records.units[rows]).ci or (0, 0)
        if low > 0:
            return "subject"
        if high < 0:
            return "background"
        return "both" if min(subject.mean(), background.mean()) >= 0.1 else "unclear"

    def _overlay(self, row: int, slice_id: str | None) -> Overlay:
        return Overlay(
            file=str(self._records.names[row]),
            slice_id=slice_id,
            picture=self._seen[_UNTOUCHED, "overlay"][row],
            predicted=str(self._seen[_UNTOUCHED, "predicted"][row]),
            attention_bias=self._seen[_UNTOUCHED, "bias"][row],
        )


def check_masks(sources: SourceImages) -> None:
    """Read the masks before the slow work; in a large pool, a spread of them."""
    for row in strided(np.arange(len(sources.records)), 5000) if sources.masks_given else []:
        sources.mask(row)
