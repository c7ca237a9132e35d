"""The audit as Markdown: a whole report, and the shorter block for a model card."""

import html
import re
from urllib.parse import quote

from biaslens.core.console import printable
from biaslens.core.results import Audit
from biaslens.reports.formatting import Block, Blocks, Bullets, Heading, Lead, Matrix, Rows, Statement, filled
from biaslens.reports.outline import card_details, card_summary, report_sections, report_summary
from biaslens.reports.readers import for_readers
from biaslens.reports.wording import Wording


def _escape(text: str) -> str:
    """Text that renders as itself, even in a table cell, and does not turn into a link."""
    text = re.sub(r"([\\`*_\[\]|~$#]|:(?=//)|(?<=www)\.|^[-+=])", r"\\\1", printable(text))
    return html.escape(text, quote=False)


def _table(rows: Rows) -> str:
    header, *body = (f"| {' | '.join(map(_escape, row))} |" for row in filled(rows))
    return "\n".join([header, "|" + " --- |" * len(filled(rows)[0]), *body]) if body else ""


def blocks(items: Blocks) -> str:
    return "\n\n".join(filter(None, map(_block, items)))


def _block(item: Block) -> str:
    match item:
        case str():
            return _escape(item)
        case Lead():
            return f"**{_escape(item.strong)}** {_escape(item.rest)}".strip()
        case Heading():
            return f"### {_escape(item.text)}"
        case Statement():
            lead = f"- **{item.id}. {_escape(item.lead)}** {_escape(item.rest)}".strip()
            return f"{lead}\n  - {_escape(item.figures)}"
        case Matrix():
            return _table(item.rows)
        case Bullets():
            return "\n".join(f"- {_escape(text)}" for text in item.items)
    return _table(item)


def render_markdown(audit: Audit) -> str:
    words = Wording(for_readers(audit))
    parts = [f"# Bias audit of {_escape(words.model)}", blocks(report_summary(words))]
    for section in report_sections(words):
        parts += [f"## {section.title}", blocks(section.blocks)]
    return "\n\n".join(parts) + "\n"


def card_block(audit: Audit, sheet: str | None = None) -> str:
    """A card's findings, without headings, so that they fit at any depth. `sheet` is a picture beside the card."""
    words = Wording(for_readers(audit))
    picture = f"![Images of each slice, beside others of its class]({quote(sheet)})" if sheet else ""
    return "\n\n".join(filter(None, [blocks(card_summary(words)), picture, blocks(card_details(words))]))
