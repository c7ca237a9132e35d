"""Which images belong to which candidates, at a bit each: a thousand candidates on a million images take 125 MB.

The bits are made, kept and counted in shards. Those are the same in this process as on a cluster, and so are the sums.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from biaslens.core.vectors import chunks
from biaslens.core.workers import HERE, Workers

_SHARD = 32_768  # images
_ROWS_AT_ONCE = 1024  # so that their float32 copy stays in the processor's cache


@dataclass(frozen=True)
class Rules:
    """Candidates that are a direction and a threshold, followed by those where two of them cross."""

    directions: np.ndarray
    cuts: np.ndarray
    crossings: np.ndarray  # pairs of rows of `directions`

    def __len__(self) -> int:
        return len(self.cuts) + len(self.crossings)

    def members(self, points: np.ndarray) -> np.ndarray:
        """(images, candidates) booleans."""
        inside = points @ self.directions.T > self.cuts
        return np.c_[inside, inside[:, self.crossings[:, 0]] & inside[:, self.crossings[:, 1]]]


@dataclass(frozen=True)
class Memberships:
    shards: list[Any]  # handles to (images, candidates / 8) bytes
    bounds: np.ndarray  # the first row of each shard, and then the number of rows
    count: int
    workers: Workers

    @classmethod
    def build(
        cls,
        images: int,
        listed: Callable[[slice], np.ndarray],
        ruled: tuple[Rules, Callable[[slice], np.ndarray]] | None = None,
        workers: Workers = HERE,
    ) -> "Memberships":
        """For a run of rows, `listed` gives (candidates, images) booleans. `ruled` adds rules, and gives the points."""
        bounds = np.r_[np.arange(0, max(images, 1), _SHARD), images]
        count = len(listed(slice(0)))
        shards = []
        for part in (slice(*ends) for ends in pairwise(bounds.tolist())):
            shard = np.packbits(listed(part).T, axis=1)
            job = (_with_rules, shard, count, ruled[0], ruled[1](part)) if ruled else (np.asarray, shard)
            shards.append(workers.submit(*job))
        return cls(shards, bounds, count + (len(ruled[0]) if ruled else 0), workers)

    def of(self, candidate: int) -> np.ndarray:
        return np.concatenate(list(self.workers.map(_column, [(shard, candidate) for shard in self.shards])))

    def take(self, rows: np.ndarray) -> "Memberships":
        """`rows` must ascend."""
        bounds = np.searchsorted(rows, self.bounds)
        own = (rows[start:stop] - first for (start, stop), first in zip(pairwise(bounds), self.bounds, strict=False))
        shards = [self.workers.submit(np.take, *each, 0) for each in zip(self.shards, own, strict=True)]
        return Memberships(shards, bounds, self.count, self.workers)

    def dense(self, rows: np.ndarray | None = None) -> np.ndarray:
        """(candidates, images) booleans."""
        rows, places = np.unique(np.arange(self.bounds[-1]) if rows is None else rows, return_inverse=True)
        bits = np.concatenate(list(map(self.workers.fetch, self.take(rows).shards)))
        return _unpacked(bits[places], self.count).T

    def sums(self, code: np.ndarray, *columns: np.ndarray) -> np.ndarray:
        """The members' count, then their sum of each column, as tables of (codes, candidates)."""
        weights = np.array([np.ones(len(code)), *columns], np.float32)
        parts = zip(self.shards, pairwise(self.bounds), strict=True)
        jobs = [(shard, self.count, code[start:stop], weights[:, start:stop]) for shard, (start, stop) in parts]
        totals = np.zeros((len(weights), code.max() + 1, self.count))
        for present, own in self.workers.map(_sums, jobs):
            totals[:, present] += own
        return totals


def _unpacked(bits: np.ndarray, count: int) -> np.ndarray:
    return np.unpackbits(bits, axis=1, count=count).view(bool)


def _with_rules(bits: np.ndarray, count: int, rules: Rules, points: np.ndarray) -> np.ndarray:
    members = (np.c_[_unpacked(bits[part], count), rules.members(points[part])] for part in chunks(len(bits)))
    return np.concatenate([np.packbits(each, axis=1) for each in members])


def _column(bits: np.ndarray, candidate: int) -> np.ndarray:
    return bits[:, candidate // 8] & (128 >> candidate % 8) > 0


def _sums(bits: np.ndarray, count: int, code: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes of one shard, and its tables for them."""
    codes, numbers = np.unique(code, return_inverse=True)
    order = np.argsort(numbers, kind="stable")
    totals = np.zeros((len(weights), len(codes), count))
    for start in range(0, len(order), _ROWS_AT_ONCE):
        rows = order[start : start + _ROWS_AT_ONCE]
        present, local = np.unique(numbers[rows], return_inverse=True)
        dense = _unpacked(bits[rows], count).astype(np.float32)
        for total, values in zip(totals, weights[:, rows], strict=True):
            total[present] += csr_array((values, (local, np.arange(len(rows))))) @ dense
    return codes, totals
