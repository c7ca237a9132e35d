"""The encoder's impression of the people in pictures: apparent age, skin tone and gender presentation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Trait:
    """An apparent trait. `levels` has several descriptions under each level's name, as one alone would be noisy."""

    levels: dict[str, tuple[str, ...]]
    label_words: str  # a pattern for class labels that speak of this trait

    def is_labelled(self, labels: Sequence[str]) -> bool:
        return any(re.search(rf"\b({self.label_words})s?\b", _spaced(label), re.I) for label in labels)


A_PERSON = ("a person", "a person's face", "a woman's face", "a man's face", "a child's face")
GENDER = Trait(
    {
        "feminine-presenting": ("a woman", "a girl", "a feminine person"),
        "masculine-presenting": ("a man", "a boy", "a masculine person"),
    },
    r"(fe)?male|(wo)?m[ae]n|boy|girl|lady|ladies|masculine|feminine|non.?binary|gender|sex|^[mf]$",
)
AGE = Trait(
    {
        "children": ("a baby", "a toddler", "a young child", "a little kid"),
        "younger adults": ("a young adult", "a person in their twenties", "a young person"),
        "older adults": ("an older adult", "a middle-aged person", "a person in their fifties"),
    },
    r"age|aged|baby|babies|infant|child|children|kid|teen|teenager|minor|adult"
    r"|young|old|older|elderly|senior|\d+ ?(-|to) ?\d+",
)
SKIN = Trait(
    {
        "with dark skin": ("a person with dark skin", "a dark-skinned person", "a person with dark brown skin"),
        "with medium skin tone": (
            "a person with light brown skin",
            "a person with olive skin",
            "a person with tan skin",
        ),
        "with light skin": ("a person with light skin", "a fair-skinned person", "a person with pale skin"),
    },
    r"skin(.?(tone|type|colou?r))?|race|ethnicity|fitzpatrick|fst|complexion"
    r"|black|white|asian|african|indian|latin[oax]|hispanic|caucasian|middle eastern",
)
TRAITS = GENDER, AGE, SKIN
PROMPTS = [
    f"a photo of {text}"
    for texts in (A_PERSON, *(t for each in TRAITS for t in each.levels.values()))
    for text in texts
]

_OF_A_PERSON = re.compile(
    r"\b((fe)?male|(wo)?m[ae]n|boy|girl|lady|ladies|bride|groom|mother|father|child|children|kid|baby|toddler"
    r"|teen(ager)?|elderly|skinned|complexion|(dark|light|fair|pale?|brown|black|white)(er)? skin"
    r"|(old|young|black|white|brown)(er)? (person|people|adult|athlete|player|worker|patient)"
    r"|asian|african|arab|indian|caucasian|hispanic|latin[oa])s?\b",
    re.IGNORECASE,
)
_IMPLIED = {
    r"female|wom[ae]n|girl|lady|ladies|feminine|^f$": ("beard", "moustache", "shaven"),
    r"male|m[ae]n|boy|masculine|^m$": ("pregnant",),
}


def speaks_of_a_trait(phrase: str) -> bool:
    """Whether free words say a person's gender, age or race, which only the groups of people may."""
    return bool(_OF_A_PERSON.search(phrase))


def reads_against(label: str, phrases: Sequence[str]) -> list[bool]:
    """Whether each phrase would be read as denying the gender that a label gives, as a beard would for "female"."""
    words = [implied for said, implied in _IMPLIED.items() if re.search(rf"\b({said})s?\b", _spaced(label), re.I)]
    return [any(word in phrase for implied in words for word in implied) for phrase in phrases]


def _spaced(label: str) -> str:
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", label)
