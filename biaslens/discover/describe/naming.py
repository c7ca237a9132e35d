"""Name a slice by what is true of most of its images, and of few others in their classes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from biaslens.core.records import Records
from biaslens.core.stats import figure, placements
from biaslens.core.types import Figure
from biaslens.core.vectors import strided
from biaslens.discover.describe.contrast import against_rest, rest_of
from biaslens.discover.describe.phrase_checks import chances
from biaslens.discover.describe.phrases import Phrases, Proposal, Sides
from biaslens.discover.propose.candidates import Candidates
from biaslens.inputs.captions import Caption
from biaslens.pipeline.measures import MEASURES, SEEN_AS, THAN_THE_REST, Measure
from biaslens.seeing.detector import Detector
from biaslens.seeing.judge import Judge
from biaslens.seeing.subject import SUBJECT_SHARE

_MOST_NAMES = 3
_MEASURED = 300  # images on each side
_SCORED = 48  # by the encoder
_SCORED_ON_DEMAND = 20  # where their windows must be computed first
_CAPTIONED = 4
_CHECKED = 12  # by the judge
_FEWEST_CHECKED = 6  # before any image is spared for a caption
_MOST_OF_THEM = 0.65  # the share of the members that a name must hold of
_TELLS_APART = 0.4  # how much more often than of the rest
_BEYOND = 0.8  # "darker than the rest" holds of an image that is darker than this share of them
_FURTHER = 0.6  # the lift of a second or third phrase, which has had more chances to pass by luck
_NOTICED = 0.75  # how often the encoder must find a member more so than another image
_TRUTH_WEIGHT = 1.5  # among phrases, being true of the members counts for more than being false of the rest
_FIT_WEIGHT = 0.1  # of a phrase's fit by the vectors, against its lift
_SAYS_LESS = 0.25  # the lift that a comparison or a lack gives away to what the images show


@dataclass(frozen=True)
class Name:
    caption: Caption
    inside: Figure  # the share of the members that it holds of
    outside: Figure  # and of the rest of their classes
    is_judged: bool = False

    @property
    def lift(self) -> float:
        return self.inside.value - self.outside.value

    @property
    def says_less(self) -> bool:
        """Whether it is a comparison of pixels, or a lack."""
        text = self.caption.text
        return text.startswith(("not ", "without ")) or (text.endswith(THAN_THE_REST) and "in the frame" not in text)

    @property
    def is_true(self) -> bool:
        """Whether it holds of most members and far fewer others, with intervals that luck would not keep apart."""
        ours, theirs = self.inside.ci or (0, 1), self.outside.ci or (0, 1)
        return self.inside.value >= _MOST_OF_THEM and self.lift >= _TELLS_APART and ours[0] > theirs[1]

    @property
    def worth(self) -> float:
        return self.lift - _SAYS_LESS * self.says_less


class Namer:
    """Names sets of rows. `groups` are marks and groups of people, and `is_of_people` takes a mask."""

    def __init__(
        self,
        records: Records,
        detector: Detector | None,
        groups: Sequence[Candidates] = (),
        is_of_people: Callable[[np.ndarray], bool] = lambda _: False,
    ) -> None:
        self._records = records
        self._detector = detector
        self._phrases = detector and Phrases(detector)
        self._groups = groups
        self._is_of_people = is_of_people
        # Every slice draws its images in this one order, so that the judge sees the same ones again.
        self._lots = np.random.default_rng(0).exponential(size=records.image_of.max() + 1)[records.image_of]

    def names(
        self,
        members: np.ndarray,
        *,
        own: Caption | None = None,
        judge: Judge | None = None,
        extra: Sequence[Caption] = (),
        taken: Collection[str] = (),
    ) -> list[Name]:
        """The names that are true of a slice, the best first.

        `own` is the name that it was proposed under, `extra` are further phrases to check, and `taken` are the names
        of other slices.
        """
        rest = rest_of(self._records, members)
        rows = np.concatenate([strided(np.flatnonzero(side), _MEASURED) for side in (members, rest)])
        inside = members[rows]
        if inside.all():
            return []

        def usable(names: Sequence[Name]) -> list[Name]:
            return [name for name in names if name.is_true and name.caption.text not in taken]

        sets = (pair for each in self._groups for pair in zip(each.names, each.among(rows), strict=True))
        grouped = usable([self._name(caption, holds, rows, inside) for caption, holds in sets])
        if proposed := [name for name in grouped if name.caption == own]:
            return [max(proposed, key=lambda name: name.lift)]
        measured = usable([*self._by_measures(rows, inside), *self._by_size(rows, inside), *grouped])
        names = _in_order(measured, usable(self._by_phrases(members, rest, judge, extra, taken)))
        if not self._is_of_people(members):  # a further name about a bystander would make the slice demographic
            names[1:] = [name for name in names[1:] if name.caption.axis != "appearance"]
        return names[:_MOST_NAMES]

    def _by_phrases(
        self,
        members: np.ndarray,
        rest: np.ndarray,
        judge: Judge | None,
        extra: Sequence[Caption],
        taken: Collection[str],
    ) -> list[Name]:
        detector = self._detector
        if not (self._phrases and detector):
            return []
        drawn = [self._drawn(side, members) for side in (members, rest)]
        scored = Sides(*drawn).first(_SCORED_ON_DEMAND if judge and not detector.regions() else _SCORED)
        starts = [max(min(len(side) - _CAPTIONED, _CHECKED), _FEWEST_CHECKED) for side in drawn]
        captioned = Sides(*(side[start : start + _CAPTIONED] for side, start in zip(drawn, starts, strict=True)))
        others = Sides(*(side[~np.isin(side, captioned.rows)] for side in drawn))
        of_people = self._is_of_people(members)
        proposals = self._phrases.proposals(scored, captioned, judge, of_people=of_people, taken=taken, extra=extra)

        checked = others.first(_CHECKED) if judge else scored

        def name(proposal: Proposal, holds: np.ndarray) -> tuple[float, Name]:
            ours, theirs = holds[checked.inside], holds[~checked.inside]
            made = Name(proposal.name, figure(ours > 0.5), figure(theirs > 0.5), judge is not None)
            merit = _TRUTH_WEIGHT * ours.mean() - theirs.mean() + _FIT_WEIGHT * proposal.fit
            return merit - _SAYS_LESS * made.says_less, made

        found = map(name, proposals, chances(proposals, checked, detector, judge))
        return [made for _, made in sorted(found, key=lambda pair: -pair[0])]

    def _drawn(self, side: np.ndarray, members: np.ndarray) -> np.ndarray:
        """A side's rows, shuffled so that any first few stand for the pool, with the members' mix of classes."""
        records = self._records
        weights = np.ones(len(records)) if records.weights is None else records.weights
        ours, theirs = (np.bincount(records.classes, weights * each) for each in (members, side))
        rows = np.flatnonzero(side)
        rates = weights[rows] * ours[records.classes[rows]] / theirs[records.classes[rows]]
        rows = rows[np.argsort(self._lots[rows] / rates)]
        return rows[np.sort(np.unique(records.duplicate_ids[rows], return_index=True)[1])]

    def _by_size(self, rows: np.ndarray, inside: np.ndarray) -> list[Name]:
        if self._records.subject_share is None:
            return []
        shares = self._records.subject_share[rows]
        known = ~np.isnan(shares)
        if min(known[inside].mean(), known[~inside].mean()) < 0.5:
            return []
        return self._at_ends(SUBJECT_SHARE, shares[known], 0, rows[known], inside[known])

    def _by_measures(self, rows: np.ndarray, inside: np.ndarray) -> list[Name]:
        if self._records.measures is None:
            return []
        stored = dict(zip(MEASURES, self._records.measures[rows].T, strict=False))  # a run may lack the last ones
        classes = self._records.classes[rows]
        changes = {measure.key: np.abs(against_rest(values, classes, inside)) for measure, values in stored.items()}
        return [
            name
            for measure, values in stored.items()
            for name in self._at_ends(measure, values, changes.get(measure.net_of or "", 0), rows, inside)
        ]

    def _at_ends(
        self, measure: Measure, values: np.ndarray, margin: np.ndarray | float, rows: np.ndarray, inside: np.ndarray
    ) -> list[Name]:
        """The names for a measure's two ends. A comparison holds of an image that differs by more than `margin`."""
        names = []
        relative = against_rest(values, self._records.classes[rows], inside)
        for sign, words, limit in measure.ends:
            if limit:
                names.append(self._name(Caption(limit[1], "technical"), sign * values > sign * limit[0], rows, inside))
            if words:
                excess = sign * relative - margin
                cut = np.quantile(excess[~inside], _BEYOND, method="higher")
                holds = excess > (max(cut, 0) if measure.net_of else cut)
                name = self._name(Caption(words + THAN_THE_REST, "technical"), holds, rows, inside)
                if name.is_true and self._is_noticed(words, rows, inside):
                    names.append(name)
        return names

    def _is_noticed(self, words: str, rows: np.ndarray, inside: np.ndarray) -> bool:
        """Whether the encoder agrees with a measure. Plain backgrounds measure as smooth, and foliage as grainy."""
        if words not in SEEN_AS:
            return True
        if self._detector is None:
            return False
        scores = self._detector.scores(self._detector.directions([SEEN_AS[words]]), rows)[:, 0]
        return bool(placements(scores[inside], scores[~inside]).mean() >= _NOTICED)

    def _name(self, caption: Caption, holds: np.ndarray, rows: np.ndarray, inside: np.ndarray) -> Name:
        return Name(caption, self._share(holds[inside], rows[inside]), self._share(holds[~inside], rows[~inside]))

    def _share(self, holds: np.ndarray, rows: np.ndarray) -> Figure:
        """The share that holds, weighted to the pool in a sample. Its count is of the images that were measured."""
        weights = 1 if self._records.weights is None else self._records.weights[rows]
        weighted = figure(np.repeat(holds, weights), np.repeat(self._records.duplicate_ids[rows], weights))
        return replace(weighted, count=len(rows))


def _in_order(measured: list[Name], phrases: list[Name]) -> list[Name]:
    """Both kinds of name in one list, the best first and each text once. `phrases` are in order already."""
    measured = sorted(measured, key=lambda name: -name.worth)
    if measured:  # the encoder takes blur for oversharpening, and the measures know better
        phrases = [name for name in phrases if name.caption.axis != "quality"]
    # A style always leads, as a drawing is no "black and white photo".
    phrase_leads = phrases and (
        not measured or phrases[0].caption.axis == "style" or phrases[0].worth > measured[0].worth
    )
    first = phrases[:1] if phrase_leads else measured[:1]
    further = [name for name in phrases[bool(phrase_leads) :] if name.worth >= _FURTHER]
    ahead = 1 if phrase_leads else 2  # so that two phrases in all come before the other measures
    distinct: dict[str, Name] = {}
    for name in [*first, *further[:ahead], *measured, *further[ahead:]]:
        distinct.setdefault(name.caption.text, name)
    return list(distinct.values())
