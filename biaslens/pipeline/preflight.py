"""Try the model on a few images before the slow work."""

from dataclasses import dataclass

import numpy as np

from biaslens.core.console import log
from biaslens.core.errors import listing
from biaslens.core.stats import rate_interval
from biaslens.inputs.images.decoding import STORED_SIZE, USUAL_SIDE
from biaslens.inputs.pools.pool import Pool
from biaslens.models.scorer import Scorer
from biaslens.pipeline.reading import DecodedImage, decode_images

_SAMPLE = 48
_COMPARED = 6
_SAME_SCORE = 0.01  # on average
_REPEATED_SCORE = 0.02  # at most; half precision and another batch size move a score by less


@dataclass(frozen=True)
class Preflight:
    side: int | None  # how far large JPEGs may be reduced while they are decoded
    decoded: list[DecodedImage]  # those that the pass need not decode again
    scores: np.ndarray
    notes: list[str]


def run_preflight(pool: Pool, scorer: Scorer | None, seed: int) -> Preflight:
    """Print the model's accuracy on a sample, and see whether its scores repeat, on reduced JPEGs too."""
    order = np.argsort(pool.names)[np.random.default_rng(seed).permutation(len(pool))[:_SAMPLE]]
    if not scorer or not (sample := list(decode_images(pool, order.tolist(), [], USUAL_SIDE))):
        return Preflight(USUAL_SIDE, [], np.zeros(0), [])
    if not scorer.model_notes:
        log.info("Preprocessing: none, as the model's own code gets each image in RGB.")
    labels = [pool.labels[each.row] for each in sample]
    scores = scorer([each.image for each in sample], labels, [pool.names[each.row] for each in sample])
    log.info("Scores: the model's %s for %s.", scorer.scale, listing(scorer.match.classes, 3))
    notes = _accuracy_notes(np.array(labels) == scores.predicted, scorer) if scorer.task == "single-label" else []

    def differences(indices: list[int], images: list[DecodedImage]) -> np.ndarray:
        names = [pool.names[each.row] for each in images]
        again = scorer([each.image for each in images], [labels[index] for index in indices], names)
        return np.abs(again.confidence - scores.confidence[indices])

    # The least certain images are the ones that show a difference.
    doubtful = np.argsort(np.abs(scores.confidence - 0.5).reshape(len(sample), -1).min(axis=1)).tolist()
    repeated = doubtful[:_COMPARED]
    notes += _repeat_notes(differences(repeated, [sample[index] for index in repeated]).max()) + scorer.model_notes
    reduced = [index for index in doubtful if STORED_SIZE in sample[index].image.info][:_COMPARED]
    if reduced:
        whole = list(decode_images(pool, [sample[index].row for index in reduced], [], None))
        if differences(reduced, whole).mean() > _SAME_SCORE:
            log.info("The model sees detail that a reduced JPEG lacks, so images are decoded at their full size.")
            return Preflight(None, [], scores.confidence, notes)
    return Preflight(USUAL_SIDE, sample, scores.confidence, notes)


def _repeat_notes(difference: float) -> list[str]:
    if difference <= _REPEATED_SCORE:
        return []
    warning = (
        f"The model gives different scores for the same image, up to {difference:.2f} apart, so part of this audit is "
        "noise. Call .eval() on the network, and take random augmentation out of its preprocessing."
    )
    log.warning("%s", warning)
    return [warning]


def _accuracy_notes(hits: np.ndarray, scorer: Scorer) -> list[str]:
    low, high = rate_interval(hits, np.arange(len(hits)))
    accuracy = f"{np.mean(hits):.0%} on a sample of {len(hits)} images (95% interval {low:.0%} to {high:.0%})"
    log.info("The model's accuracy is %s.", accuracy)
    # A broken model can still pick among the pool's own classes, or always the commonest one.
    chance = max(len(columns) for columns in scorer.match.columns.values()) / len(scorer.match.classes)
    if low > max(chance, 1 / len(scorer.match.columns) if len(scorer.match.columns) > 1 else 0):
        return []
    warning = (
        f"The model's accuracy is near chance: {accuracy}. Wrong preprocessing or class order gives a plausible but "
        "false audit: check --mean, --std, --pixel-range, --size, --resize, --crop and --classes."
    )
    log.warning("%s", warning)
    return [warning]
