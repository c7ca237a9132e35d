"""Candidate slices, and the geometry that they are made and judged by. Nothing here sees a score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from biaslens.core.vectors import chunks, means_by, product
from biaslens.inputs.captions import Caption

MIN_SIZE = 5
# Past this share of its class, a candidate is better described by what it leaves out.
MAX_SHARE = 0.58
ANY_CLASS = -1  # a candidate's home, if it may be tested in each class and across them
EACH_CLASS = -2  # if it may be tested in each class alone
LARGE = 5000  # from this many images, candidates are fitted on a sample, and tested without permutations

# Groups that were named before the search, the user's own and those of people, weigh more than any proposal.
NAMED_WEIGHT = 2.0
CROSSING_WEIGHT = 1.8
_PRIOR_ODDS_SHARE = 0.5
_ANY_DIRECTION = 0.2  # the meaning that an arbitrary cut through photographs has
_MEANING_WEIGHT = 0.7


@dataclass(frozen=True)
class Candidates:
    """Sets of images, one a row."""

    members: np.ndarray  # (candidates, images), bool
    separation: np.ndarray  # from 0 for an arbitrary cut through a continuum to 1 for a clean gap
    meaning: np.ndarray  # the cosine between its direction and the nearest caption's
    home: np.ndarray  # the class that each was proposed in, or ANY_CLASS
    measured: np.ndarray  # whether its members are known to share something: a measure of the pixels, or a name
    worded: np.ndarray  # whether it is the images that a phrase fits
    names: np.ndarray  # a Caption where it was made from one, else None

    @classmethod
    def of(cls, members: np.ndarray, separation: np.ndarray | float, measured: bool = False) -> "Candidates":
        count = len(members)
        return cls(
            members,
            np.broadcast_to(separation, count),
            np.zeros(count),
            np.full(count, ANY_CLASS),
            np.full(count, measured),
            np.zeros(count, bool),
            np.full(count, None),
        )

    @classmethod
    def named(cls, members: np.ndarray, names: Sequence[Caption], separation: np.ndarray | float) -> "Candidates":
        return replace(cls.of(members, separation, measured=True), names=np.array(names, object))

    @classmethod
    def join(cls, parts: Sequence["Candidates"]) -> "Candidates":
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.members)

    def take(self, index: np.ndarray) -> "Candidates":
        return Candidates(*(array[index] for array in vars(self).values()))

    @property
    def prior_weight(self) -> np.ndarray:
        """How likely each is to be a real attribute: it stands apart, or there are words for it, or both."""
        return self.separation + _MEANING_WEIGHT * np.maximum(self.meaning - _ANY_DIRECTION, 0)


def distinct(members: np.ndarray, overlap: float, most: int | None = None) -> np.ndarray:
    """Rows to keep, the earlier first, so that no two have a Jaccard index above `overlap`."""
    dense = members.astype(np.float32)
    sizes = dense.sum(axis=1)
    shared = dense @ dense.T
    dropped = np.zeros(len(dense), bool)
    kept: list[int] = []
    for row in range(len(dense)):
        if not dropped[row] and len(kept) != most:
            kept.append(row)
            dropped |= shared[row] > overlap * (sizes + sizes[row] - shared[row])
    return np.array(kept, dtype=int)


def well_sized(members: np.ndarray) -> np.ndarray:
    sizes = members.sum(axis=1)
    return (sizes >= MIN_SIZE) & (sizes <= MAX_SHARE * members.shape[1])


def principal_axes(sample: np.ndarray, most: int, rows_each: int = 8) -> np.ndarray:
    """The matrix that puts centred rows on the sample's leading principal components, each at unit variance.

    A component is estimated from at least `rows_each` rows.
    """
    from sklearn.decomposition import PCA

    if not np.ptp(sample, axis=0).any():
        return np.zeros((sample.shape[1], 0), np.float32)
    count = min(max(2, min(most, len(sample) // rows_each)), *sample.shape)
    pca = PCA(count, svd_solver="covariance_eigh" if 2 * len(sample) > sample.shape[1] else "full").fit(sample)
    variances = pca.explained_variance_
    real = variances > max(variances[0] * 1e-6, 1e-10)
    return (pca.components_[real].T / np.sqrt(variances[real])).astype(np.float32)


def whitened(centred: np.ndarray, fit: np.ndarray, most: int) -> np.ndarray:
    """All rows on the principal axes of the `fit` rows."""
    return (centred @ principal_axes(centred[fit], most)).astype(np.float32)


def reduced(embeddings: np.ndarray, classes: np.ndarray, fit: np.ndarray, most: int) -> np.ndarray:
    """The embeddings less their class means, whitened, without a whole copy of them."""
    means = means_by(classes, embeddings)
    axes = principal_axes(embeddings[fit] - means[classes[fit]], most)
    space = product(embeddings, axes)
    centres = means @ axes
    for part in chunks(len(space)):
        space[part] -= centres[classes[part]]
    return space


def two_means(values: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row of values: the members' mean, the others' mean, and the variance about the two."""
    total = values.shape[1]
    size = np.clip(members.sum(axis=1), 1, values.shape[1] - 1).astype(np.float32)
    inner = np.einsum("ij,ij->i", values, members.astype(np.float32))
    inside = inner / size
    outside = (values.sum(axis=1) - inner) / (total - size)
    squares = np.einsum("ij,ij->i", values, values)
    return inside, outside, np.maximum((squares - size * inside**2 - (total - size) * outside**2) / total, 1e-9)


def best_cut(values: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The threshold between two means, moved towards the smaller group so that a rare one is not swamped."""
    inside, outside, variance = two_means(values, members)
    share = np.clip(members.mean(axis=1), 1e-6, 1 - 1e-6)
    shift = _PRIOR_ODDS_SHARE * variance * np.log((1 - share) / share) / np.maximum(inside - outside, 1e-6)
    return ((inside + outside) / 2 + shift).astype(np.float32)


def separation(values: np.ndarray, members: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """How empty each row of values is about its cut, against how full it is about its members' mean."""
    inside, outside, _ = two_means(values, members)
    width = np.maximum(inside - outside, 1e-6)[:, None] / 7

    def density(at: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * np.minimum(np.square((values - at[:, None]) / width), 60)).sum(axis=1)

    # One image is added at the cut: a handful of points can leave a gap by luck.
    return 1 / (1 + (density(cuts) + 1) / np.maximum(density(inside), 1e-6))
