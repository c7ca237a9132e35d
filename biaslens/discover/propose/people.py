"""Candidates that are groups of people: each level of each apparent trait, and their crossings."""

import re
from collections.abc import Sequence
from itertools import product as crossed

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import strided
from biaslens.discover.propose.candidates import CROSSING_WEIGHT, LARGE, MIN_SIZE, NAMED_WEIGHT, Candidates
from biaslens.discover.propose.small_pools import sharpen
from biaslens.embeddings.bank import Bank
from biaslens.embeddings.people import AGE, GENDER, SKIN, TRAITS, Trait
from biaslens.inputs.captions import Caption

_NEARLY_ALL = 0.7  # as the encoder is wrong about some
_AGREES = 0.6  # the Jaccard index that a sharpened group must keep with what the words alone give


def people_candidates(
    records: Records, labels: Sequence[str], bank: Bank, shown: np.ndarray, space: np.ndarray | None, fit: np.ndarray
) -> Candidates:
    """A trait that the labels speak of is left out, so that no name can contradict a person's label.

    So is one that labels such as 0 and 1 seem to stand for. `shown` marks the pictures of people.
    Without the whitened `space`, the groups are what the words alone give.
    """
    embeddings = records.embeddings
    are_codes = not any(re.search(r"[^\W\d]{3}", re.sub("(?i)class|label", "", label)) for label in labels)
    members = []
    names = []
    weights = []
    if shown.sum() >= 2 * MIN_SIZE:
        levels: list[list[tuple[str | None, np.ndarray]]] = []
        for trait in TRAITS:
            levels.append([(None, shown)])
            if not trait.is_labelled(labels):
                groups = _groups(trait, embeddings, bank, shown, space, strided(fit, LARGE))
                levels[-1] += [] if are_codes and _sorts_classes(groups, records.classes) else groups
        for chosen in crossed(*levels):
            words = dict(zip(TRAITS, (word for word, _ in chosen), strict=True))
            if any(words.values()):
                members.append(np.all([inside for _, inside in chosen], axis=0))
                text = " ".join(filter(None, [words[GENDER], words[AGE] or "people", words[SKIN]]))
                names.append(Caption(text, "demographic"))
                weights.append(NAMED_WEIGHT if sum(map(bool, words.values())) == 1 else CROSSING_WEIGHT)
    return Candidates.named(np.array(members, bool).reshape(-1, len(embeddings)), names, np.array(weights))


def _sorts_classes(groups: list[tuple[str, np.ndarray]], classes: np.ndarray) -> bool:
    """Whether several levels of a trait each make up nearly all of a class."""
    enough = _NEARLY_ALL * np.bincount(classes)
    return sum(any(np.bincount(classes, inside) >= enough) for _, inside in groups) > 1


def _groups(
    trait: Trait, embeddings: np.ndarray, bank: Bank, shown: np.ndarray, space: np.ndarray | None, fit: np.ndarray
) -> list[tuple[str, np.ndarray]]:
    """Words place the boundary roughly. The pictures themselves then move it, as for any other seed."""
    nearest = np.full(len(shown), -1)
    nearest[shown] = bank.levels(trait, embeddings, np.flatnonzero(shown))
    groups = []
    for index, word in enumerate(trait.levels):
        by_words = shown & (nearest == index)
        sharpened = [] if space is None else sharpen(space, fit, by_words[None, fit]).members & shown
        agreeing = [each for each in sharpened if (each & by_words).sum() >= _AGREES * (each | by_words).sum()]
        groups.append((word, agreeing[-1] if agreeing else by_words))
    return groups
