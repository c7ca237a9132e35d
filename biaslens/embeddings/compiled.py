"""SigLIP and CLIP in 8-bit integers on ONNX Runtime. Each tower is built once, and kept in the cache."""

import json
import string
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.devices import cpu_threads, on_threads
from biaslens.core.hub import model_file
from biaslens.embeddings.sessions import SOURCE, compiled_session, opened_weights

# Raise this when the graphs or their calibration change: it keys the compiled towers and their embeddings.
RECIPE = 1

_ACTIVATIONS = {"siglip": {"gelu_pytorch_tanh"}, "clip": {"quick_gelu", "gelu"}}
_SIGLIP_2_VOCABULARY = 256_000
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_CALIBRATION = Path(__file__).parent / "data" / "calibration"
_PHOTOS = ("astronaut", "coffee", "chelsea", "rocket", "camera", "page", "hubble_deep_field", "grass")


def compiled_family(name: str) -> str | None:
    """Its model type, if it is a SigLIP or CLIP of a fixed size in one safetensors file, as the graphs describe."""
    config = json.loads(model_file(name, "config.json").read_bytes())
    family = config.get("model_type")
    activations = {config.get(f"{side}_config", {}).get("hidden_act") for side in ("vision", "text")} - {None}
    if activations <= _ACTIVATIONS.get(family, set()) and family in _ACTIVATIONS:
        with suppress(Exception):  # the hub has many ways of saying that a file is missing
            return family if model_file(name, "model.safetensors").is_file() else None
    return None


class CompiledEncoder:
    """Runs the compiled towers. A thread takes one image at a time, so a vector never depends on its batch."""

    def __init__(self, name: str, fingerprint: str, merges: Sequence[float] | None = None) -> None:
        self._name = name
        self._fingerprint = fingerprint
        self._merges = merges
        self._config = json.loads(model_file(name, "config.json").read_bytes())
        self._is_clip = self._config.get("model_type") == "clip"
        self.pixels = image_settings(name)

    @cached_property
    def has_texts(self) -> bool:
        """Whether it is the first SigLIP, the only one whose text tower is compiled."""
        # The configuration is asked first: without a network, the hub is slow to say that a file is missing.
        if not self._is_clip and self._config.get("text_config", {}).get("vocab_size") != _SIGLIP_2_VOCABULARY:
            with suppress(Exception):
                return model_file(self._name, "spiece.model").is_file()
        return False

    def images(self, images: Sequence[Image.Image]) -> np.ndarray:
        """For each image its own vector, and then, of SigLIP, those of its windows."""
        return _run(self._image_tower, self._patches, images)

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        return _run(self._text_tower, np.asarray, self._tokens(texts))[:, 0]

    def _patches(self, image: Image.Image) -> np.ndarray:
        patch = self._config["vision_config"].get("patch_size", 32 if self._is_clip else 16)
        return patch_rows(self.sized(image), patch, self.pixels)

    def sized(self, image: Image.Image) -> Image.Image:
        """The image at the model's size. SigLIP squashes all of it, and CLIP keeps its middle."""
        size = self.pixels["size"]
        if not self._is_clip:
            return image.resize((size["width"], size["height"]), self.pixels["resample"])
        shorter = size if isinstance(size, int) else size["shortest_edge"]
        width, height = (shorter * side // min(image.size) for side in image.size)
        kept = self._config["vision_config"].get("image_size", 224)
        left, top = (width - kept) // 2, (height - kept) // 2
        return image.resize((width, height), self.pixels["resample"]).crop((left, top, left + kept, top + kept))

    def _tokens(self, texts: Sequence[str]) -> list[np.ndarray]:
        """The ids that SigLIP's tokenizer gives: lower case, no punctuation, and the end token as padding."""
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
        return self._tower("vision", lambda: list(map(self._patches, calibration_photos())), threads=1)

    @cached_property
    def _text_tower(self) -> Any:
        texts = ["a photo on a beach", "a blurry photo", "two people with a dog in the snow at night", "x ray", "red"]
        return self._tower("text", lambda: self._tokens(texts), threads=cpu_threads())

    def _tower(self, side: str, samples: Callable[[], list[np.ndarray]], threads: int) -> Any:
        def write(graph: Any) -> list[str]:
            from biaslens.embeddings.towers import MERGES, ClipTower, Tower

            with opened_weights(self._name) as stored:

                def weights(name: str) -> np.ndarray:
                    return stored(name if name.startswith("visual_projection") else f"{side}_model.{name}")

                tower = (ClipTower if self._is_clip else Tower)(graph, weights, self._config[f"{side}_config"])
                return [tower.image(self._merges or MERGES) if side == "vision" else tower.text()]

        part = "window-vision" if side == "vision" and not self._is_clip else side
        return compiled_session(self._fingerprint, part, write, lambda: [{SOURCE: x} for x in samples()], threads)


def calibration_photos() -> list[Image.Image]:
    return [Image.open(_CALIBRATION / f"{name}.webp").convert("RGB") for name in _PHOTOS]


def patch_rows(image: Image.Image, patch: int, settings: dict[str, Any]) -> np.ndarray:
    """A row of normalised pixels for each patch, channels first."""
    pixels = np.asarray(image, np.float32) / 255
    rows, columns = (side // patch for side in pixels.shape[:2])
    pixels = (pixels - np.float32(settings["image_mean"])) / np.float32(settings["image_std"])
    tiles = pixels[: rows * patch, : columns * patch].reshape(rows, patch, columns, patch, 3)
    return tiles.transpose(0, 2, 4, 1, 3).reshape(rows * columns, -1)


def image_settings(name: str) -> dict[str, Any]:
    """A model's preprocessing, from its own file, or from processor_config.json where transformers 5 saves it."""
    try:
        return dict(json.loads(model_file(name, "preprocessor_config.json").read_bytes()))
    except Exception:  # the hub has many ways of saying that a file is missing
        return dict(json.loads(model_file(name, "processor_config.json").read_bytes())["image_processor"])


def _run(session: Any, prepare: Callable[[Any], np.ndarray], items: Sequence[Any]) -> np.ndarray:
    return np.array(on_threads(lambda item: session.run(None, {SOURCE: prepare(item)})[0], items))
