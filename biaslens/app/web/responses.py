"""What a route gives back."""

import json
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from biaslens.core.console import printable
from biaslens.core.errors import BiaslensError

Json = dict[str, Any]


class NotFound(BiaslensError):
    """The address names something that the run does not have."""


@dataclass(frozen=True)
class Response:
    content_type: str
    body: bytes
    status: HTTPStatus = HTTPStatus.OK


def as_json(content: Json, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response("application/json", json.dumps(_printable(content)).encode(), status)


def failure(status: HTTPStatus, message: str) -> Response:
    return as_json({"error": message}, status)


def _printable(content: Any) -> Any:
    """With control characters spelt out, except under "value": the page sends that back, and never shows it."""
    if isinstance(content, dict):
        return {key: each if key == "value" else _printable(each) for key, each in content.items()}
    if isinstance(content, list | tuple):
        return list(map(_printable, content))
    return printable(content) if isinstance(content, str) else content
