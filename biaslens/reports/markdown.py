"""The audit as Markdown: a whole report, and the shorter block for a model card."""

import html
import re
from urllib.parse import quote

from biaslens.core.console import printable
from biaslens.core.results import Audit
from biaslens.reports.formatting import Block, Blocks, Bullets, Heading, Lead, Matrix, Rows, Stated, filled
from biaslens.reports.outline import card_summary, outline, report_summary
from biaslens.reports.readers import for_readers
from biaslens.reports.wording import Wording


def escape(text: str) -> str:
    """Text that renders as itself, even in a table cell, and does not turn into a link."""
    text = re.sub(r"([\\`*_\[\]|~$#]|:(?=//)|(?<=www)\.|^[-+=])", r"\\\1", printable(text))
    return html.escape(text, quote=False)


def table(rows: Rows) -> str:
    header, *body = (f"| {' | '.join(map(escape, row))} |" for row in filled(rows))
    return "\n".join([header, "|" + " --- |" * len(filled(rows)[0]), *body]) if body else ""


def blocks(items: Blocks) -> str:
    return "\n\n".join(filter(None, map(_block, items)))


def _block(item: Block) -> str:
    match item:
        case str():
            return escape(item)
        case Lead():
            return f"**{escape(item.strong)}** {escape(item.rest)}".strip()
        case Heading():
            return f"### {escape(item.text)}"
        case Stated():
            lead = f"- **{item.id}. {escape(item.lead)}** {escape(item.rest)}".strip()
            return f"{lead}\n  - {escape(item.figures)}"
        case Matrix():
            return table(item.rows)
        case Bullets():
            return "\n".join(f"- {escape(text)}" for text in item.items)
    return table(item)


def render_markdown(audit: Audit) -> str:
    words = Wording(for_readers(audit))
    parts = [f"# Bias audit of {escape(words.model)}", blocks(report_summary(words))]
    for section in outline(words, "report"):
        parts += [f"## {section.title}", blocks(section.blocks)]
    return "\n\n".join(parts) + "\n"


def card_block(audit: Audit, sheet: str | None = None) -> str:
    """Without headings, so that it fits at any depth of the card. `sheet` is a picture beside the card."""
    words = Wording(for_readers(audit))
    picture = f"![Images of each slice, beside others of its class]({quote(sheet)})" if sheet else ""
    rest = [block for section in outline(words, "card") for block in section.blocks]
    return "\n\n".join(filter(None, [blocks(card_summary(words)), picture, blocks(rest)]))
