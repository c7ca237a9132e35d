"""The `biaslens` program: parse, run a command, and turn errors into messages and exit statuses."""

import io
import logging
import os
import sys
import traceback
from collections.abc import Sequence

from biaslens.app.cli.arguments import parse
from biaslens.core.console import log, printable
from biaslens.core.errors import BiaslensError

_BAD_INPUT = 2
_FAILED = 3
_INTERRUPTED = 130
_PIPE_CLOSED = 141


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = {logging.WARNING: "Warning: ", logging.ERROR: "Error: "}.get(record.levelno, "")
        print(prefix + printable(record.getMessage()), file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    options = parse(argv)
    _set_up_output()
    try:
        from biaslens.app.cli import commands

        status = getattr(commands, options.pop("command"))(**options) or 0
        sys.stdout.flush()
        return status
    except BiaslensError as error:
        log.error("%s", error.as_written)
        return _BAD_INPUT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except OSError as error:
        log.error("%s. Check the path, its permissions and the free space.", error)
        return _BAD_INPUT
    except KeyboardInterrupt:
        log.info("Interrupted. What was finished is kept. Run the command again to go on.")
        return _INTERRUPTED
    except MemoryError:
        log.error("The memory ran out. Close other programs, or audit a smaller pool.")
        return _FAILED
    except Exception:  # Python's own status would be 1, which is that of a failed gate
        traceback.print_exc()
        return _FAILED


def _set_up_output() -> None:
    log.handlers = [_Notices()]
    log.propagate = False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for library in ("TRANSFORMERS", "DIFFUSERS", "HF_HUB"):
        os.environ.setdefault(f"{library}_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
