"""A pool's columns as groups: of images that depend on each other, and of those that the user wants compared."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from biaslens.core.errors import BiaslensError, listing
from biaslens.core.records import FEW_GROUPS
from biaslens.inputs.pools.pool import Pool, one_spelling
from biaslens.inputs.tables.table import numbers
from biaslens.inputs.tables.titles import key

NAMED_GROUP = "group "  # before each value of --group, so that none is taken for a lone image
NO_GROUP = "none"

_SOURCE_OF_IMAGES = re.compile(
    "(patient|subject|subj|participant|person|individual|identity|case|lesion|study|slide|video|clip|"
    "(series|sequence)(?=.))"
    "(instance)?(id|uid|no|nr|num|number|name|code|path|file)?|pid|ptid|mrn"
)
_MISSING = re.compile("|na|nan|none|null|nil|unknown|unk|missing|not(known|available|recorded)")
_MOST_VALUES = 12  # a column of more distinct numbers is cut into quartiles


def is_group_title(title: str) -> bool:
    return bool(_SOURCE_OF_IMAGES.fullmatch(key(title)))


def implied_group(pool: Pool) -> str | None:
    """The column that names each image's patient or video, if its values repeat. Of nested ones, the widest."""
    columns = {title: _ids(pool, title) for title in pool.columns if is_group_title(title)}
    sizes = {title: len(set(values) - {""}) for title, values in columns.items()}
    # Two values are a yes and a no.
    repeating = [title for title, values in columns.items() if 2 < sizes[title] < np.count_nonzero(values != "")]
    if not repeating:
        return None
    widest = min(repeating, key=sizes.__getitem__)
    for other in repeating:
        pairs = {pair for pair in zip(columns[other], columns[widest], strict=True) if all(pair)}
        if len(pairs) > sizes[other]:
            raise BiaslensError(
                f"{pool.origin}: images that share a value of {listing(repeating)} may depend on each other, and those "
                f'columns cut across each other. Name one with --group, or give it as "{NO_GROUP}".'
            )
    return widest


def dependent_groups(pool: Pool, column: Collection[Any]) -> np.ndarray:
    """For each image, a text that the images of its group share. An image without a value stands alone.

    Beside a few groups that hold most of the pool, such images are one further group, so that those stay few.
    """
    values = _ids(pool, column)
    named = values[values != ""]
    together = len(np.unique(named)) < FEW_GROUPS and 2 * len(named) > len(values)
    lone = ["" if together else f"image {name}" for name in pool.names]
    return np.where(values == "", lone, np.char.add(NAMED_GROUP, values))


def known_groups(pool: Pool, column: Collection[Any], *, private: bool = False) -> np.ndarray:
    """Each image's value, or its quartile among many numbers. `private` omits the extremes: each is one person's."""
    values = _values(pool, column, "--attribute")
    if not any(values):
        name = f' "{column}"' if isinstance(column, str) else ""
        raise BiaslensError(f"--attribute: the column{name} of {pool.origin} is blank. Fill it in, or leave it out.")
    amounts = numbers([text.removesuffix("%") for text in values.tolist()])
    known = np.isfinite(amounts)
    # Beside numbers, a word for "missing" is a blank, and any other, such as "90+", is a group of its own.
    words = np.array(["" if has or _is_missing(text) else text for text, has in zip(values, known, strict=True)])
    if len(np.unique(amounts[known])) <= _MOST_VALUES or np.count_nonzero(words != "") > known.sum():
        return values
    quartile = np.searchsorted(np.quantile(amounts[known], [0.25, 0.5, 0.75]), amounts)
    ends = {q: ((inside := amounts[known & (quartile == q)]).min(), inside.max()) for q in set(quartile[known])}
    spans = {q: f"{low:g} to {high:g}" for q, (low, high) in ends.items()}
    if private:
        first, last = min(ends), max(ends)
        spans |= {first: f"up to {ends[first][1]:g}", last: f"from {ends[last][0]:g}"}
    return np.array([spans[q] if has else word for q, has, word in zip(quartile, known, words, strict=True)])


def _is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(key(text)))


def _ids(pool: Pool, column: Collection[Any]) -> np.ndarray:
    return np.array(["" if _is_missing(text) else text for text in _values(pool, column, "--group").tolist()])


def _values(pool: Pool, column: Collection[Any], flag: str) -> np.ndarray:
    texts = pool.column(column, flag).tolist()
    spelling = one_spelling(texts)
    return np.array([spelling[text] for text in texts])
