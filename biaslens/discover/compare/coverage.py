"""What a comparison cannot see. A gate fails on that, as a pass would vouch for it."""

from collections.abc import Mapping, Sequence

import numpy as np

from biaslens.core.errors import listing
from biaslens.core.results import Slice
from biaslens.core.store import Contents
from biaslens.discover.compare.designs import Scores
from biaslens.discover.propose.candidates import MIN_SIZE

FEW_IMAGES = 100
_LEAST_SHARE = 0.25  # of a class's images in A, that another pool with few of them needs


def measures(a: Contents, b: Contents) -> tuple[tuple[Scores, Scores], str | None]:
    """The scores that both runs have, for each of them; and if errors are not among those, why."""
    of_a, of_b = a.records.correct, b.records.correct
    if _follows_from_confidence(a) and _follows_from_confidence(b):
        of_a, of_b = (run.records.confidence > 0.5 if right is None else right for run, right in ((a, of_a), (b, of_b)))
    confidence = a.records.confidence, b.records.confidence
    if of_a is not None and of_b is not None:
        return ({"errors": of_a, "confidence": confidence[0]}, {"errors": of_b, "confidence": confidence[1]}), None
    if a.audit.provenance.task == "unlabelled":
        why = "the images have no labels. Label them"
    else:
        whose = " and ".join(name for name, right in (("A", of_a), ("B", of_b)) if right is None)
        why = f'the scores of {whose} have no predictions. Scan again with the column "predicted"'
    reason = f"Errors cannot be compared, as {why}, or gate on confidence alone."
    return ({"confidence": confidence[0]}, {"confidence": confidence[1]}), reason


def _follows_from_confidence(run: Contents) -> bool:
    """Whether an image is right just if its class has over half: there are two classes, and no other is predicted."""
    records = run.records
    is_closed = records.predicted is None or np.isin(records.predicted, records.class_labels).all()
    return len(records.class_labels) == 2 and run.audit.provenance.task != "unlabelled" and bool(is_closed)


def least_fall(tolerance: float, before: float, after: float) -> float:
    """The fall in accuracy that counts. It shrinks with a rate's spread: 99.5% to 98% is four times the errors."""
    middle = (before + after) / 2
    return float(tolerance * 2 * np.sqrt(middle * (1 - middle)))


class Coverage:
    """Says what B lacks of A. Each method returns the sentences that fail a gate, and mere notes."""

    def __init__(self, a: Contents, b: Contents, titles: Mapping[str, str], tolerance: float) -> None:
        self._a, self._b = a, b
        self._titles = titles
        self._tolerance = tolerance
        self._labelled = a.audit.provenance.task != "unlabelled"

    def of_shared(
        self, rows_a: np.ndarray, rows_b: np.ndarray, columns: Mapping[str, np.ndarray]
    ) -> tuple[list[str], list[str]]:
        """For runs that share these rows. `columns` has A's known groups.

        Images that B lacks count if they are enough to be a regression by themselves, were B wrong on them.
        """
        a, b = self._a.records, self._b.records
        absent = np.ones(len(a), bool)
        absent[rows_a] = False

        def is_short(members: np.ndarray) -> bool:
            lacking = absent[members]
            least = self._tolerance
            if a.correct is not None:
                least = least_fall(least, a.correct[members].mean(), (a.correct & ~absent)[members].mean())
            return bool(lacking.all() or (lacking.sum() >= MIN_SIZE and lacking.mean() >= least))

        missing, notes = self._classes_in_one()
        unit = "images" if a.images is None else "labels"
        if absent.any():
            short = [label for number, label in enumerate(a.class_labels) if is_short(a.classes == number)]
            slices = [each.id for each in self._a.audit.slices if is_short(a.mask(each))]
            groups = ((name, values == each) for name, values in columns.items() for each in set(values[absent]) - {""})
            slices += sorted({f'a group of "{name}"' for name, members in groups if is_short(members)})
            text = f"B lacks {absent.sum():,} of A's {len(a):,} {unit}, or has them under another label."
            if short or slices or is_short(np.ones(len(a), bool)):
                where = [f"of {self._named(short)}"] * bool(short) + [f"of {', '.join(slices)}"] * bool(slices)
                missing.append(f"{text} That is too many {' and '.join(where) or 'in all'}. Scan one pool with both.")
            else:
                notes.append(text)
        if others := len(b) - len(rows_b):
            text = f"A lacks {others:,} of B's {len(b):,} {unit}, so B is not tested on those."
            (missing if others > len(rows_b) else notes).append(text)
        return missing, notes

    def of_others(self, slices: Sequence[tuple[Slice, np.ndarray]]) -> tuple[list[str], list[str]]:
        """For runs on different images. `slices` are A's, each with its matches among A's rows and then B's."""
        a, b = self._a.records, self._b.records
        in_a, in_b = (dict(zip(each.class_labels, np.bincount(each.classes), strict=True)) for each in (a, b))
        missing, notes = self._classes_in_one()
        if short := [each for each in in_a if 0 < in_b.get(each, 0) < min(_LEAST_SHARE * in_a[each], FEW_IMAGES)]:
            missing.append(f"B has under a quarter as many images as A of {self._named(short)}. Scan more of them.")

        def expected(found: Slice) -> float:
            return found.size * (in_b.get(found.label, 0) / in_a[found.label] if found.label else len(b) / len(a))

        # A slice that is small by nature can have few matches by chance.
        unseen = [each for each, members in slices if members[len(a) :].sum() < MIN_SIZE <= expected(each) / 2]
        if weak := [each.id for each in unseen if each.direction == "low"]:
            missing.append(f"Hardly any of B's images match {', '.join(weak)} of A. Scan one pool with both.")
        return missing, notes

    def _classes_in_one(self) -> tuple[list[str], list[str]]:
        in_a, in_b = (set(run.records.class_labels if self._labelled else ()) for run in (self._a, self._b))
        missing = [f"B has no image of {self._named(sorted(in_a - in_b))}."] if in_a - in_b else []
        notes = [f"Not compared, as only B has images of {self._named(sorted(in_b - in_a))}."] if in_b - in_a else []
        return missing, notes

    def _named(self, labels: Sequence[str]) -> str:
        """The classes in words. Beside a private run, they are named only if such a run shows them."""
        runs = [run for run in (self._a, self._b) if run.audit.provenance.private]
        shown = {each.label for run in runs for each in run.shared.audit.classes} if runs else set(labels)
        return listing(self._titles.get(each, each) for each in labels) if shown >= set(labels) else "some classes"
