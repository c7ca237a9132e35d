"""The tables that the terminal, Markdown and HTML share: a header row, then rows of plain text."""

from collections.abc import Sequence

from biaslens.core.results import Slice
from biaslens.reports.wording import Wording, change, level, p_value, rate

Rows = list[list[str]]


def slice_rows(words: Wording, slices: Sequence[Slice]) -> Rows:
    return [
        ["Slice", "Class", "Name", "Images", "Gap", "Accuracy", "p", "Cause"],
        *(
            [
                found.id,
                words.label(found.label),
                words.name(found),
                f"{found.size:,}",
                change(found.gap, found.ci),
                rate(found.accuracy, found.accuracy_ci),
                p_value(found.p_value),
                found.verdict,
            ]
            for found in slices
        ),
    ]


def class_rows(words: Wording) -> Rows:
    return [
        ["Class", "Images", "Accuracy", "Mean confidence", "Slices", "Detectable gap"],
        *(
            [
                words.label(each.label),
                f"{each.size:,}",
                rate(each.accuracy, each.accuracy_ci),
                level(each.confidence, each.confidence_ci),
                str(sum(found.label == each.label for found in words.audit.slices)),
                "cannot be judged" if each.detectable_gap is None else f"about {each.detectable_gap:.2f}",
            ]
            for each in words.audit.classes
        ),
    ]


def attribute_rows(words: Wording) -> Rows:
    return [
        ["Known group", "Class", "Images", "Gap (interval not adjusted)", "p"],
        *(
            [
                f"{each.column} = {each.value}",
                words.label(each.label),
                f"{each.size:,}",
                change(each.gap, each.ci),
                p_value(each.p_value),
            ]
            for each in words.audit.attributes
        ),
    ]


def skipped_rows(words: Wording) -> Rows:
    return [["File", "Reason"], *([each.file, each.reason] for each in words.audit.skipped)]
