"""The pass over a pool. Each image is decoded once, for the measures, the encoder and the classifier."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from biaslens.core.results import Skipped
from biaslens.core.vectors import embedding_type
from biaslens.embeddings.cache import CachedEncoder
from biaslens.inputs.images.decoding import SCALE, STORED_SIZE
from biaslens.inputs.pools.pool import Pool
from biaslens.models.scorer import Scorer
from biaslens.pipeline.reading import DecodedImage, batches, decode_images


@dataclass(frozen=True)
class Processed:
    """`arrays` has a row for each of `rows`, the images that could be read."""

    rows: np.ndarray
    arrays: dict[str, np.ndarray]
    skipped: list[Skipped]

    @classmethod
    def join(cls, parts: Sequence["Processed"]) -> "Processed":
        arrays = defaultdict(list)
        for part in parts:
            for name, array in part.arrays.items():
                arrays[name].append(array)
        rows = np.concatenate([part.rows for part in parts])
        kinds = {"embeddings": embedding_type(len(rows))}
        return cls(
            rows,
            {name: np.concatenate(pieces, dtype=kinds.get(name)) for name, pieces in arrays.items()},
            [each for part in parts for each in part.skipped],
        )


def process(
    pool: Pool,
    encoder: CachedEncoder | None,
    scorer: Scorer | None,
    side: int | None,
    *,
    ready: Sequence[DecodedImage] = (),
    advance: Callable[[int], None] = lambda _: None,
) -> Processed:
    """`ready` holds pictures that are already decoded."""
    parts = [Processed(np.zeros(0, int), {}, [])]
    done = {each.row for each in ready}
    others = decode_images(pool, (row for row in range(len(pool)) if row not in done), parts[0].skipped, side)
    for batch in batches(chain(ready, others)):
        rows = [each.row for each in batch]
        images = [each.image for each in batch]
        arrays = {
            "digests": np.array([each.digest for each in batch]),
            "measures": np.array([each.measures for each in batch]),
            "patches": np.array([each.patches for each in batch]),
            "layouts": np.array([each.layout for each in batch], np.float16),
        }
        if scorer:
            scores = scorer(images, [pool.labels[row] for row in rows], [pool.names[row] for row in rows])
            arrays |= {"confidence": scores.confidence, **scores.top}
            arrays |= {} if scores.predicted is None else {"predicted": scores.predicted}
        if encoder:
            keys = list(map(_cache_key, batch))
            arrays["embeddings"] = encoder.embed_images(images, keys).astype(np.float16)
        parts.append(Processed(np.array(rows), arrays, []))
        advance(len(batch))
    return Processed.join(parts)


def _cache_key(decoded: DecodedImage) -> str:
    """The file, and what else decided its pixels."""
    info = decoded.image.info
    return decoded.digest + (f"@{decoded.image.width}" if STORED_SIZE in info else "") + info.get(SCALE, "")
