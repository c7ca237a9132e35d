"""Turn the candidates that passed into slices: measured, named, checked, without repeats, and ranked."""

from dataclasses import replace
from typing import Any

import numpy as np

from biaslens.core.records import Records
from biaslens.core.results import UNNAMED, Slice
from biaslens.core.stats import gap_estimate, interval_after_selection
from biaslens.discover.describe.known_groups import KnownGroups
from biaslens.discover.describe.mislabels import Mislabels
from biaslens.discover.describe.naming import Describer
from biaslens.discover.describe.summaries import slice_figures, stability
from biaslens.discover.test.max_t import Pick
from biaslens.discover.test.observations import ACROSS
from biaslens.embeddings.bank import Bank

_LEAST_GAP = 0.005  # anything smaller would be shown as 0.00
_SMALL_GAP = 0.05


class SliceCollector:
    """The slices so far. One that says again what an earlier one said is left out."""

    def __init__(
        self, records: Records, bank: Bank | None, known: KnownGroups, mislabels: Mislabels, seed: int
    ) -> None:
        self._records = records
        self._known = known
        self._mislabels = mislabels
        self._seed = seed
        self._describer = Describer(records.embeddings, records.classes, bank, records.measures)
        self._entries: list[tuple[Slice, np.ndarray, float]] = []

    def add(
        self,
        members: np.ndarray,
        prior_weight: float,
        pick: Pick,
        alpha_share: float,
        *,
        known_as: str | None = None,
        tested_on: np.ndarray | None = None,
    ) -> None:
        records = self._records
        members = members & ((records.classes == pick.scope) | (pick.scope == ACROSS))
        columns = records.confidence, members, records.classes, records.units
        gap = gap_estimate(*columns)
        honest = gap if tested_on is None else gap_estimate(*(column[tested_on] for column in columns))
        if gap is None or honest is None:
            return
        low, high = interval_after_selection(honest, abs(pick.z) - pick.critical, pick.critical)
        # Ranks can differ where the probabilities hardly do. Such a slice has no gap to report.
        if np.min(np.sign(pick.z) * np.array([gap.value, low, high])) < _LEAST_GAP:
            return
        captions = [] if known_as else self._describer.names(members)
        source: Any = "discovered" if tested_on is None else "fitted"
        typical, rest = self._describer.ranked(members)
        found = Slice(
            id="",
            label=None if pick.scope == ACROSS else records.class_labels[pick.scope],
            direction="low" if pick.z < 0 else "high",
            names=[known_as] if known_as else [caption.text for caption in captions] or [UNNAMED],
            category=captions[0].category if captions else None,
            gap=gap.value,
            ci=(min(low, gap.value), max(high, gap.value)),
            p_value=min(pick.p_value / alpha_share, 1),
            source="attribute" if known_as else source,
            **slice_figures(records, typical, rest),
        )
        if not known_as and self._repeats(found, members):
            return
        suspects = self._mislabels.suspects(typical, rest)
        found = replace(
            found,
            stability=stability(records, typical, rest, pick.critical / abs(pick.z), np.random.default_rng(self._seed)),
            possibly_mislabelled=bool(len(suspects)),
            suspects=records.names[suspects].tolist(),
            columns=[] if known_as else self._known.matches(found.names[0], typical, rest),
        )
        self._entries.append((found, members, min(prior_weight, 1.2)))

    def ranked(self, *, fold: bool) -> tuple[list[Slice], list[Slice]]:
        """Large gaps on many images first; failures before successes; clear attributes before arbitrary cuts.

        With `fold`, those with a small gap and no more errors than their class are given apart.
        """

        def minor(found: Slice) -> bool:
            return fold and abs(found.gap) < _SMALL_GAP and not found.more_often_wrong

        def importance(entry: tuple[Slice, np.ndarray, float]) -> tuple[bool, float]:
            found, _, prior_weight = entry
            weight = prior_weight * (1 if found.direction == "low" else 0.5)
            return minor(found), -abs(found.gap) * found.size**0.5 * weight

        ordered = [replace(entry[0], id=f"s{n}") for n, entry in enumerate(sorted(self._entries, key=importance), 1)]
        return [found for found in ordered if not minor(found)], list(filter(minor, ordered))

    def _repeats(self, found: Slice, members: np.ndarray) -> bool:
        covered = np.zeros(len(members), bool)
        names = set(found.names) - {UNNAMED}
        for earlier, theirs, _ in self._entries:
            if earlier.source == "attribute" and (theirs & members).sum() < 0.6 * (theirs | members).sum():
                continue  # a column that only goes with this slice must not hide it
            if earlier.direction == found.direction and (earlier.label == found.label or (theirs & members).any()):
                covered |= theirs
                contains = (theirs & members).sum() > earlier.size / 2
                if earlier.names[0] in names or (contains and names & set(earlier.names)):
                    return True
                if contains and earlier.size > found.size / 4:
                    return True
        return bool(covered[members].mean() > 0.5)
