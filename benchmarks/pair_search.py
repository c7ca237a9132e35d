"""The classifier calls that the search and random search need to find a cause made of two attributes."""

from itertools import product

import numpy as np

from biaslens.search.combinations import RUNGS, Space, search

SPACE = Space({f"axis {axis}": {f"{axis}{value}": [1.0] for value in "ab"} for axis in range(5)})
GAP = -0.4
NOISE = 0.15
MOST_TRIALS = 2000


class Classifier:
    """Loses confidence only where both attributes of its pair are present. Counts the images that it scores."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.calls = 0
        axes = sorted(self.rng.choice(5, 2, replace=False))
        self.pair = tuple((f"{axis}{self.rng.choice(['a', 'b'])}", 1.0) for axis in axes)

    def __call__(self, combination, start, stop):
        self.calls += stop - start
        return GAP * (set(self.pair) <= set(combination)) + self.rng.normal(0, NOISE, stop - start)


def calls(seed):
    """Both searches start with the pair's attributes alone, as a slice's names would, and stop on the exact pair."""
    guided = Classifier(seed)
    starts = [(each,) for each in guided.pair]
    found = search(
        SPACE, guided, GAP, starts=starts, trials=MOST_TRIALS, seed=seed, stop=lambda best: guided.pair in best
    )
    assert guided.pair in found
    options = [[None, *((name, 1.0) for name in values)] for values in SPACE.axes.values()]
    everything = [tuple(filter(None, choice)) for choice in product(*options)]
    others = [each for each in everything if each and each not in starts]
    # Random search never repeats a combination, which favours it.
    tried = (
        len(starts) + np.random.default_rng(seed).permutation(len(others)).tolist().index(others.index(guided.pair)) + 1
    )
    return guided.calls, tried * RUNGS[-1], tried * RUNGS[0]


if __name__ == "__main__":
    guided, random, least = np.median([calls(seed) for seed in range(20)], axis=0)
    print(f"{SPACE.size} combinations, median of 20 seeds: the search {guided:.0f} calls, random search {random:.0f}")
    print(f"Random search on only the first {RUNGS[0]} images of each trial: {least:.0f}")
