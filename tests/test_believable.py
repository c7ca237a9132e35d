"""What keeps an edit honest: its controls, its donors, its likeness to real images, and whom it may not repaint."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter
from rare import CHANGES
from staged import BANK, WORDS, Encoder, looks
from test_accounts import Costs, discs, parts, scan

from biaslens.causes.guards import Realism
from biaslens.causes.investigate.parsing import ClaimParser
from biaslens.causes.matching import matched_gap
from biaslens.core.records import Records
from biaslens.core.vectors import unit
from biaslens.edits.attributes import SETTING, AttributeSpace
from biaslens.edits.colour import Palette, recoloured
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.generator import Edit
from biaslens.edits.texture import texture_difference
from biaslens.seeing.detector import Detector


def embeddings(pool):
    return unit(np.load(pool / "embeddings.npz")["embedding"])


def test_other_data_sets_do_not_pass_for_real_images_of_a_pool(bench, natural):
    pools = [*(bench / name for name in ("pets", "scenes", "styles")), *natural.glob("*/")]
    vectors = [embeddings(pool) for pool in pools if (pool / "embeddings.npz").exists()]
    for ours, theirs in permutations(vectors, 2):
        realism = Realism(ours, np.arange(len(ours)))
        rows = np.arange(0, len(ours), 30)
        assert realism.accepts(ours[rows], rows)
        assert not realism.accepts(theirs[::30], np.zeros(len(theirs[::30]), int))


def test_an_image_with_many_rows_is_not_its_own_neighbour():
    vectors = unit(np.random.default_rng(0).normal(size=(60, 16)) + 1)
    realism = Realism(vectors[:50].repeat(12, axis=0), np.arange(50).repeat(12))
    assert realism.accepts(vectors[50:], np.zeros(10, int)) and not realism.accepts(-vectors[50:], np.zeros(10, int))


def test_an_image_need_not_have_a_setting(natural):
    vectors = embeddings(natural / "portraits")
    rows = np.arange(len(vectors))
    records = Records(names=rows, labels=rows, confidence=rows, predicted=None, embeddings=vectors, bursts=rows)
    detector = AttributeDetector(Detector(records, BANK, Encoder(), {}), AttributeSpace(None, [], []))
    assert np.any([detector.has(each) for each in detector.space if each.axis == SETTING], axis=0).mean() < 0.3


def test_a_control_has_a_background_of_its_own_class(stage):
    editing = stage.scan("sea")._reopen_for_editing(None, None, {"masks": stage.masks})
    sea = editing.attributes.named("sea")
    swap = editing.pair_maker.generator(sea)
    labels = editing.sources.records.labels
    rows = editing.pair_maker.search_rows([sea], None, 40)
    assert [labels[swap._donor(editing.pair_maker.job(row), sea, False)] for row in rows] == labels[rows].tolist()


@pytest.mark.parametrize(("name", "with_setting"), [("people", True), ("bars", True), ("bars", False)])
def test_a_background_is_not_borrowed_with_something_else_in_it(stage, monkeypatch, name, with_setting):
    run = stage.scan("sea")

    def donors(rows_with_it):
        editing = run._reopen_for_editing(None, None, {"masks": stage.masks})
        sea, thing = map(editing.attributes.named, ("sea", name))
        has = editing.detector.has
        with_it = np.isin(np.arange(300), rows_with_it)
        monkeypatch.setattr(editing.detector, "has", lambda each: with_it if each == thing else has(each))
        rows = np.flatnonzero(editing.pair_maker.lacking([sea], "square") & editing.sources.held_out)
        swap = editing.pair_maker.generator(sea)
        chosen = (swap._donor(editing.pair_maker.job(row), sea, with_setting) for row in rows)
        return [donor for donor in chosen if donor is not None]

    most_used = np.bincount(donors([])).argmax()
    others = set(donors([most_used]))
    assert len(others) >= 6 and most_used not in others


def test_a_setting_is_not_taken_for_the_object_that_its_words_resemble(natural):
    vectors = embeddings(natural / "actions")
    rows = np.arange(len(vectors))
    records = Records(names=rows, labels=rows, confidence=rows, predicted=None, embeddings=vectors, bursts=rows)
    detector = AttributeDetector(Detector(records, BANK, Encoder(), {}), AttributeSpace(None, [], []))
    bars, street = map(detector.space.named, ("bars", "street"))

    def rises(added):
        moved = vectors + 0.2 * detector.direction(added)
        likenesses = detector.likeness, detector.likeness_beyond_setting
        return [np.mean(likeness(bars, moved) - likeness(bars, vectors)) for likeness in likenesses]

    plain, beyond = rises(street)
    assert plain > 0.005 and abs(beyond) < 1e-4 and rises(bars)[1] > 0.05


def test_a_setting_of_the_user_that_is_worded_like_an_object_does_not_hide_it(stage, monkeypatch, tmp_path):
    plain = Encoder._vector
    monkeypatch.setenv("BIASLENS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        Encoder, "_vector", lambda self, im: plain(self, im) + 0.6 * looks(im)["sea"] * WORDS["with a cage"]
    )
    own = tmp_path / "attributes.toml"
    own.write_text('[zoo]\naxis = "setting"\nprompt = "with a cage"\n')
    editing = stage.scan("sea")._reopen_for_editing(None, None, {"masks": stage.masks, "attributes": own})
    experiment = editing.experimenter.run("disc", (Edit(editing.attributes.named("sea"), 1),), 16)
    assert '"bars" may have come with' in experiment.flaws[0]


def test_a_setting_that_brings_a_person_confirms_nothing(stage, monkeypatch, tmp_path):
    plain = Encoder._vector
    monkeypatch.setenv("BIASLENS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        Encoder, "_vector", lambda self, im: plain(self, im) + looks(im)["sea"] * WORDS["with a person"]
    )
    editing = stage.scan("sea")._reopen_for_editing(None, None, {"masks": stage.masks})
    experiment = editing.experimenter.run("disc", (Edit(editing.attributes.named("sea"), 1),), 16)
    assert experiment.estimate.value < -0.5 and '"people" may have come with' in experiment.flaws[0]


@pytest.mark.parametrize("looks_peopled", ["sea", "grayscale"])
def test_in_a_combination_only_the_setting_can_bring_a_person(stage, monkeypatch, tmp_path, looks_peopled):
    plain = Encoder._vector
    monkeypatch.setenv("BIASLENS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        Encoder, "_vector", lambda self, im: plain(self, im) + looks(im)[looks_peopled] * WORDS["with a person"]
    )
    editing = stage.scan("sea")._reopen_for_editing(None, None, {"masks": stage.masks})
    edits = tuple(Edit(editing.attributes.named(name), 1) for name in ("sea", "grayscale"))
    experiment = editing.experimenter.run("disc", edits, 16)
    assert experiment.pairs == 16
    assert any('"people" may have come with' in flaw for flaw in experiment.flaws) == (looks_peopled == "sea")


def test_a_forbidden_axis_covers_an_attribute_that_is_made_later(stage, monkeypatch):
    editing = stage.scan("sea")._reopen_for_editing(None, None, {"masks": stage.masks, "forbid": "setting"})
    monkeypatch.setattr(Encoder, "embed_texts", lambda *_: BANK.vectors[[c.text == "in a cave" for c in BANK.captions]])
    made = ClaimParser(editing.detector, Encoder()).attribute("in a grotto")
    assert "forbidden" in editing.pair_maker.obstacle(made, "disc")


def darkened(stage, blur=0):
    for path in discs(stage)[::4]:
        image = ImageEnhance.Brightness(Image.open(path).convert("RGB")).enhance(0.4)
        image.filter(ImageFilter.GaussianBlur(blur)).save(path)
    return stage


@pytest.mark.parametrize("blur", [0, 0.9])
def test_darkness_hides_no_rival_that_it_does_not_bring_about(stage, blur):
    run = scan(darkened(stage, blur), Costs(dark=0.6))
    run.confirm(slices="s1", forbid=["background", "subject"], trials=0)
    tested = {name: cause.verdict for cause in run.causes for name in cause.attributes}
    assert tested["dark"] == "confirmed" and "low contrast" not in tested
    assert (tested["texture"] != "untested") == bool(blur)


@pytest.mark.parametrize(
    "named",
    [
        {"names": ["people with dark skin", "a dark photo"], "category": "demographic"},
        {"names": ["site = A and Fitzpatrick_type = 5"], "source": "attribute"},
    ],
)
def test_no_light_stands_as_the_cause_of_a_skin_tone_slice(stage, tmp_path, named):
    (tmp_path / "own.toml").write_text('[murk]\naxis = "lighting"\nedit = "darken"\nmeasure = "-highlights"\n')
    run = scan(darkened(stage), Costs(dark=0.6))
    with run._changing():
        people = replace(run.slices[0], **named)
        run._store(replace(run.audit, slices=[people]))
    run.confirm(forbid="background", attributes=tmp_path / "own.toml", label="disc")
    assert {part for part, cause in parts(run).items() if "a person's" in cause.reason} == {
        "subject",
        "colour",
        "region",
    }
    assert [(c.attributes, c.slice_ids) for c in run.causes if c.verdict == "confirmed"] == [(["murk"], [])]
    assert "dark" not in run.investigate("disc", masks=stage.masks, rounds=2).headline


def test_matching_takes_away_the_gap_that_light_makes_and_leaves_the_rest(stage):
    """Sea pictures are dimmer on the whole, and the model reads light as well as the sea."""
    rng = np.random.default_rng(0)
    for path in discs(stage):
        image = Image.open(path).convert("RGB")
        ImageEnhance.Brightness(image).enhance(rng.uniform(0.7, 1.0) - 0.12 * looks(image)["sea"]).save(path)

    def seen(image):
        return {"dim": 1 - np.asarray(image).max() / 255}

    run = scan(stage, Costs(seen, dim=1.5))
    editing = run._reopen_for_editing(None, None, {})
    records = editing.sources.records
    members = (records.labels == "disc") & (records.confidence + rng.normal(0, 0.15, len(records)) < 0.45)
    found = replace(run.slices[0], label="disc", members=records.names[members].tolist())
    assert records.gap(records.confidence, members).value < -0.15
    assert abs(matched_gap(found, editing.detector).gap) < 0.04
    records.confidence[members] -= 0.2
    assert matched_gap(found, editing.detector).gap == pytest.approx(-0.2, abs=0.04)


def test_an_image_takes_on_a_palette():
    rng = np.random.default_rng(0)
    image, other = (
        Image.fromarray(rng.integers(low, high, (40, 40, 3), "uint8")) for low, high in ((60, 200), (20, 90))
    )
    result, wanted = Palette.of(recoloured(image, Palette.of(other))), Palette.of(other)
    assert np.r_[result.mean, result.spread] == pytest.approx(np.r_[wanted.mean, wanted.spread], abs=1.5)
    assert Palette.of(recoloured(image, Palette.of(other.convert("L").convert("RGB")))).is_grey


@pytest.mark.parametrize("change", [None, "dark", "blur", "noise", "compression"])
def test_texture_is_told_from_content_and_from_light(change, bench):
    rng = np.random.default_rng(0)
    files = rng.permutation(sorted((bench / "dogs" / "images").glob("*/*")))
    first, second = ([Image.open(file).convert("RGB") for file in side] for side in (files[:16], files[16:32]))
    found = texture_difference([CHANGES[change](image, rng) for image in first] if change else first, second)
    assert (found and (found.better, found.degradation.words)) == (None if change in (None, "dark") else (1, change))
