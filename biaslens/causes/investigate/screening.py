"""What points to an attribute: the pool's own scores, quick edits, and the images that contradict a trial."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from biaslens.causes.attributes.maker import PairMaker
from biaslens.causes.investigate.association import Associations, has_own_detector
from biaslens.causes.investigate.trials import TrialRunner, sign_of
from biaslens.core.investigation import Trial
from biaslens.core.records import Records
from biaslens.edits.attributes import SETTING, Attribute
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.generator import Edit, Edits
from biaslens.pipeline.measures import MEASURES

MARGIN = 0.1

_SCREENED_IMAGES = 4
_CROSSED_IMAGES = 6
_STRONG = 0.9
_SAME_SETTING = 0.75  # the share of each one's real images that two settings must have in common
_SIDE_EFFECT = 0.4  # the share of an attribute's own edit that another edit must match to be the same thing


class Screening:
    """Ranks the attributes that are worth a trial in one class."""

    def __init__(
        self,
        runner: TrialRunner,
        pair_maker: PairMaker,
        detector: AttributeDetector,
        records: Records,
        alpha: float,
        seed: int,
    ) -> None:
        self._runner = runner
        self._pair_maker = pair_maker
        self._detector = detector
        self._records = records
        self._alpha = alpha
        self._seed = seed
        self._measured: dict[Edit, np.ndarray] = {}

    @cached_property
    def editable(self) -> list[Attribute]:
        """Of attributes that share a pixel measure, the first stands for all."""
        firsts: dict[str, Attribute] = {}
        for each in self._detector.space:
            if not self._pair_maker.obstacle(each, self._runner.label):
                firsts.setdefault(each.measure or each.name, each)
        return list(firsts.values())

    @cached_property
    def associated(self) -> list[Attribute]:
        """The attributes that go with high or low scores in the pool, the clearest first."""
        return sorted(filter(self.supported, self.editable), key=lambda each: -abs(self.association(each)))

    def supported(self, attribute: Attribute) -> bool:
        """Whether the pool shows it, allowing for all the attributes that were looked at."""
        return self._associations.supported(attribute)

    def association(self, attribute: Attribute) -> float:
        """How much higher the class scores with the attribute, in standard errors."""
        return self._associations.statistic(attribute)

    @cached_property
    def _associations(self) -> Associations:
        return Associations(self._detector, self._records, self._runner.ranked, self.editable, self._alpha, self._seed)

    def strong_edit(self, attribute: Attribute) -> Edit:
        """As strong as in the pool if the pool shows its effect; otherwise strong enough not to be missed."""
        usual = self._runner.strengths(attribute)[2]
        return Edit(
            attribute, usual if self.supported(attribute) else max(usual, round(_STRONG * attribute.strengths[1], 2))
        )

    def screen(self, held: Edits = (), avoid: Sequence[Attribute] = ()) -> dict[Attribute, float]:
        """Try each attribute on a few images, with `held` added to both sides. Gives those that move the score."""
        found = {}
        for attribute in self.editable:
            clashes = any(
                each.attribute == attribute or each.attribute.axis == attribute.axis == SETTING for each in held
            )
            plausible = has_own_detector(attribute) or attribute.axis == "overlay" or self.supported(attribute)
            if plausible and not clashes and attribute not in avoid:
                edit = self.strong_edit(attribute)
                changes = self._changes((*held, edit), (*held, edit.at(0)), avoid)
                # One image in four is enough: the attribute may need a partner that only this image has.
                if len(changes) and (abs(changes.mean()) >= MARGIN or changes.max() >= 3 * MARGIN):
                    found[attribute] = float(changes.mean())
        return dict(sorted(found.items(), key=lambda item: (-round(abs(item[1]), 1), -abs(self.association(item[0])))))

    def needs_both(self, one: Edit, other: Edit, sign: int) -> bool:
        """Whether two edits do together what neither does alone."""
        if one.attribute == other.attribute or one.attribute.axis == other.attribute.axis == SETTING:
            return False
        both, *alone = (
            self._changes(edits, (one.at(0), other.at(0)), count=_CROSSED_IMAGES)
            for edits in ((one, other), (one, other.at(0)), (one.at(0), other))
        )
        if not len(both):
            return False
        together = sign * both.mean()
        return bool(together >= 1.5 * MARGIN and max(sign * each.mean() for each in alone) <= 0.4 * together)

    def partners(self, trial: Trial) -> list[Attribute]:
        """What the images on which an edit worked have, and those on which it failed lack."""
        contrast = self._runner.contrast(trial)
        rows = contrast.joined("rows")
        worked = sign_of(trial) * contrast.joined("changes") >= MARGIN
        if worked.all() or not worked.any():
            return []
        tells = {each: self._detector.auroc(each, rows[worked], rows[~worked]) for each in self.editable}
        return sorted((each for each in tells if tells[each] >= 0.85), key=lambda each: -tells[each])[:3]

    def companions(self, attribute: Attribute) -> list[Attribute]:
        """What most of the class's images with the attribute also have, and may be mistaken for it."""
        has = self._detector.has
        own = self._runner.own
        inside = own & has(attribute)
        outside = own & ~has(attribute)
        if not inside.any() or not outside.any():
            return []
        excess = {each: has(each)[inside].mean() - has(each)[outside].mean() for each in self.editable}
        return sorted((each for each in excess if each != attribute and excess[each] >= 0.4), key=lambda e: -excess[e])

    def explains(self, cause: Edit, other: Edit) -> bool:
        """Whether the other edit also applies the cause, as haze brightens a picture."""
        if cause.attribute == other.attribute or (cause.attribute.measure or "") == other.attribute.measure:
            return True
        if cause.attribute.axis == other.attribute.axis == SETTING:
            # The backgrounds borrowed for "in a city" may be the very ones borrowed for "street".
            has_cause, has_other = (self._detector.has(edit.attribute) for edit in (cause, other))
            return bool((has_cause & has_other).sum() > _SAME_SETTING * max(has_cause.sum(), has_other.sum()))
        entailed = cause.attribute.axis != SETTING and other.attribute.brings(cause.attribute)
        if cause.attribute.measure is None or (entailed and other.attribute.measure is None):
            return entailed
        own, side_effect = (self._detector.measured(cause.attribute, self._moves(edit)) for edit in (cause, other))
        return bool(np.mean(np.asarray(side_effect)) >= _SIDE_EFFECT * np.mean(np.asarray(own)) > 0)

    def _moves(self, edit: Edit) -> np.ndarray:
        if edit not in self._measured:
            made = self._pair_maker.pairs(self._runner.rows((edit,), _SCREENED_IMAGES), (edit,))
            self._measured[edit] = made.moves if len(made.rows) else np.zeros((1, len(MEASURES)))
        return self._measured[edit]

    def _changes(
        self, edits: Edits, controls: Edits, avoid: Sequence[Attribute] = (), count: int = _SCREENED_IMAGES
    ) -> np.ndarray:
        return self._pair_maker.pairs(self._runner.rows(edits, count, avoid=avoid), edits, controls).changes
