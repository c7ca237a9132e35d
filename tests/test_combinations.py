"""The search over attributes, strengths and wordings, on simulated classifiers."""

import numpy as np
import pytest
from optuna.samplers import RandomSampler
from pair_search import GAP, Classifier, outcome

from biaslens.search.combinations import RUNGS, Choice, Space, search


def test_the_search_finds_a_pair_long_before_it_has_tried_every_combination():
    """Pruning, and dropping one attribute at a time, do this. It says nothing of the sampler."""
    space = Space({f"axis {axis}": {f"{axis}{value}": [1.0] for value in "ab"} for axis in range(5)})
    pair = (Choice("1a", 1.0), Choice("3b", 1.0))

    def calls(seed):
        rng = np.random.default_rng(seed)
        counts = []

        def effect(combination, start, stop):
            counts.append(stop - start)
            return GAP * (set(pair) <= set(combination)) + rng.normal(0, 0.15, stop - start)

        starts = [(each,) for each in pair]
        assert pair in search(space, effect, GAP, starts=starts, trials=500, seed=seed, stop=lambda best: pair in best)
        return sum(counts)

    assert np.median([calls(seed) for seed in range(20)]) < space.size * RUNGS[0] / 6


def test_the_search_learns_from_its_trials_as_random_trials_cannot():
    def true_loss(sampler):
        return np.mean([outcome("moderated", seed, 40, sampler(seed))[0] for seed in range(16)])

    assert true_loss(lambda _: None) < true_loss(RandomSampler) - 0.05


def test_the_search_finds_the_strength_and_wording_that_give_the_gap():
    space = Space({"weather": {"fog": [0.25, 0.5, 1.0], "rain": [1.0]}, "light": {"dusk": [1.0]}}, {"fog": 3})

    def effect(combination, start, stop):
        share = sum(2 * each.strength for each in combination if (each.name, each.wording) == ("fog", 2))
        return np.full(stop - start, GAP * share)

    found = search(space, effect, GAP, starts=[], trials=60, seed=0)
    assert next(iter(found)) == (Choice("fog", 0.5, 2),)
    assert space.size == (1 + 3 * 3 + 1) * 2 - 1


def test_the_starts_are_tried_first_with_their_wordings():
    space = Space({"weather": {"fog": [0.5, 1.0]}, "light": {"dusk": [1.0]}}, {"fog": 9})
    starts = [(Choice("fog", 1.0, 7),), (Choice("dusk", 1.0),), (Choice("fog", 0.5, 3), Choice("dusk", 1.0))]
    found = search(space, lambda _, start, stop: np.full(stop - start, GAP), GAP, starts=starts, trials=3, seed=0)
    assert set(found) == set(starts)


def test_an_interrupted_search_resumes(tmp_path):
    path = tmp_path / "studies.log"
    first, second, third = (Classifier("additive", 0) for _ in range(3))

    def run(classifier):
        return search(first.space, classifier, GAP, starts=[], trials=40, seed=0, stored=(path, "s1"))

    def interrupted(*arguments):
        if first.calls > 100:
            raise KeyboardInterrupt
        return first(*arguments)

    with pytest.raises(KeyboardInterrupt):
        run(interrupted)
    stored = path.read_bytes()
    path.write_bytes(stored + b'{"op_code": 4, "wor')
    resumed = run(second)
    replayed = run(third)
    assert resumed == replayed
    assert any(choice.wording for combination in replayed for choice in combination)
    assert stored and path.read_bytes().startswith(stored)
    assert third.calls == 0 < second.calls
