"""Automatic masks: of the class's own object, or of whoever does what the class names."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from PIL import Image
from scipy import ndimage

from biaslens.core.blobs import Blobs
from biaslens.edits import networks
from biaslens.edits.compositing import enlarged, widened
from biaslens.inputs.images.decoding import pixel_digest

PERSON = "person"
KINDS = ("animal", "vehicle", PERSON)
SAMPLE = 12  # images of a class, that settle which kinds its subject is of

_OF_THE_KIND = 0.25  # of the sample
# The detector's probabilities are low even where its boxes are right.
_USUALLY_FOUND = 0.04  # in a class's median image, for the class to have a subject at all
_FOUND = 0.02
_CLEARLY_FOUND = 0.1  # for a person, or a further object
_BESIDE_THE_BEST = 0.6  # of the best box's probability, for a further one
_MOST_BOXES = 4
_SAME_OBJECT = 0.5  # of the smaller box
_WELL_CUT = 0.6  # the IoU that the segmenter expects of its own mask
_EDGE = 0.01  # of the shorter side: the segmenter cuts inside hair and fur
_SPECK = 0.1  # of the largest piece


@dataclass(frozen=True)
class Masks:
    """An image's masks at its own size. Each is empty where nothing was found."""

    subject: np.ndarray
    people: np.ndarray  # their boxes


class SubjectFinder:
    def __init__(self) -> None:
        self._detector = networks.ObjectDetector()
        self._segmenter = networks.Segmenter()
        self._blobs = Blobs("subjects", f"{self._detector.fingerprint}{self._segmenter.fingerprint}")

    def kinds(self, word: str, sample: Sequence[Image.Image]) -> tuple[str, ...] | None:
        """The kinds that the class's subject is of. None if it has no subject, as streets and close-ups do not.

        The detector knows an animal better than a tench, so a kind counts if the word's best box often is one. The
        subject of an activity, such as "fishing", is whoever is usually there.
        """
        found = [self._detections(each, word)[1] for each in sample]
        best = np.array([chances[chances[:, 0].argmax()] for chances in found])
        is_kind = np.mean(best[:, 1:] >= np.maximum(best[:, :1], _USUALLY_FOUND), axis=0) >= _OF_THE_KIND
        if word.casefold().partition(" ")[0].endswith("ing"):
            is_kind |= np.median([chances[:, 1:].max(axis=0) for chances in found], axis=0) >= _CLEARLY_FOUND
        usual = np.median([(chances @ np.r_[True, is_kind]).max() for chances in found])
        return tuple(compress(KINDS, is_kind)) if usual >= _USUALLY_FOUND else None

    def masks(self, image: Image.Image, word: str, kinds: Sequence[str]) -> Masks:
        boxes, chances = self._detections(image, word)
        own = _distinct(boxes, chances @ np.array([True, *(each in kinds for each in KINDS)]), _FOUND)
        subject, people = np.zeros((2, image.height, image.width), bool)
        if own:
            chosen = boxes[own]
            maps, quality = self._remembered(image, repr(chosen.tolist()), lambda: self._segmenter(image, chosen))
            if quality[0] >= _WELL_CUT:
                pieces = [_without_specks(enlarged(each, image.size) > 0) for each in maps]
                subject = widened(np.any(pieces, axis=0), _EDGE)
        others = [] if PERSON in kinds else _distinct(boxes, chances[:, -1], _CLEARLY_FOUND)
        for left, top, right, bottom in np.rint(boxes[others] * (image.size * 2)).astype(int):
            people[top:bottom, left:right] = True
        return Masks(subject, people)

    def _detections(self, image: Image.Image, word: str) -> list[np.ndarray]:
        return self._remembered(image, word, lambda: self._detector(image, [word, *KINDS]))

    def _remembered(self, image: Image.Image, ask: str, make: Callable[[], Sequence[np.ndarray]]) -> list[np.ndarray]:
        key = f"{pixel_digest(image)} {ask}"
        if (blob := self._blobs.get([key]).get(key)) is None:
            np.savez_compressed(buffer := io.BytesIO(), *(each.astype(np.float16) for each in make()))
            self._blobs.put({key: (blob := buffer.getvalue())})
        return [each.astype(np.float32) for each in np.load(io.BytesIO(blob)).values()]


def _distinct(boxes: np.ndarray, chances: np.ndarray, least: float) -> list[int]:
    """The likeliest box, and nearly as likely ones round other objects."""
    areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    further = max(_CLEARLY_FOUND, _BESIDE_THE_BEST * chances.max())
    kept: list[int] = []
    for at in np.argsort(-chances, kind="stable"):
        if chances[at] < (further if kept else least) or len(kept) == _MOST_BOXES:
            break
        sides = np.minimum(boxes[kept, 2:], boxes[at, 2:]) - np.maximum(boxes[kept, :2], boxes[at, :2])
        if np.all(np.prod(sides.clip(0), axis=1) < _SAME_OBJECT * np.minimum(areas[kept], areas[at])):
            kept.append(int(at))
    return kept


def _without_specks(mask: np.ndarray) -> np.ndarray:
    pieces, count = ndimage.label(mask)
    sizes = np.bincount(pieces.ravel()) * (np.arange(count + 1) > 0)
    return ndimage.binary_fill_holes(mask & (sizes >= _SPECK * sizes.max())[pieces])
