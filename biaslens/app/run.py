"""A run: the result of a scan, and everything that can be done with it."""

import os
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from biaslens.app.open_run import OpenRun
from biaslens.app.options import commands as of
from biaslens.app.options.checks import checked, method_takes
from biaslens.app.options.shared import RunsModel
from biaslens.app.slice_view import run_html
from biaslens.core import store
from biaslens.core.arguments import EditArguments, JudgeArguments, Paths, StrPath, several
from biaslens.core.console import log
from biaslens.core.errors import BiaslensError
from biaslens.core.explanation import Explanations
from biaslens.core.investigation import Investigation
from biaslens.core.results import FORMAT, Cause, Slice
from biaslens.embeddings.own import OBJECT, Encoder, OwnEncoder
from biaslens.reports.html import render_html

if TYPE_CHECKING:
    from pandas import DataFrame

    from biaslens.app.web.backend import Backend
    from biaslens.discover.compare.results import Comparison
    from biaslens.discover.match.matches import Matches
    from biaslens.repair.last_layer import Repair

_ROUNDS_KEPT = "The finished rounds are kept: run the command again to go on, with or without --llm."


class Run(OpenRun):
    """What `scan` and `load` return. `audit` holds the findings as plain data; `path` is the folder, if it has one.

    The methods' options are those of the commands. Those that need the images take `pool=`, the folder that they are
    in if they have moved since the scan. Bad input raises BiaslensError and leaves the run as it was.
    """

    def __repr__(self) -> str:
        where = f" at {self.path}" if self.path else ""
        return f"<Run{where}: {len(self.slices)} slices in {self.audit.provenance.images} images>"

    def _repr_html_(self) -> str:
        return run_html(self._contents)

    @property
    def slices(self) -> list[Slice]:
        """The slices that passed the test, the most important first."""
        return self._linked(self.audit.slices)

    @property
    def causes(self) -> list[Cause]:
        """The experiments of `confirm`, in the order of their slices."""
        return self.audit.causes

    @checked
    def to_pandas(self, table: Literal["slices", "images", "causes"] = "slices") -> "DataFrame":
        """A row for each of the "slices", "images" or "causes". A private run gives what its report shows."""
        from biaslens.reports.frames import TABLES

        return TABLES[table](self._shared)

    @checked
    def save(self, out: StrPath, *, overwrite: bool = False) -> None:
        """Write the run to a folder, which becomes its `path`."""
        contents = self._contents
        if self.audit.format != FORMAT:
            contents = replace(contents, audit=replace(self.audit, format=FORMAT))
        store.create(Path(out), contents, render_html(contents.shared), overwrite)
        self._contents, self.path = contents, Path(out)

    @method_takes(of.ConfirmOptions)
    def confirm(self, options: of.ConfirmOptions) -> list[Cause]:
        """Test by editing images what causes the slices' gaps. Stores each slice as it ends, and returns `causes`.

        `train` is the pool that the model was trained on, which each slice is then looked for in. That needs no model.
        """
        from biaslens.app.matching import with_training_images
        from biaslens.causes.confirm.confirmation import Confirmation, chosen_slices

        label, ids = self._label(options.label), several(options.slices)
        with self._changing():
            chosen_slices(self.audit, label, ids)  # a wrong id is refused before any slow work
            choice = self._judge_choice(options)
            editing = None
            try:
                editing = self._reopen_for_editing(options, choice)
            except BiaslensError as error:
                to_edit = (
                    getattr(options, each.name) is not each.default
                    for kind in (RunsModel, EditArguments)
                    for each in fields(kind)
                )
                if options.train is None or any(to_edit):
                    raise
                log.warning("Only the training images are read, and no image is edited. %s", error)
            if options.train is not None:
                self._store(with_training_images(self._contents, lambda: self._encoder, options.train))
            if editing is None:
                return self.causes
            chosen = chosen_slices(self.audit, label, ids)
            confirmation = Confirmation(editing, self.audit, self.path and self.path / self.audit.data / "studies.log")
            labels = [label] if label else self._contents.records.class_labels
            for audit, pictures in confirmation.run(chosen, labels, options.trials, options.time_budget):
                self._store(audit, pictures)
        return self.causes

    @method_takes(of.InvestigateOptions)
    def investigate(self, options: of.InvestigateOptions) -> Investigation:
        """Form, test and revise hypotheses about one class. Each round is stored, so a failed call can be repeated."""
        from biaslens.causes.investigate.investigation import investigate
        from biaslens.causes.investigate.parsing import checked as checked_hypothesis
        from biaslens.models.endpoint import Endpoint

        label = str(self._label(str(options.label)))
        hypotheses = list(map(checked_hypothesis, several(options.hypothesis)))
        private = self.audit.provenance.private
        endpoint = (
            None
            if options.llm is None
            else Endpoint(
                options.llm,
                options.llm_model,
                tokens=options.llm_tokens,
                timeout=options.llm_timeout,
                private=private,
                afterwards=_ROUNDS_KEPT,
            )
        )
        with self._changing():
            serves = os.fspath(options.judge or "").casefold() == "llm"
            choice = self._judge_choice(options if serves else JudgeArguments(judge=options.judge))
            editing = self._reopen_for_editing(options, choice)
            for audit, pictures in investigate(self._contents, editing, label, hypotheses, endpoint, options.rounds):
                self._store(audit, pictures)
        return self.audit.investigations[-1]

    @method_takes(of.ExplainOptions)
    def explain(self, options: of.ExplainOptions) -> Explanations:
        """Measure where the model looks, and what it does without the background or the subject, on a sample."""
        from biaslens.edits.sources import SourceImages
        from biaslens.explain.explaining import Explainer, check_masks
        from biaslens.explain.groups import group_values

        groups = group_values(self._latest(), options.attribute)
        found, scorer = self._live(options)
        sources = SourceImages(
            self._contents.records, found, options.masks, self.audit.provenance.seed, self.audit.titles
        )
        check_masks(sources)
        explainer = Explainer(sources, scorer, labelled=self.audit.provenance.task != "unlabelled")
        explained = explainer.explain(self.slices, *groups, options.images)
        with self._changing():
            self._store(replace(self.audit, explanations=explained), explainer.pictures)
        return explained

    @method_takes(of.RepairOptions)
    def repair(self, options: of.RepairOptions) -> "Repair":
        """Refit the last layer on data balanced over the slices, and write it to `out` with a weight for each image.

        `out` is then a SPEC. The given model is not changed.
        """
        from biaslens.repair.destination import Destination
        from biaslens.repair.repairing import check_repairable, repair

        given = options.model, options.masks, options.pool, options.weights, options.classes
        check_repairable(self._contents, Path(options.out), options.model, options.weights)
        destination = Destination(Path(options.out), self._writer(options.overwrite, *given))
        live = self._live(options)
        result = repair(
            self._contents,
            *live,
            lambda: self._editing(*live, EditArguments(masks=options.masks)),
            destination,
            self._encoder_if_known,
        )
        self._refresh()
        return result

    @method_takes(of.ReviewOptions)
    def review(self, options: of.ReviewOptions) -> None:
        """Accept, rename or dismiss the slice with this id. Every output honours the decision, and records it."""
        from biaslens.core.review import reviewed

        with self._changing():
            audit = reviewed(
                self.audit,
                options.slice,
                accept=options.accept,
                rename=options.rename,
                dismiss=options.dismiss,
                reason=options.reason,
            )
            self._store(audit, self._pictures_for(audit))

    @method_takes(of.SearchOptions)
    def search(self, options: of.SearchOptions) -> list[Slice]:
        """The images that match a text, or are `like` some images and `unlike` others, as tested slices.

        An example is a file, a name in the pool or a PIL image. The list is empty if nothing matches. Its first slice
        holds all the matches, the best first; if they are of several classes, each class's own follow. They need not
        be significant, and are not corrected for other queries. The judge looks at a few dozen of the pool's images;
        with `judge="none"` the answer comes at once. `out` is a .jpg or .png to draw the matches in.
        """
        from biaslens.app import searching
        from biaslens.reports.match_sheet import MATCH_SHEET, check_sheet, match_sheet

        out = options.out
        likes, unlikes = (searching.examples(each, self._contents) for each in (options.like, options.unlike))
        if (options.text is None) != bool(likes) or (unlikes and not likes):
            raise BiaslensError("Give either a text to search for, or images as --like and perhaps --unlike.")
        label = self._label(options.label)
        if out is not None:
            check_sheet(Path(out), self.audit)
            writer = self._writer(
                options.overwrite, options.pool, *searching.listed(options.like), *searching.listed(options.unlike)
            )
            writer.check(Path(out), MATCH_SHEET)
            images = self._images(options.pool)
        self._refresh()
        if options.text is None:
            found = searching.by_examples(self._queries, likes, unlikes, label)
        else:
            found = searching.by_text(self._queries, options.text, label, self._judge(options), self.audit)
        if out is not None and found:
            writer.write((Path(out), MATCH_SHEET, match_sheet(found[0], self._contents.records, images, Path(out))))
        return self._linked(found)

    @checked
    def correct(self, found: Slice, *, inside: Paths = (), outside: Paths = ()) -> Slice:
        """A result of `search`, or a slice, with these images marked as in it and as out of it, by their names.

        Images that are like the marked ones follow them, and the gap is that of the new members. Nothing is stored
        until you `keep` the result. Choose the marks without a look at the scores, or they can bias the gap.
        """
        from biaslens.search.marks import corrected

        return self._linked([corrected(self._contents.records, found, several(inside), several(outside))])[0]

    @checked
    def keep(self, found: Slice, *, reason: str, name: str | None = None) -> Slice:
        """Add a result of `search` or `correct` to the slices, as not corrected for the search. Returns it."""
        from biaslens.core.review import with_query

        with self._changing():
            audit = with_query(self.audit, self._contents.records, found, name, reason)
            self._store(audit, self._pictures_for(audit))
        return self.slices[-1]

    @method_takes(of.MatchOptions)
    def match(self, options: of.MatchOptions) -> "Matches":
        """Which images of another pool belong to each slice, and how common each slice is there.

        `pool`, `labels` and `embeddings` are as for `scan`, and labels are optional. `out` is a .json or .csv file to
        write. Neither the run's own images nor its model are needed.
        """
        from biaslens.app.matching import match
        from biaslens.inputs.tables.table import Columns
        from biaslens.reports.matches import MATCHES, renderer_for

        out, pool, labels, embeddings = options.out, options.pool, options.labels, options.embeddings
        writer = self._writer(options.overwrite, pool, labels, embeddings)
        if out is not None:
            renderer_for(Path(out))
            writer.check(Path(out), MATCHES)
        columns = Columns(options.file_column, options.label_column)
        matches = match(self._contents, self.slices, lambda: self._encoder, pool, labels, embeddings, columns)
        if out is not None:
            writer.write((Path(out), MATCHES, renderer_for(Path(out))(matches)))
        return matches

    @method_takes(of.ExportOptions)
    def export(self, options: of.ExportOptions) -> list[Path]:
        """Copy a slice's members into class folders under `out`, with a metadata.csv. Returns the copies, in order.

        With `source`, the images are the slice's matches instead: give a result of `match`, or a pool with the options
        of `match`. `out` must be new or empty.
        """
        from biaslens.app import matching
        from biaslens.discover.match.matches import Matches
        from biaslens.inputs.pools.class_folders import check_free, write_class_folders
        from biaslens.inputs.tables.table import Columns

        run, out, source = self._contents, options.out, options.source
        of_source = options.labels, options.embeddings, Columns(options.file_column, options.label_column)
        found = matching.slice_to_export(run, options.slice)
        check_free(Path(out))
        matching.refuse_inside(Path(out), options.pool or (run.origin.pool if run.origin.pool_was_named else None))
        if source is not None and not isinstance(source, Matches):
            source = matching.match(run, [found], lambda: self._encoder, source, *of_source)
        elif any(
            each is not None for each in (options.labels, options.embeddings, options.file_column, options.label_column)
        ):
            raise BiaslensError("--labels, --embeddings and the columns describe another pool. Give it with --from.")
        if source is not None:
            images = matching.matches_to_export(run, found, source, Path(out))
        elif self.audit.provenance.private:
            raise BiaslensError("This run is private, so its images are not exported. Give another pool with --from.")
        else:
            images = matching.members_to_export(run, found, self._images(options.pool))
        return write_class_folders(images, found.id, found.label, Path(out))

    @method_takes(of.ReportOptions)
    def report(self, options: of.ReportOptions) -> str:
        """The report as "html", "md", "json" or "csv", also written to `out` if that is given.

        CSV has the tables "slices", "groups", "members", "suspects" and "errors". With `out` and no `table`, the slices
        go there and the members to NAME.members.csv. The run keeps its pictures, so the pool is not needed.
        An earlier report is replaced, and another file only with `overwrite`.
        """
        from biaslens.reports import exports, markdown

        self._refresh()
        shared, format, table = self._shared, options.format, options.table
        private = self.audit.provenance.private
        renderers = {
            "html": lambda: render_html(shared),
            "md": lambda: markdown.render_markdown(shared.audit),
            "json": lambda: store.as_json(shared.audit).decode(),
            "csv": lambda: exports.TABLES[table or "slices"](shared),
        }
        if table and format != "csv":
            raise BiaslensError('--table is for CSV. Give "csv" as --format, or leave it out.')
        if private and table not in (None, "slices", "groups"):
            raise BiaslensError(f'This run is private, and "{table}" lists files. Export "slices" or "groups".')
        text = renderers[format]()
        if options.out is not None:
            path = Path(options.out)
            files = [(path, exports.REPORT, text)]
            if format == "csv" and table is None and not private and (path.is_file() or not path.exists()):
                files.append((path.with_suffix(".members.csv"), exports.REPORT, exports.members_csv(shared)))
            writer = self._writer(options.overwrite)
            writer.write(*files)
            if format == "csv" and table is None and private:  # it would pass for this report's
                writer.delete_own(path.with_suffix(".members.csv"), exports.REPORT)
        return text

    @method_takes(of.CardOptions)
    def card(self, options: of.CardOptions) -> None:
        """Write the findings into a model card: a file, which is created if missing, or a `huggingface_hub.ModelCard`.

        Nothing outside the marked block changes. `metadata` also adds the figures to `model-index`. `pictures` writes
        a sheet of the slices' images beside the file, as NAME.slices.jpg, and shows it in the card. `overwrite` allows
        a file that is not Markdown, and replaces another picture of the sheet's name.
        """
        from biaslens.reports.card import updated_card, write_card

        into, metadata, pictures = options.into, options.metadata, options.pictures
        if isinstance(into, str | os.PathLike):
            write_card(self._writer(options.overwrite), Path(into), self._shared, metadata=metadata, pictures=pictures)
        elif not hasattr(into, "content"):
            raise BiaslensError(f"The card is of type {type(into).__name__}. Give a path, or a ModelCard.")
        elif pictures:
            raise BiaslensError("A picture sheet is written beside the card's file. Give its path, not a ModelCard.")
        else:
            into.content = updated_card(into.content, self._shared.audit, metadata=metadata, source="The model card")
        self._refresh()

    @method_takes(of.CompareOptions)
    def compare(self, options: of.CompareOptions) -> "Comparison":
        """What `other`, a run of a newer model, fixed, kept and made worse.

        If the runs share hardly any image, each one's slices are matched in the other, and the tests are unpaired.
        A significant fall in accuracy or in mean confidence counts as a regression from `tolerance` up.
        `out` is an HTML file to write, with the pictures that were fixed and broken. They are read from `other`'s pool.
        """
        from biaslens.discover.compare.comparison import compare_runs
        from biaslens.embeddings.bank import bank_for
        from biaslens.reports.comparison_html import COMPARISON, render_comparison

        out, pool = options.out, options.pool
        newer = options.other if isinstance(options.other, Run) else load(options.other)
        writer = self._writer(options.overwrite, pool, *newer._inputs)
        if out is not None:
            writer.check(Path(out), COMPARISON)
            if pool:
                newer._images(pool)
        bank, _ = bank_for(newer._encoder_if_known, newer._contents.records.embeddings)
        result = compare_runs(self._contents, newer._contents, bank, options.tolerance)
        if out is not None:
            models = self._shared.audit.provenance.model, newer._shared.audit.provenance.model
            writer.write((Path(out), COMPARISON, render_comparison(result, models, newer._view.pictures_by_name())))
        return result

    @method_takes(of.ServeOptions)
    def serve(self, options: of.ServeOptions) -> None:
        """Serve a page to browse, search and review in, on 127.0.0.1, until interrupted. Port 0 takes a free one."""
        from biaslens.app.web.server import serve

        serve(self._backend(options), options.port)

    def _backend(self, options: of.ServeOptions) -> "Backend":
        """What the page may do with this run."""
        from biaslens.app.web.backend import Backend

        if self.audit.provenance.private:
            raise BiaslensError("This run is private, and the search page shows its images. Open report.html instead.")
        if pool := options.pool:
            self._images(pool)  # a wrong --pool is an error, whereas images that have moved are a message on the page
        self._refresh()
        has_images = pool or self._contents.origin.pool or self._scanned_images
        return Backend(
            path=self.path,
            contents=self._latest,
            find_images=lambda: self._images(pool) if has_images else None,
            queries=lambda: self._queries,
            judge=self._judge_choice(options) if has_images else None,
            review=self.review,
            keep=self.keep,
        )


@checked
def load(run: StrPath, *, encoder: "Encoder | None" = None) -> Run:
    """Open a run folder. Raises BiaslensError if it is missing, damaged or of a newer format.

    `encoder` is the object that the scan was given, if it was given one: a folder cannot keep it.
    """
    opened = Run(store.read(Path(run)), Path(run))
    if encoder is not None:
        if not (opened.audit.provenance.encoder or OBJECT).startswith(OBJECT):
            raise BiaslensError(f'{run} was scanned with "{opened.audit.provenance.encoder}". Leave out encoder=.')
        opened._own_encoder = OwnEncoder(encoder)
    return opened
