"""Count the members and the other images of which a proposed phrase is true."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit

from biaslens.discover.describe.phrases import Proposal, Sides
from biaslens.seeing.detector import CLEARLY, LEAST_SCORE, PRESENT, Detector
from biaslens.seeing.judge import Judge


def chances(
    proposals: Sequence[Proposal], sides: Sides, detector: Detector, judge: Judge | None
) -> Iterator[np.ndarray]:
    """For each proposal, the chance that its name holds of each of the rows: by the judge, or else by the vectors."""
    if not proposals:
        return
    rows, inside = sides.rows, sides.inside
    directions = np.array([each.direction for each in proposals])
    scores = detector.scores(directions, rows, detector.windows_on_demand(rows, judge)).T
    verdicts = judge.answers(rows, [each.caption.text for each in proposals]).T if judge else None
    for at, proposal in enumerate(proposals):
        if verdicts is not None:
            log_odds = _agreed(proposal, verdicts[at], scores[at], inside)
        else:  # a member lacks only what it clearly does not show
            needed = np.where(inside & (not proposal.is_shown), LEAST_SCORE, detector.cut_off(scores[at]))
            log_odds = scores[at] - needed
        yield expit(log_odds if proposal.is_shown else -log_odds)


def _agreed(proposal: Proposal, verdicts: np.ndarray, scores: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The log odds that each image shows a phrase, where doubt counts against the name.

    The judge says yes to much that it does not know, above all to objects. So the encoder's `scores` must agree,
    unless the judge came up with the phrase itself; and where both sides get a yes, the line is drawn between them.
    """
    both = verdicts if proposal.is_said else verdicts + scores - LEAST_SCORE
    line = max((both[inside].mean() + both[~inside].mean()) / 2, 0)
    needed = CLEARLY * proposal.caption.text.startswith("with ") * (inside == proposal.is_shown)
    log_odds = np.minimum(verdicts - needed, both - line)
    if proposal.is_shown or proposal.is_said:
        return log_odds
    return np.where(inside, np.maximum(log_odds, scores - PRESENT), log_odds)
