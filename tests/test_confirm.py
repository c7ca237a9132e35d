import functools
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from hub import download_or_skip
from PIL import Image, ImageOps
from scipy.linalg import sqrtm
from scipy.stats import norm
from staged import WORDS, Encoder, draw, looks

import biaslens
from biaslens import BiaslensError
from biaslens.app.options.commands import ConfirmOptions
from biaslens.causes.account.parts import Account, PartTests
from biaslens.causes.attributes.effects import CandidateCause, measured_causes
from biaslens.causes.engine.pairs import mean_change
from biaslens.causes.engine.verdicts import Expectation, margin_for, verdict_of
from biaslens.edits import quality
from biaslens.edits.attributes import AttributeSpace
from biaslens.edits.generator import Edit
from biaslens.edits.networks import OBJECT_DETECTOR, SEGMENTER
from biaslens.edits.operations import OPERATIONS
from biaslens.embeddings.bank import CAPTIONS_FILE
from biaslens.inputs.captions import read_captions


def verdicts(run):
    return {" and ".join(c.attributes): c.verdict for c in run.causes if "s1" in c.slice_ids and not c.part}


@pytest.mark.parametrize(("cause", "bystander"), [("sea", "grayscale"), ("grayscale", "sea")])
def test_of_two_attributes_that_go_together_only_the_cause_is_confirmed(stage, cause, bystander):
    run = stage.scan(cause)
    run.confirm(masks=stage.masks, label="disc")
    stored = biaslens.load(run.path)
    assert verdicts(stored) == {cause: "confirmed"}  # the exchanges have ruled the other out
    parts = {each.part: each.verdict for each in stored.causes if each.part and "s1" in each.slice_ids}
    part_of = {"sea": "background", "grayscale": "colour"}
    assert (parts[part_of[cause]], parts[part_of[bystander]], parts["subject"]) == ("confirmed", "refuted", "refuted")
    assert stored.slices[0].verdict == "confirmed"
    first = stored.causes[0]
    assert first.ci[0] <= first.effect <= first.ci[1] < 0
    assert first.share == pytest.approx(first.effect / stored.slices[0].gap) and stored.slices[0].explained > 0.8
    assert first.effect == pytest.approx(-0.6, abs=0.05)
    assert all(first.quality[measure] for measure in ("composition", "effectiveness", "realism", "minimality"))
    pairs = sum(len(each.examples) for each in stored.causes)
    leading = sum(each.parent is None for each in stored.slices)  # a pair leads each finding
    assert (run.path / "report.html").read_text().count('alt="control') - leading == pairs >= 8


@pytest.mark.parametrize(("cause", "bystander"), [("sea", "grayscale"), ("grayscale", "sea")])
def test_an_attribute_that_only_goes_with_the_cause_is_measured_and_refuted(stage, monkeypatch, cause, bystander):
    monkeypatch.setattr(PartTests, "account", lambda *_: Account())  # so that no exchange rules it out first
    causes = {each.attributes[0]: each for each in stage.scan(cause).confirm(masks=stage.masks, slices="s1", trials=0)}
    assert (causes[cause].verdict, causes[bystander].verdict) == ("confirmed", "refuted")
    assert (causes[cause].effect, causes[bystander].effect) == pytest.approx((-0.6, 0), abs=0.05)


def test_an_attribute_that_adds_nothing_to_a_cause_is_not_confirmed_with_it(stage):
    editing = stage.scan("grayscale")._reopen_for_editing(ConfirmOptions(masks=stage.masks))
    edits = tuple(Edit(editing.attributes.named(name), 1) for name in ("grayscale", "sea"))
    [cause] = measured_causes(editing, [CandidateCause("disc", edits, -1)], {})
    assert cause.ci[1] < -0.5 and cause.verdict == "inconclusive" and '"sea" adds no clear effect' in cause.reason


