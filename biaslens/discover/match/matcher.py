"""Learn what sets a slice's members apart, and apply it to other images.

Every rule is also applied to the audit's own images, each held out. Its threshold is the one at which it then picks as
many as the slice has members, so a pool like the audit's gets the audit's share, however imperfect the rule is.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from biaslens.core.records import Records
from biaslens.core.stats import figure
from biaslens.core.types import Figure
from biaslens.core.vectors import centred, codes, product, strided
from biaslens.discover.match.cues import pixel_cues
from biaslens.discover.match.familiarity import Familiarity
from biaslens.discover.match.linear import Linear
from biaslens.discover.space import principal_axes

Basis = Literal["embeddings", "pixels", "columns"]

_MOST_ROWS = 1500  # each, of the members, the rest of their class and the other classes
# Slices are proposed along the leading components of a class or of the pool, so those get more of the prior.
_CLASS_COMPONENTS = 24
_POOL_COMPONENTS = 96
_POOL_SCALE = 0.3
_PLAIN_SCALE = 5.0
_CUE_SCALE = 30.0  # a slice of a cue has a sharp edge
_CUE_ALONE = 0.85  # the share of the members that one cue must recover, and by how much it must beat the embeddings
_CUE_LEAD = 0.05
_LEAST_SKILL = 1 / 3  # of the way from chance to recovering every member


@dataclass(frozen=True)
class Images:
    """The images to match. The arrays are as in `Records`."""

    embeddings: np.ndarray
    measures: np.ndarray | None = None
    patches: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Images":
        return Images(**{name: array[rows] for name, array in vars(self).items() if array is not None})


@dataclass(frozen=True)
class Located:
    """A slice among the images. `by` is None, and no row is listed, if nothing tells its members from the rest."""

    by: Basis | None
    rows: np.ndarray  # of the images, the most typical first
    scores: np.ndarray  # how typical each image is
    held_out: np.ndarray  # the audit's rows that the same rule picks
    recovered: Figure | None  # the share of the members among those

    @classmethod
    def nowhere(cls, scores: np.ndarray, recovered: Figure | None = None) -> "Located":
        return cls(None, np.zeros(0, int), scores, np.zeros(0, int), recovered)


class Matcher:
    """Fits one slice at a time. Only what the `images` have is used: without their pixels, the embeddings alone."""

    def __init__(self, audit: Records, images: Images) -> None:
        self._audit = audit
        self._images = images

    def match(self, members: np.ndarray, within: np.ndarray, among: np.ndarray, in_class: np.ndarray) -> Located:
        """The images that are like the `members`. `in_class` is 1, 0 or -1 for each: of their class, not, or unknown.

        The others are masks of the audit's rows: `within` is that class, and `among` all that could have been in it.
        """
        unknown = in_class < 0
        strata = [members, within & ~members, among & ~within if unknown.any() else np.zeros_like(among)]
        parts = [strided(np.flatnonzero(stratum), _MOST_ROWS) for stratum in strata]
        rows = np.concatenate(parts)
        weights = np.concatenate(
            [np.full(len(part), whole.sum() / max(len(part), 1)) for part, whole in zip(parts, strata, strict=True)]
        )
        target, inside, units = members[rows], within[rows], self._audit.independent[rows]
        vectors = self._audit.embeddings[rows].astype(np.float32)

        ours, theirs = self._by_embeddings(vectors, target, inside, units, self._axes(vectors[inside]))
        cue = self._by_cue(rows, target, inside, weights, _recall(ours, target, weights * inside))
        if cue is not None:
            ours, theirs = cue
        known = Familiarity(vectors[inside], units[inside], target[inside])
        seen = known.held_out(vectors[~inside]) <= known.limit
        # A measure means the same in any picture, whereas a direction means nothing far from where it was fitted.
        picked, cut = _picked(np.where(inside & (seen | (cue is not None)), ours, -np.inf), target, weights)
        usable = _beats_chance(picked[target].mean(), members.sum() / within.sum())
        found = np.flatnonzero((in_class == 1) & (theirs > cut))
        if cue is None:
            found = found[known.distances(self._images.embeddings, found) <= known.limit]
        if unknown.any():
            if not inside.all():
                like_ours, like_theirs = self._by_embeddings(vectors, inside, np.ones(len(rows), bool), units)
                ours, theirs = _both(ours, like_ours), np.where(unknown, _both(theirs, like_theirs), theirs)
            picked, cut = _picked(np.where(seen, ours, -np.inf), target, weights)
            usable = usable and _beats_chance(picked[target].mean(), members.sum() / among.sum())
            found = np.r_[found, known.familiar(self._images.embeddings, np.flatnonzero(unknown & (theirs > cut)))]

        recovered = figure(picked[target], units[target])
        if not usable:
            return Located.nowhere(theirs, recovered)
        found = found[np.argsort(-theirs[found], kind="stable")]
        return Located("embeddings" if cue is None else "pixels", found, theirs, rows[picked], recovered)

    def _by_embeddings(
        self,
        vectors: np.ndarray,
        target: np.ndarray,
        used: np.ndarray,
        units: np.ndarray,
        axes: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The logits of the `vectors`, each held out, and of the images."""
        mean = vectors[used].mean(axis=0)
        values = vectors - mean
        scale = _PLAIN_SCALE / max(float(np.sqrt(np.square(values[used]).sum(axis=1).mean())), 1e-6)
        axes = np.zeros((len(mean), 0), np.float32) if axes is None else axes
        rule = Linear.fit(np.c_[values * scale, values @ axes], target, used, units)
        direction = scale * rule.weights[: len(mean)] + axes @ rule.weights[len(mean) :]
        return rule.held_out, product(self._images.embeddings, direction) - mean @ direction + rule.bias

    def _by_cue(
        self, rows: np.ndarray, target: np.ndarray, inside: np.ndarray, weights: np.ndarray, rival: float
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The same logits from one measure or mark, if that is what the slice is and it beats the `rival` recall."""
        bar = max(_CUE_ALONE, rival + _CUE_LEAD)
        if bar > 1 or self._images.measures is None:
            return None
        ours, theirs = self._cues
        ends = [(column, sign) for column in range(ours.shape[1]) for sign in (-1, 1)]
        recalls = [_recall(sign * ours[rows, column], target, weights * inside) for column, sign in ends]
        if max(recalls, default=0) < bar:
            return None
        column, _ = ends[int(np.argmax(recalls))]
        values = ours[rows, column]
        mean, scale = values[inside].mean(), _CUE_SCALE / values[inside].std()
        rule = Linear.fit(((values - mean) * scale)[:, None], target, inside, self._audit.independent[rows])
        return rule.held_out, (theirs[:, column] - mean) * scale * rule.weights[0] + rule.bias

    def _axes(self, vectors: np.ndarray) -> np.ndarray:
        return np.c_[principal_axes(vectors, _CLASS_COMPONENTS), _POOL_SCALE * self._pool_axes].astype(np.float32)

    @cached_property
    def _pool_axes(self) -> np.ndarray:
        rows = strided(np.arange(len(self._audit)), 3 * _MOST_ROWS)
        vectors = self._audit.embeddings[rows].astype(np.float32)
        return principal_axes(centred(vectors, codes(self._audit.classes[rows])), _POOL_COMPONENTS)

    @cached_property
    def _cues(self) -> tuple[np.ndarray, np.ndarray]:
        assert self._images.measures is not None
        return pixel_cues(self._audit, self._images.measures, self._images.patches)


def _beats_chance(recall: float, chance: float) -> bool:
    return bool(recall - chance >= _LEAST_SKILL * (1 - chance))


def _both(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The logit of the product of two probabilities, from their logits."""
    return -np.logaddexp(np.logaddexp(-one, -other), -one - other)


def _picked(scores: np.ndarray, target: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The highest scorers, as many as there are targets; and a threshold half way to the next one."""
    order = np.argsort(-scores, kind="stable")
    order = order[np.isfinite(scores[order]) & (weights[order] > 0)]
    count = min(int(np.searchsorted(np.cumsum(weights[order]), weights[target].sum() + 1e-6)), len(order) - 1)
    if count < 1:
        return np.zeros(len(scores), bool), np.inf
    cut = float(scores[order[[count - 1, count]]].mean())
    return (scores > cut) & (weights > 0), cut


def _recall(scores: np.ndarray, target: np.ndarray, weights: np.ndarray) -> float:
    return float(_picked(scores, target, weights)[0][target].mean())
