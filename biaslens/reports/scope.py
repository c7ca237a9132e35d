"""What an audit covered and how far it can be trusted: its pool, method, power, cautions and provenance."""

from collections import Counter

from biaslens.core.results import Audit, ClassSummary
from biaslens.reports import remarks, training
from biaslens.reports.formatting import change, count
from biaslens.reports.wording import Wording

DEMOGRAPHIC = "A demographic name is the encoder's impression of the pictures, not a fact about any person."
ASSOCIATION = "A slice shows association. Only a confirmed cause has been tested by editing images."
_GAP = (
    "The gap is the mean probability of the true class inside a slice, less that of the rest of its class. "
    "Intervals are 95%. For the slices that the scan found, those of gaps, and the p-values, allow for the whole "
    "search. A p-value is about a slice's members, not its name."
)
_KEPT = "Those of a kept query allow for no search, nor for marks made by hand."
ON_A_CARD = (
    "An image encoder proposed the slices and their names, and one test of them all kept those that chance does not "
    "explain. A cause is stated only where editing images confirmed it."
)
METHOD = (
    "Groups of images are proposed from their embeddings and pixels, without a look at the scores. A group is reported "
    "if its scores differ from the rest of its class by more than chance would give to any of the groups proposed. "
    "It is then held fixed while the others are tested again, and is named by what is true of most of its "
    "images and few of the rest."
)
LIMITS = (
    "Only what the encoder or a simple measure of the pixels can see is found, and only if the pool contains it.",
    "A name, and the share of the images that it holds of, are the encoder's reading, and can be wrong.",
    "Images that depend on each other, such as those of one patient, count as independent unless they are "
    "near-duplicates or the scan was told their groups.",
    "Wrong labels can look like a weak slice. Only those that the classes' names also contradict are flagged.",
)


def was_tested(summary: ClassSummary) -> bool:
    """Whether any slice could be tested in the class. A stored run may lack `tested`."""
    return summary.detectable_gap is not None if summary.tested is None else summary.tested


def detectable_gap(summary: ClassSummary) -> float | None:
    """The least gap that the class's test would find. None without `tested`: the stored figure is then too crude."""
    return summary.detectable_gap if summary.tested else None


def gap_method(audit: Audit) -> str:
    has_queries = any(found.source == "query" for found in [*audit.slices, *audit.dismissed_slices])
    return f"{_GAP} {_KEPT}" if has_queries else _GAP


def pool(words: Wording) -> str:
    facts = words.audit.provenance
    skipped = words.audit.skipped
    text = f"{count(facts.images, 'image')} used, {len(skipped):,} skipped"
    reasons = Counter(each.reason for each in skipped).most_common(3)
    text += f" ({'; '.join(f'{reason}: {n:,}' for reason, n in reasons)})" if skipped else ""
    labels = len({each.label for each in words.audit.rates})
    if not words.audit.classes:
        text += "."
    elif words.multi_label:
        text += f", with {count(labels, 'label')}."
    else:
        text += f", in {count(len(words.audit.classes), 'class')}."
    if facts.within_groups:
        text += f" Images are compared only with others of their own {facts.group}."
    if facts.observations < facts.images:
        why = f"the images of one {facts.group}" if facts.group and not facts.within_groups else "near-duplicates"
        text += f" They count as {count(facts.observations, 'observation')}, because {why} count once."
    return text


def detectable_gaps(audit: Audit) -> str:
    """How large a gap could have been found, so that finding nothing is not read as proof."""
    classes = audit.classes
    if not classes:
        return "No class has enough people for a private run to show it."
    untested = sum(not was_tested(each) for each in classes)
    why = "scores that never vary, or too few independent images (a slice needs 5, and 5 more to compare with)"
    if untested == len(classes):
        return f"No class can be judged on its own: each has {why}."
    gaps = [detectable_gap(each) for each in classes if was_tested(each)]
    text = "A slice goes unseen if it is small, if its gap is, or if the encoder and the pixels do not set it apart."
    if all(gaps):
        text += (
            " A distinct slice of a tenth of a class would pass about 4 times in 5, in every class, "
            f"from a gap of {max(filter(None, gaps)):.2f}."
        )
    if untested:
        text += f" {count(untested, 'class')} cannot be judged alone, having {why}."
    return text


def stability(audit: Audit) -> str:
    """The caption of a slice's stability. A run without `tested` resampled the members, and searched only once."""
    if any(each.tested is None for each in audit.classes):
        return "These members pass again in resamples"
    return "Found again in searches of part of the pool"


def weak_groups(audit: Audit) -> list[str]:
    return [
        f"“{each.column} = {each.value}” is associated with lower confidence: a gap of "
        f"{change(each.gap or 0, each.ci)} on {count(each.size, 'image')}, taken as independent."
        for each in audit.attributes
        if each.is_weak_group
    ]


def warnings(audit: Audit) -> list[str]:
    """The cautions that every output gives, even the terminal."""
    facts = audit.provenance
    sampled = (
        f"{facts.sample or 0:,} of the {facts.images:,} images were embedded, unusual scores more often. Slices' "
        "sizes, gaps and rates are weighted estimates for the whole pool, and a small slice can be missed."
    )
    return [
        *([sampled] if facts.sample else []),
        *weak_groups(audit),
        *training.copies(audit),
        *audit.notes,
    ]


def cautions(words: Wording) -> list[str]:
    audit = words.audit
    texts = {
        DEMOGRAPHIC: any(found.category == "demographic" for found in audit.slices),
        remarks.mislabelled(words): any(found.possibly_mislabelled for found in audit.slices),
        "The images with a label, and those without it (“not …”), are audited as two classes.": words.multi_label,
        f"Minor slices, with a small gap: {len(audit.minor_slices)}.": audit.minor_slices,
        f"Slices dismissed in review: {len(audit.dismissed_slices)}.": audit.dismissed_slices,
    }
    return [*warnings(audit), *(text for text, applies in texts.items() if applies)]


def method(audit: Audit) -> str:
    facts = audit.provenance
    return (
        f"One correction allows for all {count(facts.candidates, 'candidate slice')}. "
        f"If the scores had nothing to do with the images, any slice would be reported in at most "
        f"{facts.alpha * 100:g}% of scans."
    )


def provenance(audit: Audit) -> dict[str, str]:
    facts = audit.provenance
    options = (f"{name} = {', '.join(v) if isinstance(v, list) else v}" for name, v in facts.options.items())
    listed = {
        "Model": facts.model,
        "Encoder": (facts.encoder or "unknown") + (f" in {facts.precision}" if facts.precision else ""),
        "Image-only encoder": facts.image_encoder or "",
        "Pool hash": facts.pool_hash[:16],
        "Scores hash": (facts.scores_hash or "")[:16],
        "Caption bank hash": (facts.bank_hash or "")[:16],
        "Candidates": f"{facts.candidates:,}",
        "Options": ", ".join(options),
        "Seed": str(facts.seed),
        "Alpha": f"{facts.alpha:g}",
        "biaslens": facts.version,
    }
    return {name: text for name, text in listed.items() if text}
