"""Each slice of a run, among other images: by its columns where they have those, and otherwise by their looks."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from biaslens.core.records import Records
from biaslens.core.results import Slice
from biaslens.core.store import Contents
from biaslens.discover.describe.known_groups import known_columns
from biaslens.discover.match.columns import by_columns
from biaslens.discover.match.matcher import Images, Located, Matcher
from biaslens.inputs.scores.probabilities import negative_of


class SliceLocator:
    """Finds a run's slices among `images`. `in_class(label)` is 1, 0 or -1 for each: of that class, not, or unknown."""

    def __init__(
        self,
        run: Contents,
        images: Images,
        in_class: Callable[[str], np.ndarray],
        columns: Mapping[str, np.ndarray],
    ) -> None:
        self._records = run.records
        self._ours = known_columns(run.records, run.origin.attributes)
        self._theirs = columns
        self._count = len(images.embeddings)
        self._in_class = in_class
        self._matcher = Matcher(run.records, images) if run.records.embeddings.shape[1] else None

    def locate(self, found: Slice) -> Located:
        members, within, among = populations(self._records, found)
        in_class = np.full(self._count, -1) if found.label is None else self._in_class(found.label)
        listed = by_columns(members, within, self._ours, self._theirs) if found.source == "attribute" else None
        matched = Located.nowhere(np.zeros(self._count))
        if self._matcher and not np.array_equal(members, within):
            matched = self._matcher.match(members, within, among, in_class)
        if listed is None:
            return matched
        if found.label is not None and (in_class < 0).any():  # the columns say nothing of an image's class
            return replace(matched, rows=matched.rows[listed[matched.rows]])
        rows = np.flatnonzero(listed & (in_class != 0))
        rows = rows[np.argsort(-matched.scores[rows], kind="stable")]
        return Located("columns", rows, matched.scores, np.flatnonzero(members), None)


def populations(records: Records, found: Slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Masks of the rows: the members, their class, and one row of every image that is known to be in it or not."""
    everyone = np.ones(len(records), bool)
    if records.images is not None and found.label is None:
        everyone = np.isin(np.arange(len(records)), list(records.row_of.values()))
    elif records.images is not None:
        pair = [each for each in records.class_labels if found.label in (each, negative_of(each))]
        everyone = np.isin(records.labels, [*pair, *map(negative_of, pair)])
    return records.mask(found), everyone if found.label is None else records.labels == found.label, everyone
