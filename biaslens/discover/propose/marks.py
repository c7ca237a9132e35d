"""Candidates that share a small mark: a patch that recurs almost unchanged in some images, and in no others."""

from collections.abc import Iterator

import numpy as np
from PIL import ImageColor

from biaslens.core.vectors import strided
from biaslens.discover.propose.candidates import MIN_SIZE, Candidates, distinct
from biaslens.discover.propose.cuts import tail_cuts
from biaslens.inputs.captions import Caption

_EXAMPLES = 2000  # patches that are tried as a mark
_COMPARED = 2000  # images that they are tried on
_MOST = 12
_CLEAN = 0.6  # the separation from which the nearest patches are one mark, and not merely alike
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


def mark_candidates(patches: np.ndarray, fit: np.ndarray) -> Candidates:
    """`patches` is as in pipeline/patches.py."""
    found = [Candidates.of(np.zeros((0, len(patches)), bool), 0.0)]
    for mark, cut, clean in clean_marks(patches, fit):
        near, which = closeness(mark, patches)
        members = near > cut
        found.append(Candidates.named(members[None], [_name(patches[members, which[members]])], clean))
    marks = Candidates.join(found)
    marks = marks.take(np.argsort(-marks.separation, kind="stable"))
    return marks.take(distinct(marks.members[:, fit], 0.9))


def clean_marks(patches: np.ndarray, fit: np.ndarray) -> Iterator[tuple[np.ndarray, float, float]]:
    """Each mark, the closeness above which an image has it, and the separation of that cut.

    A mark is looked for anywhere, and again at one place.
    """
    sample = patches[strided(fit, _COMPARED)]
    for described in (sample[..., :-2], sample):
        for mark in _recurring(described):
            cuts, clean = tail_cuts(closeness(mark, sample)[0])
            if len(cuts) and clean[0] >= _CLEAN:
                yield mark, cuts[0], clean[0]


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
    best = best[distinct(distances[best] < 2 * reach[best, None], 0.3, _MOST)]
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
