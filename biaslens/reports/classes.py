"""Where the errors are, by class: the worst classes, and what each is taken for."""

from dataclasses import dataclass

from scipy.special import bdtrc

from biaslens.core.results import ClassSummary, Slice
from biaslens.core.stats import wilson
from biaslens.reports.formatting import (
    Blocks,
    Matrix,
    Rows,
    capitalised,
    count,
    joined,
    level,
    opposite_rate,
    rate,
    rate_if_any,
)
from biaslens.reports.wording import Wording

_WORST = 3
_ANSWERS_NAMED = 3
_MATRIX_CLASSES = 12
_PAIRS = 10


@dataclass(frozen=True)
class Failure:
    """A class's errors in words."""

    label: str
    name: str
    tally: str  # wrong on 76 of 120
    figures: str  # 63% (54% to 71%)
    answers: str  # Mostly taken for tape player (41).
    brief: str  # cassette player, wrong on 76 of 120 and mostly taken for tape player

    @property
    def lead(self) -> str:
        return f"{capitalised(self.name)}: {self.tally}"

    def __str__(self) -> str:
        return f"{self.lead}, {self.figures}. {self.answers}".strip()


def errors(group: ClassSummary | Slice) -> int:
    return 0 if group.accuracy is None else round((1 - group.accuracy) * group.size)


def weakest_first(words: Wording) -> list[ClassSummary]:
    """The classes by the top of their accuracy's interval, so that one of three images does not lead by chance."""
    return sorted(words.audit.classes, key=lambda each: ((each.accuracy_ci or (0, 1))[1], each.confidence))


def worst(words: Wording) -> list[ClassSummary]:
    """The few worst of the classes that are clearly more often wrong than the others together."""
    classes = words.audit.classes
    wrong, size = sum(map(errors, classes)), sum(each.size for each in classes)

    def is_worse(each: ClassSummary) -> bool:
        # The binomial test allows for the number of classes, and the interval for images that depend on each other.
        others = (wrong - errors(each)) / max(size - each.size, 1)
        is_apart = each.accuracy_ci and each.size < size and 1 - each.accuracy_ci[1] > others
        return bool(is_apart and len(classes) * bdtrc(errors(each) - 1, each.size, others) <= 0.05)

    return list(filter(is_worse, weakest_first(words)))[:_WORST]


def usual_answers(group: ClassSummary | Slice) -> list[str]:
    """The one or two wrong answers that make up most of the errors, if there are such. A close second is named too."""
    first, second, *_ = [*group.mistaken_for.values(), 0, 0]
    half = errors(group) / 2
    number = 1 if first > half and first > 2 * second else 2
    return list(group.mistaken_for)[:number] if 0 < half < first + second else []


def named_answers(summary: ClassSummary) -> list[str]:
    """A class's usual wrong answers, or else the commonest few."""
    return usual_answers(summary) or list(summary.mistaken_for)[:_ANSWERS_NAMED]


def errors_outside(words: Wording) -> int | None:
    """How many errors name no class of the pool. None for multi-label runs, and private ones, which hide some."""
    if words.private or words.multi_label:
        return None
    labels = {each.label for each in words.audit.classes}
    return sum(n for each in words.audit.classes for answer, n in each.mistaken_for.items() if answer not in labels)


def failure(words: Wording, summary: ClassSummary) -> Failure:
    assert summary.accuracy is not None
    name, verb = words.label(summary.label), "wrong on"
    if words.lacks(summary.label):
        name, verb = words.label(summary.label.removeprefix("not ")), "falsely found in"
    elif words.multi_label:
        verb = "missed in"
    tally = f"{verb} {errors(summary):,} of {summary.size:,}"
    answers, brief = "", f"{name}, {tally}"
    if summary.mistaken_for and not words.multi_label:
        usual, named = usual_answers(summary), named_answers(summary)
        texts = [f"{words.label(each)} ({summary.mistaken_for[each]:,})" for each in named]
        is_all = sum(summary.mistaken_for[each] for each in named) == errors(summary)
        taken = "taken" if is_all else "mostly taken" if usual else "most often taken"
        answers = f"{taken.capitalize()} for {joined(texts, 'or')}."
        brief += f" and {taken} for {words.either(usual)}" if usual else ""
    return Failure(summary.label, name, tally, opposite_rate(summary.accuracy, summary.accuracy_ci), answers, brief)


def answers(words: Wording, group: ClassSummary | Slice, most: int = _ANSWERS_NAMED) -> str:
    """A list of all the wrong answers: the commonest by name, and the others as one count."""
    named = list(group.mistaken_for.items())[:most]
    parts = [f"{words.label(label)} {times:,}" for label, times in named]
    if named and (others := errors(group) - sum(times for _, times in named)) > 0:
        parts.append(f"other classes {others:,}")
    return ", ".join(parts)


def accuracy_table(words: Wording, most: int | None = None) -> Blocks:
    classes = weakest_first(words)
    rows = [
        [
            words.label(each.label),
            f"{each.size:,}",
            rate_if_any(each.accuracy, each.accuracy_ci),
            level(each.confidence, each.confidence_ci),
            "" if words.multi_label else answers(words, each),
        ]
        for each in classes[:most]
    ]
    cut = [f"These are the {most} weakest of {len(classes):,} classes."] if len(rows) < len(classes) else []
    return [[["Class", "Images", "Accuracy", "Mean confidence", "Mistaken for"], *rows], *cut] if rows else []


def matrix(words: Wording) -> Matrix | None:
    """The confusion matrix. None if it is too large, would not add up, or has most errors in its last column."""
    classes = words.audit.classes
    wrong, beyond = sum(map(errors, classes)), errors_outside(words)
    is_whole = wrong == sum(sum(each.mistaken_for.values()) for each in classes)
    if beyond is None or not wrong or not is_whole or not 1 < len(classes) <= _MATRIX_CLASSES or 2 * beyond > wrong:
        return None
    counts = [
        [each.size - errors(each) if each is other else each.mistaken_for.get(other.label, 0) for other in classes]
        for each in classes
    ]
    names = [words.label(each.label) for each in classes]
    if not beyond:
        return Matrix(names, names, counts)
    rows = [[*row, each.size - sum(row)] for each, row in zip(classes, counts, strict=True)]
    return Matrix(names, [*names, "any other class"], rows)


def confusions(words: Wording) -> Blocks:
    """A confusion matrix where it can be read, and otherwise the commonest pairs."""
    if table := matrix(words):
        return [table]
    pairs = [(each, answer, n) for each in words.audit.classes for answer, n in each.mistaken_for.items()]
    if words.multi_label or not pairs:
        return []
    rows: Rows = [
        [
            words.label(each.label),
            words.label(answer),
            f"{times:,} of {count(each.size, 'image')}",
            rate(times / each.size, wilson(times / each.size, _independent(words, each))),
        ]
        for each, answer, times in sorted(pairs, key=lambda pair: -pair[2])[:_PAIRS]
    ]
    return [[["Commonest mistakes", "Taken for", "Errors", "Share of the class"], *rows]]


def _independent(words: Wording, summary: ClassSummary) -> float:
    """How many independent images a class is worth, going by the whole pool."""
    facts = words.audit.provenance
    return max(summary.size * facts.observations / facts.images, 1)
