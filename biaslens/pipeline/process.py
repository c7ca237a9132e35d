"""The pass over a pool. Each image is decoded once, for the measures, the encoder and the classifier."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from biaslens.core import scratch
from biaslens.core.errors import BiaslensError
from biaslens.core.results import Skipped
from biaslens.core.vectors import embedding_type
from biaslens.embeddings.cache import CachedEncoder
from biaslens.inputs.images.decoding import cache_key
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.scores.probabilities import Scores
from biaslens.models.scorer import Scorer
from biaslens.pipeline.pixels import pixel_tables
from biaslens.pipeline.reading import DecodedImage, batches, decode_images

_BATCH = 32
_GPU_BATCH = 256  # the models halve it until it fits their memory


@dataclass(frozen=True)
class Processed:
    """The result of a pass. Each of `arrays` has a row for each of `rows`, the pool's images that could be read."""

    rows: np.ndarray
    arrays: dict[str, np.ndarray]
    skipped: list[Skipped]

    def require_an_image(self, pool: Pool) -> None:
        """Raise if none of the pool's could be read."""
        if not len(self.rows):
            raise BiaslensError(
                f"None of the {len(pool)} images of {pool.origin} can be read; {self.skipped[0].file}: "
                f"{self.skipped[0].reason}. Check that the files are whole, and not links or placeholders."
            )

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Where in the arrays these rows of the pool are."""
        order = np.argsort(self.rows)
        return order[np.searchsorted(self.rows, rows, sorter=order)]

    @classmethod
    def join(cls, parts: Iterable["Processed"], most: int) -> "Processed":
        """The parts as one, of up to `most` images. Tables of numbers are filled in place, and may exceed memory."""
        tables: dict[str, np.ndarray] = {}
        pieces = defaultdict(list)
        rows = [np.zeros(0, int)]
        skipped = []
        count = 0
        for part in parts:
            for name, array in part.arrays.items():
                if array.ndim == 1 or array.dtype.kind not in "fuib":
                    pieces[name].append(array)
                    continue
                if name not in tables:
                    kind = embedding_type(most) if name == "embeddings" else array.dtype
                    tables[name] = scratch.zeros((most, *array.shape[1:]), kind)
                tables[name][count : count + len(array)] = array
            rows.append(part.rows)
            skipped += part.skipped
            count += len(part.rows)
        arrays = {name: table[:count] for name, table in tables.items()}
        return cls(np.concatenate(rows), arrays | {name: np.concatenate(own) for name, own in pieces.items()}, skipped)


def process(
    pool: Pool,
    encoder: CachedEncoder | None,
    scorer: Scorer | None,
    side: int | None,
    *,
    ready: Sequence[DecodedImage] = (),
    advance: Callable[[int], None] = lambda _: None,
) -> Processed:
    """Measure, embed and score every image. `ready` holds those that are already decoded."""
    skipped: list[Skipped] = []
    done = {each.row for each in ready}
    others = decode_images(pool, (row for row in range(len(pool)) if row not in done), skipped, side)

    def parts() -> Iterator[Processed]:
        for batch in batches(chain(ready, others), _GPU_BATCH if _is_accelerated(encoder) else _BATCH):
            yield _processed(batch, pool, encoder, scorer)
            advance(len(batch))

    return replace(Processed.join(parts(), len(pool)), skipped=skipped)


def _is_accelerated(encoder: CachedEncoder | None) -> bool:
    return encoder is not None and encoder.precision == "fp16"


def score_images(pool: Pool, scorer: Scorer, images: Sequence[DecodedImage]) -> Scores:
    labels, names = ([texts[each.row] for each in images] for texts in (pool.labels, pool.names))
    return scorer([each.image for each in images], labels, names)


def _processed(
    batch: Sequence[DecodedImage], pool: Pool, encoder: CachedEncoder | None, scorer: Scorer | None
) -> Processed:
    images = [each.image for each in batch]
    arrays = pixel_tables([each.reduced for each in batch], in_torch=_is_accelerated(encoder))
    arrays["digests"] = np.array([each.digest for each in batch])
    detail = arrays.pop("detail")
    if scorer:
        scores = score_images(pool, scorer, batch)
        arrays |= {"confidence": scores.confidence, **scores.top}
        arrays |= {} if scores.predicted is None else {"predicted": scores.predicted}
    keys = [cache_key(each.image, each.digest) for each in batch]
    if encoder and encoder.has_windows:
        embeddings, arrays["windows"] = encoder.embed_regions(images, keys)
        arrays |= {"embeddings": embeddings.astype(np.float16), "detail": detail}
    elif encoder:
        arrays["embeddings"] = encoder.embed_images(images, keys).astype(np.float16)
    return Processed(np.array([each.row for each in batch]), arrays, [])
