"""Queries that the pixels answer better than an encoder, which is trained to look past them."""

import re

import numpy as np

from biaslens.pipeline.measures import MEASURES
from biaslens.search.cutoff import Matches

_WORDS = {
    "a dark photo": "dark|too dark|underexposed|low light|dim|dimly lit|poorly lit",
    "a black and white photo": "black (and|&) white|black-and-white|b&w|gr[ae]yscale|monochrome",
    "with JPEG compression artefacts": "(jpe?g |compression |jpe?g compression )art[ei]facts|heavily compressed",
    "with a plain border or margins": "(plain )?(border|margin)s?|letterboxed",
}


def measured(phrase: str, measures: np.ndarray | None) -> Matches | None:
    """The images past the limit that a scan names in such words. None if the phrase is about something else."""
    if measures is None:
        return None
    excesses = [
        sign * (values - limit[0]) / (values.std() + 1e-6)
        for measure, values in zip(MEASURES, measures.T, strict=False)  # an earlier run has fewer
        for sign, _, limit in measure.ends
        if limit and re.fullmatch(rf"(in |with )?(an? )?({_WORDS[limit[1]]})( (photo|picture|image)s?)?", phrase)
    ]
    if not excesses:
        return None
    excess = np.max(excesses, axis=0).astype(np.float32)
    return Matches(excess > 0, excess)
