from types import SimpleNamespace

import numpy as np
import pytest

from biaslens.causes.investigate.association import Associations, shuffles
from biaslens.core.records import Records
from biaslens.edits.attributes import Attribute

COUNT = 200
# Every second one is known only by its words.
SPACE = [Attribute(name=str(n), axis="other" if n % 2 else "setting", prompt=str(n)) for n in range(50)]


def associated(seed, *, groups=None, planted=(), alpha=0.05):
    """The attributes shown by skewed scores, of which the `planted` ones take away a part. Groups share both."""
    rng = np.random.default_rng(seed)

    def shared(values):
        return values if groups is None else values[groups] + rng.normal(0, 0.01, COUNT)

    amounts = {each: shared(rng.normal(size=COUNT)) for each in SPACE}
    has = {each: amounts[each] > np.quantile(amounts[each], rng.uniform(0.7, 0.95)) for each in SPACE}
    scores = shared(rng.beta(4, 1, COUNT)) - sum(0.3 * has[SPACE[index]] for index in planted)
    rows = np.arange(COUNT)
    records = Records(
        names=rows,
        labels=rows * 0,
        confidence=scores,
        predicted=None,
        embeddings=rows,
        duplicate_ids=rows,
        groups=groups,
    )
    detector = SimpleNamespace(records=records, has=has.get, score=amounts.get)
    return {int(each.name) for each in Associations(detector, np.argsort(-scores), SPACE, alpha, 0).clearest(SPACE)}


@pytest.mark.parametrize(
    "groups",
    [None, np.arange(COUNT) // 4, np.sqrt(8 * np.arange(COUNT)).astype(int), np.arange(COUNT) % 5],
    ids=["single images", "even groups", "uneven groups", "few groups"],
)
def test_scores_that_go_with_nothing_rarely_show_an_attribute(groups):
    assert sum(bool(associated(seed, groups=groups)) for seed in range(60)) <= 7


def test_the_runs_alpha_sets_the_bar():
    assert 8 <= sum(bool(associated(seed, alpha=0.5)) for seed in range(30)) <= 22


def test_planted_attributes_are_shown_in_both_stages_and_bring_few_others():
    found = [associated(seed, planted=(0, 1)) for seed in range(30)]
    assert all(each >= {0, 1} for each in found)
    assert sum(len(each) > 2 for each in found) <= 4


def test_a_shuffle_keeps_units_together_and_in_their_block():
    units = np.array([3, 0, 0, 1, 3, 1, 1, 2, 4, 4, 5, 5])
    blocks = (units > 3).astype(int)
    orders = np.concatenate(list(shuffles(units, blocks, 50, np.random.default_rng(0))))
    assert (blocks[orders] == blocks).all()
    assert all(np.ptp(units[orders][:, units == unit], axis=1).max() == 0 for unit in range(6))
    assert set(units[orders[:, 0]]) == {0, 1, 3}
