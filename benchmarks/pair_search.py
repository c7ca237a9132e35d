"""The classifier calls that the search needs to find a cause of two attributes, with TPE and with random trials."""

import numpy as np
from optuna.samplers import RandomSampler
from scipy.stats import bootstrap

from biaslens.search.combinations import Space, search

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


def calls(seed, sampler=None):
    """The search starts with the pair's attributes alone, as a slice's names would, and stops on the exact pair."""
    classifier = Classifier(seed)
    found = search(
        SPACE,
        classifier,
        GAP,
        starts=[(each,) for each in classifier.pair],
        trials=MOST_TRIALS,
        seed=seed,
        stop=lambda best: classifier.pair in best,
        sampler=sampler,
    )
    assert classifier.pair in found
    return classifier.calls


def mean_with_interval(values):
    low, high = bootstrap([values], np.mean, rng=0).confidence_interval
    return f"{np.mean(values):.0f} ({low:.0f} to {high:.0f})"


if __name__ == "__main__":
    seeds = range(200)
    guided = np.array([calls(seed) for seed in seeds])
    random = np.array([calls(seed, RandomSampler(seed)) for seed in seeds])
    print(f"Mean calls among {SPACE.size} combinations, over {len(seeds)} seeds")
    print(f"TPE: {mean_with_interval(guided)}")
    print(f"RandomSampler in the same loop: {mean_with_interval(random)}")
    print(f"TPE less random, seed by seed: {mean_with_interval(guided - random)}")
