"""Discovery on a real encoder's vectors, which know nothing of the scores. scripts/embed_test_pool.py makes them."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit
from simulated import f1

import biaslens

POOL = dict(np.load(Path(__file__).parent / "data" / "digits.npz"))
THREES = POOL["label"] == "three"


def slices(shift, seed=0):
    scores = expit(np.random.default_rng(seed).normal(2, 1.2, len(THREES)) + shift)
    found = biaslens.scan(labels=POOL["label"], scores=scores, embeddings=POOL["embedding"], seed=seed).slices
    return [(each, np.isin(np.arange(len(THREES)), list(map(int, each.members)))) for each in found]


@pytest.mark.parametrize("attribute", ["coffee", "cat", "brick", "grass", "gravel"])
def test_the_first_slice_is_the_one_that_fails(attribute):
    truth = THREES & (POOL["backdrop"] == attribute)
    first, members = slices(-3.0 * truth)[0]
    assert (first.label, first.direction) == ("three", "low") and f1(members, truth) > 0.8


def test_two_backdrops_that_fail_each_get_a_slice():
    truths = [THREES & (POOL["backdrop"] == each) for each in ("brick", "grass")]
    found = slices(-3.0 * np.any(truths, axis=0))
    assert all(max(f1(members, truth) for _, members in found) > 0.85 for truth in truths)


def test_scores_that_ignore_the_pictures_seldom_give_a_slice():
    assert sum(bool(slices(0, seed)) for seed in range(20)) <= 3
