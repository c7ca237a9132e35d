"""The grammar of a hypothesis: which words name attributes, and what it says that they do to the score."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from biaslens.core.errors import BiaslensError
from biaslens.core.investigation import Relation


@dataclass(frozen=True)
class Effect:
    """What a verb says of the score: the `sign` of its change, or 0 if unsaid, and whether that is `denied`."""

    sign: int
    denied: bool = False


@dataclass(frozen=True)
class Sentence:
    """What adding the things that the `phrases` name is said to do. A denial has sign 0: either way would refute it."""

    phrases: list[str]
    relation: Relation
    sign: int
    denied: bool = False
    lacking: bool = False  # it spoke of their absence, and has been turned round


_WELL = r"sure|confident|accurate(?:ly)?|reliabl[ey]|well|good|correct(?:ly)?"
_FAULTS = r"mistakes?|errors?|problems?|trouble|failures?|harm\w*"
_HARMS = (
    rf"fail\w*|wors\w+|struggl\w+|unsure|less (?:{_WELL}|robust)|hurts?|confus\w+|drops?|lowers?|wrong|poorly|badly|"
    rf"bad|{_FAULTS}|misclassif\w+|biased against|low confidence|suffers?|degrade[sd]?|fooled|vulnerable|unreliable|"
    r"inaccurate"
)
_ERRS = r"fails?|struggles?|errs?|(?:be |is )?(?:wrong|confused)"
_FEWER_FAULTS = (
    rf"\b(?:less (?:likely to|often) (?:{_ERRS})|(?:{_ERRS}) less(?: often)?|(?:lowers?|reduce[sd]) (?:{_FAULTS})"
    rf"|(?:{_FAULTS}) (?:drops?|falls?|decreases?|go(?:es)? down|(?:is|are) (?:lower|rarer)))\b"
)
_MORE_FAULTS = (
    rf"\b(?:more (?:likely to|often) (?:{_ERRS})|(?:{_ERRS}) more(?: often)?|(?:more|higher|raises?) (?:{_FAULTS})"
    rf"|(?:{_FAULTS}) (?:rises?|grows?|increases?|go(?:es)? up|(?:is|are) higher))\b"
)
_HELPS = (
    rf"rel(?:y|ies|iant)|need(?:s|ed)?|depend(?:s|ent)?|better|best|more (?:{_WELL})|helps?|raises?|require[sd]?|"
    r"prefers?|improves?"
)
# Each kind of verb, with what it says as it stands and when negated. Of verbs that stand together, as in "works
# badly" or "fails to recognise", the first kind here decides.
_VERBS = {
    "eases": (rf"(?:fewer|less) (?:{_FAULTS}|confused)|(?:fail|struggle)s? less", Effect(1), Effect(1, True)),
    "harms": (_HARMS, Effect(-1), Effect(-1, True)),
    "helps": (_HELPS, Effect(1), Effect(1, True)),
    "ignores": (
        r"unaffected|insensitive|independent|invariant|regardless|irrelevant|ignores?|unbiased|"
        r"(?:equally|just as) (?:well|good)|the same",
        Effect(0, True),
        Effect(0),
    ),
    "copes": (
        r"robust|immune|resistant|cop(?:es?|ing)|handles?|tolerates?|fine|ok(?:ay)?",
        Effect(-1, True),
        Effect(-1),
    ),
    "works": (
        rf"work(?:s|ing)?|recogni[sz]\w+|identif(?:y|ies)|detects?|classif(?:y|ies)|{_WELL}",
        Effect(1),
        Effect(-1),
    ),
    "matters": (
        r"affect(?:s|ed)?|matters?|sensitive|influence[sd]?|cares?|biased|changes?|"
        r"(?:(?<=no )|(?<=an )|(?<=any )|(?<=a ))(?:effect|impact|difference)",
        Effect(0),
        Effect(0, True),
    ),
}
_VERB = "|".join(pattern for pattern, _, _ in _VERBS.values())
_NOT = r"not|no|never|hardly|barely|rarely|seldom|unable|unlikely"
_WITHOUT = r"not|no|non|never|without|neither|nor|unless|except|lack(?:s|ing)?|absence|away from|other than"
_AUXILIARY = (
    r"(?:it|they|there)(?:'?(?:s|re))?|(?:the )?(?:model|classifier)s?|i|think|believe|maybe|perhaps|only|is|are|was|"
    r"were|be|been|being|does|do|did|could|will|would|should|has|have|gets?|makes?|performs?|seems?|very|really|"
    r"at all|(?:the |its )?(?:scores?|confidence|accuracy|predictions?)"
)
# These may also be part of a name, as in "next to a tin can".
_BEFORE_A_VERB = r"an?|to|as|can|any|longer|much|ever|always|often|usually|actually|still|able|tends?|appears?|likely"
_FILLER = (
    rf"{_AUXILIARY}|(?:the )?(?:photo|image|picture)s?|when(?:ever)?|if|whether|because(?: of)?|that|both|either|"
    r"even|also|about|the (?:animal|subject|object)(?= is)"
)
# A verb with the negations and small words that lead up to it. What follows the last verb is about the attribute.
_PREDICATE = re.compile(rf"\b(?:(?:{_NOT}|{_VERB}|{_AUXILIARY}|{_BEFORE_A_VERB}) )*(?:{_VERB})\b(?!-| lit\b)")
# "In good light" and "at work" hold no verb.
_IN_A_NAME = re.compile(r"\b(in|on|at|with|without|under|an?|the) (good|fine|work|working)\b")
_JOINTS = re.compile(r"\b(and|or|nor|but|while|whereas)\b|[,;]")
_SMALL_WORDS = re.compile(r"\b(?:a|an|the|in|on|at|by|with|for|of|photo|image|picture|background|light|lighting)s?\b")
_GLUE = "\u01c3"  # a letter that stands for the spaces of a name that must stay whole


def read_sentence(text: str, about: str, names: Iterable[str] = ()) -> Sentence:
    """What a hypothesis claims. Raises a BiaslensError if it can be read in two ways.

    The name of the class that it is `about` is no attribute, and `names` such as "black and white" stay whole.
    """
    words = _plain(text, about, names)
    effects = {_effect(predicate) for predicate in _PREDICATE.findall(words)}
    rest = _PREDICATE.sub(" ", words)
    parts = [part for part in _JOINTS.split(rest)[::2] if bare(_phrase(part))]
    phrases = list(dict.fromkeys(map(_phrase, parts)))
    if effects and not phrases:
        raise BiaslensError(f'The hypothesis "{text}" names no attribute. Add one, as in "it fails at night".')
    opening = _PREDICATE.split(words)[0]
    if effects and re.search(r"\b(?:not|never)\b", re.split(r"\b(?:when|whenever|if|that|which)\b", opening)[0]):
        raise BiaslensError(
            f'In the hypothesis "{text}", it is unclear what the negation belongs to. Put it next to the verb or the '
            'attribute, as in "it does not fail at night" or "it fails without grass".'
        )
    effects = {each for each in effects if each.sign or each.denied} or effects
    if len(effects) > 1 and len(phrases) > 1:
        raise BiaslensError(
            f'The hypothesis "{text}" claims different effects for different things. Give each its own hypothesis, '
            'such as "it fails at night" and "it needs grass".'
        )
    effect = effects.pop() if len(effects) == 1 else Effect(0)
    either = bool(re.search(r"\bn?or\b", rest))
    exception = bool(re.search(r"\b(?:unless|except)\b", rest))
    negated = [_is_negated(part, text) for part in parts]
    if any(negated) and not all(negated):
        # One negation covers a list in "unless A and B" and in "without A or B", but "without A and B" may not.
        listed = either and not any(re.match(r" *(?:in|on|at|by|with|when|if)\b", part) for part in parts[1:])
        if not negated[0] or any(negated[1:]) or not (exception or listed):
            raise _mixed(text)
    elif len(parts) > 1 and all(negated) and not re.search(r"\bnor\b", rest):
        either = not either  # to fail without A and without B is to work with either
    relation: Relation = "any" if either else "all"
    if effect.denied and not (exception and any(negated)):
        return Sentence(phrases, relation, 0, denied=True)
    # "It never fails unless it is dark" says that it fails there.
    lacking = any(negated) and not effect.denied
    return Sentence(phrases, relation, -effect.sign if lacking else effect.sign, lacking=lacking)


def split_prompt(text: str, about: str, names: Iterable[str] = ()) -> list[str] | None:
    """The phrases of a text, or None if it claims an effect. They keep their negations: "without a hat" is drawn."""
    words = _plain(text, about, names)
    if _PREDICATE.search(words):
        return None
    phrases = [_unglued(re.sub(rf"\b(?:{_FILLER})\b", " ", part)) for part in _JOINTS.split(words)[::2]]
    return list(filter(bare, phrases))


def bare(text: str) -> str:
    """The words that tell one attribute from another."""
    return " ".join(re.findall(r"\w+", _SMALL_WORDS.sub(" ", text.casefold().replace("grey", "gray"))))


def _plain(text: str, about: str, names: Iterable[str]) -> str:
    """The text in lower case, without the class, and with each negation a word of its own before what it negates."""
    words = re.sub(r"[\u2018\u2019\u02bc\u00b4`]", "'", text.casefold())
    for name in map(str.casefold, names):
        wholes = [name] if re.search(rf"\b(?:{_WITHOUT}|{_VERB})\b", name) else re.findall(r"\w+ and \w+", name)
        for whole in wholes:
            words = re.sub(rf"\b{re.escape(whole)}\b", lambda match: match[0].replace(" ", _GLUE), words)
    for pattern, plain in (
        (rf"\b(?:of )?(?:an? |the )?{re.escape(about.casefold())}s?\b", " "),
        (r"\b(?:cannot|(?:ca|wo|do|does|did|is|are|was|were|has|have|could|would|should)n'?t)\b", " is not "),
        (r"\bi doubt\b", " not "),
        (r"\bnot (?:only|just)\b", " "),
        (r"\s+", " "),
        (r"\bgets? (?:it|them|things) right\b", "works"),
        (r"\b(?:the )?error rates?\b", "errors"),
        (_FEWER_FAULTS, "fewer errors"),
        (_MORE_FAULTS, "errors"),
        (r"\b(?:(?:is|are) (?:missing|absent|removed)|not (?:there|present|visible))\b", "lacking"),
        (r"^ ?neither\b(.*?) (?=(?:" + _VERB + r")\b)", r"\1 not "),
        (rf"\b({_VERB}) neither\b", r"not \1"),
        (r"^ ?it(?:'s| is)(?: is)? not (.+) that (?=(?:" + _VERB + r")\b)", r"\1 not "),
        (rf"\b(?:not think|not believe) (?:that )?(.*?)(?=\b(?:{_VERB})\b)", r"\1 not "),
        (r"\s+", " "),
    ):
        words = re.sub(pattern, plain, words)
    return _IN_A_NAME.sub(rf"\1 \2{_GLUE}", words)


def _effect(predicate: str) -> Effect:
    negated = len(re.findall(rf"\b(?:{_NOT})\b", predicate)) % 2
    return next(effects[negated] for verb, *effects in _VERBS.values() if re.search(rf"\b(?:{verb})\b", predicate))


def _is_negated(part: str, text: str) -> bool:
    """Whether a part is negated. One with an attribute on each side, as "at night without grass", is refused."""
    sides = re.split(rf"\b(?:{_WITHOUT})\b", part)
    if sum(bool(bare(_phrase(side))) for side in sides) > 1:
        raise _mixed(text)
    return len(sides) % 2 == 0


def _phrase(part: str) -> str:
    words = _unglued(re.sub(rf"\b(?:(?:{_WITHOUT})(?: of)?|{_FILLER})\b-?", " ", part))
    return re.sub(r"^(?:to|any|from)\b ?| ?\b(?:to|much)$", "", words)


def _unglued(words: str) -> str:
    return " ".join(words.replace(_GLUE, " ").split()).strip(".!?")


def _mixed(text: str) -> BiaslensError:
    return BiaslensError(
        f'The hypothesis "{text}" negates some of its attributes and not others, so it can be read in two ways. Give '
        'each its own hypothesis, such as "it fails at night" and "it fails without grass".'
    )
