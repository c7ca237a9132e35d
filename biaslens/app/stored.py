"""What the methods of a run stand on: its folder, and the images, model and encoder that it points to."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from biaslens.core import store
from biaslens.core.errors import BiaslensError, listing
from biaslens.core.files import write_text
from biaslens.core.privacy import shareable
from biaslens.core.results import Audit
from biaslens.reports.html import render_html

if TYPE_CHECKING:
    from biaslens.embeddings.encoders import Encoder
    from biaslens.inputs.moved import RunImages
    from biaslens.models.scorer import Scorer
    from biaslens.search.lab import Lab

StrPath = str | os.PathLike[str]


class ModelArguments(TypedDict, total=False):
    """What a bare architecture or an ONNX file does not say about itself."""

    classes: Sequence[str] | StrPath | None
    weights: StrPath | None
    mean: Sequence[float] | None
    std: Sequence[float] | None
    size: int | None


class LabArguments(ModelArguments, total=False):
    """How images are edited."""

    masks: StrPath | None
    generator: str | Sequence[str]
    attributes: StrPath | None
    forbid: str | Sequence[str]
    prompt: str
    steps: int | None
    guidance: float | None


def several(given: StrPath | Sequence[StrPath]) -> list[str]:
    return [os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]


class StoredRun:
    def __init__(
        self, contents: store.Contents, path: Path | None = None, images: "RunImages | None" = None, model: Any = None
    ) -> None:
        self._contents, self._scanned_images, self._scanned_model = contents, images, model
        self.path = path

    @property
    def audit(self) -> Audit:
        return self._contents.audit

    @property
    def _shared(self) -> store.Contents:
        """What reports may show."""
        return replace(self._contents, audit=shareable(self.audit))

    def _refresh(self) -> None:
        """Draw report.html again, with this version. A run that is read-only or busy is left alone."""
        if self.path:
            with suppress(BiaslensError), store.locked(self.path, patience=0):
                if store.read_audit(self.path) == self.audit:
                    write_text(self.path / store.REPORT, render_html(self._shared))

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Hold the folder's lock, and start from what other commands have stored."""
        if self.path is None:
            yield
            return
        with store.locked(self.path):
            if store.read_audit(self.path).data != self.audit.data:
                raise BiaslensError(f"{self.path} was replaced by another scan. Load it again.")
            self._contents = replace(store.read(self.path), records=self._contents.records)
            yield

    def _keep(self, audit: Audit, pictures: dict[str, bytes] | None = None) -> None:
        """Store new findings, inside `_changing`. A private run keeps no pictures."""
        pictures = {} if audit.provenance.private else self._contents.pictures | (pictures or {})
        changed = StoredRun(replace(self._contents, audit=audit, pictures=pictures))
        if self.path:
            store.update(self.path, changed._contents, render_html(changed._shared))
        self._contents = changed._contents

    def _label(self, label: str | None) -> str | None:
        """The class that the user means, by its label or by the model's name for it, in any case."""
        if label is None or label in self._contents.records.class_labels:
            return label
        for each in self.audit.classes:
            if str(label).casefold() in (each.label.casefold(), (each.title or "").casefold()):
                return each.label
        raise BiaslensError(
            f'The run has no class "{label}". Use one of {listing(self._contents.records.class_labels, 30)}.'
        )

    def _images(self, pool: StrPath | None) -> "RunImages":
        from biaslens.inputs.locations import locate
        from biaslens.inputs.moved import RunImages

        if pool is None and self._scanned_images and self._contents.origin.pool is None:
            return self._scanned_images
        root = pool or self._contents.origin.pool
        return RunImages.find(self._contents.records, locate(root) if root else None)

    def _live(self, model: Any, pool: StrPath | None, arguments: Any) -> tuple["RunImages", "Scorer"]:
        """The images, and the model once it has reproduced the run's scores."""
        from biaslens.app.reopening import checked_scorer
        from biaslens.models.classifier import ModelOptions

        images, options = self._images(pool), ModelOptions.given(**arguments)
        return images, checked_scorer(self._contents, images, self._scanned_model if model is None else model, options)

    def _lab(self, model: Any, pool: StrPath | None, arguments: LabArguments) -> "Lab":
        own = {name: value for name, value in arguments.items() if name in ModelArguments.__annotations__}
        others: dict[str, Any] = {name: value for name, value in arguments.items() if name not in own}
        return self._equipped(*self._live(model, pool, own), **others)

    def _equipped(self, images: "RunImages", scorer: "Scorer", **options: Any) -> "Lab":
        from biaslens.app.reopening import build_lab

        return build_lab(self._contents, images, scorer, self._encoder, **options)

    @cached_property
    def _encoder(self) -> "Encoder":
        from biaslens.embeddings.encoders import open_encoder

        facts = self.audit.provenance
        if facts.encoder is None:
            raise BiaslensError("This run does not know which encoder made its embeddings. Scan again with --encoder.")
        return open_encoder(facts.encoder, "fp32" if facts.precision == "fp32" else "auto")
