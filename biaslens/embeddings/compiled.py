"""SigLIP in 8-bit integers on ONNX Runtime. Each tower is built once, and kept in the cache."""

import hashlib
import json
import os
import string
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.console import log
from biaslens.core.devices import cpu_threads
from biaslens.core.errors import BiaslensError
from biaslens.core.files import cache_folder, replacing
from biaslens.core.hub import model_file

# Raise this when the graphs or their calibration change: it keys the compiled towers and their embeddings.
RECIPE = 1

_SIGLIP_2_VOCABULARY = 256_000
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_CALIBRATION = Path(__file__).parent / "data" / "calibration"
_PHOTOS = ("astronaut", "coffee", "chelsea", "rocket", "camera", "page", "hubble_deep_field", "grass")


def compiles(name: str) -> bool:
    """Whether this is a fixed-size SigLIP in one safetensors file, which is what the graphs describe."""
    config = json.loads(model_file(name, "config.json").read_bytes())
    # SigLIP 2 has no spiece.model, and without a network the hub takes long to give up on one.
    if config.get("text_config", {}).get("vocab_size") == _SIGLIP_2_VOCABULARY:
        return False
    activations = {
        config.get(f"{side}_config", {}).get("hidden_act", "gelu_pytorch_tanh") for side in ("vision", "text")
    }
    if config.get("model_type") == "siglip" and activations == {"gelu_pytorch_tanh"}:
        with suppress(Exception):  # the hub has many ways of saying that a file is missing
            return all(model_file(name, file).is_file() for file in ("spiece.model", "model.safetensors"))
    return False


class CompiledSiglip:
    """Each thread runs whole images, one at a time, so a vector never depends on the rest of its batch."""

    def __init__(self, name: str, fingerprint: str) -> None:
        self._name = name
        self._fingerprint = fingerprint
        self._config = json.loads(model_file(name, "config.json").read_bytes())
        self._pixels = _image_settings(name)

    def images(self, images: Sequence[Image.Image]) -> np.ndarray:
        return _run(self._image_tower, self._patches, images)

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        return _run(self._text_tower, np.asarray, self._tokens(texts))

    def _patches(self, image: Image.Image) -> np.ndarray:
        size = self._pixels["size"]
        patch = self._config["vision_config"].get("patch_size", 16)
        rows = size["height"] // patch
        columns = size["width"] // patch
        pixels = np.asarray(image.resize((size["width"], size["height"]), self._pixels["resample"]), np.float32) / 255
        pixels = (pixels - np.float32(self._pixels["image_mean"])) / np.float32(self._pixels["image_std"])
        tiles = pixels[: rows * patch, : columns * patch].reshape(rows, patch, columns, patch, 3)
        return tiles.transpose(0, 2, 4, 1, 3).reshape(rows * columns, -1)

    def _tokens(self, texts: Sequence[str]) -> list[np.ndarray]:
        """As SigLIP's tokenizer: lower case, no punctuation, and the end token as padding."""
        length = self._config["text_config"].get("max_position_embeddings", 64)
        end = self._tokenizer.eos_id()
        plain = [" ".join(text.lower().translate(_NO_PUNCTUATION).split()) for text in texts]
        return [np.array((ids[: length - 1] + [end] * length)[:length]) for ids in self._tokenizer.encode(plain)]

    @cached_property
    def _tokenizer(self) -> Any:
        from sentencepiece import SentencePieceProcessor

        return SentencePieceProcessor(model_proto=model_file(self._name, "spiece.model").read_bytes())

    @cached_property
    def _image_tower(self) -> Any:
        def samples() -> list[np.ndarray]:
            return [self._patches(Image.open(_CALIBRATION / f"{name}.webp").convert("RGB")) for name in _PHOTOS]

        return self._tower("vision", samples, threads=1)

    @cached_property
    def _text_tower(self) -> Any:
        texts = ["a photo on a beach", "a blurry photo", "two people with a dog in the snow at night", "x ray", "red"]
        return self._tower("text", lambda: self._tokens(texts), threads=cpu_threads())

    def _tower(self, side: str, samples: Callable[[], list[np.ndarray]], threads: int) -> Any:
        path = (
            cache_folder() / "compiled" / f"{hashlib.sha256(self._fingerprint.encode()).hexdigest()[:24]}-{side}.onnx"
        )
        with suppress(Exception):  # missing or damaged
            return _session(os.fspath(path), threads)
        log.info("Compiling the encoder's %s tower for this machine, once.", side)
        model = self._compiled(side, samples())
        with suppress(BiaslensError), replacing(path) as file:  # a cache that cannot be used costs only time
            file.write(model)
        return _session(model, threads)

    def _compiled(self, side: str, samples: list[np.ndarray]) -> bytes:
        """Run the samples through the tower in float32, and quantise it for the ranges that they show."""
        from safetensors import safe_open

        from biaslens.embeddings.graph import Graph, Spread
        from biaslens.embeddings.towers import SOURCE, Tower

        def written(graph: Graph) -> bytes:
            with safe_open(model_file(self._name, "model.safetensors"), "numpy") as file:
                tower = Tower(
                    graph,
                    lambda name: file.get_tensor(f"{side}_model.{name}").astype(np.float32, copy=False),
                    self._config[f"{side}_config"],
                )
                output = tower.image() if side == "vision" else tower.text()
            return graph.serialised(SOURCE, samples[0].dtype.type, list(graph.watched.values()) or [output])

        plain = Graph(None)
        session = _session(written(plain), cpu_threads())
        seen = zip(*(session.run(None, {SOURCE: sample}) for sample in samples), strict=True)
        spreads = {name: Spread.of(np.concatenate(inputs)) for name, inputs in zip(plain.watched, seen, strict=True)}
        return written(Graph(spreads))


def _image_settings(name: str) -> dict[str, Any]:
    """transformers 5 saves them inside processor_config.json, and earlier versions in a file of their own."""
    try:
        return dict(json.loads(model_file(name, "preprocessor_config.json").read_bytes()))
    except Exception:  # the hub has many ways of saying that a file is missing
        return dict(json.loads(model_file(name, "processor_config.json").read_bytes())["image_processor"])


def _session(model: str | bytes, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _run(session: Any, prepare: Callable[[Any], np.ndarray], items: Sequence[Any]) -> np.ndarray:
    source = session.get_inputs()[0].name
    with ThreadPoolExecutor(cpu_threads()) as threads:
        return np.concatenate(list(threads.map(lambda item: session.run(None, {source: prepare(item)})[0], items)))
