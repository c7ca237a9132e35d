"""Decode and reduce a pool's images in parallel, ahead of the models that wait for them."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from biaslens.core.devices import cpu_threads
from biaslens.core.results import Skipped
from biaslens.inputs.images.decoding import PixelRanges, Source, UnreadableImage, load_image
from biaslens.inputs.pools.pool import Pool
from biaslens.pipeline.pixels import Reduced, reduced

_AHEAD = 8  # images for each worker
_BATCH_PIXELS = 100_000_000
_MOST_THREADS = 8
_MOST_PROCESSES = 32
_PROCESSES_FROM = 6, 2000  # cores and images. Each takes a second to start


@dataclass(frozen=True)
class DecodedImage:
    row: int
    image: Image.Image
    digest: str
    reduced: Reduced


def decode_images(pool: Pool, rows: Iterable[int], skipped: list[Skipped], side: int | None) -> Iterator[DecodedImage]:
    """The readable images in order, as `load_image` reduces them to `side`. The others are added to `skipped`."""
    assert pool.sources is not None

    rows = list(rows)
    largest = 1  # image so far, in pixels

    def finished(ahead: int) -> Iterator[DecodedImage]:
        """The oldest results, until at most `ahead` are waiting; or fewer, where the images prove to be huge."""
        nonlocal largest
        while len(waiting) > min(ahead, max(_BATCH_PIXELS // largest, 1)):
            if isinstance(result := waiting.popleft().result(), Skipped):
                skipped.append(result)
            else:
                largest = max(largest, result.image.width * result.image.height)
                yield result

    waiting: deque[Future[DecodedImage | Skipped]] = deque()
    executor, count = _workers([pool.sources[row] for row in rows])
    with executor:
        for row in rows:
            source = pool.sources[row]
            # A user's data set is read from this thread alone.
            source = source() if callable(source) else source
            waiting.append(executor.submit(_read, row, pool.names[row], source, side, pool.pixel_ranges))
            yield from finished(_AHEAD * count if side and largest > 1 else count)
        yield from finished(0)


def _read(row: int, name: str, source: Source, side: int | None, ranges: PixelRanges) -> DecodedImage | Skipped:
    try:
        image, digest = load_image(source, side, ranges)
    except UnreadableImage as reason:
        return Skipped(file=name, reason=str(reason))
    return DecodedImage(row, image, digest, reduced(image))


def _workers(sources: Sequence[Source]) -> tuple[Executor, int]:
    """An executor and its size: threads, or for many files and cores, loky's processes, which need no main guard."""
    cores = cpu_threads()
    if cores < _PROCESSES_FROM[0] or len(sources) < _PROCESSES_FROM[1] or not all(isinstance(e, Path) for e in sources):
        return ThreadPoolExecutor(count := min(cores, _MOST_THREADS)), count
    from joblib.externals.loky import ProcessPoolExecutor

    count = min(cores, _MOST_PROCESSES)
    return ProcessPoolExecutor(count, env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}), count


def batches(stream: Iterable[DecodedImage], size: int) -> Iterator[list[DecodedImage]]:
    """Lists of `size` images, or fewer where they are huge."""
    batch: list[DecodedImage] = []
    pixels = 0
    for picture in stream:
        batch.append(picture)
        pixels += picture.image.width * picture.image.height
        if len(batch) == size or pixels > _BATCH_PIXELS:
            yield batch
            batch, pixels = [], 0
    if batch:
        yield batch
