"""Groups of people: each level of each apparent trait, and their crossings."""

import re
from itertools import product as crossed

import numpy as np

from biaslens.core.vectors import single
from biaslens.discover.propose.candidates import MIN_SIZE, Candidates, Material
from biaslens.embeddings.people import AGE, GENDER, SKIN, TRAITS, Trait
from biaslens.inputs.captions import Caption

_NEARLY_ALL = 0.7  # as the encoder is wrong about some
_WEIGHT = 6.0  # the separation that they are given, as that of a clear cluster


def people_candidates(material: Material, fit: np.ndarray) -> Candidates | None:
    """A named candidate for each combination of levels. None if too few pictures are of people.

    No name may contradict a person's label. So a trait is left out if the labels speak of it, or if labels such as 0
    and 1 seem to stand for it.
    """
    records, bank = material.records, material.bank
    if bank is None or not records.embeddings.shape[1]:
        return None
    shown = fit[material.shows_a_person(fit)]
    if len(shown) < 2 * MIN_SIZE:
        return None
    are_codes = not any(re.search(r"[^\W\d]{3}", re.sub("(?i)class|label", "", word)) for word in material.words)

    def sorts_classes(trait: Trait) -> bool:
        """Whether several levels each make up nearly all of a class."""
        counts = np.zeros((len(trait.levels), len(records.class_labels)))
        np.add.at(counts, (bank.levels(trait, records.embeddings, shown), records.classes[shown]), 1)
        sizes = np.bincount(records.classes[fit], minlength=counts.shape[1])
        return bool((counts > _NEARLY_ALL * sizes).any(axis=1).sum() > 1)

    traits = [each for each in TRAITS if not (each.is_labelled(material.words) or (are_codes and sorts_classes(each)))]
    wanted = np.array(list(crossed(*(range(-1, len(trait.levels)) for trait in traits))), int)[1:]  # -1: any level
    names = []
    for levels in wanted:
        words = {trait: list(trait.levels)[level] for trait, level in zip(traits, levels, strict=True) if level >= 0}
        text = " ".join(filter(None, [words.get(GENDER), words.get(AGE, "people"), words.get(SKIN)]))
        names.append(Caption(text, "demographic"))

    def members(which: np.ndarray, rows: np.ndarray) -> np.ndarray:
        people = material.shows_a_person(rows)
        vectors = single(records.embeddings[rows[people]])
        inside = np.tile(people, (len(which), 1))
        for trait, levels in zip(traits, wanted[which].T, strict=True):
            inside[:, people] &= (levels[:, None] < 0) | (levels[:, None] == bank.levels(trait, vectors))
        return inside

    return Candidates("named", members, np.full(len(names), _WEIGHT), names)
