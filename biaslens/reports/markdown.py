"""The audit as Markdown: a whole report, and the shorter block for a model card."""

import html
import re
from collections.abc import Sequence

from biaslens.core.console import printable
from biaslens.core.results import Audit
from biaslens.reports import tables, wording

_CARD_SLICES = 8


def escape(text: str) -> str:
    """Text that renders as itself, even in a table cell, and does not turn into a link."""
    text = re.sub(r"([\\`*_\[\]|~$#]|:(?=//)|(?<=www)\.|^[-+=])", r"\\\1", printable(text))
    return html.escape(text, quote=False)


def table(rows: tables.Rows) -> str:
    header, *body = (f"| {' | '.join(map(escape, row))} |" for row in rows)
    return "\n".join([header, "|" + " --- |" * len(rows[0]), *body]) if body else ""


def render_markdown(audit: Audit) -> str:
    words = wording.Wording(audit)
    parts = [f"# Bias audit of {escape(audit.provenance.model)}", *_summary(words)]
    if audit.slices:
        parts += [
            "## Slices",
            table(tables.slice_rows(words, audit.slices)),
            escape(f"{wording.GAP} {wording.ASSOCIATION}"),
        ]
    if audit.causes:
        parts += ["## Causes", table(tables.cause_rows(words, audit.causes)), escape(wording.EFFECT)]
    parts += ["## What was tested", escape(words.method()), escape(words.sensitivity()) if audit.slices else ""]
    parts += [table(rows(words)) for rows in (tables.class_rows, tables.attribute_rows, tables.skipped_rows)]
    parts += ["## Limits", _bullets(wording.LIMITS), _provenance(words)]
    return "\n\n".join(filter(None, parts)) + "\n"


def card_block(audit: Audit) -> str:
    """Without headings, so that it fits at any depth of the card's own outline."""
    words, main = wording.Wording(audit), audit.slices[:_CARD_SLICES]
    parts = _summary(words)
    if main:
        others = (
            f" The {len(main)} most important of {len(audit.slices)} slices are shown." if main != audit.slices else ""
        )
        parts += [table(tables.slice_rows(words, main)), escape(f"{wording.GAP} {wording.ASSOCIATION}{others}")]
    parts += ["**Recommendations**", _bullets(words.recommendations()), _provenance(words)]
    return "\n\n".join(filter(None, parts))


def _summary(words: wording.Wording) -> list[str]:
    findings = [words.finding(found) for found in words.audit.slices[:3]] or [words.sensitivity()]
    return [f"**{escape(words.headline())}** {escape(words.pool())}", _bullets([*findings, *words.cautions()])]


def _bullets(texts: Sequence[str]) -> str:
    return "\n".join(f"- {escape(text)}" for text in texts)


def _provenance(words: wording.Wording) -> str:
    return escape("; ".join(f"{key}: {value}" for key, value in words.provenance().items()) + ".")
