"""The short phrases of a caption, in the vocabulary's form: "a man on a sofa" has "with a person", "on a sofa"."""

import re

from biaslens.embeddings.people import speaks_of_a_trait

A_PERSON = "with a person"
A_GROUP = "with a group of people"

_PLACES = "in front of|next to|in|on|at|by|under|against|near|inside|behind|beside"
_BREAK = re.compile(
    rf"\b({_PLACES}|with|and|is|are|of|that|which|there|while|shows|depicts|has|can see"
    r"|\w+ing(?= (?:an?|the|some)\b))\b|[.,;:]"
)
_OF_THE_PICTURE = re.compile(r"\b(image|picture|photo(graph)?|foreground|scene|view|top|bottom|side|center|middle)\b")
_STOP_WORD = re.compile(r"an?|the|this|its?|s?he|his|her|they|their|we|i|some|few|group|background|objects?|close-up")
_ONE = re.compile(r"\b(\w*man|\w*mother|\w*father|boy|girl|lady|guy|baby|infant|child|kid|person)\b")
_SEVERAL = re.compile(r"\b(\w*men|boys|girls|ladies|guys|babies|infants|children|kids|couple|persons|people)\b")
_MOST_WORDS = 4


def caption_phrases(caption: str) -> list[str]:
    parts = _BREAK.split(caption.casefold())
    found = []
    for link, text in zip([None, *parts[1::2]], parts[::2], strict=True):
        words = text.split()
        if _SEVERAL.search(text):
            found += [A_PERSON, A_GROUP]
        elif _ONE.search(text):
            found.append(A_PERSON)
        elif (
            not all(map(_STOP_WORD.fullmatch, words)) and len(words) <= _MOST_WORDS and not _OF_THE_PICTURE.search(text)
        ):
            if link and re.fullmatch(_PLACES, link) and words[0] in ("a", "an", "the"):
                found.append(" ".join([link, *words]))
            elif words[0] in ("a", "an") or not any(word.endswith(("ing", "ed")) for word in words):
                found.append(" ".join(["with", *words]))
    return [phrase for phrase in dict.fromkeys(found) if not speaks_of_a_trait(phrase)]
