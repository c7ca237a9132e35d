"""The intervention that paints out the thing that a slice is named for. Its control loses a piece of the same shape."""

import re
from dataclasses import dataclass

import numpy as np

from biaslens.causes.attributes.addition import LEAST_MOVE
from biaslens.causes.engine.pairs import Pairs
from biaslens.discover.describe.contrast import difference
from biaslens.edits.attributes import Attribute
from biaslens.edits.compositing import filled
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.region import elsewhere
from biaslens.edits.sources import SourceImages

_IMAGES = 32
_LARGEST = 0.4  # of the frame, which leaves room for the control's hole


def thing_in(name: str) -> str | None:
    """The "motorcycle" of "with a motorcycle"."""
    found = re.fullmatch(r"with an? (.+)", name)
    return found[1] if found else None


@dataclass(frozen=True)
class Hiding:
    sources: SourceImages
    detector: AttributeDetector
    attribute: Attribute
    word: str  # for the thing
    members: np.ndarray

    name = "hiding"
    phrase = None

    def pairs(self) -> Pairs:
        """Pairs of the members in which the thing is found. To paint over the subject counts as damage."""
        sources = self.sources
        drawn = sources.draw(self.members, _IMAGES)
        holes, damage = {}, []
        for row in drawn.tolist():
            hole = sources.hole_for(row, self.word)
            if 0 < hole.mean() <= _LARGEST:
                subject = sources.mask(row)
                holes[row] = np.roll(hole, elsewhere(hole, row, subject), (0, 1)) & ~hole, hole
                damage.append([np.sum(each & subject) / max(subject.sum(), 1) for each in holes[row]])
        rows = np.array(list(holes), int)
        controls, edited = ([filled(sources.image(row), holes[row][side]) for row in holes] for side in (0, 1))
        return Pairs(
            rows=rows,
            controls=controls,
            edited=edited,
            sources=rows[:, None],
            filled=np.reshape(damage, (-1, 2)),
            failed=len(drawn) - len(rows),
        )

    def shown(self, pairs: Pairs, moves: np.ndarray) -> np.ndarray:
        words = self.detector.direction(self.attribute)
        return -(moves @ words) / max(difference(self.detector.records, self.members) @ words, 1e-6) - LEAST_MOVE
