"""What a route gives back."""

import json
from http import HTTPStatus
from typing import Any

from starlette.responses import Response

from biaslens.core.console import printable
from biaslens.core.errors import BiaslensError

Json = dict[str, Any]


class NotFound(BiaslensError):
    """The address names something that the run does not have."""


def as_json(content: Json, status: int = HTTPStatus.OK) -> Response:
    return Response(json.dumps(_printable(content)), status, media_type="application/json")


def failure(status: int, message: str) -> Response:
    return as_json({"error": message}, status)


def _printable(content: Any) -> Any:
    """The content with control characters spelt out, except under "value", which the page sends back unshown."""
    if isinstance(content, dict):
        return {key: each if key == "value" else _printable(each) for key, each in content.items()}
    if isinstance(content, list | tuple):
        return list(map(_printable, content))
    return printable(content) if isinstance(content, str) else content
