"""A set of images against the rest of their classes: the direction between them, and who is typical."""

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import centred, product, strided, unit

_ENOUGH = 2000


def rest_of(records: Records, members: np.ndarray) -> np.ndarray:
    return ~members & (np.bincount(records.classes, members) > 0)[records.classes]


def direction(records: Records, members: np.ndarray) -> np.ndarray:
    return unit(difference(records, members))


def difference(records: Records, members: np.ndarray) -> np.ndarray:
    """The members' mean embedding less that of the rest of their classes."""
    rows = np.concatenate([strided(np.flatnonzero(side), _ENOUGH) for side in (members, rest_of(records, members))])
    embeddings = records.embeddings[rows].astype(np.float32, copy=False)
    return against_rest(embeddings, records.classes[rows], members[rows])[members[rows]].mean(axis=0)


def ranked(records: Records, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The members, the most typical first; and the rest of their classes, the least like them first."""
    rows = np.flatnonzero(members | rest_of(records, members))
    likeness = product(records.embeddings, direction(records, members), rows)
    order = rows[np.argsort(-against_rest(likeness, records.classes[rows], members[rows]), kind="stable")]
    return order[members[order]], order[~members[order]][::-1]


def against_rest(values: np.ndarray, classes: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The values less the mean of their class's other images. A class that has only members is compared with itself."""
    return centred(values, classes, ~members | (np.bincount(classes, ~members) == 0)[classes])
