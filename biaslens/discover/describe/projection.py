"""The pool's map: a linear projection of the embeddings in which the main slices stand apart."""

from collections.abc import Sequence

import numpy as np

from biaslens.core.records import Records
from biaslens.core.results import Slice
from biaslens.core.vectors import centred, product, strided
from biaslens.discover.describe.contrast import direction
from biaslens.discover.space import reduced, whitened

_SLICES = 4
_FITTED = 5000


def map_positions(records: Records, slices: Sequence[Slice]) -> np.ndarray:
    """A linear projection, so nearness on the map is never invented. Class means are removed first."""
    everyone = np.arange(len(records))
    if not records.embeddings.shape[1]:
        return np.zeros((len(records), 2), np.float32)
    directions = np.array([direction(records, records.mask(found)) for found in slices[:_SLICES]], np.float32)
    views = centred(
        product(records.embeddings, directions.reshape(-1, records.embeddings.shape[1]).T), records.classes
    ).T
    # The leading components fill in, faintly, where the slices span fewer than two directions.
    leading = reduced(records.embeddings, records.classes, strided(everyone, _FITTED), 2)
    columns = [*(view / max(view.std(), 1e-9) for view in views), *(0.3 * leading.T)]
    plane = np.zeros((len(records), 2), np.float32)
    if columns:
        found = whitened(np.column_stack(columns), everyone, 2)
        plane[:, : found.shape[1]] = found
    return (plane - plane.min(axis=0)) / np.maximum(np.ptp(plane, axis=0), 1e-9)
