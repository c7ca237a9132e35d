"""How slices stand to each other, how they are ranked, and what is said of their stability and of what was missed."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from simulated import World, f1

import biaslens
from biaslens.core.vectors import unit
from biaslens.discover.describe.relations import findings_among
from biaslens.discover.findings import discover
from biaslens.discover.search import Passed
from biaslens.discover.test.max_t import Pick

pytestmark = pytest.mark.simulation


def scan(world, shift=0.0, **options):
    scores = expit(world.logits + shift)
    return biaslens.scan(labels=world.classes, scores=scores, embeddings=world.vectors, **options)


def members(found, world):
    return np.isin(np.arange(len(world.classes)), list(map(int, found.members)))


def test_a_slice_inside_another_names_it_and_follows_it():
    world = World.make(0, classes=1, size=600, shares=(0.3, 0.0, 0.15))
    whole = world.has[:, 0]
    part = whole & (world.rng.random(600) < 0.25)
    world.vectors += np.outer(part, unit(world.rng.normal(size=96)))
    run = scan(world, -2.0 * whole - 4 * part)
    outer, inner = run.slices
    assert f1(members(outer, world), whole) > 0.9 and f1(members(inner, world), part) > 0.9
    assert (outer.parent, inner.parent) == (None, outer.id)
    assert "mostly part of s1" in run.report("md")
    run.review("s1", dismiss=True, reason="r")
    assert "part of s1" not in run.report("md")


@pytest.mark.parametrize(("inside", "outside"), [(0.05, 0), (0.07, 0.025)])
def test_a_small_slice_that_fails_is_not_lost_in_a_large_one_that_slips(inside, outside):
    world = World.make(1, classes=1, size=2000, shares=(0.4, 0.0, 0.15))
    whole = world.has[:, 0]
    part = world.rng.random(2000) < np.where(whole, inside, outside)
    world.vectors += np.outer(part, unit(world.rng.normal(size=96)))
    found = scan(world, 1.5 - 1.2 * whole - 4.5 * part).slices
    assert max(f1(members(each, world), part) for each in found) > 0.9


def test_the_rest_of_a_low_slice_is_its_other_side_and_no_second_finding():
    world = World.make(0, classes=1, size=400, shares=(0.4,))
    weak = world.has[:, 0]
    records = world.records(-3.0 * weak)
    rest = ~weak & (np.arange(400) % 5 > 0)
    passed = [Passed(rows, Pick(0, 0, z, 4, 0.001), 0.001) for rows, z in ((weak, -12), (rest, 10))]
    [found] = findings_among(passed, records)
    assert (found.size, found.other_side.size) == (weak.sum(), rest.sum())


def test_a_sure_slice_of_its_own_is_still_reported():
    world = World.make(0, classes=1, size=600, shares=(0.15, 0.2))
    found = scan(world, 4.0 * (world.has[:, 1] & ~world.has[:, 0]) - 1.5 - 3 * world.has[:, 0]).slices
    assert [each.direction for each in found] == ["low", "high"]


def test_a_small_slice_that_fails_leads_a_large_one_that_slips():
    world = World.make(0, classes=2, size=800, shares=(0.05, 0.43))
    small, large = world.has[:, 0] & (world.classes == 0), world.has[:, 1] & (world.classes == 1)
    records = replace(world, logits=world.logits + 1.5).records(-5.5 * small - 1.8 * large)
    first, second = discover(records).slices
    assert f1(records.mask(first), small) > 0.9 and f1(records.mask(second), large) > 0.9
    assert first.size * abs(first.gap) < second.size * abs(second.gap)


def test_the_first_pictures_show_the_gap():
    world = World.make(0, classes=1, size=400)
    records = world.records(-2.0 * world.has[:, 0])
    [found] = discover(records).slices
    scores = records.confidence[records.members(found)]
    assert scores[:8].max() < np.median(scores)


def test_stability_falls_with_the_gap():
    world = World.make(1)
    planted = world.has[:, 0] & (world.classes == 0)
    found = [discover(world.records(-shift * planted), simulate=True).slices for shift in (4, 1.3, 1.1, 0.9)]
    shares = [each[0].stability.value for each in found if each]
    assert shares[0] == 1 and shares[-1] < 0.8


def test_the_detectable_gap_is_borne_out():
    """Slices of a tenth of the class, planted in other pools of the same kind."""
    worlds = [World.make(seed, classes=1, size=300, shares=(0.1, 0.1, 0.1)) for seed in range(9)]
    gap = discover(worlds.pop().records(), simulate=True).classes[0].detectable_gap

    def is_found(world, drop):
        records = world.records()
        lowered = records.confidence * (1 - world.has[:, 0] * drop / records.confidence.mean())
        slices = discover(replace(records, confidence=lowered)).slices
        return any(f1(records.mask(each), world.has[:, 0]) > 0.7 for each in slices)

    assert sum(is_found(world, gap) for world in worlds) >= 5
    assert sum(is_found(world, gap / 3) for world in worlds) <= 2


def hospitals(count):
    world = World.make(0, classes=2, size=300)
    site = world.rng.integers(count, size=600)
    world.vectors += 1.2 * unit(world.rng.normal(size=(count, 96)))[site]
    return world, site


@pytest.mark.parametrize("count", [3, 6])
def test_a_slice_at_every_site_is_found_among_few_sites(count):
    world, site = hospitals(count)
    found = scan(world, -3.5 * world.has[:, 0] + 0.5 * site / count, group=site).slices[0]
    assert f1(members(found, world), world.has[:, 0]) > 0.9


def test_a_site_with_all_the_errors_gets_its_own_figures_and_is_no_slice(tmp_path):
    world, site = hospitals(3)
    names = np.array(["north", "south", "west"])[site]
    run = scan(world, -4.0 * (site == 1), group=names)
    figures = {each.value: each for each in run.audit.attributes}
    assert not run.slices and figures["south"].size == (site == 1).sum()
    assert figures["south"].ci[1] < -0.4 < 0 < figures["north"].ci[0]
    assert "= south” is associated with lower confidence" in run.report("md")
    run.card(tmp_path / "card.md")
    private = scan(world, -4.0 * (site == 1), group=names, private=True).report("md")
    assert "south" not in private + (tmp_path / "card.md").read_text() and "Confidence differs by group" in private


def test_blanks_do_not_make_few_sites_many():
    world, site = hospitals(3)
    names = np.where(np.arange(600) % 20 == 0, "", np.array(["north", "south", "west"])[site])
    run = scan(world, -3.5 * world.has[:, 0], group=names)
    assert f1(members(run.slices[0], world), world.has[:, 0]) > 0.9
    assert [each.value for each in run.audit.attributes] == ["north", "south", "west"]


def test_a_column_that_follows_the_sites_still_gets_its_gap():
    world, site = hospitals(4)
    run = scan(world, -4.0 * (site < 2), group=site, attribute={"scanner": np.where(site < 2, "old", "new")})
    [old] = [each for each in run.audit.attributes if (each.value, each.label) == ("old", None)]
    assert old.gap < -0.4 and old.p_value is None


def test_a_comparison_among_few_sites_agrees_with_the_scan():
    world, site = hospitals(3)
    before, after = (scan(world, shift * world.has[:, 0], group=site) for shift in (0, -3.5))
    compared = before.compare(after)
    assert compared.regressed and compared.slices[0].gap_b_ci == pytest.approx(after.slices[0].ci, abs=0.02)


@pytest.mark.parametrize("labels", [["a"] * 200, [f"c{row // 2}" for row in range(200)], ["a"] * 197 + ["b"] * 3])
def test_embeddings_that_never_vary_give_no_slice_and_no_promise(labels):
    run = biaslens.scan(labels=labels, scores=np.random.default_rng(0).random(200), embeddings=np.ones((200, 8)))
    assert not run.slices and not any(each.detectable_gap for each in run.audit.classes)
