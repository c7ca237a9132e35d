"""The sentences and figures that every output shares, as plain text. Each renderer escapes them in its own way."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from biaslens.core.privacy import NOT_NAMED
from biaslens.core.results import UNNAMED, Audit, Cause, ClassSummary, Slice
from biaslens.core.review import has_clear_gap, standing_causes
from biaslens.reports import accounts, training
from biaslens.reports.formatting import about, change, count, joined, percent, share

DEMOGRAPHIC = "A demographic name is the encoder's impression of the pictures, not a fact about any person."
ASSOCIATION = "A slice shows association. Only a confirmed cause has been tested by editing images."
TERMS = (
    "A slice is a group of similar images. Its gap is how far the model's probability of the true class lies from that "
    "elsewhere in the class. Brackets hold 95% intervals."
)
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
MISLABELLED = (
    "Possibly mislabelled: the encoder, like the classifier, takes the images that make most of the gap for another "
    "class. Are the labels right? A review clears the flag."
)
QUERY = (
    "The matches are a model's reading, chosen without a look at the scores, and can be wrong. A query is not "
    "corrected for the others that you tried: about one in twenty looks significant by chance."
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
WITHHELD = "name withheld until accepted"
_MISSES = "The encoder can miss what is small, in the background, or in nearly every image"
_STABLE = 0.2  # of alpha. A slice with a larger p-value is often not found again; see docs/measurements.md
_PARTS_NAMED = 4
_CLASSES_NAMED = 4
_HOLDERS_NAMED = 6


def nothing_matches(query: str, label: str | None = None, elsewhere: Sequence[str] = ()) -> str:
    """`elsewhere` has the other classes that do have matches."""
    text = f"Nothing {'here' if label is None else f'in {label}'} matches “{query}”."
    if elsewhere:
        others = ["others"] * (len(elsewhere) > _CLASSES_NAMED)
        return f"{text} Other classes have matches: {joined([*elsewhere[:_CLASSES_NAMED], *others])}."
    return f"{text} {_MISSES}: try other words."


def unseen(found: Slice) -> str:
    """To follow a query's result."""
    if not found.unseen:
        return ""
    phrases = " or ".join(f"“{each}”" for each in found.unseen)
    return f" No image was found to show {phrases}, so none is left out for that. {_MISSES}."


def looked_at(found: Slice) -> str:
    """How a query's matches were found."""
    if marks := found.correction:
        origin = f"{marks.slice_id}, “{marks.query}”" if marks.slice_id else f"the matches of “{marks.query}”"
        marked = f" ({len(marks.inside):,} in, {len(marks.outside):,} out)" if marks.inside or marks.outside else ""
        return f"A person corrected {origin} by marking images{marked}, and like images followed those."
    if found.judged:
        return f"The judge looked at {count(found.judged, 'image')} to say where the matches end."
    return "No judge looked at the pictures."


def was_tested(summary: ClassSummary) -> bool:
    return summary.detectable_gap is not None if summary.tested is None else summary.tested


def detectable_gap(summary: ClassSummary) -> float | None:
    """A run without `tested` has a gap from a cruder formula, which does not hold."""
    return summary.detectable_gap if summary.tested else None


def is_weak(found: Slice) -> bool:
    return found.direction == "low" and has_clear_gap(found)


def by_blame(audit: Audit) -> list[Slice]:
    """The slices that an error is said to lie in: the weak ones, minor ones included, and then the sure ones."""
    return sorted([*audit.slices, *audit.minor_slices], key=lambda found: found.direction == "high")


