"""What every output calls the model, the classes and the slices, as plain text. Each renderer escapes it."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from biaslens.core.privacy import NOT_NAMED
from biaslens.core.results import UNNAMED, Slice
from biaslens.reports.formatting import joined
from biaslens.reports.slice_tree import SliceTree, is_weak

QUERY = (
    "The matches are a model's reading, chosen without a look at the scores, and can be wrong. A query is not "
    "corrected for the others that you tried: about one in twenty looks significant by chance."
)
ENCODER_MISSES = "The encoder can miss what is small, in the background, or in nearly every image"
WITHHELD = "name withheld until accepted"
CLASSES_NAMED = 4
_STABLE = 0.2  # of alpha. A slice with a larger p-value is often not found again; see docs/measurements.md


def nothing_matches(query: str, label: str | None = None, elsewhere: Sequence[str] = ()) -> str:
    """The answer to a query without matches. `elsewhere` has the other classes that do have some."""
    text = f"Nothing {'here' if label is None else f'in {label}'} matches “{query}”."
    if elsewhere:
        others = ["others"] * (len(elsewhere) > CLASSES_NAMED)
        return f"{text} Other classes have matches: {joined([*elsewhere[:CLASSES_NAMED], *others])}."
    return f"{text} {ENCODER_MISSES}: try other words."


class Wording(SliceTree):
    """An audit's tree of slices, with a name for everything in it."""

    @property
    def multi_label(self) -> bool:
        return self.audit.provenance.task == "multi-label"

    @property
    def private(self) -> bool:
        return self.audit.provenance.private

    @property
    def model(self) -> str:
        """The model's name, to follow "audit of"."""
        name = self.audit.provenance.model
        return "a classifier" if name == NOT_NAMED else name

    def label(self, label: str | None) -> str:
        return "all classes" if label is None else self._titles.get(label, label)

    def either(self, labels: Sequence[str]) -> str:
        return joined(list(map(self.label, labels)), "or")

    def classes_with(self, matches: Sequence[Slice], but: str | None) -> list[str]:
        """The classes that a search's results have images in, but for one. Those with most come first."""
        sizes = {label: size for found in matches for label, size in found.by_class.items() if size and label != but}
        return [self.label(each) for each in sorted(sizes, key=lambda each: -sizes[each])]

    def lacks(self, label: str) -> bool:
        """Whether a class is that of the images without a label of a multi-label run."""
        return self.multi_label and label.startswith("not ")

    def class_phrase(self, label: str | None) -> str:
        """A class in a sentence: "no car" for the images without that label."""
        return f"no {self.label(label.removeprefix('not '))}" if label and self.lacks(label) else self.label(label)

    def name(self, found: Slice) -> str:
        """A slice's name. One that has none is named by its sure side, as "except those on a lead" is."""
        sure = self.sure_side(found) if found.names[0] == UNNAMED else None
        if sure and sure.names[0] not in (UNNAMED, WITHHELD):
            return f"except {'' if sure.names[0].startswith(('a ', 'an ')) else 'those '}{self.name(sure)}"
        return found.names[0] + (
            " (encoder's impression)" if found.category == "demographic" and found.named_by != "reviewer" else ""
        )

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
    def _titles(self) -> dict[str, str]:
        """Each class's short name. Where two ids share one, as ImageNet's two cranes do, each keeps its id."""
        titles = self.audit.titles | {each.label: each.title for each in self.audit.classes if each.title}
        uses = Counter(titles.values())
        return {label: title if uses[title] == 1 else f"{title} ({label})" for label, title in titles.items()}
