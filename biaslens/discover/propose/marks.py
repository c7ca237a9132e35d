"""Candidates that share a small mark: a patch that recurs almost unchanged in some images, and in no others."""

from collections.abc import Iterator

import numpy as np
from PIL import ImageColor

from biaslens.core.cuts import two_means
from biaslens.core.vectors import strided
from biaslens.discover.propose.candidates import (
    CLEAREST,
    MAX_SHARE,
    MIN_SIZE,
    Candidates,
    Material,
    distinct,
    well_sized,
)
from biaslens.inputs.captions import Caption

_EXAMPLES = 2000  # patches that are tried as a mark
_COMPARED = 2000  # images that they are tried on
_MOST = 12
_CLEAN = 0.6  # the depth of valley from which the nearest patches are one mark, and not merely alike
_GRAIN = 12  # the distance between two copies of a mark that is put down to compression
_SAME_PLACE = 16  # of 255
_COLOURS = {
    "black": "#000",
    "grey": "#888",
    "white": "#fff",
    "red": "#e11",
    "orange": "#f80",
    "yellow": "#fe1",
    "green": "#2b2",
    "cyan": "#1ee",
    "blue": "#13e",
    "purple": "#82b",
    "magenta": "#f1e",
    "pink": "#fab",
    "brown": "#752",
}


def mark_candidates(material: Material, fit: np.ndarray) -> Candidates | None:
    patches = material.records.patches  # see pipeline/patches.py
    if patches is None or not (marks := list(clean_marks(patches, fit))):
        return None
    sample = patches[fit]
    nearest = [closeness(mark, sample) for mark, _, _ in marks]
    found = np.array([near > cut for (near, _), (_, cut, _) in zip(nearest, marks, strict=True)])
    kept = distinct(found, np.array([clean for _, _, clean in marks]), 0.9)
    names = [_name(sample[found[each], nearest[each][1][found[each]]]) for each in kept]

    def members(which: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.array([closeness(marks[each][0], patches[rows])[0] > marks[each][1] for each in kept[which]])

    return Candidates("named", members, np.full(len(kept), CLEAREST), names)


def clean_marks(patches: np.ndarray, fit: np.ndarray) -> Iterator[tuple[np.ndarray, float, float]]:
    """Each mark, the closeness above which an image has it, and how clean that cut is.

    A mark is looked for anywhere, and again at one place.
    """
    sample = patches[strided(fit, _COMPARED)]
    for described in (sample[..., :-2], sample):
        for mark in _recurring(described):
            cut, clean = _deepest_valley(closeness(mark, sample)[0])
            if clean >= _CLEAN:
                yield mark, cut, clean


def _deepest_valley(values: np.ndarray) -> tuple[float, float]:
    """The cut about which the values are emptiest, against how full they are about the mean of those above it.

    Also that depth, from 0 to 1.
    """
    count = len(values)
    ordered = np.sort(values)[::-1]
    sizes = np.geomspace(MIN_SIZE, MAX_SHARE * count, 60).round().astype(int)
    sizes = np.union1d(sizes, np.argsort(np.diff(ordered)[: sizes[-1]], kind="stable")[:8] + 1)
    cuts = (ordered[sizes - 1] + ordered[sizes]) / 2
    members = values > cuts[:, None]
    inside, outside, _ = two_means(np.broadcast_to(values, members.shape), members)
    width = np.maximum(inside - outside, 1e-6)[:, None] / 7

    def density(at: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * np.minimum(np.square((values - at[:, None]) / width), 60)).sum(axis=1)

    # One image is added at the cut: a handful of points can leave a gap by luck.
    depths = well_sized(members) / (1 + (density(cuts) + 1) / np.maximum(density(inside), 1e-6))
    return float(cuts[depths.argmax()]), float(depths.max())


def closeness(mark: np.ndarray, patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each image: how near its nearest patch comes to the mark, and which patch that is."""
    distances, which = _distances(mark[None], patches[..., : len(mark)])
    return -np.log(distances[0] + _GRAIN), which[0]


def _recurring(patches: np.ndarray) -> np.ndarray:
    """The patches that a few other images come far nearer to than the typical one does, each averaged with those."""
    examples = patches.reshape(-1, patches.shape[2])
    examples = examples[strided(np.arange(len(examples)), _EXAMPLES)]
    distances, which = _distances(examples, patches)
    nearest = np.argpartition(distances, MIN_SIZE, axis=1)[:, : MIN_SIZE + 1]
    reach = np.take_along_axis(distances, nearest, axis=1).max(axis=1) + _GRAIN
    best = np.argsort(reach / (np.median(distances, axis=1) + _GRAIN), kind="stable")[: 10 * _MOST]
    best = best[distinct(distances[best] < 2 * reach[best, None], -np.arange(len(best)), 0.3)[:_MOST]]
    return np.array([patches[nearest[row], which[row, nearest[row]]].mean(axis=0) for row in best])


def _distances(marks: np.ndarray, patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each mark and image: the distance to the image's nearest patch, and which one that is."""
    marks = marks.astype(np.float32)
    norms = np.square(marks).sum(axis=1, keepdims=True)
    least = np.full((len(marks), len(patches)), np.inf, np.float32)
    which = np.zeros(least.shape, np.uint8)
    for index in range(patches.shape[1]):
        theirs = patches[:, index].astype(np.float32)
        squared = norms + np.square(theirs).sum(axis=1) - 2 * marks @ theirs.T
        which[squared < least] = index
        np.minimum(least, squared, out=least)
    return np.sqrt(np.maximum(least, 0)), which


def _name(copies: np.ndarray) -> Caption:
    colour = np.median(copies[:, :-2].reshape(-1, 3), axis=0)
    word = min(_COLOURS, key=lambda name: float(np.linalg.norm(colour - ImageColor.getrgb(_COLOURS[name]))))
    text = f"with a small {word} mark"
    place = np.median(copies[:, -2:], axis=0)
    if np.quantile(np.abs(copies[:, -2:] - place), 0.9) < _SAME_PLACE:
        across, down = (place // 86).astype(int)
        where = f"{('top', '', 'bottom')[down]} {('left', '', 'right')[across]}".strip()
        text += f" at the {where or 'centre'}"
    return Caption(text, "spurious")
