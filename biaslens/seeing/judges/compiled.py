"""SmolVLM in 8-bit integers on ONNX Runtime, for CPUs. All questions about an image share one forward pass."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.hub import model_file
from biaslens.embeddings.compiled import calibration_photos, image_settings, patch_rows
from biaslens.embeddings.sessions import SOURCE, Feed, compiled_session, opened_weights

# Raise this when the graphs, their calibration or the prompts change: it keys the compiled model and its answers.
RECIPE = 1
# The share of an image's 1,024 tokens that is merged away in each layer of twelve.
_MERGES = (0, 0, 0.15, 0.2, 0.2, 0.2, 0.1, 0, 0, 0, 0, 0)
DESCRIBE = "Describe this image in one sentence."
CAPTION_TOKENS = 24

_LARGEST = 1.1e9  # bytes. Calibration holds the model in float32, and an ONNX graph cannot pass 2 GB
_BEFORE = "<|im_start|>User:<fake_token_around_image><global-img>"
_AFTER = "<fake_token_around_image>{}<end_of_utterance>\nAssistant:"
_SAMPLES = "Is there a cup?", "Is this photo taken at night?", DESCRIBE


def can_compile(name: str) -> bool:
    with suppress(Exception):  # the hub has many ways of saying that a file is missing
        config = json.loads(model_file(name, "config.json").read_bytes())
        return config["model_type"] == "idefics3" and model_file(name, "model.safetensors").stat().st_size < _LARGEST
    return False


class CompiledModel:
    """A `VisionLanguageModel` that is safe to call from several threads once it has been loaded."""

    def __init__(self, name: str, fingerprint: str) -> None:
        from tokenizers import Tokenizer

        self._name = name
        self._config = json.loads(model_file(name, "config.json").read_bytes())
        self._pixels = image_settings(name)
        self._tokenizer = Tokenizer.from_file(str(model_file(name, "tokenizer.json")))
        with opened_weights(name) as weights:
            self._table = weights("model.text_model.embed_tokens.weight").astype(np.float16)
        self._vision = compiled_session(fingerprint, "vision", self._write_vision, self._vision_samples)
        self._language = compiled_session(fingerprint, "language", self._write_language, self._language_samples)

    def encode(self, image: Image.Image) -> np.ndarray:
        return self._vision.run(None, {SOURCE: self._patches(image)})[0]

    def answers(self, features: np.ndarray, questions: Sequence[str]) -> np.ndarray:
        logits = self._language.run(None, self._asking(features, questions))[0]
        return logits[:, self._ids(" Yes")[0]] - logits[:, self._ids(" No")[0]]

    def caption(self, features: np.ndarray) -> str:
        logits, past = self._language.run(None, self._asking(features, [DESCRIBE]))
        ends = self._ids("<end_of_utterance>") + self._ids(".")
        said: list[int] = []
        while (token := int(logits.argmax())) not in ends and len(said) < CAPTION_TOKENS:
            said.append(token)
            sees = np.ones((1, past.shape[2] + 1), bool)
            logits, new = self._language.run(None, self._feed(self._table[[token]], sees, [0]) | {"past": past})
            past = np.concatenate([past, new], axis=2)
        return str(self._tokenizer.decode(said))

    def _ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def _asking(self, features: np.ndarray, questions: Sequence[str]) -> Feed:
        """The decoder's inputs: the image, then the questions as a tree in which each token sees its own beginning."""
        start = np.r_[self._table[self._ids(_BEFORE)], features]
        places: dict[tuple[int, int], int] = {}  # by the place of the token before, and the token
        ends = []
        for question in questions:
            place = len(start) - 1
            for token in self._ids(_AFTER.format(question)):
                place = places.setdefault((place, token), len(start) + len(places))
            ends.append(place)
        sees = np.tri(len(start) + len(places), dtype=bool)
        for (before, _), place in places.items():
            sees[place, :place] = sees[before, :place]
        return self._feed(np.r_[start, self._table[[token for _, token in places]]], sees, ends)

    def _feed(self, embeddings: np.ndarray, sees: np.ndarray, wanted: list[int]) -> Feed:
        text = self._config["text_config"]
        angles = np.outer(sees.sum(axis=1) - 1, self._frequencies).astype(np.float32)
        shape = 2 * text["num_hidden_layers"], text["num_key_value_heads"], 0, text["head_dim"]
        return {
            "embeddings": embeddings.astype(np.float32),
            "cosines": np.cos(angles),
            "sines": np.sin(angles),
            "mask": np.where(sees, 0, -np.inf).astype(np.float32),
            "past": np.zeros(shape, np.float32),
            "wanted": np.array(wanted),
        }

    @cached_property
    def _frequencies(self) -> np.ndarray:
        text = self._config["text_config"]
        base = text.get("rope_parameters", text)["rope_theta"]  # transformers 5 saves it there
        return np.tile(base ** -(np.arange(0, text["head_dim"], 2) / text["head_dim"]), 2)

    def _patches(self, image: Image.Image) -> np.ndarray:
        vision = self._config["vision_config"]
        sized = image.resize((vision["image_size"],) * 2, self._pixels["resample"])
        return patch_rows(sized, vision["patch_size"], self._pixels)

    def _write_vision(self, graph: Any) -> list[str]:
        """The image tower; then each square of neighbouring patches becomes one token of the language model."""
        from biaslens.embeddings.towers import Tower

        vision, scale = self._config["vision_config"], self._config["scale_factor"]
        with opened_weights(self._name) as weights:
            tokens = Tower(graph, lambda name: weights(f"model.vision_model.{name}"), vision).patches(_MERGES)
            projection = weights("model.connector.modality_projection.proj.weight")
        across = vision["image_size"] // vision["patch_size"] // scale
        squares = graph.op("Transpose", graph.op("Reshape", tokens, [across, scale, across, -1]), perm=[0, 2, 1, 3])
        return [graph.op("Gemm", graph.op("Reshape", squares, [across**2, -1]), projection, transB=1)]

    def _write_language(self, graph: Any) -> list[str]:
        from biaslens.seeing.judges.decoder import Decoder

        with opened_weights(self._name) as weights:
            return Decoder(graph, weights, self._config["text_config"]).outputs()

    def _vision_samples(self) -> list[Feed]:
        return [{SOURCE: self._patches(photo)} for photo in calibration_photos()]

    def _language_samples(self) -> list[Feed]:
        feeds = [self._asking(self.encode(photo), _SAMPLES) for photo in calibration_photos()]
        return [feed | {"wanted": np.arange(len(feed["mask"]))} for feed in feeds]
