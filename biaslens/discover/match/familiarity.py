"""Whether an image is like any that a rule was fitted on. A linear rule says yes to half of all other pictures."""

import numpy as np

from biaslens.core.records import Records
from biaslens.core.stats import figure
from biaslens.core.vectors import chunks, strided
from biaslens.embeddings.neighbours import CLOSEST, distance_to_closest

_OUTLIER = 3.0  # interquartile ranges past the upper quartile: Tukey's "far out"
_ROUNDING = 1e-3
_SAMPLE = 3000
_MANY = 0.1


class Familiarity:
    """Cosine distances to the nearest `reference` images, judged against those of the `members` among them."""

    def __init__(self, reference: np.ndarray, units: np.ndarray, members: np.ndarray) -> None:
        self._reference = reference
        self._own = distance_to_closest(np.where(units[:, None] == units, -1, reference @ reference.T))
        low, self._typical = np.quantile(self._own[members], [0.25, 0.75]) + _ROUNDING
        self.limit = float(self._typical + _OUTLIER * (self._typical - low))

    def held_out(self, others: np.ndarray) -> np.ndarray:
        """The distances of the reference images, each without its own unit, followed by those of `others`."""
        return np.r_[self._own, self.distances(others, np.arange(len(others)))]

    def distances(self, embeddings: np.ndarray, rows: np.ndarray) -> np.ndarray:
        parts = (embeddings[rows[part]].astype(np.float32) for part in chunks(len(rows)))
        return np.concatenate([distance_to_closest(part @ self._reference.T) for part in parts])

    def familiar(self, embeddings: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that are familiar, where no label says that they are even of the class.

        A slice's oddest members are as far from the class as unrelated pictures are. But true ones come with three
        typical members each, so no more odd images are let in than there are typical ones.
        """
        distances = self.distances(embeddings, rows)
        count = min(2 * np.sum(distances <= self._typical), np.sum(distances <= self.limit))
        return rows[np.argsort(distances, kind="stable")[:count]]


def unfamiliar_note(audit: Records, embeddings: np.ndarray, these: str, those: str) -> list[str]:
    """A caution if many of `these` images are unlike any of `those`, the audit's. It is judged on a sample."""
    if not embeddings.shape[1]:
        return []
    rows = strided(np.unique(audit.names, return_index=True)[1], _SAMPLE)
    known = Familiarity(audit.embeddings[rows].astype(np.float32), audit.independent[rows], np.ones(len(rows), bool))
    odd = figure(known.distances(embeddings, strided(np.arange(len(embeddings)), _SAMPLE)) > known.limit)
    if odd.ci is None or odd.ci[0] <= _MANY or odd.count < CLOSEST:
        return []
    amount = f"{odd.value:.0%} ({odd.ci[0]:.0%} to {odd.ci[1]:.0%}) of {odd.count:,}"
    return [f"Many of {these} are unlike any {those}: {amount}. The slices say little about those."]
