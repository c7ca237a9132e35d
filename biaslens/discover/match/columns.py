"""A slice of `--attribute` columns, among images whose table has the same columns."""

import re
from collections.abc import Mapping
from itertools import combinations

import numpy as np

from biaslens.inputs.tables.titles import key

_SPAN = re.compile(r"(\S+) to (\S+)")


def by_columns(
    members: np.ndarray, within: np.ndarray, ours: Mapping[str, np.ndarray], theirs: Mapping[str, np.ndarray]
) -> np.ndarray | None:
    """Which of the other images have the values that define the slice. None if they lack one of its columns.

    The values are read from the members, as a review may have changed the slice's name.
    """
    given = {key(name): values for name, values in theirs.items()}
    common = {name: values[members][0] for name, values in ours.items() if len(set(values[members])) == 1}
    usable = [name for name, value in common.items() if value and key(name) in given]
    for chosen in (each for size in range(len(usable)) for each in combinations(usable, size + 1)):
        if np.array_equal(members, within & np.all([ours[name] == common[name] for name in chosen], axis=0)):
            return np.all([_has(given[key(name)], common[name], ours[name]) for name in chosen], axis=0)
    return None


def _has(values: np.ndarray, wanted: str, audited: np.ndarray) -> np.ndarray:
    """Whether each value is the wanted one, or lies in its span, such as "18 to 34". Between two, the upper counts."""
    same = np.char.lower(values) == wanted.lower()
    if not (span := _SPAN.fullmatch(wanted)):
        return same
    top = _number(span[2])
    lower = [_number(each[2]) for text in set(audited.tolist()) if (each := _SPAN.fullmatch(text))]
    floor = max((each for each in lower if each < top), default=None)
    numbers = np.array([_number(text) for text in values.tolist()])
    return same | ((numbers <= top) & (numbers >= _number(span[1]) if floor is None else numbers > floor))


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return np.nan
