"""The intervention that adds attributes: by operations on pixels, scene swaps, pipelines or the user's own edits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from biaslens.causes.engine.pairs import Pairs
from biaslens.core.vectors import unit
from biaslens.edits.attributes import OWN, Attribute
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.editors import Editors
from biaslens.edits.generator import Edits

LEAST_MOVE = 0.15  # the share of the way from real images without an attribute to those with it


@dataclass(frozen=True)
class Addition:
    """Adds the `edits` to the `rows`. Unless `controls` are given, a control has none of the attributes."""

    editors: Editors
    detector: AttributeDetector
    rows: Sequence[int] | np.ndarray
    edits: Edits
    controls: Edits | None = None

    @property
    def name(self) -> str:
        return " + ".join(editor.name for editor in self.editors.used_by(self.edits))

    @property
    def phrase(self) -> str | None:
        """The prompt of the first inexact edit. An exact one is its attribute by definition."""
        inexact = (edits for editor, edits in self.editors.chain(self.edits) if not editor.is_exact)
        return next((edits[0].prompt for edits in inexact), None)

    def pairs(self) -> Pairs:
        controls = self.controls or tuple(edit.at(0) for edit in self.edits)
        made = [(row, self.editors.edit(row, controls), self.editors.edit(row, self.edits)) for row in self.rows]
        whole = [(row, control, edited) for row, control, edited in made if control and edited]
        donors = [[row if each.donor is None else each.donor for each in both[::-1]] for row, *both in whole]
        return Pairs(
            rows=np.array([row for row, _, _ in whole], int),
            controls=[control.image for _, control, _ in whole],
            edited=[edited.image for _, _, edited in whole],
            sources=np.array(donors, int).reshape(-1, 2),
            donors=2,
            same_subject=all(editor.uses_masks for editor in self.editors.used_by(self.edits)),
            failed=len(made) - len(whole),
        )

    def shown(self, pairs: Pairs, moves: np.ndarray) -> np.ndarray:
        attributes = [edit.attribute for edit in self.edits]
        each = [np.where(self._in_pixels(one, pairs), 1, self._in_embedding(one, moves)) for one in attributes]
        return np.min(each, axis=0)

    def _in_embedding(self, attribute: Attribute, moves: np.ndarray) -> np.ndarray:
        """How far each edit moved towards the attribute's words and real examples. The encoder lacks words for some."""
        real = self.detector.real_difference(attribute)
        direction = self.detector.direction(attribute) + unit(real)
        way = float(real @ direction)
        return moves @ direction / way - LEAST_MOVE if way > 0 else np.sign(moves @ direction)

    def _in_pixels(self, attribute: Attribute, pairs: Pairs) -> np.ndarray:
        """Whether each edit moved the pixel measure by half of the pool's spread. Encoders look past light."""
        if attribute.axis == OWN:
            return np.array(list(map(_differ, pairs.controls, pairs.edited)))
        if (pool := self.detector.measured(attribute, self.detector.records.measures)) is None:
            return np.zeros(len(pairs), bool)
        moved = np.asarray(self.detector.measured(attribute, pairs.moves))
        return moved > np.ptp(np.quantile(pool, [0.25, 0.75])) / 2 + 1e-3


def _differ(one: Image.Image, other: Image.Image) -> bool:
    return one.size != other.size or one.tobytes() != other.tobytes()


def leaving_one_out(edits: Edits) -> list[Edits]:
    """For each edit of a combination, the control that has all the others."""
    return [tuple(edit.at(0) if edit is one else edit for edit in edits) for one in edits if len(edits) > 1]
