"""Who may read and write. Writes are taken only from the page that the server gave out.

Other users of the machine can reach loopback too, so every path begins with a secret. A cookie would not do, as
browsers send it to every port of a host.
"""

import re
import secrets
from http import HTTPStatus

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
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


def guarded(app: ASGIApp, secret: str) -> ASGIApp:
    """The application, for requests with the secret and our own host. Every answer gets the protective headers."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        given, slash, _ = scope["path"][1:].partition("/")
        is_known = slash and secrets.compare_digest(given.encode(), secret.encode())
        # Another site can point its own name at loopback. Its requests then carry that name.
        is_allowed = is_known and _OWN_HOST.fullmatch(Headers(scope=scope).get("Host", ""))
        advice = "Open the whole address that biaslens serve printed. It is new at each start."
        await (app if is_allowed else failure(HTTPStatus.FORBIDDEN, advice))(scope, receive, send_with_headers)

    return guard


async def body_of_a_write(request: Request, token: str) -> bytes:
    """Raises HTTPException unless it is short JSON from the server's own page."""
    headers = request.headers
    if "Content-Length" not in headers or "Transfer-Encoding" in headers:
        raise HTTPException(HTTPStatus.LENGTH_REQUIRED, "A write needs a Content-Length.")
    if int(headers["Content-Length"]) > MAX_BODY_BYTES:
        raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A write holds at most {MAX_BODY_BYTES:,} bytes.")
    has_token = secrets.compare_digest(headers.get(TOKEN_HEADER, "").encode(), token.encode())
    if not (has_token and headers.get("Origin") == f"http://{headers['Host']}"):
        raise HTTPException(HTTPStatus.FORBIDDEN, "Only this server's own page may change the run. Reload the page.")
    if headers.get("Content-Type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "A write must be application/json.")
    return await request.body()
