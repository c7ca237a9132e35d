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
def progress(task: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount done. Shows a bar on a terminal, and sparse lines in a log."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    if console.is_interactive or console.is_jupyter:
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True) as bar:
            handle = bar.add_task(task, total=total)
            yield lambda amount: bar.advance(handle, amount)
        return

    started = shown = time.monotonic()
    done = 0

    def advance(amount: int) -> None:
        nonlocal done, shown
        done += amount
        now = time.monotonic()
        if now - shown >= _SECONDS_BETWEEN_LINES and 0 < done < total:
            shown = now
            left = timedelta(seconds=round((now - started) * (total - done) / done))
            log.info("%s: %d of %d, about %s left", task, done, total, left)

    yield advance
