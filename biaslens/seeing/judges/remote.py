"""The model behind --llm, as a judge."""

from collections.abc import Sequence
from typing import TypeVar

import msgspec
import numpy as np
from PIL import Image

from biaslens.models.endpoint import Endpoint, declared_tool, picture_parts, text_part
from biaslens.pipeline.thumbnails import thumbnail
from biaslens.seeing.judges.compiled import DESCRIBE

T = TypeVar("T")

_SIDE = 512
_SURE = 4.0  # the log odds that a plain yes counts as


class _Answers(msgspec.Struct):
    """True for yes and false for no, for each question in order."""

    answers: list[bool]


class _Caption(msgspec.Struct):
    """A short, literal description of the image."""

    caption: str


class RemoteModel:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    def encode(self, image: Image.Image) -> bytes:
        return thumbnail(image, _SIDE)

    def answers(self, jpeg: bytes, questions: Sequence[str]) -> np.ndarray:
        brief = f"Call answer with your answers to these questions: {msgspec.json.encode(questions).decode()}"
        answers = self._called("answer", _Answers, brief, jpeg).answers
        if len(answers) != len(questions):
            raise self._endpoint.failure(f"it gave {len(answers)} answers to {len(questions)} questions")
        return np.where(answers, _SURE, -_SURE)

    def caption(self, jpeg: bytes) -> str:
        return self._endpoint.scrubbed(self._called("describe", _Caption, f"{DESCRIBE} Call describe.", jpeg).caption)

    def _called(self, tool: str, kind: type[T], brief: str, jpeg: bytes) -> T:
        parts = [text_part(brief), *picture_parts("The image:", jpeg)]
        reply = self._endpoint.complete([{"role": "user", "content": parts}], [declared_tool(tool, kind)])
        if reply is None:
            raise self._endpoint.failure("its budget of tokens is spent", "Its answers so far are in the cache.")
        try:
            return msgspec.json.decode(reply.calls[0][1], type=kind)
        except (IndexError, msgspec.DecodeError):
            raise self._endpoint.failure(f"it did not call {tool}", "Use a model with vision and tools.") from None
