"""All that a scan takes from the pixels without a model. It is computed from small copies, on any device."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from threading import Lock
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace, to_device
from PIL import Image
from threadpoolctl import ThreadpoolController

from biaslens.core.devices import BackOff, on_device, on_threads
from biaslens.core.vectors import unit
from biaslens.embeddings.windows import CELLS
from biaslens.pipeline.measures import Batch, before_resizing, channels_first, grey, measures, small_copy
from biaslens.pipeline.patches import GRID, patches

_CPU_BATCH = 4  # a larger one falls out of the processor's cache
_DEVICE_BATCH = 128  # about 0.4 GB
_LAYOUT_SIDE = 12
_FLAT = 6  # the standard deviation, out of 255, of a cell of sky or paper

Tables = dict[str, np.ndarray]  # each has a row for each image

_thread_pools = cache(ThreadpoolController)  # finding them takes milliseconds
_LIMITING = Lock()  # their limit is the whole process's, so two scans at once could leave it set


class Reduced(NamedTuple):
    """An image's small copies, in bytes, and the measures that they have lost."""

    small: np.ndarray
    grid: np.ndarray
    of_original: np.ndarray


def reduced(image: Image.Image) -> Reduced:
    grid = image.resize((GRID, GRID), Image.Resampling.BOX)
    return Reduced(channels_first(small_copy(image)), channels_first(grid), before_resizing(image))


def pixel_tables(images: Sequence[Reduced], *, in_torch: bool) -> Tables:
    """The images' measures, patches, layouts and detail: on torch's device, or else in NumPy on all cores."""
    by_size = defaultdict(list)
    for place, image in enumerate(images):
        by_size[image.small.shape].append(place)
    # A call to a device costs as much as a few images, and small pictures may each have a size of their own.
    for_device = {size: places for size, places in by_size.items() if in_torch and len(places) > _CPU_BATCH}
    for_cpu = [
        places[start : start + _CPU_BATCH]
        for size, places in by_size.items()
        if size not in for_device
        for start in range(0, len(places), _CPU_BATCH)
    ]

    def measured(places: list[int], moved: Callable[[np.ndarray], Batch] = np.asarray) -> Tables:
        return _tables(*(moved(np.stack(each)) for each in zip(*(images[at] for at in places), strict=True)))

    with _LIMITING, _thread_pools().limit(limits=1, user_api="blas"):  # the matrices are too small to share
        parts = on_threads(measured, for_cpu)
    for places in for_device.values():
        parts += BackOff(_DEVICE_BATCH).by_batch(partial(measured, moved=on_device), places)
    order = np.argsort(np.concatenate([*for_cpu, *for_device.values()]))
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


def _tables(small: Batch, grids: Batch, of_originals: Batch) -> Tables:
    xp = array_namespace(grids)
    grids = xp.astype(grids, xp.float32)
    variances = _pooled(grids**2, CELLS) - _pooled(grids, CELLS) ** 2
    tables = {
        "measures": measures(small, of_originals),
        "patches": patches(grids),
        "layouts": grey(_pooled(grids, _LAYOUT_SIDE)),
        # For each cell, row by row, whether it is more than a flat colour.
        "detail": xp.reshape(xp.any(variances > _FLAT**2, axis=1), (len(grids), -1)),
    }
    tables = {name: np.asarray(to_device(table, "cpu")) for name, table in tables.items()}
    return tables | {"layouts": _edges(tables["layouts"])}


def _edges(tiny: np.ndarray) -> np.ndarray:
    """The edges of tiny grey copies, as unit vectors: two frames of one shot have a dot product near one."""
    across, down = (np.diff(tiny, axis=axis).round(2) for axis in (2, 1))  # so that a flat image has none
    # Centring each row drops horizons, which unrelated landscapes share.
    edges = across, (down - down.mean(axis=2, keepdims=True)).round(2)
    return unit(np.hstack([each.reshape(len(tiny), -1) for each in edges])).astype(np.float16)


def _pooled(grids: Batch, side: int) -> Batch:
    """The means of so many squares a side."""
    shares = array_namespace(grids).asarray(_pooling(side), device=grids.device)
    return shares @ grids @ shares.mT


@cache
def _pooling(side: int) -> np.ndarray:
    inside = (np.arange(GRID) + 0.5) * side // GRID == np.arange(side)[:, None]
    return (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)
