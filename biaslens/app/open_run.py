"""What the commands on a run share: its folder, and its images, model, encoder and judge, each opened when needed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biaslens.app.options.commands import ConfirmOptions, InvestigateOptions, SearchOptions
from biaslens.app.options.shared import RunsModel
from biaslens.app.slice_view import SliceView
from biaslens.core import store
from biaslens.core.arguments import FILE_OPTIONS, EditArguments, JudgeArguments, StrPath
from biaslens.core.console import log
from biaslens.core.errors import BiaslensError, listing
from biaslens.core.outputs import Writer, paths_among
from biaslens.core.results import Audit, Slice
from biaslens.core.tallies import tallied
from biaslens.embeddings.own import OwnEncoder
from biaslens.models.options import ModelOptions
from biaslens.reports.html import render_html
from biaslens.reports.pictures import shown_sides

if TYPE_CHECKING:
    from biaslens.causes.setup import Editing
    from biaslens.embeddings.encoders import NamedEncoder
    from biaslens.inputs.pools.run_images import RunImages
    from biaslens.models.scorer import Scorer
    from biaslens.search.queries import Queries
    from biaslens.seeing.judge import Judge
    from biaslens.seeing.judges.choice import JudgeChoice


class OpenRun:
    def __init__(
        self, contents: store.Contents, path: Path | None = None, images: "RunImages | None" = None, model: Any = None
    ) -> None:
        self._contents = contents
        self._scanned_images = images
        self._scanned_model = model
        self._moved_to: StrPath | None = None  # where the images were last found
        self._own_encoder: OwnEncoder | None = None
        self._judges: dict[str, Judge] = {}
        self.path = path

    @property
    def audit(self) -> Audit:
        """The findings."""
        return self._contents.audit

    @property
    def _view(self) -> SliceView:
        return SliceView(lambda: self._contents, lambda: self._images(self._moved_to))

    def _linked(self, slices: list[Slice]) -> list[Slice]:
        for found in slices:
            found._link(self._view)
        return slices

    def _latest(self) -> store.Contents:
        """The contents, with what other commands have stored since the run was opened."""
        if self.path and (audit := store.read_audit(self.path)) != self.audit:
            if audit.data != self.audit.data:
                raise BiaslensError(f"{self.path} was replaced by another scan. Load it again.")
            self._contents = replace(store.read(self.path), records=self._contents.records)
        return self._contents

    @property
    def _shared(self) -> store.Contents:
        """What reports may show."""
        return self._contents.shared

    @property
    def _inputs(self) -> list[Any]:
        """What the scan read. Where the files' paths are not stored or have changed, their names may be found here."""
        origin, options = self._contents.origin, self.audit.provenance.options
        named = [options.get(name) for name in FILE_OPTIONS]
        given = paths_among(origin.inputs) or named
        return [*self._pool_paths, origin.model, origin.model_options.get("weights"), *given]

    @property
    def _pool_paths(self) -> list[Path]:
        """The pool's folder; or, of a table's folder, what holds its images."""
        origin = self._contents.origin
        if origin.pool is None:
            return []
        if origin.pool_was_named or Path(origin.pool).is_file():
            return [Path(origin.pool)]
        return [Path(origin.pool, each) for each in {name.partition("/")[0] for name in self._contents.records.row_of}]

    def _writer(self, overwrite: bool, *inputs: Any) -> Writer:
        return Writer([*self._inputs, *inputs], overwrite=overwrite)

    def _refresh(self) -> None:
        """Draw report.html again, with this version. A run that is read-only or busy is left alone."""
        if self.path:
            with suppress(BiaslensError), store.locked(self.path, patience=0):
                if store.read_audit(self.path) != self.audit:
                    return
                # A slice may have been kept while the images were away.
                is_kept = any(found.source == "query" for found in self.audit.slices)
                if is_kept and (pictures := self._pictures_for(self.audit)).keys() > self._contents.pictures.keys():
                    self._store(self.audit, pictures)
                else:
                    store.refresh(self.path, self._contents, render_html(self._shared))

    def _pictures_for(self, audit: Audit) -> dict[str, bytes]:
        """The run's pictures, and those that these findings show, if the images are at hand."""
        return {} if audit.provenance.private else self._view.thumbnails(shown_sides(audit, self._contents.records))

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Hold the folder's lock, and start from what other commands have stored."""
        if self.path is None:
            yield
            return
        with store.locked(self.path):
            self._latest()
            yield

    def _store(self, audit: Audit, pictures: dict[str, bytes] | None = None) -> None:
        """Store new findings, inside `_changing`. A private run keeps no pictures."""
        pictures = {} if audit.provenance.private else self._contents.pictures | (pictures or {})
        contents = replace(self._contents, audit=tallied(audit, self._contents.records), pictures=pictures)
        if self.path:
            store.update(self.path, contents, render_html(contents.shared))
        self._contents = contents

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
        from biaslens.inputs.pools.run_images import RunImages

        if pool is None and self._scanned_images and self._contents.origin.pool is None:
            return self._scanned_images
        root = pool or self._contents.origin.pool
        found = RunImages.find(
            self._contents.records, locate(root) if root else None, self._contents.origin.pixel_ranges
        )
        self._moved_to = pool or self._moved_to
        return found

    def _judge_choice(self, options: JudgeArguments) -> "JudgeChoice | None":
        """The judge to use. A run that was scanned without one has none, unless one is named."""
        from biaslens.seeing.judges.choice import NONE, choose_judge

        facts = self.audit.provenance
        name = options.judge or (NONE if facts.options.get("judge", "").casefold() == NONE else None)
        choice = choose_judge(name, options.llm, options.llm_model, private=facts.private)
        if (options.llm or options.llm_model) and not (choice and choice.endpoint):
            raise BiaslensError('Here --llm serves only as the judge. Give "llm" as --judge, or leave it out.')
        return choice

    def _judge(self, options: SearchOptions) -> "Judge | None":
        """The judge with the run's images. Without those it is None, or an error if one was named."""
        from biaslens.seeing.judge import Judge

        pool = options.pool
        key = repr((pool, options.judge, options.llm, options.llm_model))
        if key not in self._judges and (choice := self._judge_choice(options)):
            try:
                self._judges[key] = Judge(choice, self._images(pool))
            except BiaslensError as error:
                if options.judge:
                    raise
                if pool or self._contents.origin.pool:
                    log.warning("The judge cannot look at the pictures. %s", error)
        return self._judges.get(key)

    def _live(self, options: RunsModel) -> tuple["RunImages", "Scorer"]:
        """The images, and the model once it has reproduced the run's scores."""
        from biaslens.models.verify import checked_scorer

        given, images = ModelOptions.given(options), self._images(options.pool)
        model = self._scanned_model if options.model is None else options.model
        return images, checked_scorer(self._contents, images, model, given)

    def _reopen_for_editing(
        self, options: ConfirmOptions | InvestigateOptions, judge: "JudgeChoice | None" = None
    ) -> "Editing":
        from biaslens.causes.setup import generators_given
        from biaslens.seeing.judge import Judge

        generators_given(options.generator)
        images, scorer = self._live(options)
        return self._editing(images, scorer, options, Judge(judge, images) if judge else None)

    def _editing(
        self, images: "RunImages", scorer: "Scorer", options: EditArguments, judge: "Judge | None" = None
    ) -> "Editing":
        from biaslens.causes.setup import set_up_editing

        return set_up_editing(self._contents, images, scorer, self._encoder, options, judge)

    @cached_property
    def _encoder(self) -> "NamedEncoder":
        from biaslens.core.devices import best_device
        from biaslens.embeddings.encoders import open_encoder

        facts = self.audit.provenance
        if self._own_encoder:
            return self._own_encoder
        if facts.encoder is None:
            raise BiaslensError("This run does not know which encoder made its embeddings. Scan again with --encoder.")
        # New vectors must be like the stored ones, and int8's differ from the others'.
        precision = "fp32" if facts.precision == "fp16" and best_device() == "cpu" else facts.precision
        return open_encoder(facts.encoder, precision or "auto")

    @property
    def _encoder_if_known(self) -> "NamedEncoder | None":
        with suppress(BiaslensError):
            return self._encoder
        return None

    @cached_property
    def _queries(self) -> "Queries":
        from biaslens.search.queries import Queries

        return Queries(self._contents, self._encoder, self.path and self.path / self.audit.data)
