"""Which attributes go with a class's scores in the pool, with a chance of alpha of any false claim among them all."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

import numpy as np

from biaslens.causes.investigate.trials import EXEMPLARS
from biaslens.core.stats import placements
from biaslens.core.vectors import centred, codes
from biaslens.discover.test.max_t import max_t
from biaslens.edits.attributes import Attribute
from biaslens.edits.detector import AttributeDetector

_SHUFFLES = 999
_LEAST_SHUFFLES = 99  # in a large class; the level stays the same, and the bar is only less steady
_MOST_SHUFFLED = 2_000_000  # scores, over all shuffles
_BATCH = 250_000  # scores
_LEAST_RANGE = 0.05  # scores that differ by less go with nothing
_MOST_HELD = 4


class Associations:
    """Tests the `family` of attributes on one class's `rows`.

    Words alone are weak evidence, as "black border" is near "black and white". An attribute without a detector of its
    own is therefore judged on what the settings and the pixel measures leave unexplained, against a bar for that.
    """

    def __init__(
        self, detector: AttributeDetector, rows: np.ndarray, family: Sequence[Attribute], alpha: float, seed: int
    ) -> None:
        self._detector = detector
        self._rows = rows
        self._family = family
        self._alpha = alpha
        self._seed = seed
        self.statistic = cache(self._statistic)

    def _statistic(self, attribute: Attribute) -> float:
        """How much higher the class scores with the attribute, in standard errors."""
        return self._test(attribute).statistic(*self._columns([attribute]))

    def clearest(self, attributes: Iterable[Attribute]) -> list[Attribute]:
        """Those that the pool shows, the clearest first."""
        return sorted(filter(self.shows, attributes), key=lambda each: -abs(self.statistic(each)))

    def shows(self, attribute: Attribute) -> bool:
        """Whether it goes with the scores, allowing for all the attributes that were looked at."""
        return abs(self.statistic(attribute)) > self._test(attribute).bar

    def _test(self, attribute: Attribute) -> "ShuffleTest":
        return self._on_scores if attribute.has_own_detector else self._on_unexplained

    @cached_property
    def _on_scores(self) -> "ShuffleTest":
        return self._holding([])

    @cached_property
    def _on_unexplained(self) -> "ShuffleTest":
        """The test of the residuals. With nothing to hold fixed it is the first test, so chance gets no second try."""
        shown = self.clearest(each for each in self._family if each.has_own_detector)
        return self._holding(shown[:_MOST_HELD]) if shown else self._on_scores

    def _holding(self, held: Sequence[Attribute]) -> "ShuffleTest":
        records, rows = self._detector.records, self._rows
        units, blocks = records.independent[rows], codes(records.blocks[rows])
        cells = codes(blocks, *(self._detector.has(each)[rows].astype(int) for each in held))
        scores = centred(records.confidence[rows], cells)
        return ShuffleTest(scores, *self._columns(self._family), units, blocks, self._alpha, self._seed)

    def _columns(self, attributes: Sequence[Attribute]) -> tuple[np.ndarray, np.ndarray]:
        """Whether each image has each attribute, and its placement by how much of it there is."""
        has, placed = np.zeros((2, len(self._rows), len(attributes)), np.float32)
        for column, attribute in enumerate(attributes):
            present = self._detector.has(attribute)[self._rows]
            if present.any() and not present.all():
                amounts = self._detector.score(attribute)[self._rows]
                has[:, column] = _standardised(present.astype(float))
                placed[:, column] = placements(amounts, amounts) - 0.5
        return has, placed


class ShuffleTest:
    """A max-T permutation test. `bar` is what the family's largest statistic passes in `alpha` of the shuffles.

    `has` (standardised) and `placed` (centred placements) have a row for each score and a column for each attribute.
    """

    def __init__(
        self,
        scores: np.ndarray,
        has: np.ndarray,
        placed: np.ndarray,
        units: np.ndarray,
        blocks: np.ndarray,
        alpha: float,
        seed: int,
    ) -> None:
        self._scores = scores.astype(np.float32)
        self._ranks = np.argsort(np.argsort(-scores, kind="stable"))
        self._end = min(EXEMPLARS, len(scores) // 4) if np.ptp(scores) >= _LEAST_RANGE else 0
        self.bar = np.inf
        if self._end:
            count = int(np.clip(_MOST_SHUFFLED // len(scores), _LEAST_SHUFFLES, _SHUFFLES))
            count = max(count, round(5 / alpha) - 1)
            rng = np.random.default_rng(seed)

            def null(draws: int) -> list[np.ndarray]:
                batches = [self._statistics(orders, has, placed) for orders in shuffles(units, blocks, draws, rng)]
                return [np.abs(table).T for table in np.concatenate(batches, axis=1)]

            self.bar = max(max_t(null, count).bar(alpha), 1e-3)

    def statistic(self, has: np.ndarray, placed: np.ndarray) -> float:
        """One attribute's statistic: over the class, or at either end of it, whichever is clearer."""
        if not self._end:
            return 0.0
        return float(max(self._statistics(np.arange(len(has))[None], has, placed).ravel(), key=abs))

    def _statistics(self, orders: np.ndarray, has: np.ndarray, placed: np.ndarray) -> np.ndarray:
        """The correlation, and the AUROC of the highest and of the lowest scores: (3, orders, attributes)."""
        count = len(has)
        overall = _standardised(self._scores[orders]) @ has / np.sqrt(count)
        ends = np.argpartition(self._ranks[orders], (self._end, count - self._end), axis=1)
        top, bottom = (
            np.maximum(placed[end].mean(axis=1), 0) * count / (count - self._end) * np.sqrt(12 * self._end)
            for end in (ends[:, : self._end], ends[:, -self._end :])
        )
        return np.array([overall, top, -bottom])


def shuffles(units: np.ndarray, blocks: np.ndarray, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Batches of orders, each of which gives every row the row that it takes its score from.

    A unit takes all its scores from one unit of its block, of a size within a factor of two, and repeats some if that
    one is smaller. Images that scored alike thus still do.
    """
    units = codes(blocks, units)
    strata = codes(blocks, np.log2(np.bincount(units)[units]).astype(int))
    units = codes(strata, units)  # numbered so that each stratum's units are adjacent
    sizes = np.bincount(units)
    starts = np.cumsum(sizes) - sizes
    by_unit = np.argsort(units, kind="stable")
    place = np.argsort(by_unit) - starts[units]
    step = max(_BATCH // len(units), 1)
    for done in range(0, count, step):
        batch = min(step, count - done)
        donors = np.argsort(strata[by_unit[starts]] + rng.random((batch, len(sizes))), axis=1)[:, units]
        mixed = np.argsort(units + rng.random((batch, len(units))), axis=1)
        yield np.take_along_axis(mixed, starts[donors] + place % sizes[donors], axis=1)


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=-1, keepdims=True)) / np.maximum(values.std(axis=-1, keepdims=True), 1e-6)
