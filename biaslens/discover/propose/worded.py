"""Candidates that one phrase of the vocabulary fits: the images of a class for which it is among the very best."""

from dataclasses import replace

import numpy as np

from biaslens.discover.propose.candidates import EACH_CLASS, Candidates, distinct, well_sized
from biaslens.discover.propose.coherence import coherence

_AMONG_THE_BEST = 0.01
_MOST = 8  # in a class
_SOFT_EDGE = 0.5


def worded_candidates(
    embeddings: np.ndarray, residual: np.ndarray, classes: np.ndarray, phrases: np.ndarray
) -> Candidates:
    """The most coherent of each class. Classes do not overlap, so one candidate holds a set from each."""
    match = embeddings @ phrases.T
    place = int((1 - _AMONG_THE_BEST) * len(phrases))
    fits = (match >= np.partition(match, place, axis=1)[:, [place]]).T
    members = np.zeros((_MOST, len(classes)), bool)
    for each in np.unique(classes):
        rows = np.flatnonzero(classes == each)
        sets = fits[:, rows]
        sets = sets[well_sized(sets)]
        alike = coherence(sets, residual[rows], np.zeros(len(rows), int), 1)[:, 0]
        sets = sets[np.argsort(-alike * np.sqrt(sets.sum(axis=1)), kind="stable")]
        sets = sets[distinct(sets, 0.7, _MOST)]
        members[: len(sets), rows] = sets
    return replace(Candidates.of(members, _SOFT_EDGE), home=np.full(_MOST, EACH_CLASS), worded=np.ones(_MOST, bool))
