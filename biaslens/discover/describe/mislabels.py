"""Whether a slice's labels may be wrong, by the classes' names.

Look-alikes are no evidence: images that share the classifier's shortcut also lie near the other class's images. Words
were learnt from other data, and say what a picture shows.
"""

from collections import Counter

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import product, strided
from biaslens.discover.describe.contrast import rest_of
from biaslens.discover.propose.candidates import MIN_SIZE
from biaslens.seeing.detector import Detector

_RELIABLE = 0.85  # how often the two names must be right about the images outside the slice
_CLEARLY = 0.4  # the share of the usual lead of the right name, by which the other name must lead
_MOST_RIVALS = 5
_KNOWN_IMAGES = 500


def suspects(records: Records, members: np.ndarray, detector: Detector) -> np.ndarray:
    """The members that the classifier and the names both give to another class, if they make most of the gap."""
    none = np.zeros(0, int)
    if records.predicted is None:
        return none
    rows = np.flatnonzero(members)
    shortfall = records.confidence[rest_of(records, members)].mean() - records.confidence
    wrong = rows[records.predicted[rows] != records.labels[rows]]
    if not 0 < shortfall[rows].sum() <= 2 * shortfall[wrong].sum():
        return none
    found = [none]
    pairs = Counter(zip(records.labels[wrong].tolist(), records.predicted[wrong].tolist(), strict=True))
    for (own, other), _ in pairs.most_common(_MOST_RIVALS):
        names = detector.directions([f"a photo of {detector.word(each)}" for each in (own, other)])
        asked = wrong[(records.labels[wrong] == own) & (records.predicted[wrong] == other)]
        found.append(_named_otherwise(records, members, asked, own, other, names[1] - names[0]))
    doubted = np.concatenate(found)
    return doubted if 2 * shortfall[doubted].sum() >= shortfall[rows].sum() else none


def _named_otherwise(
    records: Records, members: np.ndarray, asked: np.ndarray, own: str, other: str, towards: np.ndarray
) -> np.ndarray:
    """Those of `asked` that the name of the class `other` fits clearly better than that of their `own`.

    `towards` leads from the latter name to the former. The pool may have no image of `other`.
    """
    usual = []
    for label, sign in ((own, -1), (other, 1)):
        known = strided(np.flatnonzero((records.labels == label) & ~members), _KNOWN_IMAGES)
        if len(known) >= MIN_SIZE:
            leads = sign * product(records.embeddings, towards, known)
            if np.mean(leads > 0) < _RELIABLE:
                return asked[:0]
            usual.append(np.median(leads))
    return asked[product(records.embeddings, towards, asked) > _CLEARLY * usual[-1]] if usual else asked[:0]
