"""The outline of an audit: its sections in order, and what each output says in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from biaslens.core.results import Slice
from biaslens.reports import accounts, advice, classes, findings, sections, tables, wording
from biaslens.reports.formatting import Blocks, Bullets, Heading, Lead, Stated
from biaslens.reports.opening import first_findings, left_out, opening
from biaslens.reports.wording import Wording

CARD_SLICES = 8
FIRST_SCREEN = 3  # findings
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


def summary(words: Wording, told: Sequence[Slice], rest: str) -> Blocks:
    """The opening, the findings that are `told`, and what to do. `rest` says where the other findings are."""
    first = opening(words)
    blocks: Blocks = [Lead(words.audit.caveat)] if words.audit.caveat else []
    blocks += [
        Lead(first.headline, words.pool()),
        Bullets([f"{each}" for each in first.worst]),
        " ".join(first.remarks),
    ]
    blocks += [f"{first.terms} {first.slices}".strip(), *(stated(words, found) for found in told)]
    if left := left_out(words, list(told)):
        blocks.append(f"{rest} {left}.")
    if not words.discovered:
        blocks.append(words.detectable_gaps())
    if remedies := advice.recommendations(words, told):
        blocks += [Lead("What to do"), Bullets(remedies)]
    if cautions := words.cautions():
        blocks += [Lead("Notes"), Bullets(cautions)]
    return blocks


def report_summary(words: Wording) -> Blocks:
    return summary(words, _with_kept(words, first_findings(words, FIRST_SCREEN)), "The section “Slices” has")


def card_findings(words: Wording) -> list[Slice]:
    return _with_kept(words, words.leading[:CARD_SLICES])


def card_summary(words: Wording) -> Blocks:
    return summary(words, card_findings(words), "The full report has")


def _with_kept(words: Wording, told: list[Slice]) -> list[Slice]:
    """A kept query is always told, as someone chose it."""
    return [*told, *(found for found in words.ranked if found.source == "query" and found not in told)]


def stated(words: Wording, found: Slice) -> Stated:
    told = findings.finding(words, found)
    return Stated(found.id, told.lead, told.cause, f"{told.all_figures} {findings.within(words, found)}".strip())


def _classes(words: Wording, most: int | None = None) -> Blocks:
    """A multi-label run's error rates say the same, label by label."""
    return [] if words.multi_label else [*classes.accuracy_table(words, most), *classes.confusions(words)]


def _slices(words: Wording) -> Blocks:
    if not words.tree:
        return []
    remarks = [f"{found.id}: {text}" for found in words.tree for text in words.remarks(found)]
    return [tables.slice_rows(words, words.tree), f"{words.gap_method()} {wording.ASSOCIATION}", Bullets(remarks)]


def _causes(words: Wording) -> Blocks:
    if not words.audit.causes:
        return []
    first = first_findings(words, FIRST_SCREEN)
    tested = [stated(words, found) for found in words.tree if words.tested(found) and found not in first]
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


def _tested(words: Wording) -> Blocks:
    method = f"{words.method()} {words.detectable_gaps()}" if words.audit.slices else words.method()
    blocks: Blocks = [method, tables.class_rows(words)]
    skipped = tables.skipped_rows(words)
    if skipped[1:]:
        blocks += [Heading("Skipped images"), skipped]
    return blocks


def _provenance(words: Wording, *, hashes: bool) -> str:
    return "; ".join(f"{key}: {value}" for key, value in words.provenance(hashes=hashes).items()) + "."


def _method_on_a_card(words: Wording) -> Blocks:
    how = f"{wording.ON_A_CARD} " if words.audit.slices else ""
    return [f"{how}{advice.AUDIT_AGAIN}", _provenance(words, hashes=False)]


def _method(words: Wording) -> Blocks:
    return [wording.METHOD, Bullets([*wording.LIMITS, advice.AUDIT_AGAIN]), _provenance(words, hashes=True)]


_SECTIONS: list[tuple[str, str, dict[Output, Callable[[Wording], Blocks]]]] = [
    ("slices", "Slices", {"report": _slices}),
    ("minor", "Minor slices", {"report": sections.minor_slices}),
    ("classes", "Classes", {"report": _classes, "card": lambda words: _classes(words, _CARD_LABELS)}),
    ("causes", "Causes", {"report": _causes}),
    ("investigations", "Investigations", {"report": _investigations, "card": _finished_investigations}),
    ("explanations", "Subject or background?", {"report": _explanations, "card": _reading}),
    ("groups", "Known groups", {"report": sections.known_groups, "terminal": sections.known_groups}),
    ("rates", "Error rates", {"report": sections.error_rates, "card": _overall_rates, "terminal": _rates_asked_for}),
    ("errors", "Errors", {"report": lambda words: sections.errors(words, 50)}),
    ("reviews", "Reviews", {"report": sections.reviews, "card": sections.reviews}),
    ("tested", "What was tested", {"report": _tested}),
    ("method", "Method and limits", {"report": _method, "card": _method_on_a_card}),
]
