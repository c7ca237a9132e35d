"""Why the model may have learnt a weakness: how common a slice's images are in each class of the training set."""

from dataclasses import replace

import numpy as np

from biaslens.core.records import Records
from biaslens.core.results import Audit, Slice
from biaslens.core.stats import figure, placements
from biaslens.core.store import Contents
from biaslens.core.types import Figure
from biaslens.core.vectors import product, single, strided
from biaslens.discover.describe.contrast import rest_of
from biaslens.discover.match.matches import PoolPass
from biaslens.discover.match.slices import SliceLocator
from biaslens.embeddings.bank import Bank
from biaslens.embeddings.duplicates import near_duplicates

_MOST_ROWS = 2000
_PHRASES = 8
_TELLS_APART = 0.9  # the chance that the phrases fit a member better than another image of its class


def with_training(run: Contents, training: PoolPass, bank: Bank) -> Audit:
    """The audit with each slice's `training`, and with the audited images that the training set holds too."""
    columns = {name: np.array(values) for name, values in training.pool.pool.columns.items()}
    locator = SliceLocator(run, training.images, lambda _: np.ones(len(training.duplicate_ids), int), columns)
    slices = [
        replace(found, training=_shares(run.records, found, locator, training, bank)) for found in run.audit.slices
    ]
    return replace(run.audit, slices=slices, also_in_training=_copies(run.records, training, run.audit.provenance.seed))


def _shares(records: Records, found: Slice, locator: SliceLocator, training: PoolPass, bank: Bank) -> dict[str, Figure]:
    """By class, the share of training images that are like the slice. Empty if pictures do not show which are."""
    located = locator.locate(found)
    if located.by is None:
        return {}
    own = np.isin(np.arange(len(training.duplicate_ids)), located.rows)
    elsewhere: np.ndarray | None = own
    labels = records.class_labels
    if found.label is not None and records.images is not None:  # only a label's presence and absence are compared
        labels = [each for each in labels if each.removeprefix("not ") == found.label.removeprefix("not ")]
    if found.label is not None and located.by == "embeddings":
        elsewhere = _alike_in_other_classes(records, found, bank, training.images.embeddings)
    return {
        label: figure(alike[rows], training.duplicate_ids[rows])
        for label in labels
        if (alike := own if label == found.label else elsewhere) is not None
        and (rows := training.pool.in_class(label) == 1).any()
    }


def _alike_in_other_classes(records: Records, found: Slice, bank: Bank, vectors: np.ndarray) -> np.ndarray | None:
    """Whether each vector's image shows what the members do. None if words cannot say what that is.

    Any image of another class is unlike the rest of the members' class. So this goes by the phrases that fit the
    members better than both that rest and the pool.
    """
    members = records.mask(found)
    inside, outside, pool = (
        single(records.embeddings[strided(np.flatnonzero(side), _MOST_ROWS)])
        for side in (members, rest_of(records, members), np.ones_like(members))
    )
    phrases = bank.direction(bank.vocabulary.vectors)
    lead = np.min([phrases @ (inside.mean(axis=0) - each.mean(axis=0)) for each in (outside, pool)], axis=0)
    lead[[each.axis in ("pose", "subject") for each in bank.vocabulary.captions]] = -np.inf  # those are the class's
    way = phrases[np.argsort(-lead)[:_PHRASES]].mean(axis=0)
    ours, theirs = inside @ way, outside @ way
    if placements(ours, theirs).mean() < _TELLS_APART:
        return None
    return product(vectors, way) > (ours.mean() + theirs.mean()) / 2


def _copies(records: Records, training: PoolPass, seed: int) -> list[str]:
    """The names of the audited images that are training images, or near-duplicates of one."""
    rows = records.first_rows
    both = np.r_[single(records.embeddings[rows]), single(training.images.embeddings)]
    duplicate_ids = near_duplicates(both, None, np.random.default_rng(seed))
    copied = np.isin(duplicate_ids[: len(rows)], duplicate_ids[len(rows) :])
    if records.digests is not None and training.digests is not None:
        copied |= np.isin(records.digests[rows], training.digests)
    return list(records.names[rows[copied]].tolist())
