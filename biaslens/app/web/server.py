"""The page's HTTP server. It listens on loopback only."""

import asyncio
import secrets
import socket
import threading
import time
from contextlib import suppress
from typing import Self

import uvicorn

from biaslens.app.web.backend import Backend
from biaslens.app.web.guards import guarded
from biaslens.app.web.live_run import LiveRun
from biaslens.app.web.routes import application
from biaslens.core.errors import BiaslensError

_SECONDS_TO_STOP = 2  # a search that waits for the judge is then given up


class PageServer:
    """Serves inside a `with` block, on a thread of its own: in a notebook, the caller's already has an event loop."""

    def __init__(self, backend: Backend, port: int) -> None:
        self.run = LiveRun(backend)
        self.token = secrets.token_urlsafe()
        self.secret = secrets.token_urlsafe()
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise BiaslensError(
                f"Port {port} cannot be used: {error}. Choose another with --port, or 0 for any."
            ) from error
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each body waits for its header's ACK
        self.host, self.port = listener.getsockname()
        app = guarded(application(self.run, self.secret, self.token), self.secret, self.token)
        # Requests are not logged: they hold what the user searched for.
        config = uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", ws="none", proxy_headers=False)
        self._server = uvicorn.Server(config)
        # Not `Server.run`, which can change the whole process's kind of event loop.
        self.thread = threading.Thread(target=lambda: asyncio.run(self._server.serve([listener])), daemon=True)

    @property
    def url(self) -> str:
        return f"http://{self.host}:{self.port}/{self.secret}/"

    def __enter__(self) -> Self:
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self.thread.join(_SECONDS_TO_STOP)


def serve(backend: Backend, port: int) -> None:
    with suppress(KeyboardInterrupt), PageServer(backend, port) as server:
        threading.Thread(target=server.run.load_encoder, daemon=True).start()
        print(f"Serving {server.url} (Ctrl-C stops it)", flush=True)
        while server.thread.is_alive():
            time.sleep(0.5)  # on Windows, Ctrl-C does not interrupt a join
