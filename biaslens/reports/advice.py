"""What to do about a weak slice. The remedy follows from its cause, or from its errors while no cause is known."""

from biaslens.core.results import UNNAMED, Cause, Slice
from biaslens.reports import accounts, findings, training
from biaslens.reports.formatting import about, count, joined
from biaslens.reports.wording import WITHHELD, Wording

AUDIT_AGAIN = "Audit again on images from where the model will be used: this pool shows only what it contains."

_AUGMENT = {
    "background": "train on {label} with backgrounds like these, and on the other classes with its usual ones",
    "size": "train on every class with crops and padding that vary how much of the frame the subject fills",
    "colour": "train on every class with its colours shifted to these and away from them",
    "texture": "train on every class with its sharpness, noise and compression varied",
    "region": "add that region to training images of every class, or mask it before the model sees them",
}
_AUGMENTED = ("background", "size", "colour", "texture")  # the parts that anyone would think of varying


def recommendation(words: Wording, found: Slice) -> str:
    """For a low slice with a clear gap."""
    confirmed = words.confirmed(found)
    if found.possibly_mislabelled:
        doubted = count(len(found.suspects) or found.size, "image")
        return f"Relabel: have a person check the labels of {doubted} before retraining on them or blaming the model."
    if words.audit.provenance.task == "unlabelled":
        return _without_labels(words, found)
    if not confirmed:
        return _without_a_cause(words, found)
    remedies = [_remedy(words, found, cause) for cause in accounts.main_causes(found, confirmed)[:2]]
    if found.verdict != "confirmed" and (found.explained_ci or (0, 0))[1] < 0.5:
        remedies.append("Most of the gap is unexplained, so that alone is unlikely to close it.")
    elif found.verdict != "confirmed":
        remedies.append("Much of the gap may have other causes.")
    if (scarce := _scarcity(found)) and not any(each.startswith("Collect") for each in remedies):
        remedies.append(f"Collect: more training images of {words.label(found.label)} like these{scarce}.")
    if _mostly_wrong(found):
        remedies.append(_restriction(words, found, "Until then"))
    return " ".join([*remedies, _stakes(words, found)]).strip()


def _without_labels(words: Wording, found: Slice) -> str:
    """A slice's class is then only the model's answer, so neither it nor any error is known."""
    among = "in any class" if found.label is None else f"predicted as {words.label(found.label)}"
    listed = len(found.members) if found.size_ci else found.size
    return (
        f"Label: have a person label these {count(listed, 'image')} ({among}) and some others, and scan again. "
        "Without labels, it is unknown whether the model is more often wrong on them."
    )


def _remedy(words: Wording, found: Slice, cause: Cause) -> str:
    label = "each class" if found.label is None else words.label(found.label)
    if cause.part == "subject":
        return (
            f"Collect: more training images of {label} with subjects like these, as new backgrounds cannot mend that."
        )
    if cause.part:
        return f"Augment: {_AUGMENT[cause.part].format(label=label)}."
    return f"Augment: train on every class both with and without {accounts.phrase(cause)}."


def _without_a_cause(words: Wording, found: Slice) -> str:
    label = "each class" if found.label is None else words.label(found.label)
    collect = f"Collect: more training images of {label} like these"
    if found.names[0] not in (UNNAMED, WITHHELD):
        collect += f" (“{words.name(found)}”)"
    refuted = [each for each in words.tested(found) if each.verdict == "refuted" and each.part in _AUGMENTED]
    if scarce := _scarcity(found):
        collect += scarce
    elif refuted:
        changes = joined(list(dict.fromkeys(map(accounts.phrase, refuted))), "or")
        collect += f", as augmenting {changes} is unlikely to help"
    if _mostly_wrong(found):
        texts = [_restriction(words, found, "Restrict the use"), f"{collect}."]
    elif findings.is_more_often_wrong(found) or found.accuracy is None:
        texts = [f"{collect}."]
    else:
        texts = [f"Restrict the use: before you reject unsure answers, check what that costs {label} on such images."]
    return " ".join([*texts, _stakes(words, found)]).strip()


def _scarcity(found: Slice) -> str:
    """A clause, if the training set is clearly short of such images."""
    if found.label is None or not (training.is_rare(found) or training.rival(found)):
        return ""
    own = found.training[found.label]
    return f", of which the training set has {round(own.value * own.count):,} in {own.count:,}"


def _mostly_wrong(found: Slice) -> bool:
    return findings.is_more_often_wrong(found) and (found.accuracy or 0) <= 0.5


def _restriction(words: Wording, found: Slice, opening: str) -> str:
    """In use the true class is unknown, so it goes by the model's answer."""
    answers = joined([f"“{words.label(each)}”" for each in findings.usual_answers(found)], "or")
    doubted = f"the answer {answers}" if answers else "the model's answer"
    return f"{opening}: have a person check {doubted} on such images."


def _stakes(words: Wording, found: Slice) -> str:
    """How much of the trouble lies in the slice."""
    whose = "their classes" if found.label is None else words.label(found.label)
    text = f"They are {about(found)}{found.size:,} of the {found.size + found.rest_size:,} images of {whose}"
    wrong = findings.errors(found)
    if not wrong or found.rest_accuracy is None:
        return f"{text}."
    others = round((1 - found.rest_accuracy) * found.rest_size)
    return f"{text}, and {about(found)}{wrong:,} of the {wrong + others:,} errors there."
