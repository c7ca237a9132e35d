"""An audit in the terminal."""

import textwrap
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from biaslens.core.console import printable
from biaslens.core.results import Audit, Slice
from biaslens.reports import accounts, findings, tables, training, wording
from biaslens.reports.formatting import Blocks, Rows, filled
from biaslens.reports.opening import first_findings, left_out, opening
from biaslens.reports.outline import outline

_MOST_ROWS = 20
_WIDTH_IN_A_FILE = 200
_SCREEN_COLUMNS = 100
_SCREEN_LINES = 24
_FEWEST_FINDINGS = 2
_MARK_WIDTH = 4
_ASSOCIATIONS = "These are associations: no cause has been tested."


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit with 1, which is the status of a failed gate."""
        raise BrokenPipeError


class Terminal:
    """Prints to stdout, beginning with a run's `caveat`. Text is never read as markup, and controls are spelt out."""

    def __init__(self, caveat: str | None = None) -> None:
        self._console = _Console(highlight=False)
        if not self._console.is_terminal:
            self._console.width = _WIDTH_IN_A_FILE
        if caveat:
            self.line(caveat, "bold red")

    def line(self, text: str = "", style: str = "") -> None:
        self._console.print(Text(printable(text), style), soft_wrap=True)

    def wrapped(self, text: str, style: str = "", mark: str | None = None) -> list[Text]:
        """A paragraph as lines that fit a screen. With a `mark`, it hangs beside that."""
        first = "" if mark is None else f"{mark} ".ljust(_MARK_WIDTH)
        width = min(self._console.width, _SCREEN_COLUMNS)
        lines = textwrap.wrap(
            printable(text), width, initial_indent=first, subsequent_indent=" " * len(first), break_on_hyphens=False
        )
        return [Text(line, style) for line in lines]

    def lines(self, lines: Iterable[Text]) -> None:
        for line in lines:
            self._console.print(line, soft_wrap=True)

    def blocks(self, blocks: Blocks, most: int = _MOST_ROWS) -> None:
        for block in blocks:
            if isinstance(block, str):
                self.line(block)
            else:
                assert isinstance(block, list), "the terminal is given only paragraphs and tables"
                self.table(block, most)

    def table(self, rows: Rows, most: int = _MOST_ROWS) -> None:
        header, *body = filled(rows)
        if not body:
            return
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        for title in header:
            table.add_column(title, justify="right" if title in ("Images", "Pairs") else "left", overflow="fold")
        for row in body[:most]:
            table.add_row(*(Text(printable(cell)) for cell in row))
        self.line()
        self._console.print(table)
        if len(body) > most:
            self.line(f"and {len(body) - most:,} more, in the JSON", "dim")
        self.line()


def print_audit(audit: Audit, ending: Sequence[str] = ()) -> None:
    """As many findings as fit one screen. `ending` has lines that must not be wrapped, such as a command."""
    out = Terminal(audit.caveat)
    words = wording.Wording(audit)
    first = _opening_lines(out, words)
    notes = [line for text in _notes(words) for line in out.wrapped(text)]
    room = _SCREEN_LINES - len(first) - len(notes) - len(ending) - 3  # a blank line, and two for what is left out
    told: list[Text] = []
    shown: list[Slice] = []
    for found in first_findings(words, _SCREEN_LINES):
        lines = _finding_lines(out, words, found)
        if len(shown) >= _FEWEST_FINDINGS and len(told) + len(lines) > room:
            break
        told += lines
        shown.append(found)
    if left := left_out(words, shown):
        told += out.wrapped(f"The report has {left}.")
    if not words.discovered:
        told += out.wrapped(words.detectable_gaps())
    out.lines([*first, *told, Text(), *notes])
    for section in outline(words, "terminal"):
        out.blocks(section.blocks, 2 * _MOST_ROWS)
    for text in ending:
        out.line(text)


def _opening_lines(out: Terminal, words: wording.Wording) -> list[Text]:
    audit, first = words.audit, opening(words)
    lines = out.wrapped(first.overall + " Worst:" * bool(first.worst), "bold")
    lines += [line for each in first.worst for line in out.wrapped(str(each), mark="")]
    needs_pool = audit.skipped or not audit.error_rate or audit.provenance.observations < audit.provenance.images
    lines += out.wrapped(" ".join([*first.remarks, *([words.pool()] if needs_pool else [])]))
    return [*lines, Text(), *out.wrapped(f"{first.terms} {first.slices}")]


def _notes(words: wording.Wording) -> list[str]:
    slices = words.audit.slices
    texts = [f"Note: {text}" for text in words.warnings()]
    texts += [f"Skipped {name}: {reason}" for name, reason in tables.skipped_rows(words)[1:4]]
    if any(found.category == "demographic" for found in slices):
        texts.append(wording.DEMOGRAPHIC)
    return [*texts, *([_ASSOCIATIONS] if slices and not words.causes else [])]


def _finding_lines(out: Terminal, words: wording.Wording, found: Slice) -> list[Text]:
    """Before any cause is tested, one note says so for all."""
    told = findings.finding(words, found)
    lines = out.wrapped(told.lead, "bold", mark=found.id)
    if told.cause and (words.causes or found.training or found.possibly_mislabelled or found.untested_because):
        lines += out.wrapped(told.cause, mark="")
    return lines + out.wrapped(f"{told.all_figures} {findings.within(words, found)}", "dim", mark="")


def print_causes(audit: Audit, ending: Sequence[str] = ()) -> None:
    out = Terminal(audit.caveat)
    words = wording.Wording(audit)
    out.line(words.causes_headline(), "bold")
    for found in words.ranked:
        if (
            words.tested(found)
            or found.untested_because
            or (found.training and found in words.weak and not words.parent(found))
        ):
            remarks = [line for text in accounts.remarks(found) for line in out.wrapped(text, "dim", mark="")]
            out.lines([Text(), *_finding_lines(out, words, found), *remarks])
    for cause in words.causes:
        if cause.verdict == "confirmed" and not cause.slice_ids:
            out.lines([Text(), *out.wrapped(findings.experiment(words, cause), "bold")])
    # The reasons are sentences, and would squeeze the figures in a narrow terminal.
    if measured := [cause for cause in words.causes if cause.verdict != "untested"]:
        out.table([row[:-1] for row in tables.cause_rows(words, measured)], most=len(measured))
    by_reason: dict[str, list[str]] = {}
    for cause in words.causes:
        if cause.verdict in ("inconclusive", "untested"):
            where = ", ".join(cause.slice_ids) or words.label(cause.label)
            by_reason.setdefault(f"{cause.verdict.capitalize()}: {cause.reason}", []).append(
                f"{' and '.join(cause.attributes)} in {where}"
            )
    for reason, causes in by_reason.items():
        out.line(f"{reason} ({'; '.join(causes)})", "dim")
    for text in [*training.copies(audit), *ending]:
        out.line(text)


def print_matches(audit: Audit, slices: list[Slice]) -> None:
    out = Terminal(audit.caveat)
    words = wording.Wording(audit)
    out.line(findings.answer(words, slices[0]), "bold")
    out.table(tables.query_rows(words, slices))
    out.table([["Best matches"], *([name] for name in slices[0].members)], most=10)
    out.line(f"{wording.looked_at(slices[0])} {wording.QUERY}", "dim")
