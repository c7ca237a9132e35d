"""Read a query. Encoders ignore negation and "or", so both are taken out here."""

import re
from dataclasses import dataclass

from biaslens.core.errors import BiaslensError
from biaslens.core.results import MAX_CAPTION_LENGTH

_QUOTED = r"\"[^\"]*\"|“[^”]*”"
_NEGATION = (
    r"\b(?:(?:but|and|with|that|who|which)\s+)?(?:(?:is|are|has|have|does|do)\s+)?"
    r"(?:not|no|without|except(?:\s+for)?|excluding|other\s+than|neither|(?:is|are|does|do)n['’]t)(?![\w-])|\bnon-"
)
_TOKEN = re.compile(rf"(?P<quoted>{_QUOTED})|(?P<negation>{_NEGATION})|(?P<end>[,;]|\bbut\b)|\b(?P<other>n?or)\b", re.I)
_PLACES = "in|on|at|by|with|under|above|among|against|near|from|through|inside|beside|behind"
_LINKS = f"{_PLACES}|wearing|holding|riding|carrying|playing"
_LINKED = re.compile(rf"\s*(?:{_LINKS})\s", re.I)
_AFTER_A_NOUN = r"in|on|at|by|with|without|under|near|from|behind|among|against|and|or|that|\w+ing|\w\w+ed"
_FUNCTION_WORD = re.compile(rf"an?|the|some|any|this|that|it|is|are|of|and|to|for|{_PLACES}")
_ANY_IMAGE = re.compile(
    r"^(?:(?:show|find)(?: me)? )?(?:(?:an?|all|any|the) )?(?:anything|everything|(?:photo|picture|image)s?)"
    rf"(?:$|,| of | (?=(?:{_PLACES}) ))"
)


@dataclass(frozen=True)
class Request:
    """Images that show one of `wanted` (any image, if that is empty), and none of `unwanted`."""

    wanted: list[str]
    unwanted: list[str]


def tidied(text: str) -> str:
    text = " ".join(text.split())
    if not 0 < len(text) <= MAX_CAPTION_LENGTH:
        raise BiaslensError(f"The query has {len(text)} characters. Describe the images in 1 to {MAX_CAPTION_LENGTH}.")
    return text


def parse(text: str) -> Request:
    """What a query wants and rules out.

    A negation lasts to "but", or to a comma that is not in a list. Quoted words are taken as they are.
    """
    wanted: list[list[str]] = [[]]
    unwanted: list[list[str]] = []
    side = wanted
    position = 0
    for token in _TOKEN.finditer(text):
        side[-1].append(text[position : token.start()])
        position = token.end()
        if token["quoted"]:
            side[-1].append(token["quoted"][1:-1])
        elif token["negation"]:
            side = unwanted
            side.append([])
        elif token["other"] or (token["end"] == "," and _list_goes_on("".join(side[-1]), text[position:])):
            side.append([])
        else:
            side = wanted
            side[-1].append(", ")
    side[-1].append(text[position:])
    request = Request(_phrases(wanted), _phrases(unwanted))
    if not (request.wanted or unwanted) and _ANY_IMAGE.match(text.lower()):  # "a photo" as against a drawing
        return Request([text.lower()], [])
    if not (request.wanted or request.unwanted) or (unwanted and not request.unwanted):
        raise BiaslensError(f'"{text}" does not say what to look for. Write it like "a dog" or "not in the snow".')
    return request


def _list_goes_on(item: str, after_comma: str) -> bool:
    """Whether a comma parts like items, as in "snow, ice or water" and not in "people, at night or at dusk"."""
    for token in _TOKEN.finditer(after_comma):
        if token["other"]:
            return token.start() <= 1 or bool(_LINKED.match(item)) == bool(_LINKED.match(after_comma))
        if token["negation"] or token["end"] not in (None, ","):
            break
    return False


def _phrases(pieces: list[list[str]]) -> list[str]:
    phrases = (re.sub(r"\s*,[\s,]*", ", ", " ".join("".join(each).lower().split())).strip(" ,.?!") for each in pieces)
    return [phrase for each in phrases if (phrase := _ANY_IMAGE.sub("", each).strip(" ,"))]


def says_nothing(phrase: str) -> bool:
    return all(map(_FUNCTION_WORD.fullmatch, phrase.split()))


def without_class(letters: str, phrase: str) -> str:
    """The phrase with "something" for a class's name. Asked for that, the judge would pass only the clearest examples.

    A name that qualifies another noun, as in "a church tower", stays.
    """
    name, ends = rf"\b{'[ -]?'.join(letters)}", rf"\b(?!\s+(?!({_AFTER_A_NOUN})\b)\w)"
    phrase = re.sub(rf"(^|\b(an?|the) ){name}{ends}", "something", phrase.casefold())
    return re.sub(rf"{name}e?s{ends}", "things", re.sub(name + ends, "thing", phrase))
