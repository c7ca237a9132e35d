"""A run: the result of a scan, and everything that can be done with it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biaslens.core import store
from biaslens.core.errors import BiaslensError, listing
from biaslens.core.results import Audit, Cause, Slice
from biaslens.reports.html import render_html

if TYPE_CHECKING:
    from biaslens.embeddings.cache import CachedEncoder
    from biaslens.inputs.moved import RunImages

StrPath = str | os.PathLike[str]


class Run:
    """What `scan` and `load` return. `audit` holds the findings as plain data; `path` is the folder, if it has one.

    Methods that need the images take `pool=`, the folder that they are in if they have moved since the scan.
    """

    def __init__(
        self, contents: store.Contents, path: Path | None = None, images: "RunImages | None" = None, model: Any = None
    ) -> None:
        self._contents, self._scanned_images, self._scanned_model = contents, images, model
        self.path = path

    def __repr__(self) -> str:
        where = f" at {self.path}" if self.path else ""
        return f"<Run{where}: {len(self.slices)} slices in {self.audit.provenance.images} images>"

    @property
    def audit(self) -> Audit:
        return self._contents.audit

    @property
    def slices(self) -> list[Slice]:
        """The slices that passed the test, the most important first."""
        return self.audit.slices

    @property
    def causes(self) -> list[Cause]:
        """The experiments of `confirm`, in the order of their slices."""
        return self.audit.causes

    def save(self, out: StrPath, *, overwrite: bool = False) -> None:
        """Write the run to a folder, which becomes its `path`."""
        store.create(Path(out), self._contents, render_html(self._contents), overwrite)
        self.path = Path(out)

    def confirm(
        self,
        *,
        model: Any = None,
        masks: StrPath | None = None,
        generator: str | Sequence[str] = (),
        label: str | None = None,
        slices: str | Sequence[str] = (),
        trials: int = 30,
        time_budget: float = 900,
        attributes: StrPath | None = None,
        forbid: str | Sequence[str] = (),
        prompt: str = "a photo of a {label}",
        steps: int | None = None,
        guidance: float | None = None,
        pool: StrPath | None = None,
        classes: Sequence[str] | StrPath | None = None,
        weights: StrPath | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        size: int | None = None,
    ) -> list[Cause]:
        """Test by editing images which attributes cause the slices' gaps. Stores the verdicts, and returns `causes`.

        The options are those of `biaslens confirm`. Bad input raises BiaslensError and leaves the run as it was.
        """
        from biaslens.app import confirming
        from biaslens.edits.diffusion import Prompting
        from biaslens.models.classifier import ModelOptions
        from biaslens.search.confirmation import Confirmation

        if trials < 0 or time_budget < 0:
            raise BiaslensError("--trials and --time-budget cannot be negative. Give 0 to test the names alone.")
        label = self._label(label)
        confirming.chosen_slices(self.audit, label, _several(slices))
        images, options = self._images(pool), ModelOptions.given(weights, classes, mean, std, size)
        lab = confirming.build_lab(
            self._contents,
            images,
            confirming.checked_scorer(self._contents, images, self._scanned_model if model is None else model, options),
            self._encoder,
            masks=Path(masks) if masks else None,
            generators=_several(generator),
            attributes=Path(attributes) if attributes else None,
            forbid=_several(forbid),
            prompting=Prompting(template=prompt, steps=steps, guidance=guidance),
        )
        with self._changing():
            confirmation = Confirmation(lab, self.audit, self.path and self.path / self.audit.data / "studies.log")
            labels = [label] if label else self._contents.records.class_labels
            audit = confirmation.run(
                confirming.chosen_slices(self.audit, label, _several(slices)), labels, trials, time_budget
            )
            self._contents = replace(
                self._contents, audit=audit, pictures=self._contents.pictures | confirmation.pictures
            )
        return self.causes

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Hold the folder's lock, start from what other commands have stored, and store the result if all went well."""
        if self.path is None:
            yield
            return
        with store.locked(self.path):
            latest = store.read(self.path)
            if latest.audit.data != self.audit.data:
                raise BiaslensError(f"{self.path} was replaced by another scan. Load it again.")
            self._contents = replace(latest, records=self._contents.records)
            yield
            store.update(self.path, self._contents, render_html(self._contents))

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
        from biaslens.inputs.moved import RunImages

        if pool is None and self._scanned_images and self._contents.origin.pool is None:
            return self._scanned_images
        root = pool or self._contents.origin.pool
        return RunImages.find(self._contents.records, Path(root) if root else None)

    @cached_property
    def _encoder(self) -> "CachedEncoder":
        from biaslens.embeddings.cache import CachedEncoder
        from biaslens.embeddings.encoders import open_encoder

        if self.audit.provenance.encoder is None:
            raise BiaslensError("This run does not know which encoder made its embeddings. Scan again with --encoder.")
        return CachedEncoder(open_encoder(self.audit.provenance.encoder))


def load(run: StrPath) -> Run:
    """Open a run folder. Raises BiaslensError if it is missing, damaged or of a newer format."""
    return Run(store.read(Path(run)), Path(run))


def _several(given: StrPath | Sequence[StrPath]) -> list[str]:
    return [os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]
