"""Embed a sample of a scored pool. Unusual scores are drawn more often, and weights undo that in every figure."""

from dataclasses import dataclass, replace

import numpy as np

from biaslens.core.errors import BiaslensError
from biaslens.core.records import Records
from biaslens.core.response import response
from biaslens.core.vectors import codes

# An image's chance follows the square of its score's distance from its class's mean, as the test's evidence does. The
# bounds, in standard deviations, leave a small slice some usual scores in the sample.
_LEAST_DISTANCE = 0.7
_MOST_DISTANCE = 3
_FEW_COPIES = 0.02


@dataclass(frozen=True)
class Sample:
    rows: np.ndarray  # of the pool, ascending
    chances: np.ndarray  # that each had of being drawn


def draw(whole: Records, pool_rows: np.ndarray, size: int, seed: int) -> Sample:
    """A priority sample (Duffield, Lund and Thorup, 2007), so a larger one with the same seed holds a smaller one.

    Small classes get more than their share, and each has an image. `pool_rows` has each record's row in the pool.
    """
    classes = whole.classes
    sizes = np.bincount(classes)
    if size < len(sizes):
        raise BiaslensError(f"--sample is {size}, and the pool has {len(sizes):,} classes. Give at least that many.")
    evidence = np.minimum(np.hypot(response(whole.confidence, classes), _LEAST_DISTANCE), _MOST_DISTANCE) ** 2
    evidence = evidence / (np.bincount(classes, evidence) / sizes)[classes]

    images = whole.image_of
    importance = np.zeros(images.max() + 1)
    np.maximum.at(importance, images, evidence / np.sqrt(sizes)[classes])
    priority = importance / (1 - np.random.default_rng(seed).random(len(importance)))
    by_priority = np.argsort(-priority[images], kind="stable")
    first_of_class = images[by_priority[np.unique(classes[by_priority], return_index=True)[1]]]
    priority[first_of_class] = np.inf

    order = np.argsort(-priority, kind="stable")
    threshold = priority[order[size]] if size < len(order) else 1e-12
    rows = pool_rows[whole.first_rows]
    drawn = order[:size][np.argsort(rows[order[:size]])]
    return Sample(rows[drawn], np.minimum(importance[drawn] / threshold, 1))


def weighted(records: Records, chances: np.ndarray, whole: Records) -> Records:
    """The records with whole weights near 1 / `chances`, that sum to each class's errors and right answers."""
    classes = np.r_[np.searchsorted(whole.class_labels, records.labels), whole.classes]
    wrong = np.zeros(len(classes), int)
    if records.correct is not None and whole.correct is not None:
        wrong = np.r_[~records.correct, ~whole.correct].astype(int)
    drawn = np.arange(len(classes)) < len(records)
    cells = codes(classes, wrong)
    has_empty_cell = np.bincount(classes, (np.bincount(cells, drawn) == 0)[cells]) > 0
    cells = codes(classes, wrong * ~has_empty_cell[classes])

    # Each image stands for itself, and the images that were not drawn are shared out.
    own = cells[drawn]
    left = np.bincount(cells, ~drawn) - np.bincount(cells, drawn)
    odds = 1 / chances - 1 + 1e-6
    shares = odds * left[own] / np.bincount(own, odds)[own]
    order = np.lexsort((records.confidence, own))
    weights = np.ones(len(records), int)
    weights[order] += np.diff(np.rint(np.cumsum(shares[order])), prepend=0).astype(int)
    return replace(records, weights=weights)


def refuse_unseen_duplicates(records: Records, whole: Records) -> None:
    """Raise if the sample has near-duplicates that the whole pool's figures cannot allow for."""
    images = len(records.first_rows)
    copies = images - len(np.unique(records.duplicate_ids))
    if (
        whole.groups is not None
        or len(np.unique(whole.duplicate_ids)) < len(whole.first_rows)
        or copies < _FEW_COPIES * images
    ):
        return
    raise BiaslensError(
        f"{copies:,} of the {images:,} embedded images are near-duplicates. A sample cannot find those among the "
        "others, so its intervals would be too narrow. Give --group, or leave out --sample; what is embedded stays in "
        "the cache."
    )
