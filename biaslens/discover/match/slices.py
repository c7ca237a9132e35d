"""Each slice of a run, among other images: by its columns where they have those, and otherwise by their looks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from biaslens.core.records import Records
from biaslens.core.results import Slice
from biaslens.core.store import Contents
from biaslens.core.types import Figure
from biaslens.discover.match.columns import by_columns
from biaslens.discover.match.matcher import Images, Matcher
from biaslens.inputs.scores.probabilities import negative_of

Basis = Literal["embeddings", "pixels", "columns"]


@dataclass(frozen=True)
class Located:
    """A slice among the other images. `by` is None if nothing tells its members from the rest."""

    by: Basis | None
    rows: np.ndarray  # of the other images, the most typical first
    scores: np.ndarray  # how typical each of those images is
    held_out: np.ndarray  # the audit's rows that the same rule picks
    recovered: Figure | None


class SliceLocator:
    """`in_class` gives for a label 1, 0 or -1 for each image: of that class, of another, or unknown."""

    def __init__(
        self,
        run: Contents,
        images: Images,
        in_class: Callable[[str], np.ndarray],
        columns: Mapping[str, np.ndarray],
    ) -> None:
        self._records = run.records
        self._ours = known_columns(run)
        self._theirs = columns
        self._count = len(images.embeddings)
        self._in_class = in_class
        self._matcher = Matcher(run.records, images) if run.records.embeddings.shape[1] else None

    def locate(self, found: Slice) -> Located:
        members, within, among = populations(self._records, found)
        in_class = np.full(self._count, -1) if found.label is None else self._in_class(found.label)
        listed = by_columns(members, within, self._ours, self._theirs) if found.source == "attribute" else None
        # The columns say nothing of the class, so an image needs a label for them to place it.
        exact = listed is not None and (found.label is None or bool((in_class >= 0).all()))
        matched = None
        if self._matcher and not np.array_equal(members, within):
            matched = self._matcher.match(members, within, among, in_class)
        scores = matched.scores if matched else np.zeros(self._count)
        if listed is not None and exact:
            rows = np.flatnonzero(listed & (in_class != 0))
            rows = rows[np.argsort(-scores[rows], kind="stable")]
            return Located("columns", rows, scores, np.flatnonzero(members), None)
        if not matched or not matched.usable:
            return Located(None, np.zeros(0, int), scores, np.zeros(0, int), matched.recovered if matched else None)
        rows = matched.rows if listed is None else matched.rows[listed[matched.rows]]
        return Located(
            "pixels" if matched.by_pixels else "embeddings", rows, scores, matched.held_out, matched.recovered
        )


def known_columns(run: Contents) -> dict[str, np.ndarray]:
    values = run.records.attributes
    return {} if values is None else dict(zip(run.origin.attributes, values.T, strict=False))


def populations(records: Records, found: Slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Masks of the rows: the members, their class, and one row of every image that is known to be in it or not."""
    everyone = np.ones(len(records), bool)
    if records.images is not None and found.label is None:
        everyone = np.isin(np.arange(len(records)), list(records.row_of.values()))
    elif records.images is not None:
        pair = [each for each in records.class_labels if found.label in (each, negative_of(each))]
        everyone = np.isin(records.labels, [*pair, *map(negative_of, pair)])
    return records.mask(found), everyone if found.label is None else records.labels == found.label, everyone
