"""Try the model on a few images before the slow work."""

from dataclasses import dataclass

import numpy as np

from biaslens.core.console import log
from biaslens.core.stats import rate_interval
from biaslens.inputs.images.decoding import STORED_SIZE, USUAL_SIDE
from biaslens.inputs.pools.pool import Pool
from biaslens.models.scorer import Scorer
from biaslens.pipeline.reading import DecodedImage, decode_images

_SAMPLE = 48
_COMPARED = 6
_SAME_SCORE = 0.01  # on average


@dataclass(frozen=True)
class Preflight:
    side: int | None  # how far large JPEGs may be reduced while they are decoded
    decoded: list[DecodedImage]  # those that the pass need not decode again
    scores: np.ndarray
    notes: list[str]


def run_preflight(pool: Pool, scorer: Scorer | None, seed: int) -> Preflight:
    """Print the model's accuracy on a sample, and see whether it scores reduced JPEGs as it does whole ones."""
    order = np.argsort(pool.names)[np.random.default_rng(seed).permutation(len(pool))[:_SAMPLE]]
    if not scorer or not (sample := list(decode_images(pool, order.tolist(), [], USUAL_SIDE))):
        return Preflight(USUAL_SIDE, [], np.zeros(0), [])
    labels = [pool.labels[each.row] for each in sample]
    scores = scorer([each.image for each in sample], labels, [pool.names[each.row] for each in sample])
    notes = _accuracy_notes(np.array(labels) == scores.predicted, scorer) if scorer.task == "single-label" else []
    # The least certain images are the ones that show a difference.
    doubt = np.abs(scores.confidence - 0.5).reshape(len(sample), -1).min(axis=1)
    reduced = [index for index in np.argsort(doubt) if STORED_SIZE in sample[index].image.info][:_COMPARED]
    if reduced:
        whole = [each.image for each in decode_images(pool, [sample[index].row for index in reduced], [], None)]
        exact = scorer(whole, [labels[index] for index in reduced]).confidence
        if np.abs(exact - scores.confidence[reduced]).mean() > _SAME_SCORE:
            log.info("The model sees detail that a reduced JPEG lacks, so images are decoded at their full size.")
            return Preflight(None, [], scores.confidence, notes)
    return Preflight(USUAL_SIDE, sample, scores.confidence, notes)


def _accuracy_notes(hits: np.ndarray, scorer: Scorer) -> list[str]:
    low, high = rate_interval(hits, np.arange(len(hits)))
    accuracy = f"{np.mean(hits):.0%} on a sample of {len(hits)} images (95% interval {low:.0%} to {high:.0%})"
    log.info("The model's accuracy is %s.", accuracy)
    # A broken model can still pick among the pool's own classes, or always the commonest one.
    chance = max(len(columns) for columns in scorer.match.columns.values()) / len(scorer.match.classes)
    if low > max(chance, 1 / len(scorer.match.columns) if len(scorer.match.columns) > 1 else 0):
        return []
    warning = (
        f"The model's accuracy is near chance: {accuracy}. Wrong normalisation or class order gives a plausible but "
        "false audit: check --mean, --std, --size and --classes."
    )
    log.warning("%s", warning)
    return [warning]
