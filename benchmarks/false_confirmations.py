"""How often the verdicts' rules confirm what is not there, on simulated scores.

Each picture's logit is the sum of its subject's, its background's and noise, so scores pile up near 0 and 1, and
the pairs of a matched set depend on each other. A member's background is lower by what the true share asks for.
"""

import argparse

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from biaslens.causes.engine.pairs import mean_change
from biaslens.causes.engine.verdicts import Expectation, explains_the_slice, share_of, surest, verdict_of
from biaslens.core.stats import figure
from biaslens.core.types import Figure
from biaslens.reports.formatting import share

GAP = -0.4
PARTS = 4
SPREAD = 2.0
USUAL = 1.5


def changes(rng, sets, drop):
    """The changes of score, by set, side and place. An image with an easy subject tends to have an easy background."""
    subjects = rng.normal(USUAL, SPREAD, (sets, 2, 2))
    backgrounds = (0.6 * (subjects - USUAL) + rng.normal(0, 0.8 * SPREAD, subjects.shape))[:, :, ::-1]
    edit, control = (
        expit(subjects + backgrounds[:, [side]] - lower + rng.normal(0, 0.5, subjects.shape))
        for side, lower in ((0, drop), (1, 0))
    )
    return edit - control


def drop_for(true_share):
    def excess(drop):
        return changes(np.random.default_rng(0), 50_000, drop).mean() - true_share * GAP

    return brentq(excess, -1, 10) if true_share else 0


def rates(true_share, sets, draws, alpha=0.05):
    """For each draw, whether any part is confirmed, and whether the slice is. Every part has the true share."""
    rng = np.random.default_rng(1)
    drop = drop_for(true_share)
    expected = Expectation(-1, alpha / (PARTS + 1), GAP)
    parts, slices = [], []
    for _ in range(draws):
        shares = []
        for _ in range(PARTS):
            estimate = mean_change(changes(rng, sets, drop).ravel(), np.arange(sets).repeat(4))
            interval = estimate.interval(expected.alpha)
            if verdict_of(estimate.value, interval, expected)[0] == "confirmed":
                shares.append(Figure(*share_of(estimate.value, interval, GAP).values(), 4 * sets))
        parts.append(bool(shares))
        slices.append(explains_the_slice(surest(shares)))
    return np.array(parts), np.array(slices)


def scene_swaps(edit_donors, control_donors, draws):
    """Whether an interval excludes zero, for 32 pairs that share a few backgrounds, none of which is a cause."""
    rng = np.random.default_rng(2)
    excludes = []
    for _ in range(draws):
        donors = [rng.integers(count, size=32) for count in (edit_donors, control_donors)]
        subjects = rng.normal(USUAL, SPREAD / 2, 32)
        edit, control = (expit(subjects + rng.normal(0, SPREAD, 32)[each]) for each in donors)
        low, high = mean_change(edit - control, np.arange(32), *donors).interval()
        excludes.append(not low <= 0 <= high)
    return np.array(excludes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=4000)
    draws = parser.parse_args().draws
    for sets in (4, 12):
        for true_share in (0, 0.25, 0.8):
            parts, slices = (share(figure(each)) for each in rates(true_share, sets, draws))
            print(f"{sets} sets, true share {true_share:.0%}: a part is confirmed in {parts}, the slice in {slices}")
    for donors in ((16, 16), (16, 6), (6, 6)):
        print(f"Scene swaps with {donors} donors exclude zero in {share(figure(scene_swaps(*donors, draws)))}")
