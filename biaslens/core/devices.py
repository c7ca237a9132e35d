"""Where models run, and how they are fed."""

import os
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np

from biaslens.core.console import log
from biaslens.core.errors import BiaslensError

T = TypeVar("T")
R = TypeVar("R")


def best_device() -> str:
    """The device named by BIASLENS_DEVICE, else CUDA or MPS when present, else the CPU."""
    import torch

    if chosen := os.environ.get("BIASLENS_DEVICE"):
        return chosen
    if torch.cuda.is_available() and _has_kernels():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


@cache
def _has_kernels() -> bool:
    """Whether this build of torch was compiled for so old a card. CUDA counts as available even if it was not."""
    import torch

    built = [int(number) for number in re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    major, minor = torch.cuda.get_device_capability()
    if 10 * major + minor >= min(built, default=0):
        return True
    log.warning(
        "This build of torch cannot use so old a GPU, so the CPU is used. Install a build for sm_%d%d.", major, minor
    )
    return False


def cpu_threads() -> int:
    """OMP_NUM_THREADS, else the cores that this process may use."""
    from joblib import cpu_count

    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(limit), 1) if limit.isdigit() else cpu_count()


def on_threads(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(cpu_threads()) as threads:
        return list(threads.map(work, items))


def has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 itself. Emulated, it is slower than float32."""
    import torch

    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


def on_device(array: Any) -> Any:
    """A tensor, or a NumPy array, as a tensor on the best device."""
    import torch

    tensor, device = torch.as_tensor(array), best_device()
    return tensor.pin_memory().to(device, non_blocking=True) if device.startswith("cuda") else tensor.to(device)


class BackOff:
    """Runs a model in batches, which halve whenever the accelerator runs out of memory, and stay so."""

    def __init__(self, size: int = 256) -> None:
        self._size = size

    def run(self, model: Callable[[list[Any]], np.ndarray], items: list[Any]) -> np.ndarray:
        return np.concatenate(self.by_batch(model, items))

    def by_batch(self, model: Callable[[list[T]], R], items: list[T]) -> list[R]:
        import torch

        results = []
        done = 0
        while batch := items[done : done + self._size]:
            try:
                results.append(model(batch))
                done += len(batch)
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    raise BiaslensError(
                        "The GPU has no room for one image. Free its memory, or set BIASLENS_DEVICE=cpu."
                    ) from error
                self._size = len(batch) // 2
        return results
