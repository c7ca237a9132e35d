"""An audit in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from biaslens.core.console import printable
from biaslens.core.results import Audit, Slice
from biaslens.reports import accounts, tables, wording
from biaslens.reports.formatting import Blocks, Rows, filled
from biaslens.reports.outline import outline

_MOST_ROWS = 20
_WIDTH_IN_A_FILE = 200


class Terminal:
    """Prints to stdout. Text is never read as markup, and control characters are spelt out."""

    def __init__(self) -> None:
        self._console = Console(highlight=False)
        if not self._console.is_terminal:
            self._console.width = _WIDTH_IN_A_FILE

    def line(self, text: str = "", style: str = "") -> None:
        self._console.print(Text(printable(text), style), soft_wrap=True)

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


def print_audit(audit: Audit) -> None:
    out = Terminal()
    words = wording.Wording(audit)
    out.line(words.headline(), "bold")
    out.line(words.pool())
    for section in outline(words, "terminal"):
        out.blocks(section.blocks, _MOST_ROWS if section.key == "slices" else 2 * _MOST_ROWS)
    if audit.slices:
        out.line(wording.GAP, "dim")
        out.line(wording.ASSOCIATION, "dim")
    else:
        out.line(words.detectable_gaps())
    for text in words.cautions():
        out.line(f"Note: {text}")
    for name, reason in tables.skipped_rows(words)[1:6]:
        out.line(f"Skipped {name}: {reason}")


def print_causes(audit: Audit) -> None:
    out = Terminal()
    words = wording.Wording(audit)
    out.line(words.causes_headline(), "bold")
    # The reasons are sentences, and would squeeze the figures in a narrow terminal.
    measured = [cause for cause in words.causes if cause.verdict != "untested"]
    if measured:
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
    for text in words.accounts():
        out.line(text, "bold")
    for cause in words.causes:
        if cause.verdict == "confirmed" and not cause.slice_ids:
            out.line(words.experiment(cause), "bold")
    if measured:
        out.line(accounts.EFFECT, "dim")


def print_matches(audit: Audit, slices: list[Slice], query: str, label: str | None) -> None:
    out = Terminal()
    if not slices:
        return out.line(wording.nothing_matches(query, label), "bold")
    words = wording.Wording(audit)
    out.line(words.answer(slices[0]) + wording.unseen(slices[0]), "bold")
    out.table(tables.query_rows(words, slices))
    out.table([["Best matches"], *([name] for name in slices[0].members)], most=10)
    out.line(wording.QUERY, "dim")
