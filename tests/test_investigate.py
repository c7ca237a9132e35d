import json
from types import SimpleNamespace

import numpy as np
import pytest
from staged import looks

import biaslens
from biaslens import BiaslensError
from biaslens.app.options.commands import ConfirmOptions
from biaslens.causes.investigate.parsing import ClaimParser
from biaslens.causes.investigate.screening import Screening
from biaslens.causes.investigate.trials import predictiveness
from biaslens.core.investigation import level_of
from biaslens.edits.attributes import AttributeSpace
from biaslens.edits.generator import Edit


def verdicts(found):
    return {each.name: each.verdict for each in reversed(found.hypotheses)}


def test_a_wrong_guess_is_refuted_and_the_cause_comes_first(stage, tmp_path):
    run = stage.scan("grayscale")
    found = run.investigate("disc", masks=stage.masks, hypothesis=["it fails by the sea", "it fails in the rain"])
    assert (found.hypotheses[0].attributes, found.hypotheses[0].predictiveness) == (["grayscale"], 1)
    assert verdicts(found).items() >= {"grayscale": "confirmed", "sea": "refuted", "rain": "untested"}.items()
    assert "“rain” is untested. No generator in use can make this edit." in found.description
    assert found.headline == "The model is less sure of disc with “grayscale”."
    assert biaslens.load(run.path).audit.investigations == [found]
    shots = found.rounds[0].trials[0].shots
    assert [shot.expected for shot in shots] == ["high"] * 10 + ["low"] * 10
    run.card(tmp_path / "card.md")
    page = (run.path / "report.html").read_text()
    assert all(found.headline in text for text in (page, run.report("md"), (tmp_path / "card.md").read_text()))
    assert page.count('alt="not by the sea') == 10 and f"{shots[0].score:.2f} {shots[0].level}" in page


@pytest.mark.parametrize(
    ("cause", "relation", "attributes"),
    [("both", "all", {"sea", "grayscale"}), ("either", "any", {"sea", "grayscale"}), ("light", "all", {"dark"})],
)
def test_reflection_reaches_pairs_and_causes_that_no_image_shows(stage, cause, relation, attributes):
    found = stage.scan(cause).investigate("disc", masks=stage.masks)
    first = found.hypotheses[0]
    assert (set(first.attributes), first.relation, first.verdict) == (attributes, relation, "confirmed")
    assert first.predictiveness >= 0.9


def test_two_names_for_the_same_backgrounds_are_one_cause(stage, tmp_path):
    sea = AttributeSpace(None, [], []).named("sea")
    own = tmp_path / "attributes.toml"
    own.write_text(f'[coast]\naxis = "setting"\nprompt = "{sea.prompt}"\nnames = {json.dumps(sea.names)}\n')
    found = stage.scan("sea").investigate("disc", masks=stage.masks, attributes=own)
    assert found.headline in [f"The model is less sure of disc with “{name}”." for name in ("sea", "coast")]


@pytest.mark.parametrize(("rows", "same"), [(range(10, 110), True), (range(30), False), (range(40, 140), False)])
def test_a_setting_is_not_put_down_to_a_wider_one(rows, same):
    space = AttributeSpace(None, [], [])
    one, other = (Edit(space.named(name), 1) for name in ("forest", "grass"))
    has = {one.attribute: np.arange(200) < 100, other.attribute: np.isin(np.arange(200), rows)}
    screening = Screening(SimpleNamespace(maker=SimpleNamespace(detector=SimpleNamespace(has=has.get))), 0.05)
    assert screening.explains(one, other) == screening.explains(other, one) == same


def test_a_fair_model_is_given_no_bias(stage):
    run = stage.scan("nothing")
    assert run.investigate("disc", masks=stage.masks).headline == "No bias was confirmed for disc."
    found = run.investigate("disc", masks=stage.masks, hypothesis=["it fails by the sea", "it fails in grayscale"])
    assert verdicts(found).items() >= {"sea": "refuted", "grayscale": "refuted"}.items()
    assert found.headline == "No bias was confirmed for disc."


def test_a_drop_that_no_image_of_the_pool_shows_is_a_sensitivity_and_no_bias(stage):
    found = stage.scan("dark").investigate("disc", masks=stage.masks)
    assert [(each.name, each.sensitivity) for each in found.hypotheses if each.verdict == "confirmed"] == [
        ("dark", True)
    ]
    assert found.headline == "No bias was confirmed for disc."


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--label", "cow"], 'Use one of "cat", "dog"'), (["--label", "cat", "--hypothesis", " "], "0 characters")],
)
def test_bad_input(options, message, pool, cli, tmp_path):
    run = biaslens.scan(pool.images, **pool.given, out=tmp_path / "run")
    status, _, err = cli("investigate", run.path, "--model", pool.model, *options)
    assert (status, message in err) == (2, True)
    assert json.loads(run.report("json"))["investigations"] == []


def test_predictiveness_and_levels_follow_their_definitions():
    assert predictiveness(np.array([0.9, 0.8, 0.1]), np.array([0.2, 0.3, 0.7])).value == pytest.approx(4 / 6)
    assert predictiveness(np.ones(10), np.ones(10)).value == 0.5
    assert [level_of(score, 0.5) for score in (0.14, 0.15, 0.39, 0.4)] == ["LOW", "MODERATE", "MODERATE", "HIGH"]


@pytest.mark.hub
def test_hypotheses_as_people_type_them(siglip, pool):
    run = biaslens.scan(pool.images, model=pool.model, embeddings=pool.embeddings)
    editing = run._reopen_for_editing(ConfirmOptions())
    parser = ClaimParser(editing.detector)
    for text, expected in {
        "it fails at the seaside": (["sea"], "all", -1),
        "The model struggles with Black and White photos.": (["grayscale"], "all", -1),
        "needs snow and bright light": (["snow and ice", "bright"], "all", 1),
        "cats do worse when it's blurry or dark": (["blur", "dark"], "any", -1),
        "greyscale": (["grayscale"], "all", 0),
    }.items():
        attributes, sentence = parser.hypothesis(text, "cat")
        assert ([each.name for each in attributes], sentence.relation, sentence.sign) == expected, text
    [unknown] = parser.prompt("it fails if the cat wears a hat", "cat")
    assert editing.pair_maker.why_untestable(unknown, "cat")


def test_system_and_tools_by_hand(stage):
    system = biaslens.System(stage.scan("grayscale"), "disc")
    tools = biaslens.Tools(system, masks=stage.masks)
    best = tools.dataset_exemplars()
    grey = tools.edit_images(best[:3], "black and white", strength=1)
    assert len(best) == 15
    assert [system.level(score) for score in system.call_classifier([*best[:3], *grey])] == ["HIGH"] * 3 + [
        "MODERATE"
    ] * 3
    sea, other, dark = tools.text2image(["a disc by the sea", "a disc by the sea", "a dark photo of a disc"])
    assert (sea.origin, looks(sea.image)["sea"], sea.file != other.file) == ("retrieved from the pool", True, True)
    assert dark.origin.startswith("composed from the pool") and looks(dark.image)["dark"]
    assert tools.display([*best[:6]]).size == (800, 380)
    with pytest.raises(BiaslensError, match="No generator"):
        tools.edit_images(best[:1], "in the rain")
