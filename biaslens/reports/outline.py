"""The outline of an audit: its sections in order, and what each output says in them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from biaslens.reports import accounts, sections, tables, wording
from biaslens.reports.formatting import Blocks, Bullets, Heading, Lead
from biaslens.reports.wording import Wording

_SUMMARISED = 3
_CARD_SLICES = 8
_CARD_LABELS = 20

Output = Literal["report", "card", "terminal"]


@dataclass(frozen=True)
class Section:
    key: str  # its anchor in the HTML report
    title: str
    blocks: Blocks


def outline(words: Wording, output: Output) -> list[Section]:
    """The sections that have something to say in that output. The HTML report adds pictures to some of them."""
    found = [Section(key, title, texts[output](words)) for key, title, texts in _SECTIONS if output in texts]
    return [section for section in found if section.blocks]


def summary(words: Wording) -> Blocks:
    findings = [words.finding(found) for found in words.discovered[:_SUMMARISED]] or [words.detectable_gaps()]
    findings += [words.finding(found) for found in words.audit.slices if found.source == "query"]
    return [Lead(words.headline(), words.pool()), Bullets([*findings, *words.cautions()])]


def _slices(words: Wording) -> Blocks:
    slices = words.audit.slices
    if not slices:
        return []
    remarks = [f"{found.id}: {text}" for found in slices for text in words.remarks(found)]
    return [tables.slice_rows(words, slices), f"{wording.GAP} {wording.ASSOCIATION}", Bullets(remarks)]


def _main_slices(words: Wording) -> Blocks:
    slices = words.audit.slices
    if not slices:
        return []
    note = f"{wording.GAP} {wording.ASSOCIATION}"
    if len(slices) > _CARD_SLICES:
        note += f" The {_CARD_SLICES} most important of {len(slices)} slices are shown."
    return [tables.slice_rows(words, slices[:_CARD_SLICES]), note]


def _slices_or_classes(words: Wording) -> Blocks:
    if not words.audit.slices:
        return [tables.class_rows(words)]
    rows = tables.slice_rows(words, words.audit.slices)
    left_out = rows[0].index("Stability")
    return [[row[:left_out] + row[left_out + 1 :] for row in rows]]


def _causes(words: Wording) -> Blocks:
    if not words.audit.causes:
        return []
    return [*_accounts(words, slice(None)), tables.cause_rows(words, words.causes), accounts.EFFECT]


def _accounts(words: Wording, among: slice = slice(_SUMMARISED, _CARD_SLICES)) -> Blocks:
    texts = words.accounts(among)
    return [Bullets(texts)] if texts else []


def _investigations(words: Wording) -> Blocks:
    blocks: Blocks = []
    for found in words.audit.investigations:
        blocks += [Heading(words.label(found.label)), Lead(found.headline), *sections.investigation(found)]
        for each in found.rounds:
            blocks += [f"Round {each.number}. {each.analysis}", sections.trial_rows(each)]
    return blocks


def _finished_investigations(words: Wording) -> Blocks:
    return [Lead(found.headline, found.description) for found in words.audit.investigations if found.finished]


def _reading(words: Wording) -> Blocks:
    return [sections.reading(words.audit.explanations)] if words.audit.explanations else []


def _explanations(words: Wording) -> Blocks:
    return [*_reading(words), *sections.explanation(words), *sections.explanation_parts(words)]


def _overall_rates(words: Wording) -> Blocks:
    overall = [each for each in words.audit.rates if each.column is None][:_CARD_LABELS]
    return sections.error_rates(Wording(replace(words.audit, rates=overall)))


def _recommendations(words: Wording) -> Blocks:
    return [Bullets(words.recommendations())]


def _tested(words: Wording) -> Blocks:
    method = f"{words.method()} {words.detectable_gaps()}" if words.audit.slices else words.method()
    blocks: Blocks = [method, tables.class_rows(words)]
    skipped = tables.skipped_rows(words)
    if skipped[1:]:
        blocks += [Heading("Skipped images"), skipped]
    return blocks


def _provenance(words: Wording) -> Blocks:
    return ["; ".join(f"{key}: {value}" for key, value in words.provenance().items()) + "."]


def _method(words: Wording) -> Blocks:
    return [wording.METHOD, Bullets(list(wording.LIMITS)), *_provenance(words)]


_SECTIONS: list[tuple[str, str, dict[Output, Callable[[Wording], Blocks]]]] = [
    ("slices", "Slices", {"report": _slices, "card": _main_slices, "terminal": _slices_or_classes}),
    ("minor", "Minor slices", {"report": sections.minor_slices}),
    ("causes", "Causes", {"report": _causes, "card": _accounts}),
    ("investigations", "Investigations", {"report": _investigations, "card": _finished_investigations}),
    ("explanations", "Subject or background?", {"report": _explanations, "card": _reading}),
    ("groups", "Known groups", {"report": sections.known_groups, "terminal": sections.known_groups}),
    (
        "rates",
        "Error rates",
        {"report": sections.error_rates, "card": _overall_rates, "terminal": sections.error_rates},
    ),
    (
        "errors",
        "Errors",
        {"report": lambda words: sections.errors(words, 50), "terminal": lambda words: sections.errors(words, 5)},
    ),
    ("reviews", "Reviews", {"report": sections.reviews, "card": sections.reviews}),
    (
        "advice",
        "Recommendations",
        {"report": _recommendations, "card": lambda words: [Lead("Recommendations"), *_recommendations(words)]},
    ),
    ("tested", "What was tested", {"report": _tested}),
    ("method", "Method and limits", {"report": _method, "card": _provenance}),
]