def test_an_effect_is_measured_on_images_that_no_search_saw_and_allows_for_shared_donors(stage, monkeypatch):
    editing = stage.scan("sea")._reopen_for_editing(ConfirmOptions(masks=stage.masks))
    sea, held_out, effects = editing.attributes.named("sea"), editing.sources.held_out, []
    measure = editing.estimator.effect
    monkeypatch.setattr(editing.estimator, "effect", lambda each: effects.append(measure(each)) or effects[-1])
    [cause] = measured_causes(editing, [CandidateCause("disc", (Edit(sea, 1),), -1)], {})
    pairs, units = effects[0].pairs, editing.sources.records.independent
    assert held_out[pairs.rows].all() and not held_out[editing.pair_maker.search_rows([sea], "disc", 300)].any()
    by_donor_too = mean_change(pairs.changes, units[pairs.rows], *units[pairs.sources.T]).interval()
    assert cause.ci == by_donor_too != mean_change(pairs.changes, units[pairs.rows]).interval()


def test_alpha_is_shared_among_the_experiments(stage):
    run = stage.scan("grayscale")
    widths = []
    for others in ({}, {"mirror": ImageOps.mirror}):
        causes = run.confirm(label="square", edits={"dim": lambda image: image.point(lambda v: v - 3), **others})
        widths += [np.ptp(each.ci) for each in causes if each.attributes == ["dim"]]
    alone, one_of_two = widths
    assert one_of_two / alone == pytest.approx(norm.ppf(1 - 0.025 / 2) / norm.ppf(1 - 0.025), abs=0.02)


def test_a_cause_that_needs_two_attributes(stage):
    run = stage.scan("both")
    run.confirm(masks=stage.masks, slices="s1")
    assert {name for name, verdict in verdicts(run).items() if verdict == "confirmed"} in (
        {"sea and grayscale"},
        {"grayscale and sea"},
    )


def test_forbidden_and_impossible_edits_are_untested(stage):
    run = stage.scan("sea")
    run.confirm(generator="photometric", forbid=["colour", "subject"], slices="s1", masks=stage.masks)
    assert {each.part for each in run.causes if each.part and "forbidden" in each.reason} == {"colour", "subject"}
    assert set(verdicts(run).values()) == {"untested"}
    editing = run._reopen_for_editing(ConfirmOptions(generator="photometric"))
    assert "No generator" in editing.pair_maker.why_untestable(editing.attributes.named("sea"), "disc")


def test_own_attributes_are_sensitivities_and_later_calls_keep_earlier_causes(stage, tmp_path):
    (tmp_path / "own.toml").write_text('[murk]\nprompt = "a dark photo"\nedit = "darken"\n')
    run = stage.scan("grayscale")
    run.confirm(generator="photometric", slices="s1")
    run.confirm(generator="photometric", label="square", attributes=tmp_path / "own.toml")
    assert verdicts(run)["grayscale"] == "confirmed"
    assert [(cause.label, cause.attributes) for cause in run.causes if not cause.slice_ids] == [("square", ["murk"])]


