"""The tables that the terminal, Markdown and HTML share: a header row, then rows of plain text."""

from collections.abc import Sequence

from biaslens.core.results import Cause, Slice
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
                words.verdict(found),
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


def cause_rows(words: Wording, causes: Sequence[Cause]) -> Rows:
    return [
        ["Slice", "Class", "Attribute", "Pairs", "Effect", "Verdict", "Why"],
        *(
            [
                ", ".join(cause.slice_ids) or "sensitivity",
                words.label(cause.label),
                " and ".join(cause.attributes),
                str(cause.pairs),
                "not measured" if cause.effect is None else change(cause.effect, cause.ci),
                cause.verdict,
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
