"""The images that edits start from, with their subject masks, split into a search set and a held-out set."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from biaslens.core.arguments import StrPath
from biaslens.core.records import Records
from biaslens.edits.segmenter import Segmenter
from biaslens.inputs.images.masks import MaskFolder
from biaslens.inputs.pools.run_images import RunImages

_LONGEST_SIDE = 1024
_SEGMENTER_SAMPLE = 32
_SEARCH_SHARE = 0.25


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
        self.image: Callable[[int], Image.Image] = lru_cache(256)(self._image)
        self.mask: Callable[[int], np.ndarray] = lru_cache(512)(self._mask)

    @property
    def masks_given(self) -> bool:
        return self._masks is not None

    def draw(self, eligible: np.ndarray, count: int) -> np.ndarray:
        """Up to `count` eligible rows, from as many groups as possible. Draws overlap, so that the cache serves."""
        rows = self._order[eligible[self._order]]
        rows = rows[np.sort(np.unique(self.records.bursts[rows], return_index=True)[1])]
        units = self.records.units[rows]
        by_unit = np.argsort(units, kind="stable")
        turn = np.empty(len(rows), int)
        turn[by_unit] = np.arange(len(rows)) - np.searchsorted(units[by_unit], units[by_unit])
        return rows[np.argsort(turn, kind="stable")[:count]]

    def _image(self, row: int) -> Image.Image:
        image = self._images.read(row, _LONGEST_SIDE * 3 // 4)
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        return image

    def _mask(self, row: int) -> np.ndarray:
        if self._masks:
            return self._masks.read(self.records.names[row], self.image(row))
        return self._segmenter(self.image(row))

    @cached_property
    def _segmenter(self) -> Segmenter:
        return Segmenter(map(self.image, self._order[:_SEGMENTER_SAMPLE]))
