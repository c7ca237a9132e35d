"""Whether a column's values may be people's identities, which a private run must not publish.

Many images of one person look just like images of many people, so a count of images cannot settle it. The title and
the form of the values have to.
"""

import re

import numpy as np

from biaslens.core.records import FEW_GROUPS
from biaslens.core.vectors import codes


def _words(text: str) -> set[str]:
    return set(text.split())


_IDENTITIES = _words(
    "patient pat pt subject subj person people participant individual user customer client owner author uploader "
    "photographer annotator operator reader doctor physician radiologist clinician employee member student pupil donor "
    "driver speaker celebrity case record who identity surname forename nickname username login email mail phone "
    "telephone mobile address postcode zip zipcode mrn ssn nhs passport accession dob birthdate birthday birth "
    "initials surgeon nurse rater labeller labeler reviewer child alias by"
)
_LABELS = _words("name id uid uuid guid pid identifier number num no nr code key index idx ref first last full given")
# What many people share, though its values may look like names.
_SHARED = _words(
    "site hospital clinic centre center institution lab ward department location place city region state country "
    "device camera scanner machine model manufacturer vendor source dataset sex gender race ethnicity language age "
    "type kind category class subclass breed species diagnosis condition finding background setting scene view "
    "skin tone colour color hair weather light lighting ethnic fitzpatrick grade stage status severity fold month year "
    "weight height bmi"
)
_E_MAIL = re.compile(r"\S@\S")
_SERIAL = re.compile(r"(?<![\d.])(\d[- /]?){6,}(?![\d.])")
_CODE = re.compile(r"[^\W\d_]\D*\d+")  # such as P017
_FEW_CODES = 4  # as in "stage 1" to "stage 4"
_NAME_PARTS = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*")
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?")


def identifies_people(title: str, values: np.ndarray, groups: np.ndarray | None) -> str | None:
    """Why the column seems to, if it does. `groups` has each image's value of --group."""
    filled = values != ""
    distinct = np.unique(values[filled]).tolist()
    if groups is not None and len(distinct) > 1 and _same_partition(values[filled], groups[filled]):
        return "it tells the same images apart as --group does"
    if {each.casefold() for each in distinct} <= _words("0 1 -1 0.0 1.0 yes no y n true false"):
        return None
    words = _title_words(title)
    subjects = [word for word in words if word not in _LABELS]
    may_be_identity = (_IDENTITIES | {"name", "id"}).intersection(words) and not _SHARED.intersection(words)
    if may_be_identity or (subjects[-1] in _IDENTITIES if subjects else words):
        return "its title is that of an identity"
    if any(map(_E_MAIL.search, distinct)):
        return "they look like e-mail addresses"
    if _SHARED.intersection(words):
        return None
    if any(map(_SERIAL.search, distinct)) or sum(bool(_CODE.fullmatch(each)) for each in distinct) > _FEW_CODES:
        return "they look like codes, dates or serial numbers"
    if sum(map(_is_like_a_name, distinct)) > len(distinct) / 2:
        return "they look like people's names"
    if sum(not _NUMBER.fullmatch(each) for each in distinct) >= FEW_GROUPS:
        return "there are so many that each may be one person's"
    return None


def _same_partition(one: np.ndarray, other: np.ndarray) -> bool:
    return len(np.unique(one)) == len(np.unique(other)) == codes(one, other).max() + 1


def _title_words(title: str) -> list[str]:
    """Of "PatientID", "patient_ids" and "patientid" alike."""
    known = _IDENTITIES | _LABELS | _SHARED
    words = []
    for word in re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).casefold()):
        word = word if word in known or word.removesuffix("s") not in known else word[:-1]
        halves = ([word[:at], word[at:]] for at in range(1, len(word)) if word[:at] in known and word[at:] in _LABELS)
        words += [word] if word in known else next(halves, [word])
    return words


def _is_like_a_name(value: str) -> bool:
    """Two to four words, of which the first and the last have capitals: "Ada de Vries", "VRIES^ADA", "A. Vries"."""
    parts = _NAME_PARTS.findall(value)
    return 2 <= len(parts) <= 4 and parts[0][0].isupper() and parts[-1][0].isupper()