@dataclass(frozen=True)
class Wording:
    audit: Audit

    @cached_property
    def _titles(self) -> dict[str, str]:
        """Where two ids have the same word, as ImageNet's two cranes do, each keeps its id beside it."""
        titles = self.audit.titles | {each.label: each.title for each in self.audit.classes if each.title}
        uses = Counter(titles.values())
        return {label: title if uses[title] == 1 else f"{title} ({label})" for label, title in titles.items()}

    @property
    def multi_label(self) -> bool:
        return self.audit.provenance.task == "multi-label"

    @property
    def causes(self) -> list[Cause]:
        return standing_causes(self.audit)

    @property
    def discovered(self) -> list[Slice]:
        """The slices that passed the scan's test, and so not the kept queries."""
        return [found for found in self.audit.slices if found.source != "query"]

    @cached_property
    def ranked(self) -> list[Slice]:
        """The slices in the order that they are told: the weak ones lead, and parts come after all findings."""
        return sorted(
            self.audit.slices,
            key=lambda found: (not has_clear_gap(found), bool(self.parent(found)), found.direction == "high"),
        )

    @cached_property
    def top_level(self) -> list[Slice]:
        return [found for found in self.ranked if not self.parent(found)]

    @cached_property
    def tree(self) -> list[Slice]:
        """Each finding, followed by what is listed under it."""
        return [each for found in self.top_level for each in self.family(found)]

    @cached_property
    def leading(self) -> list[Slice]:
        """The findings that a summary may state.

        A person's correction stands in for its slice, and a part for a whole that has no name or is unstable.
        """
        chosen = set()
        for found in self.top_level:
            corrections = [each for each in self.parts(found) if each.correction]
            own = (each for each in self.family(found) if each.direction == found.direction and self.can_lead(each))
            if first := corrections[-1] if corrections else next(own, None):
                chosen.add(first.id)
        return sorted((found for found in self.ranked if found.id in chosen), key=lambda each: not is_weak(each))

    def can_lead(self, found: Slice) -> bool:
        """Whether it has a name and would probably be found again, or a person has vouched for it."""
        if found.review:
            return True
        if found.stability:
            is_stable = found.stability.value >= 0.5
        else:
            is_stable = found.measured.p_value <= _STABLE * self.audit.provenance.alpha
        return is_stable and self.name(found) != UNNAMED

    @cached_property
    def _children(self) -> dict[str | None, list[Slice]]:
        children = defaultdict(list)
        for found in self.ranked:
            children[self.parent(found)].append(found)
        return children

    @cached_property
    def _by_id(self) -> dict[str, Slice]:
        return {found.id: found for found in self.audit.slices}

    @cached_property
    def weak(self) -> list[Slice]:
        return [found for found in self.ranked if is_weak(found)]

    @property
    def private(self) -> bool:
        return self.audit.provenance.private

    @property
    def model(self) -> str:
        """To follow "audit of"."""
        name = self.audit.provenance.model
        return "a classifier" if name == NOT_NAMED else name

    def label(self, label: str | None) -> str:
        return "all classes" if label is None else self._titles.get(label, label)

    def classes_with(self, matches: Sequence[Slice], but: str | None) -> list[str]:
        """The classes that a search's results have images in, but for one. Those with most come first."""
        sizes = {label: size for found in matches for label, size in found.by_class.items() if size and label != but}
        return [self.label(each) for each in sorted(sizes, key=lambda each: -sizes[each])]

    def lacks(self, label: str) -> bool:
        """Whether a class is that of the images without a label of a multi-label run."""
        return self.multi_label and label.startswith("not ")

    def side(self, label: str | None) -> str:
        """A class in a sentence: "no car" for the images without that label."""
        return f"no {self.label(label.removeprefix('not '))}" if label and self.lacks(label) else self.label(label)

    def parent(self, found: Slice) -> str | None:
        """The id of the slice that it is listed under, unless that was dismissed."""
        corrects = found.correction and found.correction.slice_id
        return next((each for each in (corrects, found.weak_side, found.parent) if each in self._by_id), None)

    def parts(self, found: Slice) -> list[Slice]:
        """What is listed directly under it."""
        return self._children.get(found.id, [])

    def family(self, found: Slice) -> list[Slice]:
        """It, and all that is listed under it, in that order."""
        return [found, *(each for part in self.parts(found) for each in self.family(part))]

    def place(self, found: Slice) -> str:
        """How it relates to the slice that it is listed under, to follow its id."""
        if not (parent := self.parent(found)):
            return ""
        if found.correction:
            return f"a correction of {parent}"
        if parent == found.weak_side:
            return f"the other side of {parent}"
        return f"in {parent}" if self._by_id[parent].label in (found.label, None) else f"the photos of {parent}"

    def sure_side(self, found: Slice) -> Slice | None:
        """The high slice that is the rest of its class."""
        return next((each for each in self.parts(found) if each.weak_side == found.id), None)

    def under(self, found: Slice) -> list[str]:
        """Sentences on what is listed under it: its parts, and the other labels that the same photos sway."""
        parts = [each for each in self.parts(found) if each.weak_side != found.id and not each.correction]
        own = [each for each in parts if found.label in (each.label, None)]
        others = [f"{self.label(each.label)} ({each.id})" for each in parts if found.label not in (each.label, None)]
        texts = [f"Mostly the same photos also sway {', '.join(others)}."] if others else []
        named = [f"{self.name(each)} ({each.id})" for each in own if self.can_lead(each)][:_PARTS_NAMED]
        if left := len(own) - len(named):
            named.append(f"{left} more" if named else count(left, "smaller slice"))
        return [*texts, *([f"In it: {joined(named)}."] if own else [])]

    def name(self, found: Slice) -> str:
        """A slice without a name of its own can be told by what it leaves out."""
        sure = self.sure_side(found) if found.names[0] == UNNAMED else None
        if sure and sure.names[0] not in (UNNAMED, WITHHELD):
            return f"except {'' if sure.names[0].startswith(('a ', 'an ')) else 'those '}{self.name(sure)}"
        return found.names[0] + (
            " (encoder's impression)" if found.category == "demographic" and found.named_by != "reviewer" else ""
        )

    def holding(self, file: str, label: str) -> list[Slice]:
        """The first slices that hold one of the audit's listed errors, minor ones included. The weak ones lead."""
        return [found for found in self._by_error.get(file, []) if found.label in (None, label)][:_HOLDERS_NAMED]

    @cached_property
    def _by_error(self) -> dict[str, list[Slice]]:
        files = {each.file for each in self.audit.errors}
        holding = defaultdict(list)
        for found in by_blame(self.audit):
            for name in files.intersection(found.members):
                holding[name].append(found)
        return holding

    def tags(self, found: Slice) -> list[str]:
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

    def remarks(self, found: Slice) -> list[str]:
        texts = [self._mislabelled] if found.possibly_mislabelled else []
        if found.name_share and found.rest_name_share:
            texts.append(
                f"“{found.names[0]}” holds of {share(found.name_share)} of these images, and of "
                f"{share(found.rest_name_share)} others in their class"
                + (f", as the judge sees them ({self.audit.provenance.judge})." if found.judged else ".")
            )
        if (parent := self.parent(found)) and not found.correction:
            relation = "the rest of the class of" if parent == found.weak_side else "mostly part of"
            texts.append(f"These images are {relation} {parent}.")
        texts += self.under(found)
        if side := found.other_side:
            sure = self.sure_side(found)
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
            texts.append(origin + looked_at(found))
        if review := found.review:
            was = f" from “{review.name}”" if review.new_name else ""
            texts.append(f"{review.decision.capitalize()}{was} on {review.date}: {review.reason}")
        return [*texts, *accounts.remarks(found)]

    @property
    def _mislabelled(self) -> str:
        return MISLABELLED if self.private else f"{MISLABELLED} The CSV table “suspects” lists the images."

    def tested(self, found: Slice) -> list[Cause]:
        return [cause for cause in self.audit.causes if found.id in cause.slice_ids]

    def confirmed(self, found: Slice) -> list[Cause]:
        """The largest share first."""
        causes = [cause for cause in self.tested(found) if cause.verdict == "confirmed"]
        return sorted(causes, key=lambda cause: -(cause.share or 0))

    def verdict(self, found: Slice) -> str:
        return accounts.verdict(found, self.confirmed(found))

    def causes_headline(self) -> str:
        verdicts = Counter(cause.verdict for cause in self.causes)
        if not verdicts:
            return "No image was edited." if self.weak else "No cause was tested: there is no slice to test."
        return f"Causes: {', '.join(f'{number} {verdict}' for verdict, number in sorted(verdicts.items()))}."

    def headline(self) -> str:
        slices = self.discovered
        if hidden := self.audit.suppressed_slices:
            total = len(slices) + hidden
            passed = f"{count(total, 'slice')} passed the test"
            return f"{passed}, and {hidden} cannot be shown, lest a few people be singled out."
        if not slices and (self.audit.dismissed_slices or self.audit.minor_slices):
            return "Only the slices that a person kept remain." if self.audit.slices else "No slice of note remains."
        if not slices:
            if self.weak_groups():
                return f"No slice passed the test, but confidence differs by {self.audit.provenance.group}."
            testable = not self.audit.classes or any(map(was_tested, self.audit.classes))
            return "No slice passed the test." if testable else "This pool cannot show whether the model is biased."
        top = Counter(found.direction for found in slices if not self.parent(found))
        kinds = [(top["low"], "unsure"), (top["high"], "sure")]
        parts = [f"unusually {kind} on {count(number, 'slice')}" for number, kind in kinds if number]
        inside = sum(self.parent(found) not in (None, found.weak_side) for found in slices)
        within = f", with {inside} more listed under {'it' if top.total() == 1 else 'them'}" if inside else ""
        return f"The model is {' and '.join(parts)}{within}."

    def gap_method(self) -> str:
        has_queries = any(found.source == "query" for found in [*self.audit.slices, *self.audit.dismissed_slices])
        return f"{_GAP} {_KEPT}" if has_queries else _GAP

    def pool(self) -> str:
        facts = self.audit.provenance
        skipped = self.audit.skipped
        text = f"{count(facts.images, 'image')} used, {len(skipped):,} skipped"
        reasons = Counter(each.reason for each in skipped).most_common(3)
        text += f" ({'; '.join(f'{reason}: {n:,}' for reason, n in reasons)})" if skipped else ""
        labels = len({each.label for each in self.audit.rates})
        if not self.audit.classes:
            text += "."
        elif self.multi_label:
            text += f", with {count(labels, 'label')}."
        else:
            text += f", in {count(len(self.audit.classes), 'class')}."
        if facts.within_groups:
            text += f" Images are compared only with others of their own {facts.group}."
        if facts.observations < facts.images:
            why = f"the images of one {facts.group}" if facts.group and not facts.within_groups else "near-duplicates"
            text += f" They count as {count(facts.observations, 'observation')}, because {why} count once."
        return text

    def detectable_gaps(self) -> str:
        """How large a gap could have been found, so that finding nothing is not read as proof."""
        classes = self.audit.classes
        if not classes:
            return "No class has enough people for a private run to show it."
        untested = sum(not was_tested(each) for each in classes)
        why = "scores that never vary, or too few independent images (a slice needs 5, and 5 more to compare with)"
        if untested == len(classes):
            return f"No class can be judged on its own: each has {why}."
        gaps = [detectable_gap(each) for each in classes if was_tested(each)]
        text = (
            "A slice goes unseen if it is small, if its gap is, or if the encoder and the pixels do not set it apart."
        )
        if all(gaps):
            text += (
                " A distinct slice of a tenth of a class would pass about 4 times in 5, in every class, "
                f"from a gap of {max(filter(None, gaps)):.2f}."
            )
        if untested:
            text += f" {count(untested, 'class')} cannot be judged alone, having {why}."
        return text

    @property
    def stability(self) -> str:
        """What a slice's stability is the share of. A run without `tested` did not repeat its search."""
        if any(each.tested is None for each in self.audit.classes):
            return "These members pass again in resamples"
        return "Found again in searches of part of the pool"

    def weak_groups(self) -> list[str]:
        return [
            f"“{each.column} = {each.value}” is associated with lower confidence: a gap of "
            f"{change(each.gap or 0, each.ci)} on {count(each.size, 'image')}, taken as independent."
            for each in self.audit.attributes
            if each.is_weak_group
        ]

    def warnings(self) -> list[str]:
        """What a reader must not miss, even in the terminal."""
        facts = self.audit.provenance
        sampled = (
            f"{facts.sample or 0:,} of the {facts.images:,} images were embedded, unusual scores more often. Slices' "
            "sizes, gaps and rates are weighted estimates for the whole pool, and a small slice can be missed."
        )
        return [
            *([sampled] if facts.sample else []),
            *self.weak_groups(),
            *training.copies(self.audit),
            *self.audit.notes,
        ]

    def cautions(self) -> list[str]:
        demographic = any(found.category == "demographic" for found in self.audit.slices)
        audit = self.audit
        remarks = {
            DEMOGRAPHIC: demographic,
            self._mislabelled: any(found.possibly_mislabelled for found in audit.slices),
            "The images with a label, and those without it (“not …”), are audited as two classes.": self.multi_label,
            f"Minor slices, with a small gap: {len(audit.minor_slices)}.": audit.minor_slices,
            f"Slices dismissed in review: {len(audit.dismissed_slices)}.": audit.dismissed_slices,
        }
        return [*self.warnings(), *(text for text, applies in remarks.items() if applies)]

    def method(self) -> str:
        facts = self.audit.provenance
        return (
            f"One correction allows for all {count(facts.candidates, 'candidate slice')}. "
            f"If the scores had nothing to do with the images, any slice would be reported in at most "
            f"{facts.alpha * 100:g}% of scans."
        )

    def provenance(self, *, hashes: bool = True) -> dict[str, str]:
        facts = self.audit.provenance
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
        return {name: text for name, text in listed.items() if text and (hashes or not name.endswith("hash"))}
