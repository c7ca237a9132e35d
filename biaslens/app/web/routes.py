"""Which address gives what. A GET never changes the run."""

from http import HTTPStatus
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from biaslens.app.web import marking, search_view, views
from biaslens.app.web.live_run import LiveRun
from biaslens.app.web.parameters import Parameters, one_of
from biaslens.app.web.pictures import SIDES
from biaslens.app.web.responses import Json, NotFound, Response, as_json, failure
from biaslens.core.errors import BiaslensError, explained

_STATIC = Path(__file__).with_name("static")
_HTML = "text/html; charset=utf-8"
_JPEG = "image/jpeg"
_STATIC_TYPES = {".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8"}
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


class Routes:
    def __init__(self, run: LiveRun, token: str) -> None:
        self._run = run
        self._writes = {"/api/review": self._review, "/api/keep": self._keep}
        self._files = {
            f"/static/{file.relative_to(_STATIC).as_posix()}": Response(content_type, file.read_bytes())
            for suffix, content_type in _STATIC_TYPES.items()
            for file in _STATIC.rglob(f"*{suffix}")
        }
        self._files["/"] = Response(_HTML, (_STATIC / "index.html").read_bytes().replace(b"{token}", token.encode()))

    def get(self, path: str, parameters: Parameters) -> Response:
        if path in self._files:
            return self._files[path]
        if path in _VIEWS:
            return as_json(_VIEWS[path](self._run, parameters))
        if path in self._writes:
            return failure(HTTPStatus.METHOD_NOT_ALLOWED, f"{path} changes the run, so it takes only POST.")
        if path == "/report":
            return Response(_HTML, self._run.snapshot().report)
        if path.startswith("/image/"):
            row = self._run.index.row(path.removeprefix("/image/"))
            return Response(_JPEG, self._run.pictures.jpeg(row, SIDES[one_of(parameters, "size", list(SIDES))]))
        if path.startswith("/stored/") and (
            picture := self._run.snapshot().contents.pictures.get(path.removeprefix("/stored/"))
        ):
            return Response(_JPEG, picture)
        raise NotFound("There is no such thing in this run.")

    def post(self, path: str, body: bytes) -> Response:
        if path not in self._writes:
            raise NotFound("Nothing can be written to this address.")
        return as_json(self._writes[path](body))

    def _review(self, body: bytes) -> Json:
        asked = _decoded(body, _Review)
        with self._run.writing() as backend:
            backend.review(
                asked.id, reason=asked.reason, accept=asked.accept, rename=asked.rename, dismiss=asked.dismiss
            )
        return {"id": asked.id}

    def _keep(self, body: bytes) -> Json:
        asked = _decoded(body, _Keep)
        found = self._run.search(asked.query).slices
        if not found:
            raise BiaslensError("Nothing matches, so there is nothing to keep. Search for something else.")
        with self._run.writing() as backend:
            return {"id": backend.keep(found[0], reason=asked.reason, name=asked.name).id}


def _decoded(body: bytes, kind: type[_Body]) -> _Body:
    with explained("The request is not valid", "Nothing was changed."):
        return msgspec.json.decode(body, type=kind)
