"""The outline of an audit: its sections in order, and what each output says in them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from biaslens.core.results import Slice
from biaslens.reports import accounts, advice, findings, sections, tables, wording
from biaslens.reports.formatting import Blocks, Bullets, Heading, Lead, Stated, count
from biaslens.reports.wording import Wording

CARD_SLICES = 8
_SUMMARISED = 3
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


def summary(words: Wording, most: int = _SUMMARISED, *, advised: bool = False) -> Blocks:
    """The headline and the first findings. A kept query is always among them, as someone chose it."""
    told = [found for place, found in enumerate(words.ranked) if place < most or found.source == "query"]
    blocks: Blocks = [Lead(words.audit.caveat)] if words.audit.caveat else []
    blocks += [Lead(words.headline(), f"{words.accuracy()} {words.pool()}".strip())]
    blocks += [stated(words, found, advised=advised) for found in told]
    if left := len(words.ranked) - len(told):
        blocks.append(f"The {'full report has' if advised else 'next section has'} {count(left, 'more slice')}.")
    if not words.discovered:
        blocks.append(words.detectable_gaps())
    return [*blocks, Bullets(words.cautions())]


def card_summary(words: Wording) -> Blocks:
    return summary(words, CARD_SLICES, advised=True)


def stated(words: Wording, found: Slice, *, advised: bool = False) -> Stated:
    told = findings.finding(words, found)
    remedy = advice.recommendation(words, found) if advised and found in words.weak else ""
    return Stated(found.id, told.lead, told.cause, told.all_figures, remedy)


def _slices(words: Wording) -> Blocks:
    slices = words.ranked
    if not slices:
        return []
    remarks = [f"{found.id}: {text}" for found in slices for text in words.remarks(found)]
    return [tables.slice_rows(words, slices), f"{wording.GAP} {wording.ASSOCIATION}", Bullets(remarks)]


def _accuracy_by_class(words: Wording) -> Blocks:
    if words.multi_label:  # its error rates say the same, label by label
        return []
    classes = words.audit.classes
    if len(classes) <= _CARD_LABELS:
        return [tables.accuracy_rows(words, classes)]
    weakest = sorted(classes, key=lambda each: (each.accuracy or 0, each.confidence))[:_CARD_LABELS]
    return [tables.accuracy_rows(words, weakest), f"These are the {_CARD_LABELS} weakest of {len(classes):,} classes."]


def _causes(words: Wording) -> Blocks:
    if not words.audit.causes:
        return []
    tested = [stated(words, found) for found in words.ranked[_SUMMARISED:] if words.tested(found)]
    return [*tested, tables.cause_rows(words, words.causes), accounts.EFFECT]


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


def _rates_asked_for(words: Wording) -> Blocks:
    """Those of known groups. The report has them in any case."""
    return sections.error_rates(words) if any(each.column for each in words.audit.rates) else []


def _recommendations(words: Wording) -> Blocks:
    texts = [
        f"{findings.images(words, found)}. {advice.recommendation(words, found)}" for found in words.weak[:CARD_SLICES]
    ]
    return [Bullets([*texts, advice.AUDIT_AGAIN])]


def _tested(words: Wording) -> Blocks:
    method = f"{words.method()} {words.detectable_gaps()}" if words.audit.slices else words.method()
    blocks: Blocks = [method, tables.class_rows(words)]
    skipped = tables.skipped_rows(words)
    if skipped[1:]:
        blocks += [Heading("Skipped images"), skipped]
    return blocks


def _provenance(words: Wording) -> Blocks:
    return ["; ".join(f"{key}: {value}" for key, value in words.provenance().items()) + "."]


def _method_on_a_card(words: Wording) -> Blocks:
    how = f"{wording.ON_A_CARD} " if words.audit.slices else ""
    return [f"{how}{advice.AUDIT_AGAIN}", *_provenance(words)]


def _method(words: Wording) -> Blocks:
    return [wording.METHOD, Bullets(list(wording.LIMITS)), *_provenance(words)]


_SECTIONS: list[tuple[str, str, dict[Output, Callable[[Wording], Blocks]]]] = [
    ("slices", "Slices", {"report": _slices, "card": _accuracy_by_class}),
    ("minor", "Minor slices", {"report": sections.minor_slices}),
    ("causes", "Causes", {"report": _causes}),
    ("investigations", "Investigations", {"report": _investigations, "card": _finished_investigations}),
    ("explanations", "Subject or background?", {"report": _explanations, "card": _reading}),
    ("groups", "Known groups", {"report": sections.known_groups, "terminal": sections.known_groups}),
    ("rates", "Error rates", {"report": sections.error_rates, "card": _overall_rates, "terminal": _rates_asked_for}),
    ("errors", "Errors", {"report": lambda words: sections.errors(words, 50)}),
    ("reviews", "Reviews", {"report": sections.reviews, "card": sections.reviews}),
    ("advice", "Recommendations", {"report": _recommendations}),
    ("tested", "What was tested", {"report": _tested}),
    ("method", "Method and limits", {"report": _method, "card": _method_on_a_card}),
]
