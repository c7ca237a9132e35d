"""A run: the result of a scan, and everything that can be done with it."""

import os
from pathlib import Path

from biaslens.core import store
from biaslens.core.results import Audit, Slice

StrPath = str | os.PathLike[str]


class Run:
    """The result of `scan` or `load`. `audit` holds the findings as plain data; `path` is its folder, if it has one."""

    def __init__(self, contents: store.Contents, path: Path | None = None) -> None:
        self._contents = contents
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

    def save(self, out: StrPath, *, overwrite: bool = False) -> None:
        """Write the run to a folder, which becomes its `path`."""
        from biaslens.reports.html import render_html

        store.create(Path(out), self._contents, render_html(self._contents), overwrite)
        self.path = Path(out)


def load(run: StrPath) -> Run:
    """Open a run folder. Raises BiaslensError if it is missing, damaged or of a newer format."""
    return Run(store.read(Path(run)), Path(run))
