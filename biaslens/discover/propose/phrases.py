"""The images that a caption fits far better than the others. Words find sets that are too spread out to cluster."""

import numpy as np

from biaslens.core.vectors import single
from biaslens.discover.propose.candidates import Candidates, Material, best_cut, distinct, separation, well_sized

_TRIED = 300
_MOST = 30
_FIRST_SHARE = 0.15
_ROUNDS = 5


def phrase_candidates(material: Material, fit: np.ndarray) -> Candidates | None:
    """Of the captions whose matches have the longest upper tail, each cut between two means."""
    embeddings, bank = material.records.embeddings, material.bank
    if bank is None or not embeddings.shape[1]:
        return None
    values = bank.directions @ single(embeddings[fit]).T
    centres = values.mean(axis=1)
    values -= centres[:, None]
    tried = np.argsort(-np.einsum("ij,ij,ij->i", values, values, values), kind="stable")[:_TRIED]
    values = values[tried]
    cuts = np.quantile(values, 1 - _FIRST_SHARE, axis=1)
    for _ in range(_ROUNDS):
        cuts = best_cut(values, values > cuts[:, None])
    found = values > cuts[:, None]
    apart = separation(values, found)
    kept = np.flatnonzero(well_sized(found))
    kept = kept[distinct(found[kept], apart[kept])[:_MOST]]
    directions, cuts = bank.directions[tried[kept]], (cuts + centres[tried])[kept]
    return Candidates(
        "cluster", lambda which, rows: directions[which] @ single(embeddings[rows]).T > cuts[which, None], apart[kept]
    )
