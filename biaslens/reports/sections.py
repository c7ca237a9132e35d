"""The parts of an audit that the terminal, Markdown and HTML tell alike. Each is empty where it has nothing to say."""

from collections.abc import Callable, Sequence

from biaslens.core.explanation import Explanations, Groups, Part, Response
from biaslens.core.investigation import Investigation, Round
from biaslens.core.results import ErrorRates, KnownGroup, Mistake
from biaslens.reports.formatting import Blocks, Rows, change, change_if_any, count, mean, p_value, percent, share, shift
from biaslens.reports.wording import Wording

INTERVENTIONS = {
    "background_blur": "Background blurred",
    "background_mask": "Background greyed",
    "background_shuffle": "Background shuffled",
    "foreground_mask": "Subject greyed",
}
_ERRORS_LISTED = 50


def known_groups(words: Wording) -> Blocks:
    audit = words.audit
    if not audit.attributes:
        return []

    def reading(group: KnownGroup) -> str:
        if group.gap is None:
            return "nothing to compare with"
        if group.is_group and group.ci:
            if group.ci[0] <= 0 <= group.ci[1]:
                return "not clearly different"
            return "less sure" if group.gap < 0 else "more sure"
        if group.p_value is None or group.ci is None:
            return "too few to judge"
        if group.p_value <= audit.provenance.alpha:
            return f"{'less' if group.gap < 0 else 'more'} sure (p = {p_value(group.p_value)})"
        return f"any gap is below {max(map(abs, group.ci)) + 0.005:.2f}"

    rows = [
        [
            " and ".join(map(" = ".join, zip(each.column.split(" × "), each.value.split(" × "), strict=False))),
            words.label(each.label),
            f"{each.size:,}",
            change_if_any(each.gap, each.ci),
            percent(each.accuracy),
            share(each.rest_accuracy) if each.rest_accuracy else mean(each.rest_confidence),
            reading(each),
        ]
        for each in audit.attributes
    ]
    reference = "Accuracy" if any(each.accuracy for each in audit.attributes) else "Confidence"
    return [
        [["Known group", "Class", "Images", "Gap", "Accuracy", f"{reference} of the rest", "Reading"], *rows],
        "Each group is compared with the rest of its class. The p-values allow for all groups; the intervals "
        + (
            f"do so only for the values of {audit.provenance.group}."
            if any(each.is_group for each in audit.attributes)
            else "do not."
        ),
    ]


def error_rates(words: Wording, rates: Sequence[ErrorRates]) -> Blocks:
    if not rates:
        return []
    rows = [
        [
            words.label(each.label),
            f"{each.column} = {each.value}" if each.column else "all images",
            share(each.false_negative_rate),
            share(each.false_positive_rate),
            mean(each.auroc),
        ]
        for each in sorted(rates, key=lambda each: each.column is not None)
    ]
    return [
        [["Label", "Group", "False negatives", "False positives", "AUROC"], *rows],
        f"A score of {words.audit.provenance.threshold} or more counts as positive. Unknown labels are left out.",
    ]


def error_count(words: Wording) -> str:
    """A sentence on how often the model is wrong. Empty if its answers are unknown."""
    if not (rate := words.audit.error_rate):
        return ""
    what = "labels" if words.multi_label else "images"
    return f"The model is wrong on {round(rate.value * rate.count):,} of {rate.count:,} {what}: {percent(rate)}."


def errors(words: Wording) -> Blocks:
    audit = words.audit
    if not (rate := audit.error_rate):
        return []
    minor = {found.id for found in audit.minor_slices}

    def row(error: Mistake) -> list[str]:
        ids = ", ".join(found.id + " (minor)" * (found.id in minor) for found in words.slices_with(error))
        return [error.file, *map(words.label, (error.label, error.predicted)), f"{error.confidence:.2f}", ids or "none"]

    rows = list(map(row, audit.errors[:_ERRORS_LISTED]))
    text = error_count(words)
    if 0 < len(rows) < round(rate.value * rate.count):
        among = " that were embedded" if audit.provenance.sample else ""
        text += f" These are the {len(rows)} worst{among}; the CSV table “errors” has all{among}."
    return [text, [["Error", "Class", "Predicted", "Probability of the class", "Slices"], *rows]]


def reviews(words: Wording) -> Blocks:
    rows = [
        [
            each.slice_id,
            each.name,
            each.decision + (f" to “{each.new_name}”" if each.new_name else ""),
            each.reason,
            each.date,
        ]
        for each in words.audit.reviews
    ]
    return [[["Reviewed slice", "Name", "Decision", "Reason", "Date"], *rows]] if rows else []


