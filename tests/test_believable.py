"""What keeps an edit honest: its controls, its donors, its likeness to real images, and whom it may not repaint."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter
from rare import CHANGES
from staged import BANK, Encoder, looks
from test_accounts import Costs, discs, parts, scan

from biaslens.app.options.commands import ConfirmOptions
from biaslens.causes.engine.checks import Realism
from biaslens.causes.investigate.parsing import ClaimParser
from biaslens.causes.matching import matched_gap
from biaslens.causes.people import REPAINTS
from biaslens.core.records import Records
from biaslens.core.vectors import unit
from biaslens.edits.attributes import PERSON, SETTING, Attribute, AttributeSpace
from biaslens.edits.colour import Palette, recoloured
from biaslens.edits.detector import AttributeDetector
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
        assert realism.accepts(ours[rows], rows).all()
        assert realism.accepts(theirs[::30], np.resize(rows, len(theirs[::30]))).mean() < 0.5


def test_an_image_with_many_rows_is_not_its_own_neighbour():
    vectors = unit(np.random.default_rng(0).normal(size=(60, 16)) + 1)
    realism = Realism(vectors[:50].repeat(12, axis=0), np.arange(50).repeat(12))
    assert realism.accepts(vectors[50:], np.zeros(10, int)).mean() > 0.5
    assert not realism.accepts(-vectors[50:], np.zeros(10, int)).any()


def test_an_image_need_not_have_a_setting(natural):
    vectors = embeddings(natural / "portraits")
    rows = np.arange(len(vectors))
    records = Records(names=rows, labels=rows, confidence=rows, predicted=None, embeddings=vectors, duplicate_ids=rows)
    detector = AttributeDetector(Detector(records, BANK, Encoder(), {}), AttributeSpace(None, [], []))
    assert np.any([detector.has(each) for each in detector.space if each.axis == SETTING], axis=0).mean() < 0.3


def test_a_control_has_a_background_of_its_own_class(stage):
    editing = stage.scan("sea")._reopen_for_editing(ConfirmOptions(masks=stage.masks))
    sea = editing.attributes.named("sea")
    swap = editing.pair_maker.editors.of(sea)
    labels = editing.sources.records.labels
    rows = editing.pair_maker.search_rows([sea], None, 40)
    assert [labels[swap._donor(editing.pair_maker.editors.job(row), sea, False)] for row in rows] == labels[
        rows
    ].tolist()


def test_a_forbidden_axis_covers_an_attribute_that_is_made_later(stage, monkeypatch):
    editing = stage.scan("sea")._reopen_for_editing(ConfirmOptions(masks=stage.masks, forbid="setting"))
    monkeypatch.setattr(Encoder, "embed_texts", lambda *_: BANK.vectors[[c.text == "in a cave" for c in BANK.captions]])
    made = ClaimParser(editing.detector).attribute("in a grotto")
    assert "forbidden" in editing.pair_maker.why_untestable(made, "disc")


def test_no_prompt_about_a_persons_traits_reaches_a_generator(stage):
    maker = stage.scan("sea")._reopen_for_editing(ConfirmOptions()).pair_maker
    prompts = {"with darker skin": "other", "an elderly woman": "other", "of another look": PERSON, "in a hat": "other"}
    reasons = [maker.why_untestable(Attribute(name=p, axis=axis, prompt=p), "disc") for p, axis in prompts.items()]
    assert [reason == REPAINTS for reason in reasons] == [True, True, True, False]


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
    editing = run._reopen_for_editing(ConfirmOptions())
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
