"""Turn a finding into a slice, with its names and figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from biaslens.core.records import Records
from biaslens.core.results import UNNAMED, Slice
from biaslens.discover.describe.contrast import ranked
from biaslens.discover.describe.known_groups import KnownGroups
from biaslens.discover.describe.naming import Name
from biaslens.discover.describe.summaries import slice_figures
from biaslens.discover.selection import Finding
from biaslens.discover.test.scopes import ACROSS


def describe(
    found: Finding, names: Sequence[Name], records: Records, known: KnownGroups, suspects: np.ndarray
) -> Slice:
    typical, rest = ranked(records, found.members)
    texts = [name.caption.text for name in names] or [UNNAMED]
    source: Any = "discovered"
    if found.known and found.name:
        texts = [found.name.text]
        source = "attribute"
    return Slice(
        id="",
        label=None if found.label == ACROSS else records.class_labels[found.label],
        direction="low" if found.gap < 0 else "high",
        names=texts,
        category=_category(names),
        gap=found.gap,
        ci=found.ci,
        p_value=found.p_value,
        source=source,
        name_share=names[0].inside if names else None,
        rest_name_share=names[0].outside if names else None,
        possibly_mislabelled=bool(len(suspects)),
        suspects=records.names[typical[np.isin(typical, suspects)]].tolist(),
        columns=[] if found.known else known.matches(texts[0], typical, rest),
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
