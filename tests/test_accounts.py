"""The account of a slice's gap: exchanges of parts, shares, and what is left unexplained."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from staged import Model, looks

import biaslens
from biaslens import BiaslensError
from biaslens.app.options.commands import ConfirmOptions
from biaslens.causes.account.parts import PartTests
from biaslens.causes.engine import shown
from biaslens.causes.engine.pairs import ScoredPairs
from biaslens.edits import sources
from biaslens.edits.region import RegionFinder
from biaslens.inputs.images.decoding import pixel_digest
from biaslens.repair.last_layer import _interventions


class Costs:
    """Loses so much of the probability of a disc for each thing that `seen` finds in an image."""

    classes = Model.classes

    def __init__(self, seen=looks, **costs):
        self.seen = seen
        self.costs = costs

    def __call__(self, images):
        rows = []
        for image in images:
            seen = self.seen(image)
            lost = sum(cost * seen[name] for name, cost in self.costs.items())
            disc = (0.1 if looks(image)["square"] else 0.9 - lost) + np.asarray(image).sum() % 97 / 2000
            rows.append([disc, 1 - disc])
        return rows


def discs(stage):
    return sorted((stage.folder / "drawn" / "disc").iterdir())


def scan(stage, model, **options):
    return biaslens.scan(stage.folder / "drawn", model=model, out=stage.folder / "run", **options)


def parts(run, found="s1"):
    return {cause.part: cause for cause in run.causes if cause.part and found in cause.slice_ids}


def marked(stage):
    """A red mark in a corner of a quarter of the discs, which are mostly grey."""
    rng = np.random.default_rng(1)
    for number, path in enumerate(discs(stage)):
        if number % 4 == 0:
            image = Image.open(path).convert("L" if rng.random() < 0.8 else "RGB").convert("RGB")
            ImageDraw.Draw(image).rectangle((39, 3, 44, 8), "#ff1010")
            image.save(path)
    return stage


def test_a_mark_is_located_and_told_from_the_greyness_that_goes_with_it(stage):
    run = scan(marked(stage), Costs(mark=0.6, grayscale=0.08))
    run.confirm(masks=stage.masks, slices="s1")
    found = parts(run)
    assert found["region"].verdict == "confirmed" and found["region"].share == pytest.approx(0.92, abs=0.1)
    assert found["region"].on_members.value < -0.5 > found["region"].on_others.value
    assert found["colour"].share < 0.3 and found["colour"].held == ["region"]
    assert found["background"].verdict == "refuted"
    for place in found["region"].regions:
        left, top, right, bottom = place.box
        assert 0.6 < left <= 39 / 48 and top <= 3 / 48 and right >= 45 / 48 and 9 / 48 <= bottom < 0.4
    assert (run.path / "report.html").read_text().count('alt="the region in') == 8


def test_a_small_true_cause_leaves_the_slice_partly_explained_in_every_output(stage, cli, tmp_path):
    run = scan(marked(stage), Costs(mark=0.6, grayscale=0.25))
    run.confirm(slices="s1", forbid=["region", "background", "subject"])
    found = run.slices[0]
    assert parts(run)["colour"].verdict == "confirmed"
    assert found.verdict == "inconclusive" and 0.1 < found.explained < 0.4
    left = f"{1 - found.explained:.0%}"
    run.card(tmp_path / "card.md")
    texts = {kind: run.report(kind) for kind in ("html", "md")} | {"card": (tmp_path / "card.md").read_text()}
    assert all(f"Colour causes {found.explained:.0%} (" in text for text in texts.values())
    assert f"partly explained: colour; {left} (" in texts["md"]
    assert all("Most of the gap is unexplained" in texts[kind] for kind in ("html", "card"))
    [row, *_] = csv.DictReader(io.StringIO(run.report("csv")))
    assert float(row["unexplained"]) == pytest.approx(1 - found.explained, abs=1e-3)
    assert json.loads(run.report("json"))["slices"][0]["explained"] == found.explained


def test_alpha_is_shared_among_the_parts_and_their_joint_exchange(stage):
    run = stage.scan("grayscale")
    editing = run._reopen_for_editing(ConfirmOptions(masks=stage.masks, forbid=["region", "subject"]))
    tests = PartTests(run.slices[0], editing)
    colour, _background = (cause for cause in tests.account(0.05).causes if cause.ci)
    assert colour.ci == editing.estimator.effect(tests.intervention(["colour"])).estimate.interval(0.05 / 3)


def test_the_largest_cause_leads_the_advice(stage):
    run = scan(stage, Costs(sea=0.65, grayscale=0.15))
    run.confirm(masks=stage.masks, slices="s1", generator="photometric", trials=0)
    assert "Augment: exchange backgrounds between" in run.report() and run.slices[0].matched is None
    assert "shift the colours" not in run.report()


def test_two_causes_are_counted_together(stage):
    run = scan(stage, Costs(sea=0.35, grayscale=0.35))
    run.confirm(masks=stage.masks, slices="s1", trials=0)
    found = parts(run)
    assert found["background"].verdict == found["colour"].verdict == "confirmed"
    assert max(found["background"].share, found["colour"].share) < 0.8 < run.slices[0].explained <= 1


@pytest.mark.parametrize("cleaner", [False, True])
def test_scores_that_belong_to_the_files_alone_have_no_cause(stage, cleaner):
    """Where the members are the sharper side, it is they that are blurred, and their control is no file of the pool."""
    known = set()
    for path in discs(stage):
        image = Image.open(path).convert("RGB")
        if looks(image)["sea"]:
            known.add(pixel_digest(image))
        elif cleaner:
            image.filter(ImageFilter.GaussianBlur(0.8)).save(path)
    run = scan(stage, Costs(lambda image: {"known": pixel_digest(image) in known}, known=0.6))
    run.confirm(masks=stage.masks, slices="s1")
    assert "confirmed" not in {cause.verdict for cause in run.causes}
    assert bool(parts(run)["texture"].on_members) == cleaner
    assert (run.slices[0].verdict, run.slices[0].explained) == ("inconclusive", 0)
    assert "inconclusive; all unexplained" in run.report("md")


def test_blur_is_exchanged_as_texture(stage):
    for path in discs(stage)[::4]:
        Image.open(path).filter(ImageFilter.GaussianBlur(1.2)).save(path)
    run = scan(stage, Costs(blur=0.6))
    run.confirm(masks=stage.masks, slices="s1", trials=0)
    texture = parts(run)["texture"]
    assert (texture.verdict, texture.detail, texture.on_members) == ("confirmed", "blur", None)
    assert texture.share > 0.8


def test_a_texture_counts_only_for_the_members_that_have_it(stage):
    members = scan(stage, Costs(sea=0.3, blur=0.4)).slices[0].members
    for name in members[: len(members) * 3 // 4]:
        path = stage.folder / "drawn" / name
        Image.open(path).filter(ImageFilter.GaussianBlur(1.2)).save(path)
    run = scan(stage, Costs(sea=0.3, blur=0.4), overwrite=True)
    with run._changing():
        run._store(replace(run.audit, slices=[replace(run.slices[0], members=members)]))
    run.confirm(trials=0, forbid=["background", "subject", "region"])
    low, high = parts(run)["texture"].ci
    assert -0.4 < low <= -0.4 * 3 / 4 <= high


def test_an_interruption_keeps_the_slices_that_were_finished(stage, monkeypatch):
    run = scan(marked(stage), Costs(mark=0.4, sea=0.3))
    account = PartTests.account

    def interrupted(self, alpha):
        monkeypatch.setattr(PartTests, "account", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        return account(self, alpha)

    monkeypatch.setattr(PartTests, "account", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run.confirm(masks=stage.masks)
    first, second, *_ = biaslens.load(run.path).slices
    assert first.explained > 0.5 and second.explained is None


def test_a_slice_without_a_result_says_why(stage):
    run = scan(marked(stage), Costs(mark=0.4, sea=0.3))
    run.confirm(forbid=["background", "subject", "colour", "lighting", "texture", "region"], time_budget=0)
    first, second, *_ = run.slices
    assert first.verdict == second.verdict == "untested"
    assert "forbidden" in first.untested_because and "--time-budget" in second.untested_because
    assert "The time was up before its turn." in run.report("md") and "time-budget" not in run.report("md")
    run.card(stage.folder / "card.md")
    assert "forbidden" not in (stage.folder / "card.md").read_text()
    run.confirm(masks=stage.masks, time_budget=0)
    assert run.slices[1].explained is not None


def test_without_the_networks_the_other_parts_are_still_exchanged(stage, monkeypatch):
    def missing():
        raise BiaslensError("It cannot be loaded.")

    monkeypatch.setattr(sources, "PatchEncoder", missing)
    monkeypatch.setattr(sources, "SubjectFinder", missing)
    run = stage.scan("grayscale")
    run.confirm(slices="s1")
    assert {part for part, cause in parts(run).items() if cause.reason == "It cannot be loaded."} == {
        "region",
        "size",
        "background",
        "subject",
    }
    assert run.slices[0].verdict == "confirmed"


def test_the_subject_of_a_doubted_label_is_not_exchanged(stage):
    run = stage.scan("sea")
    with run._changing():
        run._store(replace(run.audit, slices=[replace(run.slices[0], possibly_mislabelled=True)]))
    run.confirm(masks=stage.masks, trials=0)
    assert "might change the label" in parts(run)["subject"].reason
    assert not run.slices[0].possibly_mislabelled


def test_a_private_run_shows_no_region(stage):
    run = scan(marked(stage), Costs(mark=0.6), private=True)
    run.confirm(masks=stage.masks, slices="s1", trials=0)
    assert parts(run)["region"].verdict == "confirmed"
    assert ".png" not in run.report("json") + run.report("html")


def test_the_pairs_shown_for_a_drop_are_drops():
    after = np.array([0.9, 0.95, 0.85, 0.8, *[0.4] * 4, *[0.2] * 4, 0.0, 0.0, 0.0, 0.0])
    images = [Image.new("RGB", (8, 8))] * len(after)
    rows = np.arange(len(after))
    made = ScoredPairs(
        rows=rows, controls=images, edited=images, sources=rows[:, None], before=np.full(16, 0.6), after=after
    )
    assert [each.confidence_after for each in shown.examples(made, None, {})] == [0.4] * 4


def test_a_region_too_small_for_a_pixel_is_none():
    features = np.zeros((256, 2))
    features[17] = 1, 0
    assert RegionFinder(np.array([1, 0]), 0.5).mask(features, (2, 2)) is None


def test_repair_learns_from_exchanged_backgrounds(stage):
    run = stage.scan("sea")
    run.confirm(masks=stage.masks, slices="s1", trials=0)
    editing = run._reopen_for_editing(ConfirmOptions(masks=stage.masks))
    [exchange] = _interventions(editing, run.audit, [parts(run)["background"]], np.ones(300, bool))
    assert editing.estimator.scored(exchange.pairs()).changes.mean() < -0.5
