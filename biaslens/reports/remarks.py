"""What is said of a slice beside its finding: its tags, its place among the others, and the evidence for its name."""

from biaslens.core.results import UNNAMED, Slice
from biaslens.reports import accounts
from biaslens.reports.formatting import about, change, count, joined, percent, share
from biaslens.reports.wording import Wording

_PARTS_NAMED = 4


def tags(found: Slice) -> list[str]:
    doubted = any(each.named and not each.agrees for each in found.columns)
    flags = {
        "possibly mislabelled": found.possibly_mislabelled,
        "name not borne out": doubted,
        "marked by hand": found.correction is not None,
        "not corrected for the search": found.source == "query" and found.review is not None,
    }
    return [
        *(text for text, applies in flags.items() if applies),
        *([found.review.decision] if found.review else []),
    ]


def place(words: Wording, found: Slice) -> str:
    """How it relates to the slice that it is listed under, to follow its id."""
    if not (parent := words.parent(found)):
        return ""
    if found.correction:
        return f"a correction of {parent}"
    if parent == found.weak_side:
        return f"the other side of {parent}"
    return f"in {parent}" if words.by_id[parent].label in (found.label, None) else f"the photos of {parent}"


def on_parts(words: Wording, found: Slice) -> list[str]:
    """Sentences on the slices that are listed under it: its parts, and those of other labels in the same photos."""
    parts = [each for each in words.parts(found) if each.weak_side != found.id and not each.correction]
    own = [each for each in parts if found.label in (each.label, None)]
    others = [f"{words.label(each.label)} ({each.id})" for each in parts if found.label not in (each.label, None)]
    texts = [f"Mostly the same photos also sway {', '.join(others)}."] if others else []
    named = [f"{words.name(each)} ({each.id})" for each in own if words.can_lead(each)][:_PARTS_NAMED]
    if left := len(own) - len(named):
        named.append(f"{left} more" if named else count(left, "smaller slice"))
    return [*texts, *([f"In it: {joined(named)}."] if own else [])]


def on_slice(words: Wording, found: Slice) -> list[str]:
    """All the remarks on a slice, for an output that shows it in full."""
    texts = [mislabelled(words)] if found.possibly_mislabelled else []
    if found.name_share and found.rest_name_share:
        texts.append(
            f"“{found.names[0]}” holds of {share(found.name_share)} of these images, and of "
            f"{share(found.rest_name_share)} others in their class"
            + (f", as the judge sees them ({words.audit.provenance.judge})." if found.judged else ".")
        )
    if (parent := words.parent(found)) and not found.correction:
        relation = "the rest of the class of" if parent == found.weak_side else "mostly part of"
        texts.append(f"These images are {relation} {parent}.")
    texts += on_parts(words, found)
    if side := found.other_side:
        sure = words.sure_side(found)
        called = sure.names[0] if sure else side.name
        name = "" if called == UNNAMED else f" (“{called}”)"
        texts.append(
            f"Its other side is {about(found)}{count(side.size, 'image')}{name} on which the model is surer, "
            f"mainly in contrast with these: a gap of {change(side.gap, side.ci)}."
        )
    for each in found.columns:
        verdict = ""
        if each.named:
            verdict = "This bears out its name." if each.agrees else "This does not bear out its name."
        texts.append(
            f"“{each.column} = {each.value}” holds for {share(each.inside)} members, and for "
            f"{percent(each.outside)} of the rest. {verdict}".strip()
        )
    if found.source == "query":
        origin = "" if found.correction else "These images are a query's matches, and can be wrong. "
        texts.append(origin + on_matching(found))
    if review := found.review:
        was = f" from “{review.name}”" if review.new_name else ""
        texts.append(f"{review.decision.capitalize()}{was} on {review.date}: {review.reason}")
    return [*texts, *accounts.remarks(found)]


def on_matching(found: Slice) -> str:
    """A sentence on how a query's matches were found."""
    if marks := found.correction:
        origin = f"{marks.slice_id}, “{marks.query}”" if marks.slice_id else f"the matches of “{marks.query}”"
        marked = f" ({len(marks.inside):,} in, {len(marks.outside):,} out)" if marks.inside or marks.outside else ""
        return f"A person corrected {origin} by marking images{marked}, and like images followed those."
    if found.judged:
        return f"The judge looked at {count(found.judged, 'image')} to say where the matches end."
    return "No judge looked at the pictures."


def mislabelled(words: Wording) -> str:
    return (
        "Possibly mislabelled: the encoder, like the classifier, takes the images that make most of the gap for "
        "another class. Are the labels right? A review clears the flag."
    ) + ("" if words.private else " The CSV table “suspects” lists the images.")
