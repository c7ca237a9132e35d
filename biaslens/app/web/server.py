"""The page's HTTP server. It listens on loopback only, and takes writes only from the page that it gave out.

Other users of the machine can reach loopback too, so every path begins with a secret. A cookie would not do, as
browsers send it to every port of a host.
"""

import re
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from biaslens.app.web.backend import Backend
from biaslens.app.web.live_run import LiveRun
from biaslens.app.web.responses import NotFound, Response, failure
from biaslens.app.web.routes import Routes
from biaslens.core.errors import BiaslensError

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


class PageServer(ThreadingHTTPServer):
    request_queue_size = 64  # a page of pictures is asked for at once

    def __init__(self, backend: Backend, port: int) -> None:
        self.run = LiveRun(backend)
        self.token = secrets.token_urlsafe()
        self.secret = secrets.token_urlsafe()
        self.routes = Routes(self.run, self.token)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise BiaslensError(
                f"Port {port} cannot be used: {error}. Choose another with --port, or 0 for any."
            ) from error

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/{self.secret}/"


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 30

    def do_GET(self) -> None:
        self._answer(lambda route: self.server.routes.get(route, dict(parse_qsl(urlsplit(self.path).query))))

    def do_POST(self) -> None:
        self._answer(self._write)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: they hold what the user searched for."""

    def _write(self, route: str) -> Response:
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch("[0-9]{1,18}", length):
            return failure(HTTPStatus.LENGTH_REQUIRED, "A write needs a Content-Length.")
        if int(length) > MAX_BODY_BYTES:
            return failure(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A write holds at most {MAX_BODY_BYTES:,} bytes.")
        # Read before any refusal: closing a connection with unread data can lose the answer.
        body = self.rfile.read(int(length))
        own_origin = self.headers.get("Origin") == f"http://{self.headers['Host']}"
        own_token = secrets.compare_digest(self.headers.get(TOKEN_HEADER, "").encode(), self.server.token.encode())
        if not (own_origin and own_token):
            return failure(HTTPStatus.FORBIDDEN, "Only this server's own page may change the run. Reload the page.")
        if self.headers.get_content_type() != "application/json":
            return failure(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "A write must be application/json.")
        return self.server.routes.post(route, body)

    def _answer(self, respond: Callable[[str], Response]) -> None:
        secret, slash, route = self.path.partition("?")[0][1:].partition("/")
        is_known = slash and secrets.compare_digest(secret.encode(), self.server.secret.encode())
        # Another site can point its own name at loopback. Its requests then carry that name.
        if not (is_known and _OWN_HOST.fullmatch(self.headers.get("Host", ""))):
            advice = "Open the whole address that biaslens serve printed. It is new at each start."
            return self._send(failure(HTTPStatus.FORBIDDEN, advice))
        try:
            response = respond(f"/{route}")
        except NotFound as error:
            response = failure(HTTPStatus.NOT_FOUND, str(error))
        except BiaslensError as error:
            response = failure(HTTPStatus.BAD_REQUEST, str(error))
        except Exception:
            self._send(failure(HTTPStatus.INTERNAL_SERVER_ERROR, "biaslens failed. Its terminal shows why."))
            raise
        self._send(response)

    def _send(self, response: Response) -> None:
        self.send_response(response.status)
        headers = {"Content-Type": response.content_type, "Content-Length": str(len(response.body)), **_HEADERS}
        for name, value in headers.items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # the browser drops a request when the user moves on
            self.end_headers()
            self.wfile.write(response.body)


def serve(backend: Backend, port: int) -> None:
    with PageServer(backend, port) as server, suppress(KeyboardInterrupt):
        threading.Thread(target=server.run.load_encoder, daemon=True).start()
        print(f"Serving {server.url} (Ctrl-C stops it)", flush=True)
        server.serve_forever()
