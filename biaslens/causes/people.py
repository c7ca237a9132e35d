"""Which slices are about people, so that no edit repaints them and no lighting stands in for a skin tone."""

import re

import numpy as np

from biaslens.core.records import Records
from biaslens.core.results import Slice
from biaslens.core.types import PicturePart
from biaslens.core.vectors import strided
from biaslens.discover.describe.contrast import rest_of
from biaslens.embeddings.bank import Bank
from biaslens.embeddings.people import SKIN, TRAITS, Trait

REPAINTS = "This would change a person's apparent skin tone, age or gender."
SKIN_TONE = "Images of this class differ in apparent skin tone, for which a change of light or colour cannot stand."

_OF_SKIN = re.compile(r"\b((dark|light|fair|pale?|brown|black|white)(er)?[ _-]skin|skin[ _-]tone|complexion)", re.I)
_DIFFERS = 0.3  # in the share of the images that have some level of a trait
_COMPARED = 1000


def traits_in(text: str) -> set[Trait]:
    """The traits that a name of a group of people speaks of."""
    traits = {trait for trait in TRAITS if any(level in text for level in trait.levels)}
    return traits | ({SKIN} if _OF_SKIN.search(text) else set())


def differing_traits(found: Slice, records: Records, bank: Bank) -> set[Trait]:
    """The traits that the slice's names speak of, or in which its people seem to differ from their class."""
    members = records.mask(found)
    inside, outside = (
        records.embeddings[strided(np.flatnonzero(side), _COMPARED)] for side in (members, rest_of(records, members))
    )
    traits = traits_in(" ".join(found.names))
    # The user's own columns know better than the encoder, and also where a picture shows only a patch of skin.
    columns = [each.column for each in found.columns if each.agrees]
    if found.source == "attribute":
        columns += re.findall(r"(?:^| and )([^=]+?) = ", found.names[0])
    traits |= {trait for trait in TRAITS if trait.is_labelled(columns)}
    if len(outside) and bank.shows_a_person(inside).mean() >= 0.5:
        for trait in TRAITS:
            shares = [
                np.bincount(bank.levels(trait, side), minlength=len(trait.levels)) / len(side)
                for side in (inside, outside)
            ]
            if np.abs(shares[0] - shares[1]).max() >= _DIFFERS:
                traits.add(trait)
    # A demographic slice may not say which trait it is about, as when a user's caption names it.
    return traits or (set(TRAITS) if found.category == "demographic" else set())


def protected_parts(traits: set[Trait]) -> dict[PicturePart, str]:
    parts: list[PicturePart] = ["subject", "region"] if traits else []
    if SKIN in traits:
        parts.append("colour")
    return dict.fromkeys(parts, REPAINTS)
