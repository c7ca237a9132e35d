"""A slice as the one sentence that every output uses: what the images are, how the model does there, and why."""

from dataclasses import dataclass
from math import inf

from biaslens.core.results import UNNAMED, Cause, Slice
from biaslens.core.review import has_clear_gap
from biaslens.reports import accounts, classes, remarks, training
from biaslens.reports.formatting import (
    about,
    bare_percent,
    capitalised,
    change,
    count,
    gap_of,
    opposite_rate,
    size_of,
)
from biaslens.reports.wording import CLASSES_NAMED, ENCODER_MISSES, WITHHELD, Wording


@dataclass(frozen=True)
class Finding:
    images: str  # Throwing, by a lake
    outcome: str  # wrong on 16 of 16, against 14% elsewhere. Mostly taken for fishing.
    cause: str  # The background causes 65% of the gap.
    figures: str  # the counts and intervals of the outcome
    cause_figures: str  # and those of the cause

    @property
    def lead(self) -> str:
        return f"{self.images}: {self.outcome}"

    @property
    def all_figures(self) -> str:
        return f"{self.figures} {self.cause_figures}".strip()

    def __str__(self) -> str:
        return " ".join(filter(None, [self.lead, self.cause, self.all_figures]))


def finding(words: Wording, found: Slice) -> Finding:
    confirmed = words.confirmed(found)
    cause = accounts.cause(found, confirmed, words.tested(found)) if has_clear_gap(found) else ""
    if found.possibly_mislabelled:
        cause = f"These images are possibly mislabelled. {cause}"
    if found.training and (learnt := training.sentence(words, found)):
        cause = f"{cause} {learnt}{' That is an association.' * (accounts.ASSOCIATED not in cause)}".strip()
    cause_figures = accounts.figures(found, confirmed)
    return Finding(images(words, found), _outcome(words, found), cause, _figures(found), cause_figures)


def images(words: Wording, found: Slice) -> str:
    """The subject of a finding: its class, and what sets its images apart."""
    where = "In any class" if found.label is None else words.class_phrase(found.label)
    if found.label is not None and words.audit.provenance.task == "unlabelled":
        where = f"Predicted as {where}"
    where = capitalised(where)
    text = _description(words, found)
    if text.casefold().startswith(f"{where.casefold()} "):  # as "throwing a javelin" does in the class "throwing"
        return where + text[len(where) :]
    return f"{where}, {text}"


def _description(words: Wording, found: Slice) -> str:
    if found.correction:
        name = {UNNAMED: "a group of similar images", WITHHELD: "a group whose name awaits review"}.get(found.names[0])
        return f"{name or words.name(found)} (as marked by hand, and not corrected for the search)"
    if words.name(found) == UNNAMED and found.size > 1.5 * found.rest_size:  # no cluster is so much of its class
        return f"except one group of similar images ({found.id})"
    if words.name(found) == UNNAMED:
        return f"a group of similar images ({found.id})"
    if found.names[0] == WITHHELD:
        return f"a group whose name awaits review ({found.id})"
    if found.source == "query":
        return f"matching “{words.name(found)}” (a query, not corrected for the search)"
    return words.name(found)


def mistaken_for(words: Wording, found: Slice) -> str:
    return classes.answers(words, found, most=5)


def answer(words: Wording, found: Slice) -> str:
    """The result of a query, significant or not."""
    if not found.unseen:
        return _result(words, found)
    phrases = " or ".join(f"“{each}”" for each in found.unseen)
    unseen = f"No image was found to show {phrases}, so none is left out for that."
    return f"{_result(words, found)} {unseen} {ENCODER_MISSES}."


def _result(words: Wording, found: Slice) -> str:
    query = f"“{found.names[0]}”" + ", as marked by hand," * bool(found.correction)
    matches = f"{query} matches {about(found)}{count(found.size, 'image')}{_classes_of(words, found)}"
    if found.no_gap_because == "whole class":
        if found.label:
            return f"{matches}. That is all or most of the class, so there is nothing to compare."
        sizes = {each.label: each.size for each in words.audit.classes}
        fullest = max(found.by_class, key=lambda each: found.by_class[each] / sizes.get(each, inf), default=None)
        where = words.label(fullest) if fullest else "a class"
        return f"{matches}. They include all or most of {where}, where there is nothing to compare them with."
    if found.no_gap_because == "unclear":
        return f"{matches}, but many others may match too, so there is no gap. Try plainer words, or examples."
    if found.no_gap_because:
        return f"{matches}: too few to test."
    association = f" {accounts.ASSOCIATED}." if has_clear_gap(found) else ""
    return f"{matches}: {_outcome(words, found)}{association} {_figures(found)}"


