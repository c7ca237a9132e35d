"""Progress and notices. Both go to stderr, so that stdout holds only results."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

log = logging.getLogger("biaslens")

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_SECONDS_BETWEEN_LINES = 15


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot steer a terminal or break a line."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


@contextmanager
def progress(task: str | Callable[[], str], total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount done. Shows a bar on a terminal, and sparse lines in a log."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    title = task if callable(task) else lambda: task
    console = Console(stderr=True)
    if console.is_interactive or console.is_jupyter:
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True) as bar:
            handle = bar.add_task(title(), total=total)
            yield lambda amount: bar.update(handle, advance=amount, description=title())
        return

    shown = time.monotonic()
    done = 0
    first: tuple[float, int] | None = None  # the first step is not timed, as it loads the models

    def advance(amount: int) -> None:
        nonlocal done, shown, first
        done += amount
        now = time.monotonic()
        first = first or (now, done)
        if now - shown >= _SECONDS_BETWEEN_LINES and first[1] < done < total:
            shown = now
            left = timedelta(seconds=round((now - first[0]) * (total - done) / (done - first[1])))
            log.info("%s: %d of %d, about %s left", title(), done, total, left)

    yield advance
