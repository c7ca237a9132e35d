"""Why the model may have learnt a weakness: how common a slice's images are in each class of the training set."""

from dataclasses import replace

import numpy as np

from biaslens.core.records import Records
from biaslens.core.results import Audit, Slice
from biaslens.core.stats import figure
from biaslens.core.store import Contents
from biaslens.core.types import Figure
from biaslens.core.vectors import means_by, product, single, strided, unit
from biaslens.discover.match.matches import PoolPass
from biaslens.discover.match.slices import SliceLocator
from biaslens.embeddings.duplicates import find_bursts

_MOST_ROWS = 2000


def with_training(run: Contents, training: PoolPass) -> Audit:
    """The audit with each slice's `training`, and with the audited images that the training set holds too."""
    columns = {name: np.array(values) for name, values in training.pool.pool.columns.items()}
    locator = SliceLocator(run, training.images, lambda _: np.ones(len(training.bursts), int), columns)
    slices = [replace(found, training=_shares(run.records, found, locator, training)) for found in run.audit.slices]
    return replace(run.audit, slices=slices, also_in_training=_copies(run.records, training, run.audit.provenance.seed))


def _shares(records: Records, found: Slice, locator: SliceLocator, training: PoolPass) -> dict[str, Figure]:
    """Empty if the pictures do not show which images belong to the slice."""
    located = locator.locate(found)
    if located.by is None:
        return {}
    own = elsewhere = np.isin(np.arange(len(training.bursts)), located.rows)
    if located.by == "embeddings" and found.label is not None and records.images is None:
        elsewhere = _alike_in_other_classes(records, found, training.images.embeddings)
    classes = {label: training.pool.in_class(label) == 1 for label in records.class_labels}
    if records.images is not None and found.label is not None:  # only a label's presence and absence are compared
        classes = {
            label: rows
            for label, rows in classes.items()
            if label.removeprefix("not ") == found.label.removeprefix("not ")
        }
    return {
        label: figure((own if label == found.label else elsewhere)[rows], training.bursts[rows])
        for label, rows in classes.items()
        if rows.any()
    }


def _alike_in_other_classes(records: Records, found: Slice, vectors: np.ndarray) -> np.ndarray:
    """Whether each has what sets the members apart from the rest of their class: at least half as much of it.

    Any image of another class differs from that rest too, so the direction of the class itself is left out.
    """
    members, label = records.mask(found), records.class_labels.index(str(found.label))
    inside, outside = (
        single(records.embeddings[strided(np.flatnonzero(side), _MOST_ROWS)])
        for side in (members, ~members & (records.classes == label))
    )
    rest = outside.mean(axis=0)
    of_class = unit(rest - means_by(records.classes, records.embeddings).mean(axis=0))
    inside = inside - rest
    inside -= np.outer(inside @ of_class, of_class)
    way = inside.mean(axis=0)
    # Each member is left out of the direction that it is measured along.
    typical = (len(inside) * way @ way - np.square(inside).sum(axis=1).mean()) / max(len(inside) - 1, 1)
    return product(vectors, way) - rest @ way > max(typical, 0) / 2


def _copies(records: Records, training: PoolPass, seed: int) -> list[str]:
    """The names of the audited images that are training images, or near-duplicates of one."""
    rows = records.first_rows
    both = np.r_[single(records.embeddings[rows]), single(training.images.embeddings)]
    bursts = find_bursts(both, None, np.random.default_rng(seed))
    copied = np.isin(bursts[: len(rows)], bursts[len(rows) :])
    if records.digests is not None and training.digests is not None:
        copied |= np.isin(records.digests[rows], training.digests)
    return list(records.names[rows[copied]].tolist())
