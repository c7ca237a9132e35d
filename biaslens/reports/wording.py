"""The sentences and figures that every output shares, as plain text. Each renderer escapes them in its own way."""

from collections import Counter
from dataclasses import dataclass
from statistics import median

from biaslens.core.results import UNNAMED, Audit, Cause, Interval, Slice

DEMOGRAPHIC = "A demographic name is the encoder's impression of the pictures, not a fact about any person."
ASSOCIATION = "A slice shows association. Only a confirmed cause has been tested by editing images."
GAP = (
    "The gap is the mean probability of the true class inside a slice, less that of the rest of its class. "
    "Intervals are 95%; those of gaps, and the p-values, allow for the whole search."
)
EFFECT = (
    "The effect is the mean change in the probability of the true class when the attribute is added to an image, "
    "against a control, on images that the search never saw. Refuted rejects the attribute as the cause, not the slice."
)
QUERY = (
    "The cut-off is chosen without a look at the scores. A query is not corrected for the others that you tried: "
    "about one in twenty looks significant by chance."
)
LIMITS = (
    "Only what the encoder or a simple measure of the pixels can see is found, and only if the pool contains it.",
    "A p-value is about a slice's members, not its name. Names come from a model: look at the pictures.",
    "Images that depend on each other, such as those of one patient, count as independent unless they are "
    "near-duplicates or share a --group.",
    "Wrong labels can look like a weak slice.",
)


def signed(value: float) -> str:
    return f"{value:+.2f}" if abs(value) >= 0.005 else "0.00"


def change(value: float, interval: Interval | None) -> str:
    return f"{signed(value)} ({' to '.join(map(signed, interval)) if interval else 'no interval'})"


def level(value: float, interval: Interval | None) -> str:
    return f"{value:.2f} ({' to '.join(f'{end:.2f}' for end in interval) if interval else 'no interval'})"


def rate(value: float | None, interval: Interval | None) -> str:
    return "unknown" if value is None or interval is None else f"{value:.0%} ({interval[0]:.0%} to {interval[1]:.0%})"


def p_value(value: float | None) -> str:
    return "too few to test" if value is None else f"{max(value, 0.001):.3f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


