"""Compare TPE with Optuna's RandomSampler in the search's own loop, on simulated classifiers.

Each seed draws a space of 8 attributes on 4 or 5 axes, with 7 strengths and 1 to 4 wordings, and a cause in it. Both
samplers get the same classifier, images, first trials and number of trials. A search is judged by the loss of its best
combination without noise: 0.1 for each attribute, plus the share of the gap that it misses; 1 if it returns nothing.
Trials that are not pruned cost more calls, so random trials run once more, until they have had as many calls as TPE.
"""

import argparse
import zlib

import numpy as np
from optuna.samplers import RandomSampler
from scipy.special import expit
from scipy.stats import sem, t

from biaslens.search.combinations import RUNGS, Choice, Space, loss, search

GAP = -0.4
BUDGETS = (30, 100)
STRENGTHS = [level / 7 for level in range(1, 8)]
# For each kind of cause: its attributes, the share of the gap at their doses, and the noise of one image's change.
FAMILIES = {
    "single": (1, lambda one: one, 0.15),
    "additive": (2, lambda one, other: (one + other) / 2, 0.15),
    "interacting": (2, lambda one, other: one * other, 0.15),
    "peaked": (1, lambda one: 4 * one * (1 - one), 0.15),
    "moderated": (2, lambda one, other: one * (0.4 + 0.6 * other), 0.15),
    "noisy": (2, lambda one, other: (one + other) / 4 + one * other / 2, 0.3),
}
# Other settings of TPE were tried on these families, with seeds from 10,000. None clearly beat Optuna's defaults.
TUNED_ON = ("single", "additive", "interacting")


class Classifier:
    """The change in score that a combination makes on each image. Counts the images that it scores."""

    def __init__(self, family, seed):
        size, self._response, self._noise = FAMILIES[family]
        self._seed = [seed, list(FAMILIES).index(family)]
        rng = np.random.default_rng(self._seed)
        names = list("abcdefgh")
        axes = np.array_split(names, rng.integers(4, 6))
        wordings = {name: int(rng.choice([1, 2, 3, 4], p=[0.4, 0.2, 0.2, 0.2])) for name in names}
        self.space = Space(
            {f"axis {index}": dict.fromkeys(axis.tolist(), STRENGTHS) for index, axis in enumerate(axes)}, wordings
        )
        self.cause = [str(rng.choice(axes[index])) for index in rng.choice(len(axes), size, replace=False)]
        # One wording of each attribute works fully, and it need not be the first.
        self._potency = {name: rng.permutation([1, *rng.uniform(0.1, 0.8, wordings[name] - 1)]) for name in names}
        self._midpoint = dict(zip(names, rng.uniform(0.3, 0.7, len(names)), strict=True))
        self._side_effect = dict(zip(names, rng.normal(0, 0.05, len(names)), strict=True))
        self._height = rng.uniform(1, 1.4)
        self._susceptibility = rng.gamma(9, 1 / 9, RUNGS[-1])
        # As a slice's names would: part of the cause and two bystanders, at a middling strength.
        bystanders = rng.choice([name for name in names if name not in self.cause], 2, replace=False).tolist()
        self.starts = [(Choice(name, STRENGTHS[3]),) for name in [self.cause[0], *bystanders]]
        self.calls = 0

    def effect(self, combination):
        doses = {
            name: self._potency[name][wording] * expit(8 * (strength - self._midpoint[name]))
            for name, strength, wording in combination
        }
        share = self._height * self._response(*(doses.get(name, 0) for name in self.cause))
        return GAP * (share + sum(self._side_effect[name] * dose for name, dose in doses.items()))

    def __call__(self, combination, start, stop):
        self.calls += stop - start
        rng = np.random.default_rng([*self._seed, zlib.crc32(repr(combination).encode())])
        return (self.effect(combination) * self._susceptibility + rng.normal(0, self._noise, RUNGS[-1]))[start:stop]


def outcome(family, seed, trials, sampler=None, most_calls=np.inf):
    """The true loss of the best combination, whether its attributes are the cause's, and the classifier calls."""
    classifier = Classifier(family, seed)
    found = search(
        classifier.space,
        classifier,
        GAP,
        starts=classifier.starts,
        trials=trials,
        seed=seed,
        stop=lambda _: classifier.calls >= most_calls,
        sampler=sampler,
    )
    best = next(iter(found), ())
    right = {choice.name for choice in best} == set(classifier.cause)
    return loss(classifier.effect(best), GAP, len(best)), right, classifier.calls


def outcomes(family, seed, trials):
    """Of TPE, of as many random trials, and of random trials with as many calls."""
    guided = outcome(family, seed, trials)
    random = outcome(family, seed, trials, RandomSampler(seed))
    return guided, random, outcome(family, seed, 10 * trials, RandomSampler(seed), most_calls=guided[2])


def compared(pairs, digits):
    """The means of TPE and of random trials, and their difference seed by seed with its 95% interval."""
    guided, random = pairs.T
    difference = guided - random
    mean = difference.mean()
    half = t.ppf(0.975, len(difference) - 1) * sem(difference)
    change = "{:+.{n}f} ({:+.{n}f} to {:+.{n}f})".format(mean, mean - half, mean + half, n=digits)
    return f"{guided.mean():.{digits}f} / {random.mean():.{digits}f}, {change}"


def main(seeds):
    print("Each cell: TPE / RandomSampler, and TPE less RandomSampler with its 95% interval")
    print("| Trials | Causes | Searches | True loss | Right attributes | Calls | True loss at equal calls |")
    print("| --- " * 7 + "|")
    groups = {family: [family] for family in FAMILIES}
    groups |= {"not tuned on": [family for family in FAMILIES if family not in TUNED_ON], "all": list(FAMILIES)}
    for trials, count in zip(BUDGETS, seeds, strict=True):
        results = {
            family: [outcomes(family, 1000 * index + seed, trials) for seed in range(count)]
            for index, family in enumerate(FAMILIES)
        }
        for name, families in groups.items():
            rows = np.concatenate([results[family] for family in families])
            cells = [compared(rows[:, :2, column], digits) for column, digits in enumerate((3, 2, 0))]
            cells.append(compared(rows[:, ::2, 0], 3))
            print(f"| {trials} | {name} | {len(rows)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(30, 8), help="for each family, at 30 and 100 trials")
    main(parser.parse_args().seeds)