def investigation(found: Investigation) -> Blocks:
    rows = [
        [
            each.name,
            "raises" if each.direction == "high" else "lowers",
            "not measured" if each.effect is None else f"{change(each.effect, each.ci)} on {count(each.pairs, 'pair')}",
            "" if each.predictiveness is None else mean(each.predicts),
            f"{each.verdict}, a sensitivity" if each.sensitivity else each.verdict,
            "" if each.verdict in ("confirmed", "refuted") else each.reason,
        ]
        for each in found.hypotheses
    ]
    blocks: Blocks = [found.description, [["Hypothesis", "Score", "Effect", "Predictiveness", "Verdict", "Why"], *rows]]
    if found.first_predictiveness:
        blocks.append(
            f"After round one, the best hypothesis had a predictiveness of {mean(found.first_predictiveness)}."
        )
    if found.conclusion:
        blocks.append(f"The language model's own conclusion, which no verdict rests on: {found.conclusion}")
    return blocks


def trial_rows(each: Round) -> Rows:
    return [
        ["Hypothesis", "Score", "Predictiveness", "Change", "Analysis"],
        *([t.name, t.direction, mean(t.predictiveness), shift(t.effect), t.analysis] for t in each.trials),
    ]


def reading(explained: Explanations) -> str:
    """Whether the model reads the subject or the background, in a sentence."""
    subject, background = (
        explained["interventions"][name].flip_rate for name in ("foreground_mask", "background_mask")
    )
    also = {
        name: ", and also " + other if (figure.ci or (0, 0))[0] >= 0.05 else ""
        for name, other, figure in (("subject", "the background", background), ("background", "the subject", subject))
    }
    verdict = {
        "subject": f"The model reads mainly the subject{also['subject']}",
        "background": f"The model reads mainly the background{also['background']}",
        "both": "The model reads both the subject and the background",
        "unclear": "It is unclear whether the model reads the subject or the background",
    }[explained["reads"]]
    return (
        f"{verdict}: greying the subject flips {share(subject)} predictions, and greying the background "
        f"{percent(background)}.{_subject(explained)}"
    )


def _subject(explained: Explanations) -> str:
    """A sentence on how the subjects were found, unless the user's own masks marked them."""
    if explained["subject"] == "centre box":
        return " There were no masks, so a centre box stands in for the subject."
    if explained["subject"] == "masks":
        return ""
    if left_out := explained.get("left_out"):
        return f" Subjects were found automatically, leaving out {count(left_out, 'image')} where that failed."
    return " Subjects were found automatically."


def explanation(words: Wording) -> Blocks:
    if not (explained := words.audit.explanations):
        return []

    def row(title: str, response: Response) -> list[str]:
        flips = share(response.flip_rate)
        bias = mean(response.attention_bias)
        return [title, flips, percent(response.accuracy), shift(response.confidence_change), bias]

    return [
        f"Attention bias, the share of the {explained['method']} map that lies outside the subject, is "
        f"{mean(explained['attention_bias'])}. A flat map would give {mean(explained['flat_attention_bias'])}.",
        [
            ["Intervention", "Predictions flipped", "Accuracy", "Change of confidence", "Attention bias"],
            ["None", "", percent(explained["accuracy"]), "", mean(explained["attention_bias"])],
            *(row(INTERVENTIONS[name], response) for name, response in explained["interventions"].items()),
        ],
        *(groups(explained["groups"], words.label) if explained["groups"] else []),
    ]


def explanation_parts(words: Wording) -> Blocks:
    def row(part: Part) -> list[str]:
        flips = [part.interventions[name].flip_rate for name in INTERVENTIONS]
        title = f"{part.slice_id or ''} {part.name}".strip()
        return [title, words.label(part.label), str(flips[0].count), mean(part.attention_bias), *map(percent, flips)]

    explained = words.audit.explanations
    titles = [f"Flips: {title.lower()}" for title in INTERVENTIONS.values()]
    return [
        [[kind, "Class", "Images", "Attention bias", *titles], *map(row, parts)]
        for kind, parts in (("Slice", explained.get("slices")), ("Group", explained.get("by_group")))
        if parts
    ]


def groups(table: Groups, label: Callable[[str], str] = str) -> Blocks:
    worst = table.worst
    kinds = ["majority", "conflict"] if table.conflict else ["", ""]
    text = f"The worst group is {label(worst.label)}, {worst.value}, with an accuracy of {share(worst.accuracy)}."
    if table.conflict and table.majority:
        text += f" Majority groups have {share(table.majority)}, and conflict groups {share(table.conflict)}."
    if table.column is None and table.conflict:
        text += " Slices were chosen for scoring low, so these figures overstate the difference."
    rows = [
        [label(c.label), c.value, f"{c.accuracy.count:,}", percent(c.accuracy), kinds[c.conflict]] for c in table.cells
    ]
    return [text, [["Class", table.column or "Group", "Images", "Accuracy", "Kind"], *rows]]
