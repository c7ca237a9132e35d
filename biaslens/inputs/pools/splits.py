"""Which of a pool's images are for training. A model looks better on those than it is, so they need naming."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from biaslens.core.errors import BiaslensError, listing
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.tables.titles import key

TRAIN = "train"

_TITLE = re.compile(".*split.*|partition|subset")
_TRAINING = re.compile(r"train(ing|val)?([\W_\d].*|set)?")
_HELD_OUT = re.compile(
    r"(.*test(ing)?|(.*[\W_])?(val|valid|validation|dev|eval|hold\W?out|held\W?out))([\W_\d].*|set)?"
)
_FLAG = re.compile(r"(?:is|in)?(train|val|test|holdout)(?:ing|id|idation)?(?:set|split|image|img)?")
_BOOLEANS = dict.fromkeys(("1", "true", "yes"), True) | dict.fromkeys(("0", "false", "no"), False)
_NUMBERED = {"0": TRAIN, "1": "val", "2": "test"}  # as in CelebA, Waterbirds and WILDS


def splits_in(title: str, texts: Sequence[str]) -> dict[str, str] | None:
    """The split of each of a column's values, if its title or its values show that it holds splits."""
    values = {text: TRAIN if _TRAINING.fullmatch(text.casefold()) else text.casefold() for text in set(texts)}
    named = set(values.values()) - {""}
    if (flag := _FLAG.fullmatch(key(title))) and named and named <= _BOOLEANS.keys():
        yes, no = (TRAIN, "test") if flag[1] == TRAIN else (flag[1], TRAIN)
        return {text: value and (yes if _BOOLEANS[value] else no) for text, value in values.items()}
    if _TITLE.fullmatch(key(title)):
        short = _NUMBERED if "2" in named and named <= _NUMBERED.keys() else dict.fromkeys(("tr", "trn"), TRAIN)
        return {text: short.get(value, value) for text, value in values.items()}
    is_evident = key(title) in ("set", "dataset", "usage", "phase") or any(map(_HELD_OUT.fullmatch, named))
    return values if TRAIN in named and is_evident else None


def splits_of(pool: Pool, others: Collection[str] = ()) -> tuple[np.ndarray, str | None]:
    """Each image's split, blank where the pool has none; and the column that says so, unless the paths do.

    `others` are columns with another meaning, such as a label "train", unless their titles say otherwise.
    """
    found, taken = {}, set(map(key, others))
    for title, texts in pool.columns.items():
        if (key(title) not in taken or _TITLE.fullmatch(key(title))) and (names := splits_in(title, texts)):
            found[title] = np.array([names[text] for text in texts])
    if found:
        # With is_val beside is_test, an image is for training only if both say so.
        title = min(found, key=lambda each: not _TITLE.fullmatch(key(each)))
        splits = found.pop(title)
        for other in found.values() if _FLAG.fullmatch(key(title)) else ():
            splits = np.where(splits == TRAIN, other, splits)
        return splits, title
    folders = [name.partition("/")[0] if "/" in name else "" for name in pool.names]
    names = None if folders == pool.labels else splits_in("", folders)
    return np.array([names[each] for each in folders] if names else [""] * len(pool)), None


def audited_rows(pool: Pool, given: str | None, others: Collection[str] = ()) -> tuple[np.ndarray, list[str]]:
    """The rows of the splits that `given` lists, or else of the one that is held out; and notes."""
    splits, title = splits_of(pool, others)
    present = np.unique(splits).tolist()
    held_out = [name for name in present if name != TRAIN]
    where = f'The column "{title}" of {pool.origin}' if title else pool.origin
    notes = []
    if given is not None:
        names = _named(pool, given, splits, title)
    elif len(present) > 1 and all(name.isdigit() for name in filter(None, present)):
        raise BiaslensError(
            f"{where} numbers its splits, and does not say which is for training. Name what to audit with --split: "
            f'one of {listing(filter(None, present))}, several with commas between, or "all".'
        )
    elif len(held_out) in (0, len(present)):
        names = present
    elif len(held_out) == 1:
        names = held_out
        notes.append(f"{np.sum(splits == TRAIN):,} training images are left out.")
    else:
        raise BiaslensError(
            f"{where} has training images, on which a model looks better than it is. Name what to audit with "
            f"--split: one of {listing(filter(None, held_out))}, or several with commas between."
        )
    rows = np.flatnonzero(np.isin(splits, names))
    is_training_folder = pool.root and not any(present) and _TRAINING.fullmatch(pool.root.name.casefold())
    if count := len(rows) if is_training_folder else int(np.sum(splits[rows] == TRAIN)):
        notes.append(
            f"{count:,} of the {len(rows):,} images are training images, on which a model looks better than it is. "
            "Audit a held-out part with --split."
        )
    return rows, notes


def _named(pool: Pool, given: str, splits: np.ndarray, title: str | None) -> list[str]:
    """The splits that `given` lists. Each goes by its name, or by what its column has for it."""
    written = pool.columns[title] if title else [name.partition("/")[0] for name in pool.names]
    known = {text.casefold(): name for text, name in zip(written, splits.tolist(), strict=True) if name}
    known |= {name: name for name in known.values()}
    given = given.casefold()
    if given == "all" and given not in known:
        return splits.tolist()
    names = [given] if given in known else [each.strip() for each in given.split(",")]
    if unknown := [name for name in names if name not in known]:
        present = listing(sorted(set(known.values())))
        remedy = f"Use one of {present}" if known else 'It needs split folders or a "split" column'
        raise BiaslensError(f'--split: {pool.origin} has no split "{unknown[0]}". {remedy}.')
    return [known[name] for name in names]
