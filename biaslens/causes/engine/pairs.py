"""Counterfactual pairs, and the protocol of the interventions that make them."""

from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Protocol, Self

import numpy as np
from PIL import Image

from biaslens.core.stats import Estimate, mean_estimate
from biaslens.core.types import Figure
from biaslens.core.vectors import codes
from biaslens.pipeline.measures import measure


@dataclass(frozen=True, kw_only=True)
class Pairs:
    """Pairs of a control and an edit of a row's image, which differ in one thing. They hold no score."""

    rows: np.ndarray
    controls: list[Image.Image]
    edited: list[Image.Image]
    sources: np.ndarray  # (pairs, any): the rows that went into each
    donors: int = 1  # how many of the first sources other pairs share, and are then not independent of
    filled: np.ndarray | None = None  # (pairs, 2): the share of the control and of the edit that is made up
    same_subject: bool = False  # both pictures hold one cut-out, so it is there if either shows it
    failed: int = 0  # images of which no pair could be made

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, kept: np.ndarray) -> Self:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        taken = {name: value[kept] for name, value in values.items() if isinstance(value, np.ndarray)}
        lists = {name: list(compress(value, kept)) for name, value in values.items() if isinstance(value, list)}
        return replace(self, **taken, **lists)  # type: ignore[arg-type]

    @property
    def moves(self) -> np.ndarray:
        """How far each edit moved the pixel measures."""
        return np.array([measure(edit) - measure(own) for own, edit in zip(self.controls, self.edited, strict=True)])


@dataclass(frozen=True, kw_only=True)
class ScoredPairs(Pairs):
    """Pairs with the probability of the true class for each control and each edit."""

    before: np.ndarray
    after: np.ndarray

    @property
    def changes(self) -> np.ndarray:
        return self.after - self.before

    def estimate(self, units: np.ndarray) -> Estimate | None:
        """The mean change. `units` has a number for each row of the run, which dependent rows share."""
        return mean_change(self.changes, units[self.rows], *units[self.sources[:, : self.donors].T])


class Intervention(Protocol):
    """One change to some of a run's images. Nothing here may look at the classifier's answers to the pairs."""

    @property
    def name(self) -> str:
        """What made the pictures."""

    @property
    def phrase(self) -> str | None:
        """Words for what an edit has and its control lacks, if a judge could be asked about them."""

    def pairs(self) -> Pairs:
        """Its pairs, which are the same at every call."""

    def shown(self, pairs: Pairs, moves: np.ndarray) -> np.ndarray:
        """How clearly each pair shows the change, from how its embedding moved: over 0 if it does, and 1 if fully."""


def mean_change(changes: np.ndarray, *clusterings: np.ndarray) -> Estimate | None:
    """The mean, with a multi-way cluster-robust error. None unless each clustering has two clusters."""
    if not len(changes):
        return None
    distinct = {codes(each).tobytes(): each for each in clusterings}.values()
    estimates = list(filter(None, (mean_estimate(changes, each) for each in [*distinct, codes(*clusterings)])))
    if len(estimates) <= len(distinct):
        return None
    *ways, shared = (each.error**2 for each in estimates)
    variance = max(*ways, sum(ways) - (len(ways) - 1) * shared)
    return Estimate(estimates[0].value, float(np.sqrt(variance)), min(each.freedom for each in estimates))


def mean_change_figure(changes: np.ndarray, units: np.ndarray) -> Figure:
    """The mean with an unadjusted interval, for a change that gets no verdict."""
    estimate = mean_change(changes, units)
    return Figure(float(changes.mean()), estimate.interval() if estimate else None, len(changes))
