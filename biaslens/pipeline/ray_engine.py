"""The pass over a pool on Ray. Workers send it back in shards, which this process stores, so a restart reuses them."""

import hashlib
import io
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from biaslens.core.console import log, progress
from biaslens.core.devices import cpu_threads
from biaslens.core.errors import BiaslensError, explained, require
from biaslens.core.files import cache_folder, cache_part, clear_leftovers, replacing
from biaslens.core.results import Skipped
from biaslens.core.version import __version__
from biaslens.embeddings.cache import CachedEncoder
from biaslens.inputs.images.decoding import PixelRanges
from biaslens.inputs.locations import locate
from biaslens.inputs.pools.pool import Pool
from biaslens.models.scorer import Scorer
from biaslens.pipeline.process import Processed, process

_SHARD_SIZES = 16, 1024
_SHARD_FORMAT = 3  # raise this when a shard gains an array, or the meaning of one changes

Models = tuple[CachedEncoder | None, Scorer | None]


@dataclass(frozen=True)
class RayEngine:
    address: str | None = None  # None: start one on this machine
    workers: int | None = None

    def check(self, pool: Pool) -> None:
        require("ray.data", "ray")
        if not all(hasattr(source, "stat") for source in pool.sources or []):
            raise BiaslensError("--engine ray needs a pool of files, on a shared disk or at a URL. Leave it out.")
        if self.workers is not None and self.workers < 1:
            raise BiaslensError(f"--workers is {self.workers}. Give 1 or more.")

    def process(self, pool: Pool, load: Callable[[], Models], side: int | None, identity: str) -> Processed:
        """The pass. `load` opens the models on a worker, and `identity` changes whenever their results would."""
        with explained(f"{cache_folder()} cannot hold Ray's shards", "Set BIASLENS_CACHE to a folder of your own."):
            clear_leftovers(cache_part("shards"))
        size = int(np.clip(2 ** int(np.log2(len(pool) / 64 + 1)), *_SHARD_SIZES))
        parts = {start: pool.take(range(start, min(start + size, len(pool)))) for start in range(0, len(pool), size)}
        paths = {start: _shard_path(part, f"{identity}:{side}:{pool.pixel_ranges}") for start, part in parts.items()}
        missing = {start: part for start, part in parts.items() if not _is_stored(paths[start])}
        log.info("Reusing %d of %d shards.", len(parts) - len(missing), len(parts))
        if missing:
            with progress("Processing shards", len(missing)) as advance, self._connected() as ray, _failures():
                for result in self._results(ray, missing, (load, side, pool.pixel_ranges)):
                    with replacing(paths[result["start"]], private=True) as file:
                        file.write(result["shard"])
                    advance(1)
        with _failures():
            return Processed.join((_unpacked(path, start) for start, path in paths.items()), len(pool))

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        import ray

        own = not ray.is_initialized()
        local = {
            "num_cpus": max(self.workers or 0, cpu_threads()),
            "include_dashboard": False,
            "_node_ip_address": "127.0.0.1",
        }
        try:
            if own:
                options = {} if self.address else local
                with _failures(), without_api_server():
                    ray.init(self.address or "local", logging_level=logging.ERROR, log_to_driver=False, **options)
            yield ray
        finally:
            if own:
                ray.shutdown()

    def _results(self, ray: Any, parts: dict[int, Pool], of_worker: tuple[Any, ...]) -> Iterator[Any]:
        resources = ray.cluster_resources()
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        workers = min(self.workers or int(resources.get("GPU") or resources["CPU"]), len(parts))
        sharing = math.ceil(workers / resources["GPU"]) if resources.get("GPU") else 0  # workers on one GPU
        # Workers run in another folder, and perhaps on another machine.
        jobs = [
            {
                "start": start,
                "names": part.names,
                "labels": part.labels,
                "files": [_address(s) for s in part.sources or []],
            }
            for start, part in parts.items()
        ]
        yield from (
            ray.data.from_items(jobs, override_num_blocks=len(jobs))
            .map(
                _Worker,
                fn_constructor_args=of_worker,
                compute=ray.data.ActorPoolStrategy(size=workers),
                # Ray limits an actor's threads to its CPUs, and one decoding thread cannot feed a GPU.
                num_cpus=max(self._cpus_a_gpu(ray) // sharing, 1) if sharing else 1,
                num_gpus=math.floor(100 / sharing) / 100 if sharing else 0,
            )
            .iter_rows()
        )

    @staticmethod
    def _cpus_a_gpu(ray: Any) -> int:
        """CPUs for each GPU on the node with the fewest, so that every GPU gets a worker. One is left for Ray."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
        return max(1, min(int((node.get("CPU", 0) - 1) // node["GPU"]) for node in nodes))


def without_api_server() -> AbstractContextManager[Any]:
    """A Ray that is started meanwhile runs as it does when its API server has failed, which a scan does not need.

    That server asks the clouds' metadata addresses where it is, even with the dashboard and usage statistics off,
    and no option stops it.
    """
    return patch("ray._private.services.start_api_server", return_value=(None, None), create=True)


def _failures() -> AbstractContextManager[None]:
    return explained("The Ray job failed", "Check --ray-address and the workers. Finished shards are kept.")


class _Worker:
    def __init__(self, load: Callable[[], Models], side: int | None, pixel_ranges: PixelRanges) -> None:
        self._models = load()
        self._pixel_ranges = pixel_ranges
        self._side = side

    def __call__(self, job: dict[str, Any]) -> dict[str, Any]:
        names, labels, files = (list(map(str, job[key])) for key in ("names", "labels", "files"))
        pool = Pool("the pool", names, labels, [locate(file) for file in files], pixel_ranges=self._pixel_ranges)
        done = process(pool, *self._models, self._side)
        buffer = io.BytesIO()
        skipped = np.array([(each.file, each.reason) for each in done.skipped], str)
        arrays: dict[str, Any] = done.arrays
        np.savez(buffer, rows=done.rows, skipped=skipped, **arrays)
        return {"start": job["start"], "shard": buffer.getvalue()}


def _address(source: Any) -> str:
    return str(source.absolute())


def _shard_path(part: Pool, identity: str) -> Path:
    def stamp(source: Any) -> tuple[str, float, float] | None:
        with suppress(OSError):
            return _address(source), (facts := source.stat()).st_size, facts.st_mtime
        return None

    stamps = [stamp(source) for source in part.sources or []]
    key = repr((__version__, _SHARD_FORMAT, identity, part.names, part.labels, stamps))
    return cache_folder() / "shards" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"


def _is_stored(path: Path) -> bool:
    """Whether a shard can be reused. One with skipped images cannot, as the network may have been to blame."""
    with suppress(Exception):  # missing or damaged
        return not _unpacked(path, 0).skipped
    return False


def _unpacked(path: Path, start: int) -> Processed:
    with np.load(path, allow_pickle=False) as stored:
        arrays = dict(stored)
    skipped = [Skipped(file=name, reason=reason) for name, reason in arrays.pop("skipped").tolist()]
    return Processed(arrays.pop("rows") + start, arrays, skipped)
