"""Quantise a graph for this machine, keep it in the cache, and run it on ONNX Runtime."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from biaslens.core.console import log
from biaslens.core.devices import cpu_threads
from biaslens.core.errors import BiaslensError
from biaslens.core.files import cache_folder, cache_part, clear_leftovers, replacing
from biaslens.core.hub import model_file

if TYPE_CHECKING:
    from biaslens.embeddings.graph import Graph

SOURCE = "source"  # the input of a graph that has one

Feed = dict[str, np.ndarray]
Weights = Callable[[str], np.ndarray]
Write = Callable[["Graph"], list[str]]  # adds a model's nodes, and returns the names of its outputs


def compiled_session(
    fingerprint: str, part: str, write: Write, samples: Callable[[], list[Feed]], threads: int = 1
) -> Any:
    """A session for one `part` of a model, compiled unless the cache has it under the model's `fingerprint`."""
    path = cache_folder() / "compiled" / f"{hashlib.sha256(fingerprint.encode()).hexdigest()[:24]}-{part}.onnx"
    with suppress(Exception):  # missing or damaged
        return _session(os.fspath(path), threads)
    log.info("Compiling the %s model of %s for this machine, once.", part, fingerprint.partition("@")[0])
    model = _quantised(write, samples())
    with suppress(BiaslensError, OSError):  # a cache that cannot be used costs only time
        clear_leftovers(cache_part("compiled"))
        with replacing(path, private=True) as file:
            file.write(model)
    return _session(model, threads)


@contextmanager
def opened_weights(model: str) -> Iterator[Weights]:
    """The tensors of its model.safetensors by name, in float32."""
    import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
    from safetensors import safe_open

    with safe_open(model_file(model, "model.safetensors"), "numpy") as file:
        yield lambda name: file.get_tensor(name).astype(np.float32, copy=False)


def _quantised(write: Write, samples: list[Feed]) -> bytes:
    """Run the samples through the graph in float32, and quantise it for the ranges that they show."""
    from biaslens.embeddings.graph import Graph, Spread

    sources = {name: array.dtype for name, array in samples[0].items()}

    def plain() -> tuple[list[str], bytes]:
        graph = Graph(None)
        write(graph)
        return list(graph.watched), graph.serialised(sources, list(graph.watched.values()))

    def spreads() -> dict[str, Spread]:
        names, model = plain()
        session = _session(model, cpu_threads())
        seen = zip(*(session.run(None, sample) for sample in samples), strict=True)
        return {name: Spread.of(np.concatenate(inputs)) for name, inputs in zip(names, seen, strict=True)}

    graph = Graph(spreads())
    return graph.serialised(sources, write(graph))


def _session(model: str | bytes, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
