"""How slices stand to each other, how they are ranked, and what is said of what was missed."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from simulated import World, f1

import biaslens
from biaslens.core.vectors import unit
from biaslens.discover.findings import discover
from biaslens.pipeline.measures import MEASURES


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
    [found] = discover(world.records(-3.0 * weak)).slices
    assert found.size == weak.sum() and found.other_side.size > (~weak).sum() / 2


def test_a_weak_side_that_is_most_of_its_class_is_a_finding():
    world = World.make(0, classes=1, size=300, shares=(0.2,))
    easy = world.has[:, 0]
    weak, sure = scan(world, np.where(easy, 2.0, -2.0)).slices
    assert (weak.direction, sure.direction, weak.other_side.size) == ("low", "high", sure.size)
    assert f1(members(weak, world), ~easy) > 0.95 and weak.ci == pytest.approx((-sure.ci[1], -sure.ci[0]))


def kinds_of_object(count=3):
    """A tenth of the class shows each of some things, which have a little in common."""
    world = World.make(0, classes=1, size=1000, shares=(0.2,))
    kind = np.where((kind := world.rng.integers(10, size=1000)) < count, kind, -1)
    shared, *own = unit(world.rng.normal(size=(count + 1, 96)))
    world.vectors += (kind >= 0)[:, None] * (0.7 * shared + 0.9 * np.array(own)[kind])
    return world, kind


def test_a_broad_weakness_has_its_distinct_things_as_parts():
    world, kind = kinds_of_object()
    run = scan(world, -3.0 * (kind >= 0))
    whole, *parts = run.slices
    assert f1(members(whole, world), kind >= 0) > 0.95 and [each.parent for each in parts] == [whole.id] * 3
    assert all(max(f1(members(each, world), kind == one) for each in parts) > 0.9 for one in range(3))
    assert "unsure on 1 slice, with 3 more listed under it" in run.report("md") and "3 smaller slices" in run.report()


@pytest.mark.parametrize("cause", ["things", "measure"])
def test_a_pixel_measure_leads_only_if_it_accounts_for_the_gap_better(cause):
    world, kind = kinds_of_object()
    measures = world.rng.normal(size=(1000, len(MEASURES))).astype(np.float32)
    measures[:, 9] += 1.8 * (kind >= 0)
    red = measures[:, 9] > 1.2
    records = replace(world.records(-3.0 * (red if cause == "measure" else kind >= 0)), measures=measures)
    first = records.mask(discover(records).slices[0])
    assert (f1(first, red) > f1(first, kind >= 0)) == (cause == "measure")


def test_photos_that_mislead_several_labels_are_one_finding():
    world = World.make(0, classes=1, size=500, shares=(0.2,))
    truth = world.rng.random((500, 4)) < 0.1
    logits = world.rng.normal(np.where(truth, 3, -3), 1) + 3 * world.has[:, :1] * [1, 1, 1, 0]
    run = biaslens.scan(labels=truth, scores=expit(logits), classes=list("abcd"), embeddings=world.vectors)
    lead, *others = (each for each in run.slices if each.direction == "low")
    assert {each.label for each in (lead, *others)} == {"not a", "not b", "not c"}
    assert {each.parent for each in others} == {lead.id} and "the same photos also sway" in run.report("md")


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


def test_the_detectable_gap_is_borne_out():
    """Slices of a tenth of the class, planted in other pools of the same kind."""
    worlds = [World.make(seed, classes=1, size=300, shares=(0.1, 0.1, 0.1)) for seed in range(9)]
    gap = discover(worlds.pop().records()).classes[0].detectable_gap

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


def test_a_weak_side_is_only_of_the_sites_that_have_its_sure_side():
    world, site = hospitals(3)
    easy = (site == 0) & (world.rng.random(600) < 0.3)
    world.vectors += np.outer(easy, unit(world.rng.normal(size=96)))
    weak = scan(world, 2 - 5.0 * ((site == 0) & ~easy), group=site).slices[0]
    assert weak.direction == "low" and np.mean(site[members(weak, world)] == 0) > 0.95


def test_weak_known_groups_keep_their_names_beside_a_sure_one():
    rng = np.random.default_rng(0)
    site = rng.choice(list("ABC"), 1200, p=[0.5, 0.4, 0.1])
    scores = expit(rng.normal(1, 1.3, 1200) + 2.5 * (site == "A"))
    run = biaslens.scan(labels=["a"] * 1200, scores=scores, attribute={"site": site})
    assert [each.names[0] for each in run.slices if each.direction == "low"] == ["site = B", "site = C"]


def test_no_gap_is_promised_for_a_tenth_of_few_patients():
    run = scan(World.make(0, classes=1, size=300), group=np.arange(300) // 5)
    assert run.audit.classes[0].detectable_gap is None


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
