"""The audit as Markdown: a whole report, and the shorter block for a model card."""

import html
import re
from collections.abc import Sequence
from dataclasses import replace

from biaslens.core.console import printable
from biaslens.core.results import Audit
from biaslens.reports import sections, tables, wording
from biaslens.reports.formatting import Blocks, Rows, filled

_CARD_SLICES = 8
_CARD_LABELS = 20


def escape(text: str) -> str:
    """Text that renders as itself, even in a table cell, and does not turn into a link."""
    text = re.sub(r"([\\`*_\[\]|~$#]|:(?=//)|(?<=www)\.|^[-+=])", r"\\\1", printable(text))
    return html.escape(text, quote=False)


def table(rows: Rows) -> str:
    header, *body = (f"| {' | '.join(map(escape, row))} |" for row in filled(rows))
    return "\n".join([header, "|" + " --- |" * len(filled(rows)[0]), *body]) if body else ""


def blocks(items: Blocks) -> str:
    return "\n\n".join(filter(None, (escape(item) if isinstance(item, str) else table(item) for item in items)))


def render_markdown(audit: Audit) -> str:
    words = wording.Wording(audit)
    parts = [f"# Bias audit of {escape(audit.provenance.model)}", *_summary(words)]
    if audit.slices:
        parts += [
            "## Slices",
            table(tables.slice_rows(words, audit.slices)),
            escape(f"{wording.GAP} {wording.ASSOCIATION}"),
            _bullets([f"{found.id}: {text}" for found in audit.slices for text in words.remarks(found)]),
        ]
    if audit.causes:
        parts += ["## Causes", table(tables.cause_rows(words, words.causes)), escape(wording.EFFECT)]
    for found in audit.investigations:
        parts += [f"## Investigation of {escape(words.label(found.label))}", f"**{escape(found.headline)}**"]
        parts.append(blocks(sections.investigation(found)))
        parts += [blocks([f"Round {each.number}. {each.analysis}", sections.trial_rows(each)]) for each in found.rounds]
    reading = [sections.reading(audit.explanations)] if audit.explanations else []
    titled: dict[str, Blocks] = {
        "Subject or background?": [*reading, *sections.explanation(words), *sections.explanation_parts(words)],
        "Known groups": sections.known_groups(words),
        "Errors": sections.errors(words, 50) + sections.error_rates(words),
        "Minor slices": sections.minor_slices(words),
        "Reviews": sections.reviews(words),
    }
    parts += [f"## {title}\n\n{blocks(own)}" for title, own in titled.items() if own]
    parts += ["## What was tested", escape(words.method()), escape(words.detectable_gaps()) if audit.slices else ""]
    parts += [table(rows(words)) for rows in (tables.class_rows, tables.skipped_rows)]
    parts += ["## Limits", _bullets(wording.LIMITS), _provenance(words)]
    return "\n\n".join(filter(None, parts)) + "\n"


def card_block(audit: Audit) -> str:
    """Without headings, so that it fits at any depth of the card's own outline."""
    words = wording.Wording(audit)
    main = audit.slices[:_CARD_SLICES]
    parts = _summary(words)
    if main:
        others = (
            f" The {len(main)} most important of {len(audit.slices)} slices are shown." if main != audit.slices else ""
        )
        parts += [table(tables.slice_rows(words, main)), escape(f"{wording.GAP} {wording.ASSOCIATION}{others}")]
    for found in (each for each in audit.investigations if each.finished):
        parts.append(f"**{escape(found.headline)}** {escape(found.description)}")
    parts += [escape(sections.reading(audit.explanations))] if audit.explanations else []
    overall = wording.Wording(
        replace(audit, rates=[each for each in audit.rates if each.column is None][:_CARD_LABELS])
    )
    parts += [blocks(sections.error_rates(overall)), blocks(sections.reviews(words))]
    parts += ["**Recommendations**", _bullets(words.recommendations()), _provenance(words)]
    return "\n\n".join(filter(None, parts))


def _summary(words: wording.Wording) -> list[str]:
    findings = [words.finding(found) for found in words.audit.slices[:3]] or [words.detectable_gaps()]
    return [f"**{escape(words.headline())}** {escape(words.pool())}", _bullets([*findings, *words.cautions()])]


def _bullets(texts: Sequence[str]) -> str:
    return "\n".join(f"- {escape(text)}" for text in texts)


def _provenance(words: wording.Wording) -> str:
    return escape("; ".join(f"{key}: {value}" for key, value in words.provenance().items()) + ".")
