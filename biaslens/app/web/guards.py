"""Who may read and write. Writes are taken only from the page that the server gave out.

Other users of the machine can reach loopback too, so every path begins with a secret. A cookie would not do, as
browsers send it to every port of a host.
"""

import re
import secrets
from http import HTTPStatus

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from biaslens.app.web.responses import failure

MAX_BODY_BYTES = 16_384
TOKEN_HEADER = "X-Biaslens-Token"

_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
_HEADERS = {
    # The report is one file, so its styles and pictures are inline.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; "
        "img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guarded(app: ASGIApp, secret: str, token: str) -> ASGIApp:
    """The application behind all the checks, so that no route can lack one. Every answer gets the safety headers."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        refusal = _address_refusal(scope["path"], headers, secret)
        if not refusal and scope["method"] not in ("GET", "HEAD"):
            refusal = _write_refusal(headers, token)
        await (refusal or app)(scope, receive, send_with_headers)

    return guard


def _address_refusal(path: str, headers: Headers, secret: str) -> Response | None:
    """None if the request has the secret and our own host."""
    given, slash, _ = path[1:].partition("/")
    has_secret = slash and secrets.compare_digest(given.encode(), secret.encode())
    # Another site can point its own name at loopback. Its requests then carry that name.
    if has_secret and _OWN_HOST.fullmatch(headers.get("Host", "")):
        return None
    return failure(HTTPStatus.FORBIDDEN, "Open the whole address that biaslens serve printed. It is new at each start.")


def _write_refusal(headers: Headers, token: str) -> Response | None:
    """None if the request is short JSON from the server's own page."""
    if "Content-Length" not in headers or "Transfer-Encoding" in headers:
        return failure(HTTPStatus.LENGTH_REQUIRED, "A write needs a Content-Length.")
    if int(headers["Content-Length"]) > MAX_BODY_BYTES:
        return failure(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A write holds at most {MAX_BODY_BYTES:,} bytes.")
    has_token = secrets.compare_digest(headers.get(TOKEN_HEADER, "").encode(), token.encode())
    if not (has_token and headers.get("Origin") == f"http://{headers['Host']}"):
        return failure(HTTPStatus.FORBIDDEN, "Only this server's own page may change the run. Reload the page.")
    if headers.get("Content-Type", "").partition(";")[0].strip().lower() != "application/json":
        return failure(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "A write must be application/json.")
    return None
