"""Name a slice by what tells its images from the rest of their classes."""

from dataclasses import dataclass

import numpy as np

from biaslens.core.vectors import centred, unit
from biaslens.embeddings.bank import Bank
from biaslens.inputs.captions import Caption
from biaslens.pipeline.measures import MEASURES

_MOST_NAMES = 3
# The share of (member, other) pairs that a name must put in the right order.
_CAPTION_TELLS, _MEASURE_TELLS = 0.75, 0.9
# Among a thousand captions, some line up with any direction: chance reaches about 3.5 / sqrt(dimensions).
_ABOVE_CHANCE = 4.5
_NEAR_BEST = 0.7
# Dogs on beaches are nearer to "with seaweed" than other dogs are, yet show none. A name must also be among this share
# of the bank that fits the slice's own pictures best.
_DESCRIBES = 0.1


@dataclass(frozen=True)
class Describer:
    embeddings: np.ndarray
    classes: np.ndarray
    bank: Bank | None
    measures: np.ndarray | None

    def direction(self, members: np.ndarray) -> np.ndarray:
        """The members' mean embedding less that of the rest of their classes, at unit length."""
        return unit(self._against_rest(self.embeddings, members)[members].mean(axis=0))

    def ranked(self, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The members, the most typical first; and the rest of their classes, the least like them first."""
        likeness = self._against_rest(self.embeddings @ self.direction(members), members)
        order = np.argsort(-likeness, kind="stable")
        return order[members[order]], order[self._rest(members)[order]][::-1]

    def names(self, members: np.ndarray) -> list[Caption]:
        """The best names first; none if nothing tells the slice from the rest."""
        by_caption, by_measure = self._by_caption(members), self._by_measure(members)
        # A measure is a fact about the pixels, but says less: sketches are also bright. It leads if it tells better.
        leading = [name for name, tells in by_measure[:1] if not by_caption or tells > by_caption[0][1]]
        names = [*leading, *(name for name, _ in by_caption or by_measure)]
        return list({name.text: name for name in names}.values())[:_MOST_NAMES]

    def _by_caption(self, members: np.ndarray) -> list[tuple[Caption, float]]:
        if self.bank is None:
            return []
        directions = self.bank.directions
        fit = directions @ self.direction(members)
        least = max(min(_ABOVE_CHANCE / np.sqrt(directions.shape[1]), 0.6), _NEAR_BEST * fit.max())
        likeness = self.bank.vectors @ self.embeddings[members].mean(axis=0)
        describes = likeness >= np.quantile(likeness, 1 - _DESCRIBES)
        best = [index for index in np.argsort(-fit)[:10] if fit[index] >= least and describes[index]]
        tells = [self._tells(self.embeddings @ directions[index], members) for index in best]
        return [(self.bank.captions[i], t) for i, t in zip(best, tells, strict=True) if t >= _CAPTION_TELLS]

    def _by_measure(self, members: np.ndarray) -> list[tuple[Caption, float]]:
        found = []
        for measure, values in zip(MEASURES, [] if self.measures is None else self.measures.T, strict=False):
            tells = self._tells(values, members)
            name = measure.high if tells > 0.5 else measure.low
            if name and max(tells, 1 - tells) >= _MEASURE_TELLS:
                found.append((Caption(name, "technical"), max(tells, 1 - tells)))
        return sorted(found, key=lambda pair: -pair[1])

    def _tells(self, values: np.ndarray, members: np.ndarray) -> float:
        """The area under the ROC curve of the values, for members against the rest of their classes."""
        values = self._against_rest(values.astype(np.float64), members).round(6)
        others = np.sort(values[self._rest(members)])
        below = sum(np.searchsorted(others, values[members], side) for side in ("left", "right"))
        return float(np.mean(below) / 2 / len(others))

    def _rest(self, members: np.ndarray) -> np.ndarray:
        return ~members & np.isin(self.classes, self.classes[members])

    def _against_rest(self, values: np.ndarray, members: np.ndarray) -> np.ndarray:
        # A class that lies wholly inside the slice has no rest, and is compared with itself.
        baseline = ~members | (np.bincount(self.classes, ~members) == 0)[self.classes]
        return centred(values, self.classes, baseline)
