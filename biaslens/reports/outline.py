"""The outline of an audit: what the report and the model card say, and in which order."""

from collections.abc import Sequence
from dataclasses import dataclass

from biaslens.core.results import Slice
from biaslens.reports import accounts, advice, classes, findings, remarks, scope, sections, tables
from biaslens.reports.formatting import Blocks, Bullets, Heading, Lead, Statement
from biaslens.reports.opening import first_findings, left_out, opening
from biaslens.reports.wording import Wording

CARD_SLICES = 8
FIRST_SCREEN = 3  # findings
_CARD_LABELS = 20


@dataclass(frozen=True)
class Section:
    key: str  # its anchor in the HTML report
    title: str
    blocks: Blocks


def report_sections(words: Wording) -> list[Section]:
    """The sections that have something to say. The HTML report adds pictures to some of them."""
    audit = words.audit
    method: Blocks = [scope.METHOD, Bullets([*scope.LIMITS, advice.AUDIT_AGAIN]), _provenance(words, hashes=True)]
    found = [
        Section("slices", "Slices", _slices(words)),
        Section("minor", "Minor slices", [tables.slice_rows(words, audit.minor_slices)] if audit.minor_slices else []),
        Section("classes", "Classes", _classes(words)),
        Section("causes", "Causes", _causes(words)),
        Section("investigations", "Investigations", _investigations(words)),
        Section("explanations", "Subject or background?", _explanations(words)),
        Section("groups", "Known groups", sections.known_groups(words)),
        Section("rates", "Error rates", sections.error_rates(words, audit.rates)),
        Section("errors", "Errors", sections.errors(words)),
        Section("reviews", "Reviews", sections.reviews(words)),
        Section("tested", "What was tested", _tested(words)),
        Section("method", "Method and limits", method),
    ]
    return [section for section in found if section.blocks]


def card_details(words: Wording) -> Blocks:
    """What follows a card's summary."""
    audit = words.audit
    return [
        *_classes(words, _CARD_LABELS),
        *(Lead(found.headline, found.description) for found in audit.investigations if found.finished),
        *([sections.reading(audit.explanations)] if audit.explanations else []),
        *sections.error_rates(words, [each for each in audit.rates if each.column is None][:_CARD_LABELS]),
        *sections.reviews(words),
        f"{scope.ON_A_CARD} {advice.AUDIT_AGAIN}" if audit.slices else advice.AUDIT_AGAIN,
        _provenance(words, hashes=False),
    ]


def _summary(words: Wording, told: Sequence[Slice], rest: str) -> Blocks:
    """The opening, the findings that are `told`, and what to do. `rest` says where the other findings are."""
    first = opening(words)
    blocks: Blocks = [Lead(words.audit.caveat)] if words.audit.caveat else []
    blocks += [
        Lead(first.headline, scope.pool(words)),
        Bullets([f"{each}" for each in first.worst]),
        " ".join(first.remarks),
    ]
    blocks += [f"{first.terms} {first.slices}".strip(), *(_statement(words, found) for found in told)]
    if left := left_out(words, list(told)):
        blocks.append(f"{rest} {left}.")
    if not words.discovered:
        blocks.append(scope.detectable_gaps(words.audit))
    if remedies := advice.recommendations(words, told):
        blocks += [Lead("What to do"), Bullets(remedies)]
    if cautions := scope.cautions(words):
        blocks += [Lead("Notes"), Bullets(cautions)]
    return blocks


def report_summary(words: Wording) -> Blocks:
    return _summary(words, _with_kept(words, first_findings(words, FIRST_SCREEN)), "The section “Slices” has")


def card_findings(words: Wording) -> list[Slice]:
    return _with_kept(words, words.leading[:CARD_SLICES])


def card_summary(words: Wording) -> Blocks:
    return _summary(words, card_findings(words), "The full report has")


def _with_kept(words: Wording, told: list[Slice]) -> list[Slice]:
    """The findings, and then every kept query that they lack, as someone chose it."""
    return [*told, *(found for found in words.ranked if found.source == "query" and found not in told)]


def _statement(words: Wording, found: Slice) -> Statement:
    told = findings.finding(words, found)
    return Statement(found.id, told.lead, told.cause, f"{told.all_figures} {findings.within(words, found)}".strip())


def _classes(words: Wording, most: int | None = None) -> Blocks:
    """Each class's accuracy and confusions. Nothing for a multi-label run, whose error rates say the same."""
    return [] if words.multi_label else [*classes.accuracy_table(words, most), *classes.confusions(words)]


def _slices(words: Wording) -> Blocks:
    if not words.depth_first:
        return []
    texts = [f"{found.id}: {text}" for found in words.depth_first for text in remarks.on_slice(words, found)]
    method = f"{scope.gap_method(words.audit)} {scope.ASSOCIATION}"
    return [tables.slice_rows(words, words.depth_first), method, Bullets(texts)]


def _causes(words: Wording) -> Blocks:
    if not words.audit.causes:
        return []
    first = first_findings(words, FIRST_SCREEN)
    tested = [_statement(words, found) for found in words.depth_first if words.tested(found) and found not in first]
    return [*tested, tables.cause_rows(words, words.causes), accounts.EFFECT]


def _investigations(words: Wording) -> Blocks:
    blocks: Blocks = []
    for found in words.audit.investigations:
        blocks += [Heading(words.label(found.label)), Lead(found.headline), *sections.investigation(found)]
        for each in found.rounds:
            blocks += [f"Round {each.number}. {each.analysis}", sections.trial_rows(each)]
    return blocks


def _explanations(words: Wording) -> Blocks:
    if not (explained := words.audit.explanations):
        return []
    return [sections.reading(explained), *sections.explanation(words), *sections.explanation_parts(words)]


def _tested(words: Wording) -> Blocks:
    power = f" {scope.detectable_gaps(words.audit)}" if words.audit.slices else ""  # or else the summary has it
    blocks: Blocks = [scope.method(words.audit) + power, tables.class_rows(words)]
    skipped = tables.skipped_rows(words)
    if skipped[1:]:
        blocks += [Heading("Skipped images"), skipped]
    return blocks


def _provenance(words: Wording, *, hashes: bool) -> str:
    listed = scope.provenance(words.audit).items()
    return "; ".join(f"{key}: {value}" for key, value in listed if hashes or not key.endswith("hash")) + "."
