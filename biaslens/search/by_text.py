"""Which images a text asks for."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from biaslens.search.language import Request, says_nothing
from biaslens.search.matches import Matches
from biaslens.seeing.detector import Detection, Detector
from biaslens.seeing.judge import Judge
from biaslens.seeing.relevance import expected_f1

_CLEAR = 0.5  # the F1 that the matches must be expected to have
_CERTAIN = 20.0  # log odds


def text_matches(
    request: Request,
    rows: np.ndarray,
    measured: Callable[[str], np.ndarray | None],
    detector: Detector,
    judge: Judge | None,
) -> Matches:
    """`rows` are searched. If a phrase names a measure, `measured` gives how far each row is past its limit."""
    nothing = np.full(len(detector.records), -np.inf)

    def find(phrase: str) -> Detection:
        if (excess := measured(phrase)) is not None:
            return Detection(excess + np.where(excess > 0, _CERTAIN, -_CERTAIN))
        if says_nothing(phrase):
            return Detection(nothing)
        found = detector.find(phrase, rows, judge)
        return replace(found, log_odds=detector.records.by_image(found.log_odds, rows, -np.inf))

    wanted = list(map(find, request.wanted))
    shown = np.max([each.log_odds for each in wanted], axis=0) if wanted else -nothing
    unwanted = {phrase: find(phrase) for phrase in request.unwanted} if shown[rows].max() > 0 else {}
    ruled_out = np.max([nothing, *(each.log_odds for each in unwanted.values())], axis=0)
    log_odds = np.minimum(shown, -ruled_out)
    return Matches(
        inside=log_odds > 0,
        score=log_odds,
        excluded=ruled_out > 0 if unwanted else None,
        unseen=tuple(phrase for phrase, each in unwanted.items() if each.log_odds.max() <= 0),
        is_clear=expected_f1(log_odds[rows]) >= _CLEAR,
        judged=sum(each.judged for each in [*wanted, *unwanted.values()]),
    )
