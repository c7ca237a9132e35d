"""Try the model on a few images before the slow work."""

from dataclasses import dataclass, replace

import numpy as np

from biaslens.core.console import log
from biaslens.core.doubts import Doubt, Doubts
from biaslens.core.errors import listing
from biaslens.core.stats import rate_interval
from biaslens.core.vectors import codes, turns
from biaslens.inputs.images.decoding import STORED_SIZE, USUAL_SIDE
from biaslens.inputs.intake import Intake
from biaslens.inputs.scores.agreement import Agreement
from biaslens.inputs.scores.probabilities import Scores
from biaslens.models.scorer import Scorer
from biaslens.pipeline.alternatives import better_preprocessing
from biaslens.pipeline.process import Processed, process, score_images
from biaslens.pipeline.reading import DecodedImage, decode_images

_SAMPLE = 48
_LARGEST_SAMPLE = 384  # enough to tell an accuracy of 60% on two classes from chance
_COMPARED = 6
_SAME_SCORE = 0.01  # on average
_REPEATED_SCORE = 0.02  # at most; half precision and another batch size move a score by less


@dataclass(frozen=True)
class Preflight:
    side: int | None  # how far large JPEGs may be reduced while they are decoded
    decoded: list[DecodedImage]  # those that the pass need not decode again
    scores: np.ndarray
    notes: list[str]


def run_preflight(intake: Intake, scorer: Scorer | None, doubts: Doubts, seed: int) -> Preflight:
    """See on a sample whether the model's scores repeat, on reduced JPEGs too, and whether they fit the labels."""
    pool = intake.pool
    order = np.argsort(pool.names)[np.random.default_rng(seed).permutation(len(pool))]
    if not scorer or not (sample := list(decode_images(pool, order[:_SAMPLE].tolist(), [], USUAL_SIDE))):
        return Preflight(USUAL_SIDE, [], np.zeros(0), [])
    if not scorer.model_notes:
        log.info("Preprocessing: none, as the model's own code gets each image in RGB.")
    scores = score_images(pool, scorer, sample)
    log.info("Scores: the model's %s for %s.", scorer.scale, listing(scorer.match.classes, 3))
    if scorer.task == "single-label":
        _log_accuracy(np.array([pool.labels[each.row] for each in sample]) == scores.predicted)

    def differences(indices: list[int], images: list[DecodedImage]) -> np.ndarray:
        return np.abs(score_images(pool, scorer, images).confidence - scores.confidence[indices])

    # The least certain images are the ones that show a difference.
    doubtful = np.argsort(np.abs(scores.confidence - 0.5).reshape(len(sample), -1).min(axis=1)).tolist()
    repeated = doubtful[:_COMPARED]
    source = f'The model "{scorer.name}"'
    doubts.refuse_unless_trusted(source, _unsteady(differences(repeated, [sample[index] for index in repeated]).max()))
    if not doubts.trusted:
        more = order[_SAMPLE:_LARGEST_SAMPLE].tolist()
        doubts.refuse_unless_trusted(source, better_preprocessing(intake, scorer, sample, scores, more))
    preflight = Preflight(USUAL_SIDE, sample, scores.confidence, scorer.model_notes)
    if reduced := [index for index in doubtful if STORED_SIZE in sample[index].image.info][:_COMPARED]:
        whole = list(decode_images(pool, [sample[index].row for index in reduced], [], None))
        if differences(reduced, whole).mean() > _SAME_SCORE:
            log.info("The model sees detail that a reduced JPEG lacks, so images are decoded at their full size.")
            preflight = replace(preflight, side=None, decoded=[])
    rows = np.array([each.row for each in sample])
    if not doubts.trusted and not (preflight.decoded and intake.agreement(scores, rows).clear):
        doubts.refuse_unless_trusted(source, _on_more_images(intake, scorer, order, preflight.side))
    return preflight


def agreement_of(intake: Intake, scorer: Scorer, done: Processed) -> Agreement:
    """How well the scores of a pass go with the labels."""
    arrays = done.arrays
    scores = Scores(arrays["confidence"], arrays.get("predicted"), binary=scorer.binary, outputs=scorer.outputs)
    return intake.agreement(scores, done.rows)


def _log_accuracy(hits: np.ndarray) -> None:
    rate, low, high = (f"{share:.0%}" for share in (hits.mean(), *rate_interval(hits, np.arange(len(hits)))))
    log.info(
        "The model's accuracy is %s on a sample of %d images (95%% interval %s to %s).", rate, len(hits), low, high
    )


def _on_more_images(intake: Intake, scorer: Scorer, order: np.ndarray, side: int | None) -> list[Doubt]:
    """Any doubt left after doubling the sample until the scores fit the labels. Rare classes get their turns."""
    classes = codes(np.array(intake.pool.labels)[order])
    order = order[np.argsort(turns(classes), kind="stable")][:_LARGEST_SAMPLE]
    parts: list[Processed] = []
    start, found = 0, Agreement(False)
    while start < len(order) and not found.clear:
        rows = order[start : 2 * max(start, _SAMPLE)]
        start += len(rows)
        done = process(intake.pool.take(rows.tolist()), None, scorer, side)
        parts.append(replace(done, rows=rows[done.rows]))
        if (joined := Processed.join(parts, start)).arrays:
            found = agreement_of(intake, scorer, joined)
    return [found.doubt] if found.doubt else []


def _unsteady(difference: float) -> list[Doubt]:
    problem = f"Two calls give different scores for the same image, up to {difference:.2f} apart."
    remedy = (
        "Call .eval() on the network, so that neither dropout nor the batch moves a score, and take random "
        "augmentation out of its preprocessing."
    )
    return [Doubt(problem, remedy)] if difference > _REPEATED_SCORE else []
