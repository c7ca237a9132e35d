"""An OpenAI-compatible chat endpoint, through the official client, within a budget of tokens."""

import base64
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import msgspec

from biaslens.core.console import log
from biaslens.core.errors import BiaslensError, explained, first_line, listing, require

_KEY = "OPENAI_API_KEY"
_CHECK = f"Check --llm and {_KEY}."
_RETRIES = 3
_REPLY_TOKENS = 16_000  # a model's reasoning counts towards it
_UNREPORTED_TOKENS = 5000


@dataclass(frozen=True)
class Reply:
    text: str
    calls: list[tuple[str, str]]  # the name of each tool, and its arguments as JSON
    cut_short: bool


class Endpoint:
    """A chat endpoint. Its client waits and tries again after a rate limit, a time-out or a server error."""

    def __init__(
        self, url: str, model: str | None, *, tokens: int, timeout: float, private: bool, afterwards: str
    ) -> None:
        with explained("--llm is not a URL", "Give the endpoint's base, such as http://localhost:8000/v1."):
            address = urlsplit(url)
            if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
                raise ValueError("it lacks http:// or a host")
        self._afterwards = afterwards  # what a failure leaves
        self.url = url
        self._host = address.hostname
        self._model = model
        self._left = tokens
        self._announced = False
        self._takes_a_limit = True
        local = _is_local(address.hostname)
        if private and not local:
            raise BiaslensError(f"This run is private, and {self._host} is not this machine. Use a local --llm.")
        openai = require("openai", "llm")
        self._client = openai.OpenAI(
            base_url=url,
            api_key=os.environ.get(_KEY) or "none",
            timeout=timeout,
            max_retries=_RETRIES,
            # Neither a proxy nor a redirect may take pictures meant for this machine elsewhere.
            http_client=openai.DefaultHttpxClient(trust_env=not local, follow_redirects=False),
        )

    @cached_property
    def model(self) -> str:
        if self._model:
            return self._model
        with self._failing(f"Name the model with --llm-model. {_CHECK}"):
            names = [each.id for each in self._client.models.list()]
        if len(names) != 1:
            raise BiaslensError(f"{self._host} serves {listing(names) or 'no models'}. Pick one with --llm-model.")
        return names[0]

    def complete(self, messages: list[dict[str, Any]], tools: list[dict[str, Any]]) -> Reply | None:
        """The model's reply, or None once the budget is spent."""
        if self._left <= 0:
            return None
        if not self._announced:
            sent = "Pictures from the pool, with the class's name and perhaps their scores, will be sent to %s."
            log.warning(sent, self._host)
            self._announced = True
        with self._failing():
            answer = self._create(messages, tools)
            if not answer.choices:  # some gateways send their errors with the status 200
                raise ValueError(getattr(answer, "error", None) or "its reply is empty")
            self._left -= (answer.usage and answer.usage.total_tokens) or _UNREPORTED_TOKENS
            choice = answer.choices[0]
            calls = [
                (each.function.name, _as_json(each.function.arguments)) for each in choice.message.tool_calls or []
            ]
            content: Any = choice.message.content or ""
            if isinstance(content, list):  # some servers answer in parts
                content = "".join(part.get("text", "") for part in content if part.get("type") == "text")
            return Reply(str(content), calls, choice.finish_reason == "length")

    def _create(self, messages: list[dict[str, Any]], tools: list[dict[str, Any]]) -> Any:
        """A completion, without a limit if one is refused: Mistral lacks the name, and vLLM checks the context."""
        from openai import BadRequestError, UnprocessableEntityError

        create = partial(self._client.chat.completions.create, model=self.model, messages=messages, tools=tools)
        if self._takes_a_limit:
            with suppress(BadRequestError, UnprocessableEntityError):
                return create(max_completion_tokens=min(_REPLY_TOKENS, self._left))
            self._takes_a_limit = False
        return create()

    def scrubbed(self, text: str) -> str:
        """The text without the API key, which servers quote in their errors."""
        return text.replace(key, "[key]") if (key := os.environ.get(_KEY)) else text

    def failure(self, problem: str, remedy: str = _CHECK) -> BiaslensError:
        return BiaslensError(
            f"The language model at {self._host} failed: {self.scrubbed(problem)}. {remedy} {self._afterwards}".strip()
        )

    @contextmanager
    def _failing(self, remedy: str = _CHECK) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a server that strays from the protocol makes the client raise nearly anything
            raise self.failure(first_line(Exception(self.scrubbed(str(error)))), remedy) from None


def declared_tool(name: str, kind: type) -> dict[str, Any]:
    [schema] = msgspec.json.schema(kind)["$defs"].values()
    function = {"name": name, "description": schema.pop("description"), "parameters": schema}
    return {"type": "function", "function": function}


def text_part(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def picture_parts(caption: str, jpeg: bytes) -> list[dict[str, Any]]:
    address = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    return [text_part(caption), {"type": "image_url", "image_url": {"url": address, "detail": "low"}}]


def _as_json(arguments: Any) -> str:
    """The arguments as JSON text, as the protocol has them. Some servers send the object."""
    return arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()


def _is_local(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
