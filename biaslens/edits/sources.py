"""The images that edits start from, with their subject masks, split into a search set and a held-out set."""

from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from biaslens.core.arguments import StrPath
from biaslens.core.errors import BiaslensError
from biaslens.core.records import Records
from biaslens.edits.compositing import filled, widened
from biaslens.edits.patch_encoder import BATCH, PatchEncoder, Patches
from biaslens.edits.segmenter import Masks, Segmenter
from biaslens.inputs.images.decoding import STORED_SIZE
from biaslens.inputs.images.masks import MaskFolder
from biaslens.inputs.pools.run_images import RunImages

SUBJECT_SHARE = 0.01, 0.8  # outside this, a mask has found no subject or left no background

_LONGEST_SIDE = 1024
_SEGMENTER_SAMPLE = 32
_KEPT_PATCHES = 512
_SEARCH_SHARE = 0.25
_MASK_ERROR = 1 / 25  # of the shorter side


T = TypeVar("T")


def _cached(function: Callable[[int], T], size: int) -> Callable[[int], T]:
    """By row. lru_cache alone keeps a NumPy integer apart from the equal int."""
    remembering = lru_cache(size)(function)
    return lambda row: remembering(int(row))


class SourceImages:
    """`held_out` marks the images that no search sees, on which effects are measured. A group is never split."""

    def __init__(self, records: Records, images: RunImages, masks: StrPath | None, seed: int) -> None:
        self.records = records
        self.seed = seed
        self._images = images
        self._masks = MaskFolder(Path(masks), records.names.tolist()) if masks else None
        rng = np.random.default_rng(seed)
        units = records.units.max() + 1
        self.held_out = (rng.permutation(units) >= _SEARCH_SHARE * units)[records.units]
        self._order = rng.permutation(len(records))
        # In a sample, each image is drawn with a chance that follows its weight (sequential Poisson sampling).
        self._keys = None if records.weights is None else rng.random(len(records)) / records.weights
        self._order = self._order if self._keys is None else np.argsort(self._keys)
        self.image = _cached(self._image, 256)
        self.mask = _cached(self._mask, 512)
        self.scenery = _cached(self._scenery, 64)
        self._automatic = _cached(self._segment, 512)
        self._patches: dict[int, Patches] = {}

    @property
    def masks_given(self) -> bool:
        return self._masks is not None

    @cached_property
    def patch_encoder(self) -> PatchEncoder:
        return PatchEncoder()

    @cached_property
    def patch_error(self) -> str | None:
        """Why the patch encoder cannot be loaded. Without a network, asking again each time would be slow."""
        try:
            _ = self.patch_encoder
        except BiaslensError as error:
            return str(error)
        return None

    @property
    def mask_error(self) -> str | None:
        return None if self._masks else self.patch_error

    def patches(self, rows: Iterable[int]) -> list[Patches]:
        """Several images at once take far less time each."""
        rows = list(rows)
        missing = [row for row in dict.fromkeys(rows) if row not in self._patches]
        for batch in (missing[start : start + BATCH] for start in range(0, len(missing), BATCH)):
            self._patches |= zip(batch, self.patch_encoder(list(map(self.image, batch))), strict=True)
        found = [self._patches[row] for row in rows]
        for row in list(self._patches)[:-_KEPT_PATCHES]:
            del self._patches[row]
        return found

    def with_subjects(self, rows: Iterable[int]) -> list[int]:
        rows = list(rows)
        if not self._masks:
            self.patches(rows)
        return list(filter(self.has_subject, rows))

    def has_subject(self, row: int) -> bool:
        """Whether the image divides into a subject and a background."""
        return bool(SUBJECT_SHARE[0] <= self.mask(row).mean() <= SUBJECT_SHARE[1])

    def hole(self, row: int) -> np.ndarray:
        """What to take out of the image to leave its background: the subject, and a margin for the mask's errors."""
        return widened(self.mask(row), _MASK_ERROR)

    def draw(self, eligible: np.ndarray, count: int) -> np.ndarray:
        """Up to `count` eligible rows, from as many groups as possible. Draws overlap, so that the cache serves."""
        rows = self._order[eligible[self._order]]
        if self._keys is not None and len(rows):
            # Past this, the heavy images are used up, and the draw would lean to unusual scores.
            rows = rows[self._keys[rows] * np.quantile(np.asarray(self.records.weights)[rows], 0.9) < 1]
        rows = rows[np.sort(np.unique(self.records.bursts[rows], return_index=True)[1])]
        units = self.records.units[rows]
        by_unit = np.argsort(units, kind="stable")
        turn = np.empty(len(rows), int)
        turn[by_unit] = np.arange(len(rows)) - np.searchsorted(units[by_unit], units[by_unit])
        return rows[np.argsort(turn, kind="stable")[:count]]

    def _image(self, row: int) -> Image.Image:
        image = self._images.read(row, _LONGEST_SIDE * 3 // 4)
        image.info.setdefault(STORED_SIZE, image.size)
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        return image

    def _mask(self, row: int) -> np.ndarray:
        if self._masks:
            return self._masks.read(self.records.names[row], self.image(row))
        return self._automatic(row).subject

    def _segment(self, row: int) -> Masks:
        return self._segmenter(self.image(row), *self.patches([row]))

    def _scenery(self, row: int) -> Image.Image:
        """The setting alone. A lake must not bring its angler."""
        hole = self.hole(row)
        wider = hole if self._masks else hole | self._automatic(row).salient
        return filled(self.image(row), wider if wider.mean() <= SUBJECT_SHARE[1] else hole)

    @cached_property
    def _segmenter(self) -> Segmenter:
        return Segmenter(self.patches(self._order[:_SEGMENTER_SAMPLE]))
