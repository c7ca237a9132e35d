"""Turn findings into slices: named, measured and ranked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from biaslens.core.records import Records
from biaslens.core.results import UNNAMED, Slice
from biaslens.core.vectors import centred
from biaslens.discover.describe.contrast import ranked
from biaslens.discover.describe.known_groups import KnownGroups
from biaslens.discover.describe.naming import Name
from biaslens.discover.describe.relations import Finding
from biaslens.discover.describe.summaries import slice_figures
from biaslens.discover.propose.candidates import LARGE
from biaslens.discover.test.observations import ACROSS

_SMALL_GAP = 0.7  # standard deviations of the class's scores
_SMALL_GAP_OF_PEOPLE = 0.5
_NEVER_SMALL = 0.12
_SMALL_IN_LARGE_POOLS = 0.05
_MORE_ERRORS = 1.5  # times those of the rest


def describe(
    found: Finding, names: Sequence[Name], records: Records, known: KnownGroups, suspects: np.ndarray
) -> Slice:
    passed = found.passed
    typical, rest = ranked(records, found.members)
    texts = [name.caption.text for name in names] or [UNNAMED]
    source: Any = "discovered" if passed.tested_on is None else "fitted"
    if passed.known and passed.name:
        texts = [passed.name.text]
        source = "attribute"
    return Slice(
        id="",
        label=None if passed.pick.scope == ACROSS else records.class_labels[passed.pick.scope],
        direction="low" if found.gap < 0 else "high",
        names=texts,
        category=_category(names),
        gap=found.gap,
        ci=found.ci,
        p_value=passed.p_value,
        source=source,
        name_share=names[0].inside if names else None,
        rest_name_share=names[0].outside if names else None,
        possibly_mislabelled=bool(len(suspects)),
        suspects=records.names[typical[np.isin(typical, suspects)]].tolist(),
        columns=[] if passed.known else known.matches(texts[0], typical, rest),
        **slice_figures(records, _showing_the_gap(typical, records.confidence * np.sign(found.gap)), rest),
    )


def _category(names: Sequence[Name]) -> str | None:
    """Any demographic name makes the slice so, as that keeps all its names off a model card until it is accepted."""
    categories = [name.caption.category for name in names]
    return "demographic" if "demographic" in categories else next(iter(categories), None)


def _showing_the_gap(typical: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """By the sum of two ranks: how typical a member is, and how far its score lies in the slice's direction."""
    by_score = np.argsort(np.argsort(-scores[typical], kind="stable"))
    return typical[np.argsort(np.arange(len(typical)) + by_score, kind="stable")]


def harm(found: Slice) -> float:
    """Size times the square of the loss, so that a small slice that fails outweighs a large one that slips.

    The loss is the mean of the gap and the fall in accuracy.
    """
    loss = found.gap
    if found.accuracy is not None and found.rest_accuracy is not None:
        loss = (found.gap + found.accuracy - found.rest_accuracy) / 2
    return found.size * loss**2


def _is_small(found: Slice, records: Records) -> bool:
    """On real photos nearly any group differs a little, and enough images make that significant."""
    rows = np.isin(records.classes, records.classes[records.members(found)])
    spread = centred(records.confidence[rows], records.classes[rows]).std()
    errs_more = found.more_often_wrong and 1 - (found.accuracy or 0) >= _MORE_ERRORS * (1 - (found.rest_accuracy or 0))
    small = _SMALL_GAP_OF_PEOPLE if found.category == "demographic" else _SMALL_GAP
    limit = np.clip(small * spread, _SMALL_IN_LARGE_POOLS if len(records) > LARGE else 0, _NEVER_SMALL)
    return bool(abs(found.gap) < limit and not errs_more and found.source != "attribute")


def in_order(
    slices: dict[Finding, Slice], records: Records, *, could_name: bool
) -> tuple[dict[Finding, Slice], dict[Finding, Slice]]:
    """The main slices and the minor ones, with their ids. Low ones lead, by harm, and a part follows its parent.

    A slice is minor if its gap is small, or if no name shows that it is one thing, and either its pictures do not
    or it holds a part that has one.
    """
    unnamed = {found for found, each in slices.items() if could_name and each.names == [UNNAMED]}
    holding = {found.parent for found in slices if found not in unnamed}
    minor = {found for found, each in slices.items() if _is_small(each, records)}
    minor |= {found for found in unnamed if found.passed.vague or found in holding}

    def parent(found: Finding) -> Finding | None:
        return None if found in minor or found.parent in minor else found.parent

    def family(found: Finding) -> list[Finding]:
        return [found, *(part for child in by_harm if parent(child) is found for part in family(child))]

    by_harm = sorted(slices, key=lambda found: (found in minor, found.gap > 0, -harm(slices[found])))
    roots = [found for found in by_harm if parent(found) is None]
    roots.sort(key=lambda root: min(map(by_harm.index, family(root))))
    order = [found for root in roots for found in family(root)]
    ids = {found: f"s{number}" for number, found in enumerate(order, 1)}
    numbered = {}
    for found in order:
        holder = parent(found)
        numbered[found] = replace(slices[found], id=ids[found], parent=ids[holder] if holder else None)
    return (
        {found: each for found, each in numbered.items() if found not in minor},
        {found: each for found, each in numbered.items() if found in minor},
    )
