"""The judge: a vision-language model that looks at a run's pictures. It never sees a score or a label."""

import io
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.blobs import Blobs
from biaslens.core.console import log
from biaslens.core.errors import BiaslensError
from biaslens.inputs.captions import is_place
from biaslens.inputs.images.decoding import pixel_digest
from biaslens.inputs.pools.run_images import RunImages
from biaslens.seeing.judges.choice import JudgeChoice, VisionLanguageModel

Keyed = tuple[Image.Image, str]  # with the key of its content

_SIDE = 512
_OF_THE_IMAGE = re.compile(r"\b(photo|picture|image)$")


def question(phrase: str) -> str:
    if phrase.startswith("with ") or not (is_place(phrase) or _OF_THE_IMAGE.search(phrase)):
        return f"Is there {phrase.removeprefix('with ')} in this image?"
    return f"Is this {'photo taken ' * is_place(phrase)}{phrase}?"


class Judge:
    """Asks a model about pictures. Its answers, captions and features are cached by each picture's content."""

    def __init__(self, choice: JudgeChoice, pictures: RunImages) -> None:
        self.name = choice.name
        self.pictures = pictures
        self._choice = choice
        self._failure: BiaslensError | None = None

    def answers(self, rows: np.ndarray, phrases: Sequence[str]) -> np.ndarray:
        """The log odds that the picture of each row shows each phrase, as (rows, phrases)."""
        return self._answers(self._keyed(rows), phrases)

    def answers_about(self, images: Sequence[Image.Image], phrases: Sequence[str]) -> np.ndarray:
        """The same, of pictures that are not the run's."""
        return self._answers([(image, pixel_digest(image)) for image in images], phrases)

    def _keyed(self, rows: np.ndarray) -> list[Keyed]:
        return [self.pictures.keyed(row, _SIDE) for row in rows]

    def _answers(self, pictures: list[Keyed], phrases: Sequence[str]) -> np.ndarray:
        def ask(encoded: Any, questions: list[str]) -> list[str]:
            return [f"{value:.2f}" for value in self._model.answers(encoded, questions)]

        return np.array(self._said(pictures, list(map(question, phrases)), ask), np.float32)

    def captions(self, rows: np.ndarray) -> list[str]:
        said = self._said(self._keyed(rows), ["caption"], lambda encoded, _: [self._model.caption(encoded)])
        return [" ".join(caption.split()) for [caption] in said]

    def _said(
        self, pictures: list[Keyed], prompts: list[str], say: Callable[[Any, list[str]], list[str]]
    ) -> list[list[str]]:
        """For each picture, the reply to each prompt. `say` gets an encoded picture and what the cache lacks."""
        keys = [key for _, key in pictures]
        known: dict[str, bytes] = {}
        for key in keys:
            known |= self._blobs.get([f"{key} {prompt}" for prompt in prompts])
        unasked = {
            key: (image, missing)
            for image, key in pictures
            if (missing := [prompt for prompt in prompts if f"{key} {prompt}" not in known])
        }

        def look(key: str) -> dict[str, bytes]:
            image, missing = unasked[key]
            replies = say(self._encoded(key, image), missing)
            fresh = {f"{key} {prompt}": reply.encode() for prompt, reply in zip(missing, replies, strict=True)}
            self._blobs.put(fresh)
            return fresh

        if unasked:
            with self._choice.failures(), ThreadPoolExecutor(self._choice.backend.threads) as threads:
                _ = self._model  # before the threads share it
                for fresh in threads.map(look, unasked):
                    known |= fresh
        return [[known[f"{key} {prompt}"].decode() for prompt in prompts] for key in keys]

    def _encoded(self, key: str, image: Image.Image) -> Any:
        if stored := self._blobs.get([key]):
            return np.load(io.BytesIO(stored[key]))
        encoded = self._model.encode(image)
        if isinstance(encoded, np.ndarray):
            encoded = encoded.astype(np.float16)  # at once, so that a cached look gives the same answers as the first
            np.save(buffer := io.BytesIO(), encoded)
            self._blobs.put({key: buffer.getvalue()})
        return encoded

    @cached_property
    def _blobs(self) -> Blobs:
        """The model's cache. Without a network, looking for the model takes minutes, so it is not tried twice."""
        if self._failure is None:
            try:
                return Blobs("judge", self._choice.backend.fingerprint)
            except BiaslensError as error:
                self._failure = error
        raise self._failure

    @cached_property
    def _model(self) -> VisionLanguageModel:
        log.info("Loading the judge, %s.", self._choice.name)
        return self._choice.backend.load()
