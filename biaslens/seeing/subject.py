"""The subject's share of the frame, from the windows that match the name of an image's class."""

import numpy as np
from scipy.special import expit

from biaslens.core.vectors import chunks
from biaslens.embeddings.windows import CELLS, window_masks
from biaslens.pipeline.measures import Measure
from biaslens.seeing.detector import Detector, window_scores

SMALL = 0.15
LARGE = 0.5
SUBJECT_SHARE = Measure(
    "subject",
    "smaller in the frame",
    "larger in the frame",
    under=(SMALL, "small in the frame"),
    over=(LARGE, "large in the frame"),
)

_FOUND = 3.0  # the score of a window that shows the subject
_SHARE_OF_BEST = 0.6  # that is enough instead, so that a subject is not small for being hard to recognise
_STEEPNESS = 3


def subject_shares(detector: Detector) -> np.ndarray | None:
    """The share of each row's frame that its subject fills. None without regions.

    It is NaN where no window shows the subject, and in all of a class whose name the encoder finds in under half of
    its images. A cell is the subject's if every window over it matches, and it has detail: a window of plain sky takes
    on the meaning of the rest of the image.
    """
    if (regions := detector.regions()) is None:
        return None
    records = detector.records
    covers = window_masks(CELLS**2)[1:]
    shares = np.full(len(records), np.nan, np.float32)
    for label in range(len(records.class_labels)):
        own = np.flatnonzero(records.classes == label)
        for part in chunks(len(own)):
            images = records.image_of[own[part]]
            scores = window_scores(regions.windows[images], detector.class_direction(label)[None])
            best = scores.max(axis=1)
            cells = np.where(covers, scores, np.inf).min(axis=1)
            inside = expit(_STEEPNESS * (cells - np.minimum(_FOUND, _SHARE_OF_BEST * best))) * regions.detail[images]
            shares[own[part]] = np.where(best[:, 0] >= _FOUND, inside.mean(axis=1), np.nan)
        if np.isnan(shares[own]).mean() > 0.5:
            shares[own] = np.nan
    return None if np.isnan(shares).all() else shares
