"""Queries that a measure answers better than the encoder, which is trained to look past light, colour and size."""

import re
from collections.abc import Callable

import numpy as np

from biaslens.core.errors import BiaslensError
from biaslens.core.regions import MOST_IMAGES
from biaslens.pipeline.measures import MEASURES
from biaslens.seeing.subject import LARGE, SMALL

_WORDS = {
    "a dark photo": "dark|too dark|underexposed|low light|dim|dimly lit|poorly lit",
    "a black and white photo": "black (and|&) white|black-and-white|b&w|gr[ae]yscale|monochrome",
    "with JPEG compression artefacts": "(jpe?g |compression |jpe?g compression )art[ei]facts|heavily compressed",
    "with a plain border or margins": "(plain )?(border|margin)s?|letterboxed",
}
_SIZE = re.compile(
    r"(?:(?:an?|the) )?(?:subjects? (?:is |are )?)?(?:(?P<small>small|tiny)|large|big)(?: in (?:the )?frame| subjects?)"
)


def measured(
    phrase: str, measures: np.ndarray | None, subject_shares: Callable[[], np.ndarray | None]
) -> np.ndarray | None:
    """How far each row is past the limit that a scan names in such words. None if the phrase names no measure."""
    if size := _SIZE.fullmatch(phrase):
        if (shares := subject_shares()) is None:
            raise BiaslensError(
                "This run cannot tell the subject's size. That needs classes with plain names, and a scan with SigLIP "
                f"of at most {MOST_IMAGES:,} images (see --sample), without --embeddings."
            )
        return np.nan_to_num(SMALL - shares if size["small"] else shares - LARGE, nan=-1)
    stored = zip(MEASURES, () if measures is None else measures.T, strict=False)  # a run may lack the last ones
    excesses = [
        sign * (values - limit[0]) / (values.std() + 1e-6)
        for measure, values in stored
        for sign, _, limit in measure.ends
        if limit and re.fullmatch(rf"(in |with )?(an? )?({_WORDS[limit[1]]})( (photo|picture|image)s?)?", phrase)
    ]
    return np.max(excesses, axis=0) if excesses else None
