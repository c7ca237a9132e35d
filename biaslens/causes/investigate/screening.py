"""What points to an attribute: the pool's own scores, quick edits, and the images that contradict a trial."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from biaslens.causes.engine.verdicts import MARGIN
from biaslens.causes.investigate.association import Associations
from biaslens.causes.investigate.trials import TrialRunner, sign_of
from biaslens.core.investigation import Trial
from biaslens.edits.attributes import SETTING, Attribute
from biaslens.edits.generator import Edit, Edits
from biaslens.pipeline.measures import MEASURES

_SCREENED_IMAGES = 4
_CROSSED_IMAGES = 6
_STRONG = 0.9
_SAME_SETTING = 0.75  # the share of each one's real images that two settings must have in common
_SIDE_EFFECT = 0.4  # the share of an attribute's own edit that another edit must match to be the same thing


class Screening:
    """Ranks the attributes that are worth a trial in one class."""

    def __init__(self, runner: TrialRunner, alpha: float) -> None:
        self.runner = runner
        self._maker = runner.maker
        self._detector = runner.maker.detector
        self._alpha = alpha
        self._moves = cache(self._pixel_moves)

    @cached_property
    def editable(self) -> list[Attribute]:
        """The attributes that can be tested. Of those that share a pixel measure, the first stands for all."""
        firsts: dict[str, Attribute] = {}
        for each in self._detector.space:
            if not self._maker.why_untestable(each, self.runner.label):
                firsts.setdefault(each.measure or each.name, each)
        return list(firsts.values())

    @cached_property
    def pool(self) -> Associations:
        """What goes with high or low scores among the class's real images."""
        return Associations(self._detector, self.runner.ranked, self.editable, self._alpha, self._maker.sources.seed)

    def strong_edit(self, attribute: Attribute) -> Edit:
        """An edit as strong as in the pool if the pool shows its effect, and else strong enough not to be missed."""
        usual = self.runner.strengths(attribute)[2]
        strong = max(usual, round(_STRONG * attribute.strengths[1], 2))
        return Edit(attribute, usual if self.pool.shows(attribute) else strong)

    def screen(self, held: Edits = (), avoid: Sequence[Attribute] = ()) -> dict[Attribute, float]:
        """The attributes that move the score of a few images, with their mean change. Both sides get `held`."""
        found = {}
        for attribute in self.editable:
            clashes = any(_clash(each.attribute, attribute) for each in held)
            plausible = attribute.has_own_detector or attribute.axis == "overlay" or self.pool.shows(attribute)
            if plausible and not clashes and attribute not in avoid:
                edit = self.strong_edit(attribute)
                changes = self._changes((*held, edit), (*held, edit.at(0)), avoid)
                # One image in four is enough: the attribute may need a partner that only this image has.
                if len(changes) and (abs(changes.mean()) >= MARGIN or changes.max() >= 3 * MARGIN):
                    found[attribute] = float(changes.mean())
        order = sorted(found, key=lambda each: (-round(abs(found[each]), 1), -abs(self.pool.statistic(each))))
        return {each: found[each] for each in order}

    def needs_both(self, one: Edit, other: Edit, sign: int) -> bool:
        """Whether two edits do together what neither does alone."""
        if _clash(one.attribute, other.attribute):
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
        contrast = self.runner.contrast(trial)
        rows = contrast.joined("rows")
        worked = sign_of(trial) * contrast.joined("changes") >= MARGIN
        if worked.all() or not worked.any():
            return []
        tells = {each: self._detector.auroc(each, rows[worked], rows[~worked]) for each in self.editable}
        return sorted((each for each in tells if tells[each] >= 0.85), key=lambda each: -tells[each])[:3]

    def companions(self, attribute: Attribute) -> list[Attribute]:
        """What goes with the attribute in the class's images, and may be mistaken for it."""
        has, own = self._detector.has(attribute), self.runner.own
        if has[own].all() or not has[own].any():
            return []
        return [each for each in self._detector.commoner(self.editable, own & has, own & ~has) if each != attribute]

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

    def _pixel_moves(self, edit: Edit) -> np.ndarray:
        made = self._maker.addition(self.runner.rows((edit,), _SCREENED_IMAGES), (edit,)).pairs()
        return made.moves if len(made) else np.zeros((1, len(MEASURES)))

    def _changes(
        self, edits: Edits, controls: Edits, avoid: Sequence[Attribute] = (), count: int = _SCREENED_IMAGES
    ) -> np.ndarray:
        return self._maker.pairs(self.runner.rows(edits, count, avoid=avoid), edits, controls).changes


def _clash(one: Attribute, other: Attribute) -> bool:
    """Whether an image cannot be given both."""
    return one == other or one.axis == other.axis == SETTING
