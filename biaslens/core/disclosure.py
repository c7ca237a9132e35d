"""Statistical disclosure control: which sets of images a private run may give figures for.

Sizes are counted in people. A person is a value of --group, or else an image with its near-duplicates.
"""

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import codes


def people(records: Records, rows: np.ndarray) -> int:
    return len(np.unique(records.units[rows]))


def people_in_each(records: Records, cells: np.ndarray) -> np.ndarray:
    """The number of people in each cell of a partition of the records."""
    one_row_each = np.unique(codes(cells, records.units), return_index=True)[1]
    return np.bincount(cells[one_row_each])


def safe_size(records: Records, least: int, rows: np.ndarray | slice = slice(None)) -> int:
    """The number of images among `rows` that must be of `least` people, whichever images they are."""
    images = np.unique(records.names[rows], return_index=True)[1]
    return int(np.sort(np.bincount(records.units[rows][images]))[::-1][: least - 1].sum()) + 1


def in_small_classes(records: Records, least: int) -> np.ndarray:
    """A mask of the classes of too few people. A yes-or-no label's two go together, as each follows from the other."""
    small = (people_in_each(records, records.classes) < least)[records.classes]
    if records.images is None:
        return small
    labels = np.array([label.removeprefix("not ") for label in records.class_labels])[records.classes]
    return np.isin(labels, labels[small])


def suppressed_classes(records: Records, least: int) -> set[str]:
    """The small classes, and as many of the next smallest as it takes that the totals do not give them away."""
    hidden = in_small_classes(records, least)
    for each in np.argsort(np.bincount(records.classes), kind="stable"):
        if not 0 < people(records, hidden) < least:
            break
        hidden |= records.classes == each
    return set(records.labels[hidden].tolist())


def known_cells(records: Records) -> np.ndarray:
    """A number shared by the images of one class that agree in every --attribute."""
    return records.classes if records.attributes is None else codes(records.classes, *records.attributes.T)


def without_small_cells(records: Records, least: int, rng: np.random.Generator) -> np.ndarray:
    """The attributes, made blank for images whose class and values few people share.

    Hiding their figures would not do, as they follow from the totals. Other people are blanked with them at random,
    until what is left over in the class is itself a large enough group.
    """
    assert records.attributes is not None
    cells = known_cells(records)
    sizes = people_in_each(records, cells)
    hidden = sizes[cells] < least
    for each in np.unique(records.classes[hidden]):
        in_class = records.classes == each
        others = rng.permutation(np.flatnonzero(in_class & ~hidden))
        for row in others:
            if people(records, hidden & in_class) >= least:
                break
            if sizes[cells[row]] > least and not hidden[row]:
                hidden |= (cells == cells[row]) & (records.units == records.units[row])
                sizes[cells[row]] -= 1
        if len(others) and people(records, hidden & in_class) < least:
            hidden |= cells == cells[others[0]]
    return np.where(hidden[:, None], "", records.attributes)


class Published:
    """The sets of images whose totals are public: the `cells` of a partition, and those that were admitted since."""

    def __init__(self, records: Records, cells: np.ndarray, least: int) -> None:
        self._records = records
        self._cells = cells
        self._least = least
        self._sets: list[np.ndarray] = []

    def admit(self, *masks: np.ndarray) -> bool:
        """Add all of these sets, unless one is small or lets a small one be worked out."""
        for number, mask in enumerate(masks):
            if people(self._records, mask) < self._least:
                return False
            if 0 < people(self._records, self._difference(mask, [*self._sets, *masks[:number]])) < self._least:
                return False
        self._sets += masks
        return True

    def _difference(self, mask: np.ndarray, sets: list[np.ndarray]) -> np.ndarray:
        """The images that are left when public sets are added to and subtracted from `mask`, so as to leave few people.

        The fewest are intractable to find. Least absolute deviations is the usual convex relaxation.
        """
        from scipy import sparse
        from sklearn.linear_model import QuantileRegressor

        atoms = codes(self._cells, mask, *sets)
        rows = np.unique(atoms, return_index=True)[1]
        cells = sparse.csr_array((np.ones(len(rows)), (np.arange(len(rows)), self._cells[rows])))
        public = sparse.hstack([cells, *(sparse.csr_array(each[rows, None].astype(float)) for each in sets)], "csr")
        nearest = QuantileRegressor(alpha=0, fit_intercept=False)
        nearest.fit(public, mask[rows].astype(float), people_in_each(self._records, atoms))
        return ~np.isclose(nearest.predict(public), mask[rows], atol=1e-6)[atoms]
