"""Which model --judge means."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from biaslens.core.arguments import StrPath
from biaslens.core.devices import best_device, cpu_threads
from biaslens.core.errors import BiaslensError, explained
from biaslens.core.hub import cached_first, revision
from biaslens.models.endpoint import Endpoint
from biaslens.seeing.judges.compiled import RECIPE, CompiledModel, can_compile
from biaslens.seeing.judges.pretrained import PretrainedModel
from biaslens.seeing.judges.remote import RemoteModel

DEFAULT_JUDGE = "HuggingFaceTB/SmolVLM-500M-Instruct"
NONE = "none"
LLM = "llm"

_TOKENS = 2_000_000
_SECONDS = 120


class VisionLanguageModel(Protocol):
    def encode(self, image: Image.Image) -> Any:
        """What the other two methods take. If it is an array, with a row for each token, it is cached."""

    def answers(self, encoded: Any, questions: Sequence[str], /) -> np.ndarray:
        """The log odds of "yes", for each question."""

    def caption(self, encoded: Any, /) -> str: ...


@dataclass(frozen=True)
class Backend:
    fingerprint: str  # changes whenever the answers would
    load: Callable[[], VisionLanguageModel]
    threads: int = 1


@dataclass(frozen=True)
class JudgeChoice:
    """A judge that is not loaded yet."""

    name: str
    endpoint: Endpoint | None = None

    @cached_property
    def backend(self) -> Backend:
        if endpoint := self.endpoint:
            return Backend(f"{endpoint.url} {endpoint.model}", lambda: RemoteModel(endpoint))
        with self.failures():
            return local_backend(self.name)

    @property
    def title(self) -> str:
        """Its name for reports, which show no path."""
        name = self.endpoint.model if self.endpoint else self.name
        return Path(name).name if Path(name).is_absolute() or Path(name).is_dir() else name

    def failures(self) -> AbstractContextManager[None]:
        return explained(
            f'The judge "{self.name}" cannot be used',
            "Check the name and the network. --judge takes an image-text-to-text model for transformers (org/name or "
            'a folder), "llm" or "none".',
        )


def local_backend(name: str) -> Backend:
    identity = f"{name}@{cached_first(lambda: revision(name, 'config.json'))}"
    if best_device() == "cpu" and can_compile(name):
        identity += f"+int8.{RECIPE}"
        return Backend(identity, lambda: CompiledModel(name, identity), cpu_threads())
    return Backend(identity, lambda: PretrainedModel(name))


def default_name() -> str:
    return os.environ.get("BIASLENS_JUDGE") or DEFAULT_JUDGE


def choose_judge(given: StrPath | None, llm: str | None, llm_model: str | None, *, private: bool) -> JudgeChoice | None:
    """The judge that the options name, or None. Any but the default is looked up at once, so a typo fails early."""
    name = os.fspath(given or default_name())
    if name.casefold() == NONE:
        return None
    if name.casefold() == LLM:
        if llm is None:
            raise BiaslensError('The judge "llm" is the model behind --llm. Give its endpoint too.')
        return JudgeChoice(
            LLM, Endpoint(llm, llm_model, tokens=_TOKENS, timeout=_SECONDS, private=private, afterwards="")
        )
    choice = JudgeChoice(name)
    if name != DEFAULT_JUDGE:
        _ = choice.backend
    return choice
