"""Which images belong to which candidates, at a bit each: a thousand candidates on a million images take 125 MB."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from biaslens.core.vectors import chunks

_ROWS_AT_ONCE = 1024  # so that their float32 copy stays in the processor's cache


@dataclass(frozen=True)
class Memberships:
    bits: np.ndarray  # (images, candidates / 8)
    count: int

    @classmethod
    def build(cls, images: int, members: Callable[[slice], np.ndarray]) -> "Memberships":
        """`members` gives the (candidates, images) booleans of a run of rows."""
        bits = [np.packbits(members(part).T, axis=1) for part in chunks(images)]
        return cls(np.concatenate(bits), len(members(slice(0))))

    def of(self, candidate: int) -> np.ndarray:
        return self.bits[:, candidate // 8] & (128 >> candidate % 8) > 0

    def take(self, rows: np.ndarray) -> "Memberships":
        return Memberships(self.bits[rows], self.count)

    def dense(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(candidates, images) booleans."""
        return np.unpackbits(self.bits[rows], axis=1, count=self.count).view(bool).T

    def sums(self, code: np.ndarray, *columns: np.ndarray) -> np.ndarray:
        """The members' count, then their sum of each column, as tables of (codes, candidates)."""
        weights = np.array([np.ones(len(code)), *columns], np.float32)
        order = np.argsort(code, kind="stable")
        totals = np.zeros((len(weights), code.max() + 1, self.count))
        for start in range(0, len(order), _ROWS_AT_ONCE):
            rows = order[start : start + _ROWS_AT_ONCE]
            present, local = np.unique(code[rows], return_inverse=True)
            dense = self.dense(rows).T.astype(np.float32)
            for total, values in zip(totals, weights[:, rows], strict=True):
                total[present] += csr_array((values, (local, np.arange(len(rows))))) @ dense
        return totals
