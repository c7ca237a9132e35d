"""The four measures of a counterfactual generator (Melistas et al., arXiv 2403.20287), on plain arrays."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from PIL import Image
from scipy.spatial.distance import cdist
from scipy.stats import bootstrap

from biaslens.core import stats

CYCLES = 10


def summary(values: np.ndarray) -> dict[str, Any]:
    """A mean with its count and 95% interval."""
    return asdict(stats.figure(values, low=0, high=np.inf))


def composition(
    originals: Sequence[Image.Image],
    once: Sequence[Image.Image],
    often: Sequence[Image.Image],
    embed: Callable[[Sequence[Image.Image]], np.ndarray],
) -> dict[str, Any]:
    """How far images drift under edits that ask for no change: mean pixel difference (0 to 1) and cosine distance."""
    result = {}
    for cycles, images in ((1, once), (CYCLES, often)):
        pixels = [
            np.abs(np.asarray(a, float) - np.asarray(b)).mean() / 255 for a, b in zip(originals, images, strict=True)
        ]
        result[f"pixels_{cycles}"] = summary(np.array(pixels))
        result[f"embedding_{cycles}"] = summary(np.square(embed(originals) - embed(images)).sum(axis=1) / 2)
    return result


def seen_by_probe(edited: np.ndarray, having: np.ndarray, lacking: np.ndarray) -> np.ndarray:
    """Whether a linear probe, fitted on real images alone, sees the attribute in each edited one."""
    from sklearn.linear_model import LogisticRegression

    targets = np.arange(len(having) + len(lacking)) < len(having)
    probe = LogisticRegression(C=10, class_weight="balanced", max_iter=500)
    return probe.fit(np.r_[having, lacking], targets).predict(edited)


def realism(edited: np.ndarray, real: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
    """Fréchet and kernel distances, with bootstrap errors over the edits. Fréchet's keeps its upward bias."""

    def distances(rows: np.ndarray) -> np.ndarray:
        return np.array([frechet_distance(edited[rows], real), kernel_distance(edited[rows], real)])

    rows = np.arange(len(edited))
    errors = bootstrap([rows], distances, n_resamples=30, vectorized=False, method="basic", rng=rng).standard_error
    result: dict[str, Any] = {"real_images": len(real)}
    for name, value, error in zip(("frechet", "kernel"), distances(rows).tolist(), errors.tolist(), strict=True):
        result[name] = {"value": value, "ci": [value - 1.96 * error, value + 1.96 * error], "count": len(edited)}
    return result


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    one, other = ((each - each.mean(axis=0)).astype(float) / np.sqrt(len(each) - 1) for each in (first, second))
    # The trace of the root of the covariances' product, without forming either: there are far fewer rows than columns.
    shared = np.linalg.svd(one @ other.T, compute_uv=False).sum()
    means = np.square(first.mean(axis=0) - second.mean(axis=0)).sum()
    return float(means + np.square(one).sum() + np.square(other).sum() - 2 * shared)


def kernel_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The unbiased squared MMD under the kernel (x·y + 1)³."""

    def within(points: np.ndarray) -> float:
        return float(((points @ points.T + 1) ** 3)[~np.eye(len(points), dtype=bool)].mean())

    return within(first) + within(second) - 2 * float(((first @ second.T + 1) ** 3).mean())


def minimality(originals: np.ndarray, edited: np.ndarray, having: np.ndarray, lacking: np.ndarray) -> np.ndarray:
    """The counterfactual latent divergence of each edit: from 0, the best, to 1."""
    moved = np.abs(edited - originals).sum(axis=1, keepdims=True)
    nearer = (cdist(originals, having, "cityblock") <= moved).mean(axis=1)
    farther = (cdist(originals, lacking, "cityblock") >= moved).mean(axis=1)
    return np.log(0.8 * np.exp(nearer) + 0.2 * np.exp(farther))
