"""The pool's map: a linear projection of the embeddings in which the main slices stand apart."""

from collections.abc import Sequence

import numpy as np

from biaslens.core.records import Records
from biaslens.core.results import Slice
from biaslens.core.vectors import centred, product, single, strided
from biaslens.discover.describe.contrast import direction
from biaslens.discover.space import principal_axes

_SLICES = 4
_FITTED = 5000


def map_positions(records: Records, slices: Sequence[Slice]) -> np.ndarray:
    """Each row's (x, y) from 0 to 1, with its class's mean removed. As it is linear, no nearness is invented."""
    plane = np.zeros((len(records), 2), np.float32)
    if not records.embeddings.shape[1]:
        return plane
    directions = [direction(records, records.mask(found)) for found in slices[:_SLICES]]
    fit = strided(np.arange(len(records)), _FITTED)
    # The leading components fill in, faintly, where the slices span fewer than two directions.
    leading = 0.3 * principal_axes(centred(single(records.embeddings[fit]), records.classes[fit]), 2)
    views = centred(
        product(records.embeddings, np.column_stack([*directions, leading]).astype(np.float32)), records.classes
    )
    columns = [view / max(view.std(), 1e-9) for view in views.T[: len(directions)]] + list(views.T[len(directions) :])
    if columns:
        table = np.column_stack(columns)
        found = table @ principal_axes(table, 2)
        plane[:, : found.shape[1]] = found
    return (plane - plane.min(axis=0)) / np.maximum(np.ptp(plane, axis=0), 1e-9)
