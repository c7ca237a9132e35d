"""Whether the encoder's words fit a pool at all."""

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import strided, unit
from biaslens.discover.space import principal_axes
from biaslens.embeddings.bank import Bank

_POOR_FIT = 0.2
_LEAST_FOR_FIT = 50


def bank_warnings(records: Records, bank: Bank | None) -> list[str]:
    if bank is None or len(records) < _LEAST_FOR_FIT or bank_fit(records.embeddings, bank) >= _POOR_FIT:
        return []
    return [
        "The caption bank fits this pool badly, so names may be missing or wrong. "
        "Give an encoder for this domain as --encoder, and your own words as --captions."
    ]


def bank_fit(embeddings: np.ndarray, bank: Bank) -> float:
    """How well the main ways in which the images differ line up with a caption: the mean of their best cosines."""
    sample = strided(embeddings, 1000).astype(np.float32)
    axes = unit(principal_axes(sample - sample.mean(axis=0), 8).T)
    return float(np.abs(axes @ bank.directions.T).max(axis=1).mean()) if len(axes) else 1.0
