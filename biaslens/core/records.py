"""What is known about each image of a pool: the input of discovery, and what a run keeps for later commands."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from biaslens.core.results import Slice
from biaslens.core.stats import Estimate, gap_estimate
from biaslens.core.vectors import codes

# The signs of n groups give a statistic of at most √n, and the bar for a whole search is near 4.
FEW_GROUPS = 20


@dataclass(frozen=True, kw_only=True)
class Records:
    """Arrays with a row for each image, in the order of the names.

    In a multi-label run, an image has a row for each label that is known, of class "car" or "not car".
    """

    names: np.ndarray
    labels: np.ndarray
    confidence: np.ndarray  # the probability of the true class
    predicted: np.ndarray | None
    embeddings: np.ndarray  # unit length; float16 in a large pool, and without columns where there are none
    duplicate_ids: np.ndarray  # a number shared by near-duplicates
    groups: np.ndarray | None = None  # a number shared by the images of one --group
    measures: np.ndarray | None = None
    patches: np.ndarray | None = None  # see pipeline/patches.py
    digests: np.ndarray | None = None  # SHA-256 of each file
    positions: np.ndarray | None = None  # (x, y) on the pool's map, from 0 to 1
    attributes: np.ndarray | None = None  # the texts of the --attribute columns
    images: np.ndarray | None = None  # in a multi-label run, the number of each row's image
    # The likeliest few classes, the likeliest first. In UTF-8, three names take less room than `predicted` does.
    top_classes: np.ndarray | None = None
    top_probabilities: np.ndarray | None = None
    weights: np.ndarray | None = None  # in a sample, how many of the pool's images each stands for
    features: np.ndarray | None = None  # from an image-only encoder. Only the search uses them, and no run keeps them
    subject_share: np.ndarray | None = None  # of the frame; see seeing/subject.py. No run keeps it either

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def classes(self) -> np.ndarray:
        """Each label's position in `class_labels`."""
        return codes(self.labels)

    @cached_property
    def class_labels(self) -> list[str]:
        return np.unique(self.labels).tolist()

    @cached_property
    def image_of(self) -> np.ndarray:
        """The number of each row's image."""
        return np.arange(len(self)) if self.images is None else self.images

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The first row of each image."""
        return self.image_of if self.images is None else np.unique(self.images, return_index=True)[1]

    @cached_property
    def units(self) -> np.ndarray:
        """A number shared by images that are not independent."""
        return self.duplicate_ids if self.groups is None else self.groups

    @cached_property
    def has_few_groups(self) -> bool:
        """Whether the groups are too few to be the units of a test, as hospitals are. Tests then stay within one."""
        return self.groups is not None and int(self.groups.max()) < FEW_GROUPS

    @property
    def has_many_groups(self) -> bool:
        return self.groups is not None and not self.has_few_groups

    @cached_property
    def independent(self) -> np.ndarray:
        """The units of a comparison within `blocks`."""
        return self.duplicate_ids if self.has_few_groups else self.units

    @cached_property
    def blocks(self) -> np.ndarray:
        """A number shared by the images that a slice's members are compared with."""
        return codes(self.classes, np.asarray(self.groups)) if self.has_few_groups else self.classes

    @property
    def search_space(self) -> np.ndarray:
        """The vectors in which images are judged alike while slices are looked for."""
        return self.embeddings if self.features is None else self.features

    @cached_property
    def correct(self) -> np.ndarray | None:
        return None if self.predicted is None else self.predicted == self.labels

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names.tolist())}

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        return {each.name: array for each in fields(self) if (array := getattr(self, each.name)) is not None}

    def lacks(self, label: str) -> bool:
        """Whether a class is that of the images without a label of a multi-label run."""
        return self.images is not None and label.startswith("not ")

    def by_image(self, values: np.ndarray, rows: np.ndarray, missing: float) -> np.ndarray:
        """The values of some rows, given to every row of the same images."""
        of_images = np.full(len(self), missing, values.dtype)
        of_images[self.image_of[rows]] = values
        return of_images[self.image_of]

    def in_pool(self, rows: np.ndarray | slice) -> np.ndarray:
        """The rows, each as often as its weight. Copies share a unit, so they do not narrow an interval."""
        if isinstance(rows, slice) or rows.dtype == bool:
            rows = np.arange(len(self))[rows]
        return rows if self.weights is None else np.repeat(rows, self.weights[rows])

    def usual_weight(self, rows: np.ndarray | slice) -> float:
        """The weight of an image with a usual score in the classes of these rows. Such images are drawn least often."""
        classes = np.bincount(self.classes[rows], minlength=len(self.class_labels)) > 0
        return 1.0 if self.weights is None else float(np.quantile(self.weights[classes[self.classes]], 0.75))

    def gap_in_blocks(
        self, values: np.ndarray, members: np.ndarray, rows: np.ndarray | slice = slice(None)
    ) -> Estimate | None:
        """The members' gap within their blocks, as an estimate for the pool. Only `rows` are compared."""
        rows = rows if self.weights is None else self.in_pool(rows)
        gap = gap_estimate(values[rows], members[rows], self.blocks[rows], self.independent[rows])
        if gap is None or self.weights is None:
            return gap
        # A sample may miss a small slice's few usual scores altogether, so the error allows for one more of those.
        heaviest = self.usual_weight(rows)
        return replace(gap, error=float(np.hypot(gap.error, gap.value * heaviest / (members[rows].sum() + heaviest))))

    def gap(self, values: np.ndarray, members: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Estimate | None:
        """The members' gap within blocks; or between groups, if they are whole groups."""
        within = self.gap_in_blocks(values, members, rows)
        if within is None and self.has_few_groups:
            rows = self.in_pool(rows)
            return gap_estimate(values[rows], members[rows], self.classes[rows], self.units[rows])
        return within

    def take(self, rows: np.ndarray) -> "Records":
        taken = {name: array[rows] for name, array in self.arrays.items()}
        numbered = {name: codes(taken[name]) for name in ("duplicate_ids", "groups", "images") if name in taken}
        return replace(self, **taken | numbered)

    def rows(self, names: list[str], label: str | None = None) -> np.ndarray:
        """The rows of these images. In a multi-label run, `label` picks among an image's rows."""
        row_of = self.row_of
        if self.images is not None and label is not None:
            own = np.flatnonzero(self.labels == label)
            row_of = dict(zip(self.names[own].tolist(), own.tolist(), strict=True))
        return np.array([row_of[name] for name in names], dtype=int)

    def members(self, found: Slice) -> np.ndarray:
        return self.rows(found.members, found.label)

    def mask(self, found: Slice) -> np.ndarray:
        inside = np.zeros(len(self), bool)
        inside[self.members(found)] = True
        return inside