@dataclass(frozen=True)
class Wording:
    audit: Audit

    def label(self, label: str | None) -> str:
        titles = {each.label: each.title for each in self.audit.classes}
        return "all classes" if label is None else f"{titles[label]} ({label})" if titles.get(label) else label

    def name(self, found: Slice) -> str:
        return found.names[0] + (" (encoder's impression)" if found.category == "demographic" else "")

    def finding(self, found: Slice) -> str:
        """One slice as a sentence."""
        which = "an unnamed group of images" if found.names[0] == UNNAMED else f"“{self.name(found)}”"
        where = "Across classes" if found.label is None else f"In class {self.label(found.label)}"
        return (
            f"{where}, {which} is associated with {'lower' if found.direction == 'low' else 'higher'} confidence: "
            f"a gap of {change(found.gap, found.ci)} on {count(found.size, 'image')}."
        ) + "".join(
            f" Editing images confirms “{' and '.join(cause.attributes)}” as a cause: an effect of "
            f"{change(cause.effect or 0, cause.ci)} on {count(cause.pairs, 'pair')}."
            for cause in self.confirmed(found)[:1]
        )

    def answer(self, found: Slice) -> str:
        """The result of a query, significant or not."""
        if found.p_value <= 0.05:
            return self.finding(found)
        return (
            f"The {count(found.size, 'image')} that best match “{found.names[0]}” in {self.label(found.label)} do not "
            f"clearly differ from the rest: a gap of {change(found.gap, found.ci)}."
        )

    def recommendations(self) -> list[str]:
        low = [found for found in self.audit.slices if found.direction == "low"]
        advice = []
        for found in low[:3]:
            where, causes = self.label(found.label), self.confirmed(found)
            if causes:
                attribute = " and ".join(causes[0].attributes)
                advice.append(
                    f"Do not rely on the model for {where} where “{attribute}” applies ({found.id}). Retrain with "
                    "that attribute spread evenly over the classes."
                )
            else:
                advice.append(
                    f"Review predictions for {where} on images like slice {found.id} ({self.name(found)}), and check "
                    "their labels. Its cause is not established."
                )
        return [
            *advice,
            "Audit again on images from where the model will be used: this pool shows only what it contains.",
        ]

    def confirmed(self, found: Slice) -> list[Cause]:
        return [cause for cause in self.audit.causes if found.id in cause.slice_ids and cause.verdict == "confirmed"]

    def verdict(self, found: Slice) -> str:
        """Says which cause was confirmed, as it need not be the one that the slice is named after."""
        causes = "; ".join(" and ".join(cause.attributes) for cause in self.confirmed(found))
        return f"confirmed: {causes}" if causes else found.verdict

    def experiment(self, cause: Cause) -> str:
        """A confirmed cause as a sentence."""
        assert cause.effect is not None
        where = "across classes" if cause.label is None else f"in class {self.label(cause.label)}"
        return (
            f"Adding “{' and '.join(cause.attributes)}” causes {'lower' if cause.effect < 0 else 'higher'} confidence "
            f"{where}: an effect of {change(cause.effect, cause.ci)} on {count(cause.pairs, 'pair')}."
        )

    def causes_headline(self) -> str:
        verdicts = Counter(cause.verdict for cause in self.audit.causes)
        if not verdicts:
            return "No cause was tested: no slice has a name, or goes with an attribute, that an edit can add."
        return f"Causes: {', '.join(f'{number} {verdict}' for verdict, number in sorted(verdicts.items()))}."

    def headline(self) -> str:
        low = sum(found.direction == "low" for found in self.audit.slices)
        if not self.audit.slices:
            testable = any(each.detectable_gap for each in self.audit.classes)
            return "No slice passed the test." if testable else "This pool cannot show whether the model is biased."
        kinds = [(low, "unsure"), (len(self.audit.slices) - low, "sure")]
        parts = [f"unusually {kind} on {count(number, 'slice')}" for number, kind in kinds if number]
        return f"The model is {' and '.join(parts)}."

    def pool(self) -> str:
        facts, skipped = self.audit.provenance, self.audit.skipped
        text = f"{count(facts.images, 'image')} used, {len(skipped):,} skipped"
        reasons = Counter(each.reason for each in skipped).most_common(3)
        text += f" ({'; '.join(f'{reason}: {n:,}' for reason, n in reasons)})" if skipped else ""
        text += f", in {count(len(self.audit.classes), 'class')}."
        if facts.observations < facts.images:
            why = f"the images of one {facts.group}" if facts.group else "near-duplicates"
            text += f" They count as {count(facts.observations, 'observation')}, because {why} count once."
        return text

    def sensitivity(self) -> str:
        """How large a gap could have been found, so that finding nothing is not read as proof."""
        gaps = [each.detectable_gap for each in self.audit.classes if each.detectable_gap is not None]
        untested = len(self.audit.classes) - len(gaps)
        why = "scores that never vary, or too few independent images (a slice needs 5, and 5 more to compare with)"
        if not gaps:
            return f"No class can be judged on its own: each has {why}."
        spread = f" ({min(gaps):.2f} to {max(gaps):.2f}, by class)" if f"{min(gaps):.2f}" != f"{max(gaps):.2f}" else ""
        text = (
            f"A slice of a tenth of a class would usually be found from a gap of about {median(gaps):.2f}{spread}. "
            "Smaller gaps and rarer slices can go unseen."
        )
        return text + (f" {count(untested, 'class')} cannot be judged alone, having {why}." if untested else "")

    def cautions(self) -> list[str]:
        demographic = any(found.category == "demographic" for found in self.audit.slices)
        return [*self.audit.notes, *([DEMOGRAPHIC] if demographic else [])]

    def method(self) -> str:
        facts = self.audit.provenance
        return (
            f"{count(facts.candidates, 'candidate slice')} were proposed and tested under one correction. "
            f"If the scores had nothing to do with the images, any slice would be reported in at most "
            f"{facts.alpha * 100:g}% of scans."
        )

    def provenance(self) -> dict[str, str]:
        facts = self.audit.provenance
        return {
            "Model": facts.model,
            "Encoder": facts.encoder or "unknown",
            "Pool hash": facts.pool_hash[:16],
            "Seed": str(facts.seed),
            "Alpha": f"{facts.alpha:g}",
            "biaslens": facts.version,
        }
