"""The tables that the terminal, Markdown and HTML share: a header row, then rows of plain text."""

from collections import Counter
from collections.abc import Callable, Sequence

from biaslens.core.results import Cause, ClassSummary, Slice
from biaslens.reports import accounts, remarks, scope
from biaslens.reports.formatting import (
    Linked,
    Rows,
    change_if_any,
    gap_of,
    level,
    p_value,
    percent,
    rate_if_any,
    size_of,
)
from biaslens.reports.wording import Wording


def slice_rows(words: Wording, slices: Sequence[Slice]) -> Rows:
    return [
        ["Slice", "Class", "Name", "True of", "Images", "Gap", "Accuracy", "More errors", "p", "Stability", "Cause"],
        *(
            [
                f"{found.id} {remarks.place(words, found)}".strip(),
                words.label(found.label),
                words.name(found) + "".join(f" ({tag})" for tag in remarks.tags(found)),
                percent(found.name_share),
                size_of(found),
                gap_of(found),
                rate_if_any(found.accuracy, found.accuracy_ci),
                _more_errors(found),
                p_value(found.p_value),
                percent(found.stability),
                accounts.verdict(found, words.confirmed(found)),
            ]
            for found in slices
        ),
    ]


def query_rows(words: Wording, slices: Sequence[Slice]) -> Rows:
    reasons = {
        "whole class": "nothing to compare with",
        "too few": "too few to test",
        "unclear": "not told from the rest",
    }
    return [
        ["Class", "Matches", "Others", "Gap", "Accuracy", "Others' accuracy", "p"],
        *(
            [
                words.label(found.label),
                size_of(found),
                f"{found.rest_size:,}",
                reasons[found.no_gap_because] if found.no_gap_because else gap_of(found),
                rate_if_any(found.accuracy, found.accuracy_ci),
                rate_if_any(found.rest_accuracy, found.rest_accuracy_ci),
                "" if found.no_gap_because else p_value(found.p_value),
            ]
            for found in slices
        ),
    ]


def _more_errors(found: Slice) -> str:
    if found.direction == "high" or found.more_often_wrong is None:
        return ""
    return "yes" if found.more_often_wrong else "not clearly"


def class_rows(words: Wording) -> Rows:
    slices = Counter(found.label for found in words.audit.slices)
    return [
        ["Class", "Images", "Slices", "Detectable gap"],
        *(
            [words.label(each.label), f"{each.size:,}", str(slices[each.label]), _detectable(each)]
            for each in words.audit.classes
        ),
    ]


def _detectable(summary: ClassSummary) -> str:
    if not scope.was_tested(summary):
        return "cannot be judged"
    gap = scope.detectable_gap(summary)
    return "" if gap is None else f"about {gap:.2f}"


def skipped_rows(words: Wording) -> Rows:
    return [["File", "Reason"], *([each.file, each.reason] for each in words.audit.skipped if each.file)]


def cause_rows(words: Wording, causes: Sequence[Cause], anchor: Callable[[Cause], str | None] = lambda _: None) -> Rows:
    """The table of causes. `anchor` gives the element that shows a cause's pairs, which its verdict links to."""
    return [
        ["Slice", "Class", "Part or attribute", "Pairs", "Effect", "Share of the gap", "Verdict", "Why"],
        *(
            [
                ", ".join(cause.slice_ids) or "sensitivity",
                words.label(cause.label),
                accounts.name(cause),
                f"{cause.pairs} of {cause.pairs + cause.dropped}" if cause.dropped else str(cause.pairs or ""),
                change_if_any(cause.effect, cause.ci),
                accounts.share(cause),
                Linked.to(anchor(cause), cause.verdict),
                "" if cause.verdict in ("confirmed", "refuted") else cause.reason,
            ]
            for cause in causes
        ),
    ]


def quality_rows(cause: Cause) -> Rows:
    titles = {
        "pixels_1": "pixel drift after 1 null edit",
        "pixels_10": "pixel drift after 10",
        "embedding_1": "embedding drift after 1 null edit",
        "embedding_10": "embedding drift after 10",
        "seen": "share that a probe sees the attribute in",
        "others_moved": "movement of other attributes, in standard deviations",
        "frechet": "Fréchet distance to real examples",
        "kernel": "kernel distance to real examples",
        "divergence": "latent divergence (0 is best)",
    }
    return [
        ["Measure", "Figure", "Value", "Images"],
        *(
            [measure, titles[key], level(figure["value"], figure["ci"]), str(figure["count"])]
            for measure, figures in cause.quality.items()
            for key, figure in figures.items()
            if key in titles
        ),
    ]
