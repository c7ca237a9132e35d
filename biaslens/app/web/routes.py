"""Which address gives what. A GET never changes the run."""

import asyncio
import mimetypes
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles

from biaslens.app.web import marking, search_view, views
from biaslens.app.web.live_run import LiveRun
from biaslens.app.web.parameters import Parameters, one_of
from biaslens.app.web.pictures import SIDES
from biaslens.app.web.responses import Json, NotFound, as_json, failure
from biaslens.core.errors import BiaslensError, explained

_STATIC = Path(__file__).with_name("static")
_SECONDS_FOR_A_BODY = 30
_NO_SUCH_THING = "There is no such thing in this run."
_VIEWS = {
    "/api/run": views.overview,
    "/api/slices": views.slices,
    "/api/slice": views.one_slice,
    "/api/classes": views.classes,
    "/api/images": views.images,
    "/api/errors": views.errors,
    "/api/search": search_view.search,
    "/api/mark": marking.marking,
    "/api/image": views.one_image,
}

_Reason = Annotated[str, msgspec.Meta(max_length=2000)]
_Body = TypeVar("_Body")


class _Review(msgspec.Struct, forbid_unknown_fields=True):
    id: str
    reason: _Reason
    accept: bool = False
    rename: str | None = None
    dismiss: bool = False


class _Keep(msgspec.Struct, forbid_unknown_fields=True):
    query: Parameters  # those of /api/search
    reason: _Reason
    name: str | None = None


def application(run: LiveRun, secret: str, token: str) -> Starlette:
    """The routes, under the path `secret`. They check no request: `guards.guarded` does."""

    def page(_: Request) -> Response:
        return HTMLResponse(_STATIC.with_name("index.html").read_bytes().replace(b"{token}", token.encode()))

    def image(request: Request) -> Response:
        row = run.index.row(request.path_params["row"])
        side = SIDES[one_of(_parameters(request), "size", list(SIDES))]
        return Response(run.pictures.jpeg(row, side), media_type="image/jpeg")

    def stored(request: Request) -> Response:
        if picture := run.snapshot().contents.pictures.get(request.path_params["key"]):
            return Response(picture, media_type="image/jpeg")
        raise NotFound(_NO_SUCH_THING)

    def reading(path: str, view: Callable[[LiveRun, Parameters], Json]) -> Route:
        return Route(path, lambda request: as_json(view(run, _parameters(request))))

    def writing(path: str, write: Callable[[LiveRun, bytes], Json]) -> Route:
        async def answer(request: Request) -> Response:
            try:
                body = await asyncio.wait_for(request.body(), _SECONDS_FOR_A_BODY)
            except TimeoutError:
                return failure(HTTPStatus.REQUEST_TIMEOUT, "The request did not arrive whole. Nothing was changed.")
            return as_json(await run_in_threadpool(write, run, body))

        return Route(path, answer, methods=["POST"])

    mimetypes.add_type("text/javascript", ".js")  # Windows can have it as plain text, which browsers do not run
    routes = [
        Route("/", page),
        Route("/report", lambda _: HTMLResponse(run.snapshot().report)),
        Route("/image/{row}", image),
        Route("/stored/{key:path}", stored),
        Mount("/static", StaticFiles(directory=_STATIC, follow_symlink=True)),  # some installers link each file
        *(reading(path, view) for path, view in _VIEWS.items()),
        writing("/api/review", _review),
        writing("/api/keep", _keep),
    ]
    return Starlette(
        routes=[Mount(f"/{secret}", Router(routes, redirect_slashes=False))],
        exception_handlers=dict.fromkeys((HTTPException, BiaslensError, Exception), _refusal),
    )


def _parameters(request: Request) -> Parameters:
    return {name: value for name, value in request.query_params.items() if value}


def _refusal(request: Request, error: Exception) -> Response:
    match error:
        case NotFound():
            return failure(HTTPStatus.NOT_FOUND, error.as_written)
        case BiaslensError():
            return failure(HTTPStatus.BAD_REQUEST, error.as_written)
        case HTTPException() if request.method == "POST":
            return failure(HTTPStatus.NOT_FOUND, "Nothing can be written to this address.")
        case HTTPException(status_code=HTTPStatus.METHOD_NOT_ALLOWED) if request.method == "GET":
            return failure(error.status_code, "This address changes the run, so it takes only POST.")
        case HTTPException():
            return failure(error.status_code, _NO_SUCH_THING)
    return failure(HTTPStatus.INTERNAL_SERVER_ERROR, "biaslens failed. Its terminal shows why.")


def _review(run: LiveRun, body: bytes) -> Json:
    asked = _decoded(body, _Review)
    with run.writing() as backend:
        backend.review(asked.id, reason=asked.reason, accept=asked.accept, rename=asked.rename, dismiss=asked.dismiss)
    return {"id": asked.id}


def _keep(run: LiveRun, body: bytes) -> Json:
    asked = _decoded(body, _Keep)
    found = run.search(asked.query).slices
    if not found:
        raise BiaslensError("Nothing matches, so there is nothing to keep. Search for something else.")
    with run.writing() as backend:
        return {"id": backend.keep(found[0], reason=asked.reason, name=asked.name).id}


def _decoded(body: bytes, kind: type[_Body]) -> _Body:
    with explained("The request is not valid", "Nothing was changed."):
        return msgspec.json.decode(body, type=kind)
