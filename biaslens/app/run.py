"""A run: the result of a scan, and everything that can be done with it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biaslens.core import store
from biaslens.core.console import log
from biaslens.core.errors import BiaslensError, explained, listing
from biaslens.core.files import replacing, write_text
from biaslens.core.results import Audit, Cause, Slice
from biaslens.reports.html import render_html

if TYPE_CHECKING:
    from huggingface_hub import ModelCard
    from PIL.Image import Image

    from biaslens.discover.compare import Comparison
    from biaslens.embeddings.encoders import Encoder
    from biaslens.inputs.moved import RunImages
    from biaslens.search.queries import Queries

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

    def search(
        self, text: str | None = None, *, like: "StrPath | Image | None" = None, label: str | None = None
    ) -> list[Slice]:
        """The images that match a text, or are `like` an image (a file, or a name in the pool), as tested slices.

        The first slice is that of `label`, or else across classes; each class's own follow. They need not be
        significant, and are not corrected for other queries. No image of the pool is read.
        """
        from biaslens.inputs.images import UnreadableImage, load_image

        if (text is None) == (like is None):
            raise BiaslensError("Give either a text to search for, or an image as --like.")
        label = self._label(label)
        self._refresh()
        if like is None:
            return self._queries.by_text(text or "", label)
        name = os.fspath(like) if isinstance(like, str | os.PathLike) else "the given image"
        if name in self._contents.records.row_of and not Path(name).is_file():
            return self._queries.by_example(self._contents.records.row_of[name], name, label)
        try:
            image, _ = load_image(Path(like) if isinstance(like, str | os.PathLike) else like)
        except UnreadableImage as reason:
            raise BiaslensError(
                f"{name} cannot be read: {reason}. Give an image file, or a name in the pool."
            ) from reason
        return self._queries.by_example(image, Path(name).name, label)

    def report(self, format: str = "html", *, out: StrPath | None = None, table: str | None = None) -> str:
        """The report as "html", "md", "json" or "csv", also written to `out` if that is given.

        CSV has two tables, "slices" and "members". With `out` and no `table`, the members go to NAME.members.csv.
        The run keeps the report's pictures, so no image of the pool is read.
        """
        from biaslens.reports import exports, markdown

        renderers = {
            "html": lambda: render_html(self._contents),
            "md": lambda: markdown.render_markdown(self.audit),
            "json": lambda: store.as_json(self.audit).decode(),
            "csv": lambda: (
                exports.members_csv(self._contents) if table == "members" else exports.slices_csv(self.audit)
            ),
        }
        if format not in renderers or table not in (None, "slices", "members") or (table and format != "csv"):
            raise BiaslensError(
                f'Give a format of {listing(renderers)}; and with "csv" only, a table of "slices" or "members".'
            )
        text = renderers[format]()
        if out is not None:
            if self.path and Path(out).resolve() == (self.path / store.AUDIT).resolve():
                raise BiaslensError(f"{out} is the run itself. Choose another --out.")
            write_text(Path(out), text)
            if format == "csv" and table is None and Path(out).is_file():
                write_text(Path(out).with_suffix(".members.csv"), exports.members_csv(self._contents))
        self._refresh()
        return text

    def card(self, into: "StrPath | ModelCard", *, metadata: bool = False) -> None:
        """Write the findings into a model card: a file, which is created if missing, or a `huggingface_hub.ModelCard`.

        Nothing outside the marked block changes. `metadata` also adds the slices' figures to `model-index`.
        """
        from biaslens.reports.card import updated_card

        if isinstance(into, str | os.PathLike):
            path = Path(into)
            with explained(f"{path} cannot be read", "Give the card's file, such as README.md."):
                before = path.read_bytes() if path.exists() else b""
            # Bytes that are not UTF-8 pass through unchanged.
            text = updated_card(
                before.decode(errors="surrogateescape"), self.audit, metadata=metadata, source=str(path)
            )
            if (after := text.encode(errors="surrogateescape")) != before:
                with replacing(path) as file:
                    file.write(after)
        else:
            into.content = updated_card(into.content, self.audit, metadata=metadata, source="The model card")
        self._refresh()

    def compare(self, other: "Run | StrPath", *, tolerance: float = 0.02) -> "Comparison":
        """What `other`, a run of a newer model on the same images, fixed, kept and made worse.

        A significant fall in mean confidence counts as a regression from `tolerance` up.
        """
        from biaslens.discover.compare import compare_runs
        from biaslens.embeddings.bank import bank_for

        if not 0 <= tolerance <= 1:
            raise BiaslensError(f"--tolerance is {tolerance}. Give a change of probability from 0 to 1.")
        newer = (other if isinstance(other, Run) else load(other))._contents
        bank, _ = bank_for(newer.audit.provenance.encoder, newer.records.embeddings)
        return compare_runs(self._contents, newer, bank, tolerance)

    def serve(self, *, port: int = 8765, pool: StrPath | None = None) -> None:
        """Serve the report with a search box on 127.0.0.1, until interrupted. Port 0 takes any free one."""
        from biaslens.app.server import SearchServer

        images = self._images(pool) if pool or self._contents.origin.pool or self._scanned_images else None
        queries = self._queries if self.audit.provenance.encoder else None
        self._refresh()
        with SearchServer(self._contents, images, queries, port) as server, suppress(KeyboardInterrupt):
            if queries:
                log.info("Loading the encoder.")
                with suppress(BiaslensError):  # the search box will say why
                    queries.by_text("a photo", None, apart=False)
            print(f"Serving {server.url} (Ctrl-C stops it)", flush=True)
            server.serve_forever()

    def _refresh(self) -> None:
        """Draw report.html again, with this version. A run that is read-only or busy is left alone."""
        if self.path:
            with suppress(BiaslensError), store.locked(self.path, patience=0):
                if store.read_audit(self.path) == self.audit:
                    write_text(self.path / store.REPORT, render_html(self._contents))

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
    def _queries(self) -> "Queries":
        from biaslens.search.queries import Queries

        return Queries(self._contents.records, self._encoder, self.audit.provenance.seed)

    @cached_property
    def _encoder(self) -> "Encoder":
        from biaslens.embeddings.encoders import open_encoder

        if self.audit.provenance.encoder is None:
            raise BiaslensError("This run does not know which encoder made its embeddings. Scan again with --encoder.")
        return open_encoder(self.audit.provenance.encoder)


def load(run: StrPath) -> Run:
    """Open a run folder. Raises BiaslensError if it is missing, damaged or of a newer format."""
    return Run(store.read(Path(run)), Path(run))


def _several(given: StrPath | Sequence[StrPath]) -> list[str]:
    return [os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]
