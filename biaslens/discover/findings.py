"""Discovery from end to end: propose, test, name and rank the slices of a pool."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from biaslens.core.records import Records
from biaslens.core.results import UNNAMED, ClassSummary, KnownGroup, Slice
from biaslens.core.stats import gap_estimate, interval_after_selection
from biaslens.discover.candidates import MIN_SIZE, Candidates
from biaslens.discover.duplicates import representatives
from biaslens.discover.fitted import fitted_slices
from biaslens.discover.naming import Describer
from biaslens.discover.propose import propose
from biaslens.discover.select import Selection
from biaslens.discover.significance import ACROSS, Pick, Sample
from biaslens.discover.summaries import class_summary, slice_figures
from biaslens.embeddings.bank import Bank

_BLIND_SHARE = 0.9  # of alpha; the proposer that sees half of the scores has the rest
_LEAST_GAP = 0.005  # anything smaller would be shown as 0.00
_KNOWN_PROMISE = 2.0  # above that of any proposal: the user's own words for a group are the best name for it


@dataclass(frozen=True)
class Findings:
    classes: list[ClassSummary]
    slices: list[Slice]
    attributes: list[KnownGroup]
    candidates: int


def discover(
    records: Records,
    bank: Bank | None = None,
    *,
    attributes: Mapping[str, np.ndarray] | None = None,
    titles: Mapping[str, str] | None = None,
    alpha: float = 0.05,
    seed: int = 0,
) -> Findings:
    """Find the slices. With scores unrelated to the images, any is reported with a probability of at most alpha."""
    rng = np.random.default_rng(seed)
    rows = representatives(records.bursts, records.classes, rng)
    sample = Sample(records.confidence, records.classes, records.groups).take(rows)
    values = [(name, value) for name, column in (attributes or {}).items() for value in np.unique(column) if value]
    supplied = np.array([(attributes or {})[name] == value for name, value in values], bool).reshape(-1, len(records))
    parts = [Candidates.of(supplied, _KNOWN_PROMISE)]
    if len(rows) >= 2 * MIN_SIZE:
        directions = bank.directions if bank else None
        parts.append(propose(records, rows, directions, rng))
    candidates = Candidates.join(parts)
    tested = replace(candidates, members=candidates.members[:, rows])
    known = np.arange(len(candidates)) < len(values)
    selection = Selection(tested, known, sample, records.embeddings[rows], alpha * _BLIND_SHARE, rng)

    found = _Found(records, bank)
    for pick in selection.picks():
        name = " = ".join(values[pick.candidate]) if known[pick.candidate] else None
        found.add(candidates, pick, _BLIND_SHARE, known_as=name)
    fitted, picks, held = fitted_slices(
        records.embeddings, records.classes, rows, sample, selection.strata, alpha * (1 - _BLIND_SHARE), rng
    )
    for pick in picks:
        found.add(fitted, pick, 1 - _BLIND_SHARE, tested_on=held)

    critical = float(np.median(selection.first.critical)) if len(candidates) else None
    classes = [
        class_summary(records, label, critical if selection.allowed[:, index].any() else None, titles or {})
        for index, label in enumerate(records.class_labels)
    ]
    groups = list(_known_groups(records, values, supplied, selection))
    return Findings(classes, found.ranked(), groups, int(selection.allowed.any(axis=1).sum()) + len(fitted))


class _Found:
    """The slices so far. One that says again what an earlier one said is left out."""

    def __init__(self, records: Records, bank: Bank | None) -> None:
        self._records = records
        self._describer = Describer(records.embeddings, records.classes, bank, records.measures)
        self._entries: list[tuple[Slice, np.ndarray, float]] = []

    def add(
        self,
        candidates: Candidates,
        pick: Pick,
        alpha_share: float,
        *,
        known_as: str | None = None,
        tested_on: np.ndarray | None = None,
    ) -> None:
        records = self._records
        members = candidates.members[pick.candidate] & ((records.classes == pick.scope) | (pick.scope == ACROSS))
        columns = records.confidence, members, records.classes, records.units
        gap = gap_estimate(*columns)
        honest = gap if tested_on is None else gap_estimate(*(column[tested_on] for column in columns))
        if gap is None or honest is None:
            return
        low, high = interval_after_selection(honest, abs(pick.z) - pick.critical, pick.critical)
        # Ranks can differ where the probabilities hardly do. Such a slice has no gap to report.
        if np.min(np.sign(pick.z) * np.array([gap.value, low, high])) < _LEAST_GAP:
            return
        captions = self._describer.names(members)
        source: Any = "attribute" if known_as else "discovered" if tested_on is None else "fitted"
        found = Slice(
            id="",
            label=None if pick.scope == ACROSS else records.class_labels[pick.scope],
            direction="low" if pick.z < 0 else "high",
            names=[known_as] if known_as else [caption.text for caption in captions] or [UNNAMED],
            category=captions[0].category if captions and not known_as else None,
            gap=gap.value,
            ci=(min(low, gap.value), max(high, gap.value)),
            p_value=min(pick.p_value / alpha_share, 1),
            source=source,
            **slice_figures(records, *self._describer.ranked(members)),
        )
        if known_as or not self._repeats(found, members):
            self._entries.append((found, members, min(float(candidates.promise[pick.candidate]), 1.2)))

    def ranked(self) -> list[Slice]:
        """Large gaps on many images first; failures before successes; clear attributes before arbitrary cuts."""

        def importance(entry: tuple[Slice, np.ndarray, float]) -> float:
            found, _, promise = entry
            return abs(found.gap) * found.size**0.5 * promise * (1 if found.direction == "low" else 0.5)

        ordered = sorted(self._entries, key=importance, reverse=True)
        return [replace(found, id=f"s{number}") for number, (found, _, _) in enumerate(ordered, 1)]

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


def _known_groups(
    records: Records, values: list[tuple[str, str]], supplied: np.ndarray, selection: Selection
) -> Iterator[KnownGroup]:
    labels = records.class_labels
    for index, (column, value) in enumerate(values):
        for scope in [*([ACROSS] if len(labels) > 1 else []), *np.unique(records.classes[supplied[index]])]:
            members = supplied[index] & ((records.classes == scope) | (scope == ACROSS))
            if gap := gap_estimate(records.confidence, members, records.classes, records.units):
                p_value = min(selection.first.p_value(index, scope) / _BLIND_SHARE, 1)
                yield KnownGroup(
                    column=column,
                    value=str(value),
                    label=None if scope == ACROSS else labels[scope],
                    size=int(members.sum()),
                    gap=gap.value,
                    ci=gap.interval() if len(np.unique(records.units[members])) > 1 else None,
                    p_value=p_value if selection.allowed[index, scope] else None,
                )