def test_masks_that_miss_the_subject_leave_the_verdict_open(stage):
    for path in stage.masks.rglob("*.png"):
        corner = np.zeros((48, 48), np.uint8)
        corner[:10, :10] = 255
        Image.fromarray(corner).save(path)
    run = stage.scan("sea")
    run.confirm(masks=stage.masks, slices="s1")
    assert verdicts(run)["sea"] == "inconclusive"
    assert {each.part for each in run.causes if "lose the subject" in each.reason} == {
        "background",
        "subject",
        "size",
        None,
    }
    assert run.slices[0].verdict == "inconclusive"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("other model", "does not reproduce the run's scores"),
        ("no model", "never run on a run folder's word"),
        ("moved", "--pool"),
        ("changed", "has changed since the scan"),
        ("generator", "cannot be loaded"),
        ("label", 'Use one of "cat", "dog"'),
        ("masks", "has no mask for"),
        ("steps", "--steps is 0. Give"),
    ],
)
def test_bad_input_exits_2_and_leaves_the_run(fault, message, pool, cli, tmp_path):
    run = biaslens.scan(pool.images, model=pool.model, embeddings=pool.embeddings, out=tmp_path / "run").path
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    if fault == "other model":
        (tmp_path / "model.py").write_text((tmp_path / "model.py").read_text().replace("- 5 *", "- 0.0 *"))
    elif fault == "moved":
        shutil.move(pool.images, tmp_path / "elsewhere")
    elif fault == "changed":
        for path in pool.images.glob("cat/*"):
            Image.new("RGB", (8, 8)).save(path)
    extra = {"generator": ["--generator", tmp_path], "label": ["--label", "cow"], "masks": ["--masks", run]}
    extra["steps"] = ["--steps", 0]
    status, _, err = cli(
        "confirm", run, *(["--model", pool.model] if fault != "no model" else []), *extra.get(fault, [])
    )
    assert status == 2
    assert message in err
    assert before == {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    from tiny_pipeline import untrained_pipeline

    untrained_pipeline().save_pretrained(folder := tmp_path_factory.mktemp("pipeline"))
    return folder


@pytest.mark.parametrize("kind", ["text2image", "edit", "inpaint"])
def test_an_edit_and_its_control_share_a_seed_and_differ_by_the_prompt(kind, stage, pipeline):
    options = {"generator": f"{kind}:{pipeline}", "masks": stage.masks, "steps": 2, "guidance": 1}
    editing = stage.scan("sea")._reopen_for_editing(ConfirmOptions(**options))
    sea = Edit(editing.attributes.named("sea"), 1)
    made = editing.pair_maker.pairs([0, 1], (sea,))
    unchanged = editing.pair_maker.pairs([0, 1], (sea.at(0),))
    assert made.rows.tolist() == [0, 1]
    assert made.controls == unchanged.controls == unchanged.edited
    assert made.edited[0] != made.controls[0] != made.controls[1]
    if kind == "inpaint":
        assert np.array_equal(*(np.asarray(each)[22:26, 22:26] for each in (made.edited[0], editing.sources.image(0))))


@pytest.mark.parametrize("kind", ["text2image", "edit", "inpaint"])
@pytest.mark.parametrize("obeys", [True, False])
def test_a_pipeline_confirms_a_cause_only_if_it_draws_what_the_prompt_asks(kind, obeys, stage, pipeline, monkeypatch):
    import diffusers

    name = {"text2image": "", "edit": "Img2Img", "inpaint": "Inpaint"}[kind]
    pipeline_class = getattr(diffusers, f"StableDiffusion{name}Pipeline")

    @functools.wraps(pipeline_class.__call__)
    def drawing(_, prompt, generator, **__):
        image, _ = draw("disc", obeys and "sea" in prompt, np.random.default_rng(generator.initial_seed()))
        return SimpleNamespace(images=[np.asarray(image) / 255])

    monkeypatch.setattr(pipeline_class, "__call__", drawing)
    run = stage.scan("sea")
    run.confirm(generator=f"{kind}:{pipeline}", masks=stage.masks, slices="s1", forbid="colour", trials=0)
    [cause] = [each for each in run.causes if each.attributes == ["sea"]]
    assert cause.generator == f"{kind}:{pipeline}"
    if obeys:
        assert (cause.verdict, cause.dropped, len(cause.examples)) == ("confirmed", 0, 4)
        assert cause.pairs >= 32 and cause.effect == pytest.approx(-0.6, abs=0.05)
        assert bool(cause.quality["composition"]) == (kind != "text2image")
    else:
        assert (cause.verdict, cause.pairs) == ("untested", 0)
        assert "did not show the change" in cause.reason


@pytest.mark.parametrize("realistic", [True, False])
def test_edits_unlike_any_real_image_confirm_nothing(realistic, stage, tmp_path, monkeypatch):
    """The model does fail in the dark. No image of the pool is dark, so the encoder alone says how strange that is."""
    (tmp_path / "own.toml").write_text('[murk]\nprompt = "a dark photo"\nedit = "darken"\n')
    monkeypatch.setenv("BIASLENS_CACHE", str(tmp_path / "cache"))
    run = stage.scan("dark")
    if not realistic:
        plain = Encoder._vector
        foreign = 10 * WORDS["a dark photo"] - 20 * run._contents.records.embeddings.mean(axis=0)
        monkeypatch.setattr(Encoder, "_vector", lambda self, image: plain(self, image) + looks(image)["dark"] * foreign)
    [cause] = run.confirm(generator="photometric", label="disc", attributes=tmp_path / "own.toml")
    assert cause.verdict == ("confirmed" if realistic else "untested")
    assert cause.effect < -0.4 if realistic else cause.effect is None and cause.dropped >= 32


@pytest.mark.parametrize(
    ("effect", "interval", "sign", "verdict"),
    [
        (-0.3, (-0.4, -0.2), -1, "confirmed"),
        (-0.3, (-0.7, 0.1), -1, "inconclusive"),
        (-0.08, (-0.12, -0.04), -1, "inconclusive"),
        (-0.04, (-0.07, -0.01), -1, "refuted"),
        (0.3, (0.2, 0.4), -1, "refuted"),
        (0.3, (0.2, 0.4), 0, "confirmed"),
        (0.01, (-0.15, 0.05), 0, "inconclusive"),
        (0.01, (-0.05, 0.05), 0, "refuted"),
    ],
)
def test_verdict_rules(effect, interval, sign, verdict):
    assert verdict_of(effect, interval, Expectation(sign, 0.05))[0] == verdict
    assert [margin_for(gap) for gap in (None, -0.5, 0.1, -0.01)] == [0.1, 0.1, 0.025, 0.02]


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_change_a_copy_and_repeat_with_their_seed(name):
    pixels = np.random.default_rng(0).integers(40, 200, (40, 60, 3), dtype=np.uint8)
    image = Image.fromarray(pixels)
    once, again = (OPERATIONS[name](image, 0.8, "red", np.random.default_rng(1)) for _ in range(2))
    assert once.mode == "RGB" and np.array_equal(once, again)
    assert np.array_equal(image, pixels) and not np.array_equal(once, pixels)


def test_the_attribute_space(tmp_path):
    captions = read_captions(CAPTIONS_FILE)
    space = AttributeSpace(None, captions, ["in a cave"])
    assert {caption.text for each in space for caption in each.captions} <= {caption.text for caption in captions}
    assert (space.named("on a beach").name, space.named("in a cave").axis) == ("sea", "setting")
    assert [space.named("on a glacier").names_class(label) for label in ("Glacier", "bengal")] == [True, False]
    (tmp_path / "own.toml").write_text('[murk]\nedit = "darkn"\n')
    with pytest.raises(BiaslensError, match=r'own.toml: the edit of "murk".*"darken"'):
        AttributeSpace(tmp_path / "own.toml", captions, [])


def test_quality_measures_against_their_definitions():
    rng = np.random.default_rng(0)
    first = rng.normal(size=(60, 4))
    second = rng.normal(1, 2, (80, 4))
    one = np.cov(first.T)
    other = np.cov(second.T)
    textbook = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(one + other - 2 * sqrtm(one @ other).real)
    assert quality.frechet_distance(first, second) == pytest.approx(textbook)
    assert abs(quality.kernel_distance(first[:30], first[30:])) < quality.kernel_distance(first, second) / 10
    line = np.array([[1.0], [3], [5], [7]])
    assert quality.minimality(np.zeros((1, 1)), line[1:2], line, line) == pytest.approx(
        np.log(0.8 * np.e**0.5 + 0.2 * np.e**0.75)
    )


@pytest.mark.hub
def test_automatic_masks_on_real_photos(bench):
    from masks import overlaps

    download_or_skip(OBJECT_DETECTOR)
    download_or_skip(SEGMENTER)
    iou, halo = overlaps(bench / "pets", 12)
    assert iou.mean() >= 0.78 and halo.mean() <= 0.12
