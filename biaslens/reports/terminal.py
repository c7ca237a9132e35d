"""An audit in the terminal."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from biaslens.core.console import printable
from biaslens.core.results import Audit, Slice
from biaslens.reports import accounts, findings, remarks, scope, sections, tables, training
from biaslens.reports.formatting import Blocks, Rows, filled
from biaslens.reports.opening import first_findings, left_out, opening
from biaslens.reports.slice_tree import is_weak
from biaslens.reports.wording import QUERY, Wording

_MOST_ROWS = 20
_WIDTH_IN_A_FILE = 200
_SCREEN_COLUMNS = 100
_SCREEN_LINES = 24
_FEWEST_FINDINGS = 2
_MARK_WIDTH = 4
_ASSOCIATIONS = "These are associations: no cause has been tested."


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Raises the error. rich would exit with 1, which is the status of a failed gate."""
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
    """Prints the opening, and as many findings as fit one screen. `ending` has lines that must not be wrapped."""
    out = Terminal(audit.caveat)
    words = Wording(audit)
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
        told += out.wrapped(scope.detectable_gaps(words.audit))
    out.lines([*first, *told, Text(), *notes])
    rates = audit.rates if any(each.column for each in audit.rates) else []  # only where known groups were asked for
    out.blocks([*sections.known_groups(words), *sections.error_rates(words, rates)], 2 * _MOST_ROWS)
    for text in ending:
        out.line(text)


def _opening_lines(out: Terminal, words: Wording) -> list[Text]:
    audit, first = words.audit, opening(words)
    lines = out.wrapped(first.overall + " Worst:" * bool(first.worst), "bold")
    lines += [line for each in first.worst for line in out.wrapped(str(each), mark="")]
    needs_pool = audit.skipped or not audit.error_rate or audit.provenance.observations < audit.provenance.images
    lines += out.wrapped(" ".join([*first.remarks, *([scope.pool(words)] if needs_pool else [])]))
    return [*lines, Text(), *out.wrapped(f"{first.terms} {first.slices}")]


def _notes(words: Wording) -> list[str]:
    slices = words.audit.slices
    texts = [f"Note: {text}" for text in scope.warnings(words.audit)]
    texts += [f"Skipped {name}: {reason}" for name, reason in tables.skipped_rows(words)[1:4]]
    if any(found.category == "demographic" for found in slices):
        texts.append(scope.DEMOGRAPHIC)
    return [*texts, *([_ASSOCIATIONS] if slices and not words.causes else [])]


def _finding_lines(out: Terminal, words: Wording, found: Slice) -> list[Text]:
    """A finding's lines. They leave out the cause until any is tested: one note then says so for all."""
    told = findings.finding(words, found)
    lines = out.wrapped(told.lead, "bold", mark=found.id)
    if told.cause and (words.causes or found.training or found.possibly_mislabelled or found.untested_because):
        lines += out.wrapped(told.cause, mark="")
    return lines + out.wrapped(f"{told.all_figures} {findings.within(words, found)}", "dim", mark="")


def print_causes(audit: Audit, ending: Sequence[str] = ()) -> None:
    out = Terminal(audit.caveat)
    words = Wording(audit)
    out.line(_causes_headline(words), "bold")
    for found in words.ranked:
        has_training = found.training and is_weak(found) and not words.parent(found)
        if words.tested(found) or found.untested_because or has_training:
            notes = [line for text in accounts.remarks(found) for line in out.wrapped(text, "dim", mark="")]
            out.lines([Text(), *_finding_lines(out, words, found), *notes])
    for cause in words.causes:
        if cause.verdict == "confirmed" and not cause.slice_ids:
            out.lines([Text(), *out.wrapped(findings.experiment(words, cause), "bold")])
    # The reasons are sentences, and would squeeze the figures in a narrow terminal.
    if measured := [cause for cause in words.causes if cause.verdict != "untested"]:
        out.table([row[:-1] for row in tables.cause_rows(words, measured)], most=len(measured))
    by_reason: dict[str, list[str]] = defaultdict(list)
    for cause in words.causes:
        if cause.verdict in ("inconclusive", "untested"):
            where = ", ".join(cause.slice_ids) or words.label(cause.label)
            name = " and ".join(cause.attributes)
            by_reason[f"{cause.verdict.capitalize()}: {cause.reason}"].append(f"{name} in {where}")
    for reason, causes in by_reason.items():
        out.line(f"{reason} ({'; '.join(causes)})", "dim")
    for text in [*training.copies(audit), *ending]:
        out.line(text)


def _causes_headline(words: Wording) -> str:
    if verdicts := Counter(cause.verdict for cause in words.causes):
        return f"Causes: {', '.join(f'{number} {verdict}' for verdict, number in sorted(verdicts.items()))}."
    has_weak = any(map(is_weak, words.audit.slices))
    return "No image was edited." if has_weak else "No cause was tested: there is no slice to test."


def print_matches(audit: Audit, slices: list[Slice]) -> None:
    out = Terminal(audit.caveat)
    words = Wording(audit)
    out.line(findings.answer(words, slices[0]), "bold")
    out.table(tables.query_rows(words, slices))
    out.table([["Best matches"], *([name] for name in slices[0].members)], most=10)
    out.line(f"{remarks.on_matching(slices[0])} {QUERY}", "dim")
