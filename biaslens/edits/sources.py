"""The images that edits start from, with their subject masks, split into a search set and a held-out set."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from biaslens.core.arguments import StrPath
from biaslens.core.errors import BiaslensError, explained
from biaslens.core.records import Records
from biaslens.core.vectors import turns
from biaslens.edits.compositing import filled, widened
from biaslens.edits.networks import OBJECT_DETECTOR, SEGMENTER
from biaslens.edits.patch_encoder import BATCH, PATCH_ENCODER, PatchEncoder
from biaslens.edits.subjects import PERSON, SAMPLE, Masks, SubjectFinder
from biaslens.inputs.images.decoding import STORED_SIZE
from biaslens.inputs.images.masks import MaskFolder
from biaslens.inputs.pools.run_images import RunImages
from biaslens.seeing.detector import class_word

SUBJECT_SHARE = 0.005, 0.8  # outside this, a mask has found no subject or left no background

_LONGEST_SIDE = 1024
_KEPT_PATCHES = 512
_SEARCH_SHARE = 0.25
_MASK_ERROR = 1 / 25  # of the shorter side

T = TypeVar("T")


def _cached(function: Callable[[int], T], size: int) -> Callable[[int], T]:
    """The function, remembering `size` rows. lru_cache alone keeps a NumPy integer apart from the equal int."""
    remembering = lru_cache(size)(function)
    return lambda row: remembering(int(row))


class SourceImages:
    """A run's images and masks by row. `held_out` marks those that no search sees; it never splits a group."""

    def __init__(
        self, records: Records, images: RunImages, masks: StrPath | None, seed: int, titles: Mapping[str, str]
    ) -> None:
        self.records = records
        self.seed = seed
        self._images = images
        self._titles = titles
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
        self._kinds = _cached(self._kinds_of, 1024)
        self._patches: dict[int, np.ndarray] = {}

    @property
    def masks_given(self) -> bool:
        return self._masks is not None

    @cached_property
    def patch_encoder(self) -> PatchEncoder:
        return PatchEncoder()

    @cached_property
    def patch_error(self) -> str | None:
        return _load_error(lambda: self.patch_encoder, f'"{PATCH_ENCODER}", which finds regions,', "")

    @cached_property
    def mask_error(self) -> str | None:
        return None if self._masks else self.finder_error

    @cached_property
    def finder_error(self) -> str | None:
        models = f'"{OBJECT_DETECTOR}" or "{SEGMENTER}", which find subjects,'
        return _load_error(lambda: self._finder, models, " --masks can take their place.")

    def word(self, row: int) -> str | None:
        """The word for a row's class. None for the images that lack a label of a multi-label run."""
        label = str(self.records.labels[row])
        return None if self.records.lacks(label) else class_word(label, self._titles)

    def patches(self, rows: Iterable[int]) -> list[np.ndarray]:
        """Each row's patch features. They are made in batches, which takes far less time an image."""
        rows = list(rows)
        missing = [row for row in dict.fromkeys(rows) if row not in self._patches]
        for batch in (missing[start : start + BATCH] for start in range(0, len(missing), BATCH)):
            self._patches |= zip(batch, self.patch_encoder(list(map(self.image, batch))), strict=True)
        found = [self._patches[row] for row in rows]
        for row in list(self._patches)[:-_KEPT_PATCHES]:
            del self._patches[row]
        return found

    def with_subjects(self, rows: Iterable[int]) -> list[int]:
        return list(filter(self.has_subject, rows))

    def has_subject(self, row: int) -> bool:
        """Whether the image divides into a subject and a background."""
        return bool(SUBJECT_SHARE[0] <= self.mask(row).mean() <= SUBJECT_SHARE[1])

    def is_of_a_thing(self, row: int) -> bool:
        """Whether its mask is an automatic one, and of no person."""
        return not self._masks and PERSON not in (self._kinds(self.records.classes[row]) or ())

    def hole(self, row: int) -> np.ndarray:
        """What to take out of the image to leave its background: the subject, and a margin for the mask's errors."""
        return widened(self.mask(row), _MASK_ERROR)

    def hole_for(self, row: int, thing: str) -> np.ndarray:
        """What to take out of the image to hide some other thing in it. Empty if that is not found."""
        return widened(self._finder.masks(self.image(row), thing, ()).subject, _MASK_ERROR)

    def draw(self, eligible: np.ndarray, count: int) -> np.ndarray:
        """Up to `count` eligible rows, from as many groups as possible. Draws overlap, so that the cache serves."""
        rows = self._order[eligible[self._order]]
        if self._keys is not None and len(rows):
            # Past this, the heavy images are used up, and the draw would lean to unusual scores.
            rows = rows[self._keys[rows] * np.quantile(np.asarray(self.records.weights)[rows], 0.9) < 1]
        rows = rows[np.sort(np.unique(self.records.duplicate_ids[rows], return_index=True)[1])]
        return rows[np.argsort(turns(self.records.units[rows]), kind="stable")[:count]]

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
        image = self.image(row)
        if (word := self.word(row)) is None or (kinds := self._kinds(self.records.classes[row])) is None:
            return Masks(*np.zeros((2, image.height, image.width), bool))
        return self._finder.masks(image, word, kinds)

    def _kinds_of(self, label: int) -> tuple[str, ...] | None:
        rows = self.draw(self.records.classes == label, SAMPLE)
        return self._finder.kinds(str(self.word(rows[0])), list(map(self.image, rows)))

    def _scenery(self, row: int) -> Image.Image:
        """The image with its subject and people painted out. A lake must not bring its angler."""
        hole = self.hole(row)
        wider = hole if self._masks else hole | widened(self._automatic(row).people, _MASK_ERROR)
        return filled(self.image(row), wider if wider.mean() <= SUBJECT_SHARE[1] else hole)

    @cached_property
    def _finder(self) -> SubjectFinder:
        return SubjectFinder()


def _load_error(load: Callable[[], object], what: str, instead: str) -> str | None:
    """Why a model cannot be loaded. Callers keep it: without a network, asking again each time would be slow."""
    try:
        with explained(f"{what} cannot be loaded", f"Check the network.{instead}"):
            load()
    except BiaslensError as error:
        return str(error)
    return None
