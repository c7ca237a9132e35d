from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from simulated import NOISE, World, f1

from biaslens.core.stats import Estimate, gap_estimate, interval_after_selection, rate_interval
from biaslens.core.vectors import unit
from biaslens.discover.describe.known_groups import KnownGroups
from biaslens.discover.findings import discover
from biaslens.discover.propose.candidates import Material
from biaslens.discover.propose.carried import Discriminants
from biaslens.discover.search import Search
from biaslens.discover.test.contrasts import Permuted
from biaslens.discover.test.max_t import max_t
from biaslens.discover.test.scopes import Family
from biaslens.embeddings import neighbours
from biaslens.embeddings.duplicates import near_duplicates


def slices_of(world, shift):
    records = world.records(shift)
    return [(found.label, found.direction, records.mask(found)) for found in discover(records).slices]


def test_classes_that_differ_are_reported_apart():
    world = World.make(0)
    found = slices_of(world, world.has[:, 0] * np.array([-3, 3, 0])[world.classes])
    assert [(label, direction) for label, direction, _ in found] == [("c00", "low"), ("c01", "high")]
    assert all(f1(members, world.has[:, 0] & (world.classes == row)) > 0.9 for row, (*_, members) in enumerate(found))


def test_small_classes_share_one_slice():
    world = World.make(0, classes=80, size=15)
    [(label, direction, members)] = slices_of(world, -1.5 * world.has[:, 0])
    assert (label, direction) == (None, "low")
    assert f1(members, world.has[:, 0]) > 0.9


def test_a_faint_attribute_is_found_across_classes_that_are_too_small_to_show_it():
    world = World.make(0, classes=30, size=20, shares=())
    faint = world.rng.random(600) < 0.2
    world.vectors += 0.55 * np.outer(faint, unit(world.rng.normal(size=96)))
    label, direction, members = slices_of(world, -2.5 * faint)[0]
    assert (label, direction) == (None, "low") and f1(members, faint) > 0.6


@pytest.mark.parametrize("shape", ["half a class", "a conjunction"])
def test_slices_of_awkward_shapes(shape):
    world = World.make(1, classes=1, size=400, shares=(0.5, 0.3))
    truth = world.has[:, 0] if shape == "half a class" else world.has.all(axis=1)
    _, direction, members = slices_of(world, -3.0 * truth)[0]
    assert direction == "low"
    assert f1(members, truth) > 0.9


def test_a_split_of_one_class_is_a_candidate_in_another_where_its_other_side_is_the_rare_one():
    world = World.make(0, classes=2, size=300, shares=(0.2,))
    first, second = np.arange(300), np.arange(300, 600)
    carried = Discriminants(Material(world.records(), None, []), np.arange(600), [(0, first, ~world.has[first, 0])])
    assert max(f1(each, world.has[second, 0]) for each in carried.candidates(1, second).among(second)) > 0.95


def test_scores_that_ignore_the_pictures_pass_a_family_as_often_as_its_share_of_alpha():
    world = World.make(0, classes=2, size=100)
    records = world.records()
    scopes = Search(Material(records, None, []), KnownGroups(records, {}), 0.05, world.rng).scopes[:2]
    family = Family(scopes, 0.2, 0.5, world.rng)

    def largest_statistic():
        rescored = replace(records, confidence=expit(world.rng.normal(2, NOISE, len(records))))
        return max(replace(scope, records=rescored).statistics.max() for scope in scopes)

    largest = np.array([largest_statistic() for _ in range(1000)])
    assert 0.065 < np.mean(largest > family.critical) < 0.135
    assert np.mean(family.p_values(largest) <= 0.2) == pytest.approx(np.mean(largest > family.critical), abs=0.005)


@pytest.mark.parametrize("dependence", [World.with_near_duplicates, World.with_groups])
def test_dependent_images_raise_false_alarms_only_if_counted_singly(dependence):
    """At a true rate of 5%, over 4 alarms in 40 would come once in 20 times. At 20% they come 9 times in 10."""
    pools = [dependence(World.make(seed, classes=1, size=120)).records() for seed in range(40)]
    naive = [replace(records, duplicate_ids=np.arange(len(records)), groups=None) for records in pools[:8]]

    def alarms(pools):
        return sum(bool(found.slices or found.minor_slices) for found in map(discover, pools))

    assert alarms(pools) <= 4 and alarms(naive) >= 4


