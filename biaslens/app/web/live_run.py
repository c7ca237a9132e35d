"""A run that many requests share, and that other commands may change meanwhile."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache

from biaslens.app.web.backend import Backend
from biaslens.app.web.image_index import ImageIndex
from biaslens.app.web.parameters import Parameters
from biaslens.app.web.pictures import Pictures
from biaslens.app.web.snapshot import Snapshot
from biaslens.core import store
from biaslens.core.errors import BiaslensError
from biaslens.core.results import Slice
from biaslens.inputs.pools.run_images import RunImages
from biaslens.search.marks import corrected
from biaslens.search.queries import Queries
from biaslens.seeing.judge import Judge

NO_ENCODER = "This run does not know its encoder, so it cannot be searched. Scan again with --encoder."

_KEPT_ANSWERS = 64  # of the judge
_SECONDS_TO_WAIT = 1  # for the backend, before a reader makes do with what it had


@dataclass(frozen=True)
class SearchResult:
    query: str
    slices: list[Slice]  # as Queries gives them
    can_be_judged: bool = False


class LiveRun:
    """The run as it is now. It calls the backend from one thread at a time, and a read waits for no search or write."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._backend_lock = threading.Lock()
        self._search_lock = threading.Lock()
        self._judge_lock = threading.Lock()
        self._awaited: tuple[str, str | None] | None = None  # the last query that the judge was asked for
        self._judged: dict[tuple[str, str | None], SearchResult] = {}
        self._judge: Judge | None = None
        self._matches = lru_cache(16)(self._ask)
        self._stamp = self._audit_stamp()
        self._snapshot = Snapshot(backend.contents(), revision=0)
        self._out_of_date: str | None = None
        self.path = backend.path
        self.index = ImageIndex(self._snapshot.contents.records)
        self.pictures = Pictures(self._find_images)

    def snapshot(self) -> Snapshot:
        """The findings, with what other commands have stored."""
        if self._audit_stamp() != self._stamp and self._backend_lock.acquire(timeout=_SECONDS_TO_WAIT):
            try:
                self._reload()
            finally:
                self._backend_lock.release()
        return self._snapshot

    def problems(self) -> list[str]:
        """What is wrong with the run's folder or its images now, each with its remedy."""
        return [text for text in (self._out_of_date, self.pictures.problem()) if text]

    @contextmanager
    def writing(self) -> Iterator[Backend]:
        with self._backend_lock:
            self._reload()
            if self._out_of_date:
                raise BiaslensError(self._out_of_date)
            yield self._backend
            self._reload()

    def search(self, parameters: Parameters) -> SearchResult:
        """The result of `unmarked`, corrected by the marks `in` and `out`."""
        result = self.unmarked(parameters)
        marks = self.marks(parameters)
        if not (result.slices and any(marks)):
            return result
        return SearchResult(result.query, [corrected(self.index.records, result.slices[0], *marks)])

    def marks(self, parameters: Parameters) -> tuple[list[str], list[str]]:
        """The names of the images that are marked as in, and as out."""
        inside, outside = (
            [str(self.index.records.names[self.index.row(row)]) for row in parameters.get(side, "").split(".") if row]
            for side in ("in", "out")
        )
        return inside, outside

    def unmarked(self, parameters: Parameters) -> SearchResult:
        """The slice `id`; or the matches of `like`, a row, or else of `text`, in the class `label` or in all.

        `judged` asks the judge.
        """
        if "id" in parameters:
            found = self.snapshot().slice(parameters["id"])
            return SearchResult(found.names[0], [found])
        if self._snapshot.contents.audit.provenance.encoder is None:
            raise BiaslensError(NO_ENCODER)
        label = self.index.label(parameters)
        example = (
            self.index.row(parameters["like"]) if "like" in parameters else " ".join(parameters.get("text", "").split())
        )
        with self._search_lock:
            first = self._matches(example, label)
        if not isinstance(example, str) or self._backend.judge is None:
            return first
        return self._judged_result(example, label) if parameters.get("judged") else replace(first, can_be_judged=True)

    def is_judged(self, parameters: Parameters) -> bool:
        """Whether the judge's answer is at hand."""
        return (" ".join(parameters.get("text", "").split()), self.index.label(parameters)) in self._judged

    def _judged_result(self, text: str, label: str | None) -> SearchResult:
        """The judge's answer. It takes many seconds, so it has its own lock, and a later query drops a waiting one."""
        query = text, label
        if known := self._judged.get(query):
            return known
        self._awaited = query
        with self._judge_lock:
            if query not in self._judged:
                if self._awaited != query:
                    raise BiaslensError("A later search took its place. Search again.")
                self._judged[query] = SearchResult(text, self._queries().by_text(text, label, self._opened_judge()))
                self._judged = dict(list(self._judged.items())[-_KEPT_ANSWERS:])
            return self._judged[query]

    def _opened_judge(self) -> Judge | None:
        if self._judge is None and self._backend.judge and (images := self._find_images()):
            self._judge = Judge(self._backend.judge, images)
        return self._judge

    def _queries(self) -> Queries:
        with self._backend_lock:
            return self._backend.queries()

    def load_encoder(self) -> None:
        """Makes a search, so that the user's first one does not wait for the weights and the vocabulary."""
        with suppress(BiaslensError):  # the first search will say why
            self.search({"text": "an animal"})

    def _ask(self, example: int | str, label: str | None) -> SearchResult:
        queries = self._queries()
        if isinstance(example, str):
            return SearchResult(example, queries.by_text(example, label))
        name = str(self.index.records.names[example])
        return SearchResult(f"like {name}", queries.by_example([example], [], f"like {name}", label))

    def _find_images(self) -> RunImages | None:
        with self._backend_lock:
            return self._backend.find_images()

    def _reload(self) -> None:
        # Taken first, so that a write during the reading is noticed next time.
        stamp = self._audit_stamp()
        try:
            contents = self._backend.contents()
        except BiaslensError as error:
            self._out_of_date = f"{error} Until biaslens serve is restarted, this page shows the run as it was."
        else:
            self._out_of_date = None
            if contents is not self._snapshot.contents:
                self._snapshot = Snapshot(contents, self._snapshot.revision + 1)
        self._stamp = stamp

    def _audit_stamp(self) -> tuple[int, int, int] | None:
        if self._backend.path:
            with suppress(OSError):
                facts = (self._backend.path / store.AUDIT).stat()
                return facts.st_ino, facts.st_mtime_ns, facts.st_size
        return None
