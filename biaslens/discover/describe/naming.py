"""Name a slice by what tells its images from the rest of their classes."""

from dataclasses import dataclass

import numpy as np

from biaslens.core.records import Records
from biaslens.core.stats import placements
from biaslens.core.vectors import centred, product, strided, unit
from biaslens.discover.propose.candidates import principal_axes
from biaslens.embeddings.bank import Bank
from biaslens.inputs.captions import Caption
from biaslens.pipeline.measures import MEASURES

_MOST_NAMES = 3
_ENOUGH = 2000
# The share of (member, other) pairs that a name must put in the right order.
_CAPTION_TELLS = 0.75
_MEASURE_TELLS = 0.9
# Among a thousand captions, some line up with any direction: chance reaches about 3.5 / sqrt(dimensions).
_ABOVE_CHANCE = 4.5
_NEAR_BEST = 0.7
# Dogs on beaches are nearer to "with seaweed" than other dogs are, yet show none. A name must also be among this share
# of the bank that fits the slice's own pictures best.
_DESCRIBES = 0.1
_POOR_FIT = 0.2
_LEAST_FOR_FIT = 50


@dataclass(frozen=True)
class Describer:
    embeddings: np.ndarray
    classes: np.ndarray
    bank: Bank | None
    measures: np.ndarray | None

    def direction(self, members: np.ndarray) -> np.ndarray:
        """The members' mean embedding less that of the rest of their classes, at unit length."""
        few, members = self._sampled(members)
        return unit(few._against_rest(few.embeddings, members)[members].mean(axis=0))

    def ranked(self, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The members, the most typical first; and the rest of their classes, the least like them first."""
        rows = np.flatnonzero(members | self._rest(members))
        likeness = np.zeros(len(members), np.float32)
        likeness[rows] = product(self.embeddings, self.direction(members), rows)
        order = rows[np.argsort(-self._against_rest(likeness, members)[rows], kind="stable")]
        return order[members[order]], order[~members[order]][::-1]

    def names(self, members: np.ndarray) -> list[Caption]:
        """The best names first; none if nothing tells the slice from the rest."""
        few, members = self._sampled(members)
        by_caption = few._by_caption(members)
        by_measure = few._by_measure(members)
        # A measure is a fact about the pixels, but says less: sketches are also bright. It leads if it tells better.
        leading = [name for name, tells in by_measure[:1] if not by_caption or tells > by_caption[0][1]]
        names = [*leading, *(name for name, _ in by_caption or by_measure)]
        return list({name.text: name for name in names}.values())[:_MOST_NAMES]

    def _sampled(self, members: np.ndarray) -> tuple["Describer", np.ndarray]:
        """Enough of the members and of the rest of their classes to describe them by."""
        rows = np.concatenate([strided(np.flatnonzero(side), _ENOUGH) for side in (members, self._rest(members))])
        measures = None if self.measures is None else self.measures[rows]
        embeddings = self.embeddings[rows].astype(np.float32, copy=False)
        return Describer(embeddings, self.classes[rows], self.bank, measures), members[rows]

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
        return float(placements(values[members], values[self._rest(members)]).mean())

    def _rest(self, members: np.ndarray) -> np.ndarray:
        return ~members & (np.bincount(self.classes, members) > 0)[self.classes]

    def _against_rest(self, values: np.ndarray, members: np.ndarray) -> np.ndarray:
        # A class that lies wholly inside the slice has no rest, and is compared with itself.
        baseline = ~members | (np.bincount(self.classes, ~members) == 0)[self.classes]
        return centred(values, self.classes, baseline)


def bank_warnings(records: Records, bank: Bank | None) -> list[str]:
    if bank is None or len(records) < _LEAST_FOR_FIT or (fit := bank_fit(records.embeddings, bank)) >= _POOR_FIT:
        return []
    return [
        f"The caption bank fits this pool badly ({fit:.2f}, where everyday photos reach {_POOR_FIT} or more), so "
        "names may be missing or wrong. Give an encoder for this domain as --encoder, and your own words as --captions."
    ]


def bank_fit(embeddings: np.ndarray, bank: Bank) -> float:
    """How well the main ways in which the images differ line up with a caption: the mean of their best cosines."""
    sample = strided(embeddings, 1000).astype(np.float32)
    axes = unit(principal_axes(sample - sample.mean(axis=0), 8).T)
    return float(np.abs(axes @ bank.directions.T).max(axis=1).mean()) if len(axes) else 1.0