def _outcome(words: Wording, found: Slice) -> str:
    wrong = classes.errors(found)
    tally = ""
    if found.accuracy is not None and found.rest_accuracy is not None:
        ours = f"{wrong:,} of {found.size:,}" if found.size_ci is None else f"about {bare_percent(wrong / found.size)}"
        tally = f"{ours}, against {bare_percent(1 - found.rest_accuracy)} elsewhere"
    if not has_clear_gap(found):
        return "confidence does not clearly differ from the rest" + (f". Wrong on {tally}." if tally else ".")
    if found.direction == "high":
        return f"surer than elsewhere, by {found.gap:.2f}" + (f". Wrong on {tally}." if tally else ".")
    if not tally:
        return f"less sure than elsewhere, by {-found.measured.gap:.2f}."
    if not is_more_often_wrong(found):
        return f"less sure, by {-found.measured.gap:.2f}, but not clearly more often wrong: {tally}."
    return f"wrong on {tally}.{_taken_for(words, found)}"


def is_more_often_wrong(found: Slice) -> bool:
    ours, theirs = found.accuracy_ci, found.rest_accuracy_ci
    return bool(ours and theirs and ours[1] < theirs[0])


def _taken_for(words: Wording, found: Slice) -> str:
    """A sentence on the usual wrong answers, if any. A yes-or-no label has only one, which goes without saying."""
    answers = classes.usual_answers(found)
    if words.multi_label or not answers:
        return ""
    names = words.either(answers)
    times = sum(found.mistaken_for[each] for each in answers)
    if times == found.size and found.size_ci is None:
        return f" Always taken for {names}."
    if 2 * times > found.size:
        return f" Mostly taken for {names}."
    return f" When wrong, it {'says' if times == classes.errors(found) else 'mostly says'} {names}."


def _figures(found: Slice) -> str:
    size = count(found.size, "image")
    if found.size_ci:
        size = f"{size_of(found).capitalize()} images, {len(found.members):,} embedded"
    text = f"{size}: gap {gap_of(found)}"
    if found.accuracy is not None and found.accuracy_ci and found.rest_accuracy is not None and found.rest_accuracy_ci:
        ours = opposite_rate(found.accuracy, found.accuracy_ci)
        theirs = opposite_rate(found.rest_accuracy, found.rest_accuracy_ci)
        return f"{text}, errors {ours}; {found.rest_size:,} others: {theirs}."
    return f"{text}, against {count(found.rest_size, 'other')}."


def _classes_of(words: Wording, found: Slice) -> str:
    if found.label is not None:
        predicted = words.audit.provenance.task == "unlabelled"
        return f" {'predicted as' if predicted else 'in'} {words.label(found.label)}"
    counts = [f"{words.label(label)} {size:,}" for label, size in found.by_class.items()]
    if others := sum(list(found.by_class.values())[CLASSES_NAMED:]):
        counts[CLASSES_NAMED:] = [f"other classes {others:,}"]
    return f" ({', '.join(counts)})" if counts else ""


def _worst_part(words: Wording, found: Slice) -> Slice | None:
    """A named part of a weak slice that is clearly more often wrong than the whole."""
    parts = [
        each
        for each in words.parts(found)
        if found.direction == "low" and each.label == found.label and words.can_lead(each)
        if each.accuracy_ci and each.accuracy_ci[1] < (found.accuracy or 0)
    ]
    return min(parts, key=lambda each: (each.accuracy_ci or (0, 1))[1], default=None)


def within(words: Wording, found: Slice) -> str:
    """A sentence on what is listed under a finding, for a summary that leaves that out."""
    if not (part := _worst_part(words, found)):
        return " ".join(remarks.on_parts(words, found))
    wrong = opposite_rate(part.accuracy or 0, part.accuracy_ci)
    return f"Worst in it: {words.name(part)} ({part.id}), wrong on {wrong} of {about(part)}{part.size:,}."


def experiment(words: Wording, cause: Cause) -> str:
    """A sentence on a confirmed attribute that was tested for no slice."""
    assert cause.effect is not None
    where = "across classes" if cause.label is None else f"in class {words.label(cause.label)}"
    return (
        f"Adding “{' and '.join(cause.attributes)}” causes {'lower' if cause.effect < 0 else 'higher'} confidence "
        f"{where}: an effect of {change(cause.effect, cause.ci)} on {count(cause.pairs, 'pair')}."
    )
