"""The images that a caption fits far better than the others. Words find sets that are too spread out to cluster."""

import numpy as np

from biaslens.core.vectors import single
from biaslens.discover.propose.candidates import Candidates, Material, upper_tails

_TRIED = 300
_MOST = 30


def phrase_candidates(material: Material, fit: np.ndarray) -> Candidates | None:
    """The best matches of those captions whose matches have the longest upper tail."""
    embeddings, bank = material.records.embeddings, material.bank
    if bank is None or not embeddings.shape[1]:
        return None
    values = bank.directions @ single(embeddings[fit]).T
    values -= values.mean(axis=1, keepdims=True)
    tried = np.argsort(-np.einsum("ij,ij,ij->i", values, values, values), kind="stable")[:_TRIED]
    return upper_tails(
        lambda which, rows: bank.directions[tried[which]] @ single(embeddings[rows]).T, len(tried), fit, _MOST
    )