def test_a_slice_that_spans_groups_is_still_found():
    world = World.make(0, classes=1, size=600).with_groups()
    assert f1(slices_of(world, -2.5 * world.has[:, 0])[0][2], world.has[:, 0]) > 0.9


def test_a_narrow_domain_is_not_all_near_duplicates():
    rng = np.random.default_rng(0)
    vectors = 10 + rng.normal(size=(100, 64))
    vectors[1] = vectors[0] + 0.02
    assert len(set(near_duplicates(unit(vectors), None, rng))) == 99


def test_neighbours_are_the_same_without_faiss(monkeypatch):
    points = np.random.default_rng(0).normal(size=(50, 8))
    expected = neighbours.nearest(points, 5)[1]
    monkeypatch.setattr(neighbours.sys, "platform", "darwin")
    assert np.array_equal(neighbours.nearest(points, 5)[1], expected)


def test_a_small_set_of_skewed_scores_is_on_the_normal_scale():
    rng = np.random.default_rng(0)
    z = Permuted(np.arange(300)[None] < 10, rng.beta(3, 0.4, 300), np.zeros(300, int)).null(20_000, rng)
    low, high = np.quantile(z, [0.002, 0.998])
    assert low == pytest.approx(-2.88, abs=0.15) and 2.3 < high < 2.88


def test_max_t_allows_for_every_test_and_not_for_copies_of_one():
    rng = np.random.default_rng(0)
    apart = max_t(lambda count: rng.normal(size=(4, 25, count)), 9999)
    copies = max_t(lambda count: [np.tile(rng.normal(size=count), (100, 1))], 9999)
    assert [apart.bar(0.05), copies.bar(0.05)] == pytest.approx(stats.norm.ppf([0.95**0.01, 0.95]), abs=0.05)
    assert apart.p_values(np.array([apart.bar(0.05) + 0.001, 9])) == pytest.approx([0.05, 1e-4], rel=0.02)


def test_intervals_agree_with_the_textbook_on_independent_images():
    values = np.random.default_rng(0).random(400)
    members = np.arange(400) < 100
    units = np.arange(400)
    gap = gap_estimate(values, members, np.zeros(400, int), units)
    welch = stats.ttest_ind(values[members], values[~members], equal_var=False).confidence_interval()
    assert gap.interval() == pytest.approx(welch, abs=0.002)
    assert rate_interval(members, units) == pytest.approx(
        stats.binomtest(100, 400).proportion_ci(method="wilson"), abs=0.001
    )


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 999), st.integers(2, 9))
def test_copies_of_an_image_add_no_certainty(seed, copies):
    columns = np.random.default_rng(seed).random(40), np.arange(40) % 3 == 0, np.arange(40) % 2, np.arange(40)
    copied = gap_estimate(*(np.repeat(column, copies) for column in columns))
    assert copied.interval() == pytest.approx(gap_estimate(*columns).interval())


@pytest.mark.parametrize("truth", [1, 2, 3])
def test_intervals_cover_a_gap_that_was_reported_because_it_passed(truth):
    """In standard errors. A small gap passes the bar of 4 only when chance inflates it."""
    passed = stats.truncnorm.ppf(np.linspace(0.001, 0.999, 500), 4 - truth, np.inf, loc=truth)
    estimates = [Estimate(-0.01 * z, 0.01, 1000) for z in passed]
    selective = [interval_after_selection(each, z - 4, 4) for each, z in zip(estimates, passed, strict=True)]
    covered, naive = (
        np.mean([low <= -0.01 * truth <= high for low, high in intervals])
        for intervals in (selective, [each.interval() for each in estimates])
    )
    assert covered > 0.95 and naive < 0.9


@settings(derandomize=True, deadline=None)
@given(st.floats(-0.5, 0.5), st.floats(0.001, 0.1), st.floats(0, 10))
def test_selection_only_widens_an_interval(value, error, excess):
    gap = Estimate(value, error, 30)
    low, high = interval_after_selection(gap, excess, 4)
    assert low <= gap.interval()[0] + 1e-9 and gap.interval()[1] - 1e-9 <= high
    assert high - low < 1.6 * np.ptp(gap.interval())
