"""Name a slice by what is true of most of its images, and of few others in their classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from biaslens.core.records import Records
from biaslens.core.stats import figure
from biaslens.core.types import Figure
from biaslens.core.vectors import strided
from biaslens.discover.describe.contrast import against_rest, rest_of
from biaslens.discover.describe.phrases import Evidence, PhraseJudge
from biaslens.embeddings.people import reads_against
from biaslens.inputs.captions import Caption
from biaslens.pipeline.measures import MEASURES, THAN_THE_REST

_MOST_NAMES = 3
_JUDGED_IMAGES = 300  # on each side
_JUDGED_CLASSES = 3  # each costs a text embedding for every phrase
_MOST_OF_THEM = 0.6  # the share of the members that a name must hold of
_TELLS_APART = 0.4  # how much more often than of the rest
_SPECIFIC = 6  # times as often, for a phrase
_CLEAR = 0.6  # the lift from which words come before a comparison of measures
_LIFT_WEIGHT = 1  # against a phrase's fit, which is in standard deviations
_BEYOND = 0.8  # "darker than the rest" holds of an image that is darker than this share of them
# Never names: gender, age and skin are worded by the groups of people, and a subject is the class's to say.
_NOT_NAMES = ("identity", "subject")
# Nor does a face show a trade, as in "with an office worker".
_NOT_OF_PEOPLE = ("animals", "state", "material", "company")

# Further phrases from a model that sees the pictures, given the class, the members' rows and those of the rest.
Suggest = Callable[[str, np.ndarray, np.ndarray], list[Caption]]


@dataclass(frozen=True)
class Name:
    caption: Caption
    inside: Figure  # the share of the members that it holds of
    outside: Figure  # and of the rest of their classes

    @property
    def lift(self) -> float:
        return self.inside.value - self.outside.value

    @property
    def is_comparative(self) -> bool:
        return self.caption.text.endswith(THAN_THE_REST)

    @property
    def is_true(self) -> bool:
        return self.inside.value >= _MOST_OF_THEM and self.lift >= _TELLS_APART


class Namer:
    """`groups` are named sets: marks, and groups of people. `people` marks the pictures that are mainly of one."""

    def __init__(
        self,
        records: Records,
        judge: PhraseJudge | None,
        groups: Sequence[tuple[Caption, np.ndarray]] = (),
        people: np.ndarray | None = None,
    ) -> None:
        self._records = records
        self._judge = judge
        self._groups = groups
        self._people = np.zeros(len(records), bool) if people is None else people

    def names(
        self, members: np.ndarray, *, own: Caption | None = None, phrases: int = 16, extra: Sequence[Caption] = ()
    ) -> list[Name]:
        """The best first; none if nothing is true of the slice. `own` is the name that it was proposed under.

        At most `phrases` texts are embedded for the vocabulary's sake.
        """
        rest = rest_of(self._records, members)
        rows = np.concatenate([strided(np.flatnonzero(side), _JUDGED_IMAGES) for side in (members, rest)])
        inside = members[rows]
        if inside.all():
            return []
        grouped = [self._name(caption, holds[rows], rows, inside) for caption, holds in self._groups]
        proposed = [name for name in grouped if name.caption == own and name.is_true]
        if proposed:
            return [max(proposed, key=lambda name: name.lift)]
        worded = self._by_phrases(rows, inside, phrases, extra)
        facts = sorted([*self._by_measures(rows, inside), *grouped], key=lambda name: -name.lift)
        facts = [name for name in facts if name.is_true]
        # A measure is a fact about the pixels, but says less: sketches are also bright.
        best = max((name.lift for name in worded), default=0)
        leading = [name for name in facts[:1] if name.lift > best and (best < _CLEAR or not name.is_comparative)]
        if worded and worded[0].caption.axis == "style":
            leading = []  # a drawing is no "black and white photo"
        distinct: dict[str, Name] = {}
        # The place says more than a synonym of the first name does.
        place = [name for name in worded[:4] if name.caption.axis == "setting"][:1]
        for name in [*leading, *worded[:1], *place, *worded[1:2], *facts]:
            distinct.setdefault(name.caption.text, name)
        return list(distinct.values())[:_MOST_NAMES]

    def _by_phrases(self, rows: np.ndarray, inside: np.ndarray, most: int, extra: Sequence[Caption]) -> list[Name]:
        if self._judge is None:
            return []
        classes = self._records.classes[rows]
        counts = np.bincount(classes[inside])
        main = np.argsort(-counts, kind="stable")[: min(_JUDGED_CLASSES, np.count_nonzero(counts))]
        judged = np.isin(classes, main)
        rows = rows[judged]
        inside = inside[judged]
        if inside.all():
            return []
        allowed = ~self._judge.vocabulary.on_axes(*_NOT_NAMES)
        if self._people[rows[inside]].mean() > 0.5:
            allowed &= ~self._judge.vocabulary.on_axes(*_NOT_OF_PEOPLE)
        texts = [caption.text for caption in self._judge.vocabulary.captions]
        for label in main:
            allowed &= ~np.array(reads_against(self._judge.class_word(self._records.class_labels[label]), texts))
        most = max(most // len(main), 4)

        def true(found: list[Evidence]) -> list[Name]:
            names = [(self._name(each.caption, each.holds, rows, inside), each.fit) for each in found]
            names.sort(key=lambda pair: -pair[1] - _LIFT_WEIGHT * pair[0].lift)
            return [name for name, _ in names if name.is_true]

        shown = true(self._judge.present(rows, inside, allowed, most, extra))
        # The encoder sees a little of some phrases in any picture of a class, and those are wrong of the slice too.
        shown = [name for name in shown if name.inside.value >= _SPECIFIC * name.outside.value]
        return shown or true(self._judge.absent(rows, inside, allowed, most // 2))[:1]

    def _by_measures(self, rows: np.ndarray, inside: np.ndarray) -> list[Name]:
        if self._records.measures is None:
            return []
        names = []
        # A run from an earlier version lacks the later measures.
        stored = list(zip(MEASURES, self._records.measures[rows].T, strict=False))
        classes = self._records.classes[rows]
        relative = {measure.key: against_rest(values, classes, inside) for measure, values in stored}
        for measure, values in stored:
            margin = np.abs(relative[measure.net_of]) if measure.net_of else 0
            for sign, words, limit in measure.ends:
                if limit:
                    holds = sign * values > sign * limit[0]
                    names.append(self._name(Caption(limit[1], "technical"), holds, rows, inside))
                if words:
                    excess = sign * relative[measure.key] - margin
                    cut = np.quantile(excess[~inside], _BEYOND, method="higher")
                    holds = excess > (max(cut, 0) if measure.net_of else cut)
                    names.append(self._name(Caption(words + THAN_THE_REST, "technical"), holds, rows, inside))
        return names

    def _name(self, caption: Caption, holds: np.ndarray, rows: np.ndarray, inside: np.ndarray) -> Name:
        return Name(caption, self._share(holds[inside], rows[inside]), self._share(holds[~inside], rows[~inside]))

    def _share(self, holds: np.ndarray, rows: np.ndarray) -> Figure:
        """In a sample it is weighted to the pool, and its count is of the images that were judged."""
        weights = 1 if self._records.weights is None else self._records.weights[rows]
        weighted = figure(np.repeat(holds, weights), np.repeat(self._records.bursts[rows], weights))
        return replace(weighted, count=len(rows))
