"""The pool's map: a flat view of the embeddings in which the main slices stand apart."""

from collections.abc import Sequence

import numpy as np

from biaslens.core.records import Records
from biaslens.core.results import Slice
from biaslens.core.vectors import centred
from biaslens.discover.candidates import whitened
from biaslens.discover.naming import Describer

_SLICES = 4


def map_positions(records: Records, slices: Sequence[Slice]) -> np.ndarray:
    """A linear projection, so nearness on the map is never invented. Class means are removed first."""
    residual, everyone = centred(records.embeddings, records.classes), np.arange(len(records))
    describer = Describer(records.embeddings, records.classes, None, None)
    views = [residual @ describer.direction(records.mask(found.members)) for found in slices[:_SLICES]]
    # The leading components fill in, faintly, where the slices span fewer than two directions.
    columns = [*(view / max(view.std(), 1e-9) for view in views), *(0.3 * whitened(residual, everyone, 2).T)]
    plane = np.zeros((len(records), 2), np.float32)
    if columns:
        found = whitened(np.column_stack(columns), everyone, 2)
        plane[:, : found.shape[1]] = found
    return (plane - plane.min(axis=0)) / np.maximum(np.ptp(plane, axis=0), 1e-9)
