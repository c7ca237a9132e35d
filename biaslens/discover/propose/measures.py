"""The images with most or least of a measure. Encoders are trained to look past light, colour, focus and size."""

from itertools import pairwise

import numpy as np

from biaslens.core.cuts import separation
from biaslens.core.records import Records
from biaslens.discover.propose.candidates import MAX_SHARE, MIN_SIZE, Candidates, Material, well_sized
from biaslens.pipeline.measures import MEASURES

_STEP = 1.2  # between the sizes of nested sets: one of them then has an F1 of 0.9 with any cut


def measure_candidates(material: Material, fit: np.ndarray) -> Candidates | None:
    """Each measure's tails, nested at every size: where photos vary widely, a change of light leaves no valley."""
    records = material.records
    if records.measures is None:
        return None
    values = _named_tails(records, fit)
    ordered = -np.sort(-values, axis=1)
    steps = np.arange(np.log(MAX_SHARE * len(fit) / MIN_SIZE) / np.log(_STEP) + 1)
    sizes = np.unique(np.round(MIN_SIZE * _STEP**steps).astype(int))
    # Between two sizes, the widest step from one image to the next is the likeliest edge.
    edges = np.array([a + np.diff(ordered[:, a - 1 : b]).argmin(axis=1) for a, b in pairwise(sizes)]).T
    tails = np.repeat(np.arange(len(values)), edges.shape[1])
    cuts = (ordered[tails, edges.ravel() - 1] + ordered[tails, edges.ravel()]) / 2
    kept = well_sized(values[tails] > cuts[:, None])
    tails, cuts = tails[kept], cuts[kept, None]
    return Candidates(
        "measure",
        lambda which, rows: _named_tails(records, rows)[tails[which]] > cuts[which],
        separation((values - values.mean(axis=1, keepdims=True))[tails], values[tails] > cuts),
    )


def _named_tails(records: Records, rows: np.ndarray) -> np.ndarray:
    """A row for each end of a measure that there are words for, rising towards that end.

    Where the only words are for images past a limit, the others are all alike, so that no cut falls among them.
    """
    tails = []
    for measure, values in zip(MEASURES, np.asarray(records.measures)[rows].T, strict=False):
        for sign, words, limit in measure.ends:
            if words:
                tails.append(sign * values)
            elif limit:
                tails.append(np.maximum(sign * values, sign * limit[0]))
    if records.subject_share is not None:
        tails.append(np.nan_to_num(-records.subject_share[rows], nan=-1))
    return np.array(tails, np.float32)
