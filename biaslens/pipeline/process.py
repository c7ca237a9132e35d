"""The pass over a pool. Each image is decoded once, for the measures, the encoder and the classifier."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from biaslens.core.console import log, progress
from biaslens.core.errors import BiaslensError
from biaslens.core.results import Skipped
from biaslens.core.stats import rate_interval
from biaslens.embeddings.cache import CachedEncoder
from biaslens.inputs.images import UnreadableImage, load_image
from biaslens.inputs.pool import Pool
from biaslens.models.scorer import Scorer
from biaslens.pipeline.measures import layout, measure

_BATCH, _BATCH_PIXELS = 16, 100_000_000
_SAMPLE = 48


@dataclass(frozen=True)
class Batch:
    rows: list[int]
    images: list[Image.Image]
    digests: list[str]


@dataclass(frozen=True)
class Processed:
    """`arrays` has a row for each of `rows`, the images that could be read."""

    rows: np.ndarray
    arrays: dict[str, np.ndarray]
    skipped: list[Skipped]


def decoded(pool: Pool, rows: Sequence[int], skipped: list[Skipped], size: int = _BATCH) -> Iterator[Batch]:
    """Batches of readable images, smaller where the images are huge. The others are added to `skipped`."""
    assert pool.sources is not None
    batch = Batch([], [], [])
    for row in rows:
        try:
            image, digest = load_image(pool.sources[row])
        except UnreadableImage as reason:
            skipped.append(Skipped(file=pool.names[row], reason=str(reason)))
            continue
        batch.rows.append(row)
        batch.images.append(image)
        batch.digests.append(digest)
        if len(batch.rows) == size or sum(each.width * each.height for each in batch.images) > _BATCH_PIXELS:
            yield batch
            batch = Batch([], [], [])
    if batch.rows:
        yield batch


def check_on_sample(pool: Pool, scorer: Scorer, seed: int) -> list[str]:
    """Print the model's accuracy on a sample before the slow work. Returns a warning if it is near chance."""
    order = np.argsort(pool.names)[np.random.default_rng(seed).permutation(len(pool))]
    hits: list[bool] = []
    for batch in decoded(pool, order[:_SAMPLE].tolist(), [], _SAMPLE):
        labels = [pool.labels[row] for row in batch.rows]
        scores = scorer(batch.images, labels, [pool.names[row] for row in batch.rows])
        hits += (np.array(labels) == np.asarray(scores.predicted)).tolist()
    if not hits:
        return []
    low, high = rate_interval(np.array(hits), np.arange(len(hits)))
    figure = f"{np.mean(hits):.0%} on a sample of {len(hits)} images (95% interval {low:.0%} to {high:.0%})"
    log.info("The model's accuracy is %s.", figure)
    # A broken model can still pick among the pool's own classes, or always the commonest one.
    chance = max(len(columns) for columns in scorer.match.columns.values()) / len(scorer.match.classes)
    if low > max(chance, 1 / len(scorer.match.columns) if len(scorer.match.columns) > 1 else 0):
        return []
    warning = (
        f"The model's accuracy is near chance: {figure}. Wrong normalisation or class order gives a plausible but "
        "false audit: check --mean, --std, --size and --classes."
    )
    log.warning("%s", warning)
    return [warning]


def process(pool: Pool, encoder: CachedEncoder | None, scorer: Scorer | None) -> Processed:
    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    skipped: list[Skipped] = []
    before = encoder.embedded if encoder else 0
    with progress(
        "Embedding images" if encoder else "Scoring images" if scorer else "Reading images", len(pool)
    ) as advance:
        for batch in decoded(pool, range(len(pool)), skipped):
            parts["rows"].append(np.array(batch.rows))
            parts["digests"].append(np.array(batch.digests))
            parts["measures"].append(np.array([measure(image) for image in batch.images]))
            parts["layouts"].append(np.array([layout(image) for image in batch.images]))
            if scorer:
                labels, names = ([values[row] for row in batch.rows] for values in (pool.labels, pool.names))
                scores = scorer(batch.images, labels, names)
                parts["confidence"].append(scores.confidence)
                parts["predicted"].append(np.asarray(scores.predicted))
            if encoder:
                parts["embeddings"].append(encoder.embed_images(batch.images, batch.digests))
            advance(len(batch.rows))
    if not parts:
        raise BiaslensError(
            f"None of the {len(pool)} images of {pool.origin} can be read; {skipped[0].file}: {skipped[0].reason}. "
            "Check that the files are whole, and not links or placeholders."
        )
    if encoder:
        fresh = encoder.embedded - before
        log.info("Embedded %d images; %d came from the cache.", fresh, len(pool) - len(skipped) - fresh)
    arrays = {name: np.concatenate(chunks) for name, chunks in parts.items()}
    return Processed(arrays.pop("rows"), arrays, skipped)
