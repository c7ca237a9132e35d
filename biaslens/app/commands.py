"""What each command does with its options: call the Python API, and print."""

from pathlib import Path
from typing import Any

import biaslens
from biaslens.app.run import Run
from biaslens.core.store import REPORT
from biaslens.reports.terminal import Terminal, print_audit, print_causes


def scan(**options: Any) -> None:
    _show(biaslens.scan(**options))


def confirm(run: str, **options: Any) -> None:
    opened = biaslens.load(run)
    opened.confirm(**options)
    print_causes(opened.audit)
    Terminal().line(f"Report: {Path(run, REPORT)}")


def demo(out: str, overwrite: bool = False) -> None:
    from biaslens.app.demo import run_demo

    _show(run_demo(Path(out), overwrite))


def _show(run: Run) -> None:
    assert run.path is not None
    print_audit(run.audit)
    if run.causes:
        Terminal().line()
        print_causes(run.audit)
    Terminal().line(f"Report: {run.path / REPORT}")
