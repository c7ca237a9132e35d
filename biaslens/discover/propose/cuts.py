"""Candidates that are the images with most of one quantity, such as a pixel measure."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from biaslens.discover.propose.candidates import (
    EACH_CLASS,
    MAX_SHARE,
    MIN_SIZE,
    Candidates,
    distinct,
    separation,
    well_sized,
)
from biaslens.pipeline.measures import MEASURES

_LARGEST = 1 / 3  # of a class: more of a continuum than this is not one kind of image
_STEP = 1.2  # between the sizes of nested candidates: one of them then has an F1 of 0.95 with any cut
_SOFT_EDGE = 0.59  # the separation that such a candidate is given


def tail_cuts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where to cut off a measure's upper tail, at its valleys and at a few fixed shares, and how clean each cut is."""
    count = len(values)
    ordered = np.sort(values)[::-1]
    sizes = np.round(np.geomspace(min(MIN_SIZE / count, MAX_SHARE), MAX_SHARE, 60) * count).astype(int)
    sizes = np.clip(sizes, 1, count - 1)
    sizes = np.union1d(sizes, np.argsort(np.diff(ordered)[: sizes[-1]], kind="stable")[:8] + 1)
    cuts = (ordered[sizes - 1] + ordered[sizes]) / 2
    members = values > cuts[:, None]
    centre = values.mean()
    clean = separation(np.broadcast_to(values - centre, members.shape), members, cuts - centre)
    order = np.argsort(-clean, kind="stable")
    order = order[well_sized(members)[order]]
    order = order[distinct(members[order], 0.6)]
    return cuts[order], clean[order]


def named_tails(measures: np.ndarray) -> np.ndarray:
    """A row for each end of a measure that there are words for, rising towards that end.

    Where the only words are for images past a limit, the others are all alike, so that no cut falls among them.
    """
    tails = []
    for measure, values in zip(MEASURES, measures.T, strict=False):
        for sign, words, limit in measure.ends:
            if words:
                tails.append(sign * values)
            elif limit:
                tails.append(np.maximum(sign * values, sign * limit[0]))
    return np.array(tails, np.float32)


def valley_cuts(cues: np.ndarray, fit: np.ndarray) -> Candidates:
    """Over the whole pool. `cues` has a row for each quantity."""
    found = [(values, *tail_cuts(values[fit])) for values in cues]
    return Candidates.join(
        [Candidates.of(values > cuts[:, None], clean, measured=True) for values, cuts, clean in found]
    )


def nested_cuts(cues: np.ndarray, classes: np.ndarray) -> Candidates:
    """Each class's top images by each cue, at every size. Where photos vary widely, a change of light leaves no valley.

    Classes do not overlap, so one candidate holds the top of every class, and is tested in each.
    """
    largest = _LARGEST * np.bincount(classes).max()
    steps = np.arange(max(np.log(largest / MIN_SIZE) / np.log(_STEP), 0))
    sizes = np.unique(np.round(MIN_SIZE * _STEP**steps)).astype(int)
    members = np.zeros((len(cues), len(sizes), len(classes)), bool)
    for each in np.unique(classes):
        values = cues[:, classes == each]
        ordered = -np.sort(-values, axis=1)
        for index, (size, limit) in enumerate(pairwise([*sizes, *(sizes[-1:] + 1)])):
            if limit <= _LARGEST * ordered.shape[1] + 1:
                # Up to the next size, the widest step between two images is the likeliest edge.
                edge = size + np.argmax(ordered[:, size - 1 : limit - 1] - ordered[:, size:limit], axis=1)
                members[:, index, classes == each] = values > np.take_along_axis(ordered, edge[:, None], axis=1)
    found = Candidates.of(members.reshape(-1, len(classes)), _SOFT_EDGE, measured=True)
    return replace(found, home=np.full(len(found), EACH_CLASS))
