"""What to do about the worst classes and the weak slices. A remedy follows from a cause, or else from the errors.

Each remedy is said once, with all that it is for.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from biaslens.core.results import UNNAMED, Cause, ClassSummary, Slice
from biaslens.reports import accounts, classes, findings, training
from biaslens.reports.formatting import count, joined
from biaslens.reports.slice_tree import is_weak
from biaslens.reports.wording import WITHHELD, Wording

AUDIT_AGAIN = "Audit again on images from where the model will be used: these show only what they contain."

# In the order that they are told: first what may make the errors no errors, and last what only contains them.
_OUTPUTS = (
    "Decide which answers count: most errors name a class that none of these images has. If such classes cannot occur "
    "in use, leave those outputs out."
)
_RELABEL = "Relabel: have a person check the labels of {} before retraining on them or blaming the model."
_LABEL = "Label: have a person label {} and some other images. Until then it is unknown whether they are errors."
_THRESHOLD = "Lower the threshold of {}: misses are far likelier than false alarms."
_TELL_APART = "Train on more examples that tell {}."
_COLLECT_CLASS = "Train on more examples of {}."
_COLLECT = "Collect more training images like {}."
_AUGMENT = {
    "background": "Augment: exchange backgrounds between the classes, for {}.",
    "size": "Augment: vary how much of the frame the subject fills, by crops and padding, for {}.",
    "colour": "Augment: shift the colours of every class, for {}.",
    "texture": "Augment: vary sharpness, noise and compression in every class, for {}.",
    "region": "Augment: add the region to training images of every class, or mask it, for {}.",
    None: "Augment: train on every class both with and without {}.",
}
_CHECK = "Until then, have a person check each answer of {}."
_RESTRICT = "Do not rely on the model for images like {}."
_REJECT = "Before you reject unsure answers, check what that costs {}."
_ORDER = [_OUTPUTS, _RELABEL, _LABEL, _THRESHOLD, _TELL_APART, _COLLECT_CLASS, *_AUGMENT.values(), _COLLECT]
_ORDER += [_CHECK, _RESTRICT, _REJECT]
_AUGMENTED = ("background", "size", "colour", "texture")  # the parts that anyone would think of varying

_Remedy = tuple[str, str]  # a sentence, and what it is for


def recommendations(words: Wording, told: Sequence[Slice]) -> list[str]:
    """The remedies for the worst classes, and for the weak ones among the slices that a summary has `told` of."""
    remedies = list(_for_classes(words))
    for found in told:
        if is_weak(found):
            remedies += _for_slice(words, found)
    every_answer = set(_checks(words, [each.label for each in words.audit.classes]))
    if every_answer and every_answer <= set(remedies) and not classes.errors_outside(words):
        remedies = [each for each in remedies if each not in every_answer]
        remedies += [(_RESTRICT, found.id) for found in told if is_weak(found) and _is_mostly_wrong(found)]
    subjects = defaultdict(list)
    for sentence, subject in dict.fromkeys(remedies):
        subjects[sentence].append(subject)
    return [
        sentence.format(", and ".join(own) if sentence == _TELL_APART else joined(own))
        for sentence in _ORDER
        if (own := subjects[sentence])
    ]


def _for_classes(words: Wording) -> Iterator[_Remedy]:
    by_label = {each.label: each for each in words.audit.classes}
    if 2 * (classes.errors_outside(words) or 0) > sum(map(classes.errors, by_label.values())):
        yield _OUTPUTS, ""
    pairs = set()
    for each in classes.worst(words):
        name = words.class_phrase(each.label)
        named = classes.named_answers(each)
        if words.multi_label and _is_mostly_missed(each, by_label.get(f"not {each.label}")):
            yield _THRESHOLD, name
        elif words.multi_label or not named:
            yield _COLLECT_CLASS, name
        elif (pair := frozenset([each.label, *named])) not in pairs:
            pairs.add(pair)
            yield _TELL_APART, f"{name} from {words.either(named)}"
        if not words.multi_label and (each.accuracy or 0) <= 0.5:
            yield from _checks(words, classes.usual_answers(each))


def _is_mostly_missed(having: ClassSummary, lacking: ClassSummary | None) -> bool:
    """Whether even the lowest likely rate of misses is over twice the highest of false alarms."""
    ours, theirs = having.accuracy_ci, lacking and lacking.accuracy_ci
    return bool(ours and theirs and 1 - ours[1] > 2 * (1 - theirs[0]))


def _for_slice(words: Wording, found: Slice) -> Iterator[_Remedy]:
    if found.possibly_mislabelled:
        yield _RELABEL, f"{count(len(found.suspects) or found.size, 'image')} of {found.id}"
        return
    if words.audit.provenance.task == "unlabelled":
        yield _LABEL, f"the {count(len(found.members) if found.size_ci else found.size, 'image')} of {found.id}"
        return
    causes = accounts.main_causes(found, words.confirmed(found))[:2]
    yield from (_augmentation(words, found, cause) for cause in causes if cause.part != "subject")
    is_wrong = findings.is_more_often_wrong(found) or found.accuracy is None
    needs_images = found.verdict != "confirmed" or any(cause.part == "subject" for cause in causes)
    if _scarcity(found) or (needs_images and (is_wrong or causes)):
        yield _COLLECT, _subject(words, found, _scarcity(found) or _ruled_out(words, found))
    elif not causes:
        yield _REJECT, _subject(words, found)
    if _is_mostly_wrong(found):
        # In use the true class is unknown, so it goes by the model's answer where one is usual.
        usual = [] if words.multi_label else classes.usual_answers(found)
        yield from _checks(words, usual) if usual else [(_RESTRICT, found.id)]


def _is_mostly_wrong(found: Slice) -> bool:
    return findings.is_more_often_wrong(found) and (found.accuracy or 0) <= 0.5


def _checks(words: Wording, answers: Sequence[str]) -> Iterator[_Remedy]:
    return ((_CHECK, f"“{words.label(each)}”") for each in answers)


def _augmentation(words: Wording, found: Slice, cause: Cause) -> _Remedy:
    if cause.part:
        return _AUGMENT[cause.part], _subject(words, found)
    return _AUGMENT[None], f"{accounts.phrase(cause)} ({found.id})"


def _subject(words: Wording, found: Slice, remark: str = "") -> str:
    name = words.name(found)
    what = ", ".join([words.class_phrase(found.label), *([] if name in (UNNAMED, WITHHELD) else [name])])
    return f"{found.id} ({what}{f'; {remark}' * bool(remark)})"


def _scarcity(found: Slice) -> str:
    """A remark, if the training set is clearly short of such images."""
    if found.label is None or not (training.is_rare(found) or training.commoner_in(found)):
        return ""
    own = found.training[found.label]
    return f"the training set has {round(own.value * own.count):,} in {own.count:,}"


def _ruled_out(words: Wording, found: Slice) -> str:
    refuted = [each for each in words.tested(found) if each.verdict == "refuted" and each.part in _AUGMENTED]
    changes = joined(list(dict.fromkeys(map(accounts.phrase, refuted))), "or")
    return f"augmenting {changes} is unlikely to help" if changes else ""
