"""The search page's server: the report, queries, and the pool's images by their row. Loopback only."""

import json
import re
import secrets
import threading
from contextlib import suppress
from functools import lru_cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from biaslens.app.web.backend import Backend
from biaslens.core.console import log, printable
from biaslens.core.errors import BiaslensError
from biaslens.core.results import Slice
from biaslens.core.store import Contents
from biaslens.inputs.pools.run_images import RunImages
from biaslens.pipeline.thumbnails import thumbnail
from biaslens.reports.html import render_html
from biaslens.reports.wording import Wording
from biaslens.search.queries import Queries

PAGE_SIZE = 24

_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)


class SearchServer(ThreadingHTTPServer):
    def __init__(self, contents: Contents, images: RunImages | None, queries: Queries | None, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise BiaslensError(
                f"Port {port} cannot be used: {error}. Choose another with --port, or 0 for any."
            ) from error
        self._contents = contents
        self._images = images
        self._queries = queries
        self._one_at_a_time = threading.Lock()
        self._query = lru_cache(16)(self._ask)
        self.nonce = secrets.token_urlsafe()
        self._page = render_html(contents, nonce=self.nonce).encode(errors="backslashreplace")

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"

    def answer(self, path: str, query: dict[str, str]) -> tuple[str, bytes] | None:
        """The content type and body for a path, or None if there is nothing there."""
        if path == "/":
            return "text/html; charset=utf-8", self._page
        if path.startswith("/image/"):
            row = self._row(path.removeprefix("/image/"))
            return None if row is None or self._images is None else ("image/jpeg", thumbnail(self._images[row]))
        if path == "/api/slice":
            found = next((each for each in self._contents.audit.slices if each.id == query.get("id")), None)
        elif path == "/api/search":
            found = self._query(query.get("text", ""), query.get("like"), query.get("label") or None)
        else:
            return None
        if found is None:
            return None
        return ("application/json", json.dumps(self._members(found, query.get("page", "0"))).encode())

    def _row(self, text: str) -> int | None:
        return int(text) if re.fullmatch("[0-9]{1,9}", text) and int(text) < len(self._contents.records) else None

    def _ask(self, text: str, like: str | None, label: str | None) -> Slice | None:
        records = self._contents.records
        row = self._row(like or "")
        if self._queries is None:
            raise BiaslensError(
                "This run does not know its encoder, so it cannot be searched. Scan again with --encoder."
            )
        if label not in (None, *records.class_labels) or (like is not None and row is None):
            return None
        with self._one_at_a_time:
            if row is None:
                return self._queries.by_text(text, label, apart=False)[0]
            return self._queries.by_example(row, records.names[row], label, apart=False)[0]

    def _members(self, found: Slice, page: str) -> dict[str, Any]:
        records = self._contents.records
        pages = -(-found.size // PAGE_SIZE)
        number = min(int(page), pages - 1) if re.fullmatch("[0-9]{1,9}", page) else 0
        names = found.members[number * PAGE_SIZE : (number + 1) * PAGE_SIZE]
        words = Wording(self._contents.audit)
        return {
            "summary": printable(words.answer(found) if found.source == "query" else words.finding(found)),
            "page": number,
            "pages": pages,
            "pictures": self._images is not None,
            "members": [
                {"id": int(row), "name": printable(name), "confidence": float(records.confidence[row])}
                for name, row in zip(names, records.rows(names, found.label), strict=True)
            ],
        }


class _Handler(BaseHTTPRequestHandler):
    server: SearchServer

    def do_GET(self) -> None:
        # Another site can point its own name at loopback. Its requests then carry that name.
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            return self._fail(HTTPStatus.FORBIDDEN, f"Open {self.server.url} instead.")
        address = urlsplit(self.path)
        try:
            answer = self.server.answer(address.path, dict(parse_qsl(address.query)))
        except BiaslensError as error:
            return self._fail(HTTPStatus.BAD_REQUEST, str(error))
        return (
            self._send(HTTPStatus.OK, *answer)
            if answer
            else self._fail(HTTPStatus.NOT_FOUND, "There is no such thing in this run.")
        )

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: they hold what the user searched for."""

    def _fail(self, status: HTTPStatus, message: str) -> None:
        self._send(status, "application/json", json.dumps({"error": message}).encode())

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        policy = (
            "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'; connect-src 'self'; "
            f"script-src 'nonce-{self.server.nonce}'; frame-ancestors 'none'"
        )
        self.send_response(status)
        for name, value in {
            "Content-Type": kind,
            "Content-Length": str(len(body)),
            "Content-Security-Policy": policy,
            "Cross-Origin-Resource-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }.items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # the browser drops a query when the next key is typed
            self.end_headers()
            self.wfile.write(body)


def serve(backend: Backend, port: int) -> None:
    contents = backend.contents()
    queries = backend.queries() if contents.audit.provenance.encoder else None
    with SearchServer(contents, backend.find_images(), queries, port) as server, suppress(KeyboardInterrupt):
        if queries:
            log.info("Loading the encoder.")
            with suppress(BiaslensError):  # the search box will say why
                queries.by_text("a photo", None, apart=False)
        print(f"Serving {server.url} (Ctrl-C stops it)", flush=True)
        server.serve_forever()
