"""Decode and measure a pool's images on threads, ahead of the models that wait for them."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from PIL import Image

from biaslens.core.devices import cpu_threads
from biaslens.core.results import Skipped
from biaslens.inputs.images.decoding import Source, UnreadableImage, load_image
from biaslens.inputs.pools.pool import Pool
from biaslens.pipeline.measures import layout, measure
from biaslens.pipeline.patches import patches

_BATCH = 32
_BATCH_PIXELS = 100_000_000
_MOST_THREADS = 8


@dataclass(frozen=True)
class DecodedImage:
    row: int
    image: Image.Image
    digest: str
    measures: np.ndarray
    layout: np.ndarray
    patches: np.ndarray


def decode_images(pool: Pool, rows: Iterable[int], skipped: list[Skipped], side: int | None) -> Iterator[DecodedImage]:
    """The readable images in order, as `load_image` reduces them to `side`. The others are added to `skipped`."""
    assert pool.sources is not None

    def read(row: int, source: Source) -> DecodedImage | Skipped:
        try:
            image, digest = load_image(source, side, pool.pixel_ranges)
        except UnreadableImage as reason:
            return Skipped(file=pool.names[row], reason=str(reason))
        return DecodedImage(row, image, digest, measure(image), layout(image), patches(image))

    def finished(ahead: int) -> Iterator[DecodedImage]:
        while len(waiting) > ahead:
            if isinstance(result := waiting.popleft().result(), Skipped):
                skipped.append(result)
            else:
                yield result

    waiting: deque[Future[DecodedImage | Skipped]] = deque()
    count = min(cpu_threads(), _MOST_THREADS)
    with ThreadPoolExecutor(count) as threads:
        for row in rows:
            source = pool.sources[row]
            # A user's data set is read from this thread alone.
            waiting.append(threads.submit(read, row, source() if callable(source) else source))
            yield from finished(4 * count if side else count)
        yield from finished(0)


def batches(stream: Iterable[DecodedImage]) -> Iterator[list[DecodedImage]]:
    """Smaller where the images are huge."""
    batch: list[DecodedImage] = []
    for picture in stream:
        batch.append(picture)
        if len(batch) == _BATCH or sum(each.image.width * each.image.height for each in batch) > _BATCH_PIXELS:
            yield batch
            batch = []
    if batch:
        yield batch
