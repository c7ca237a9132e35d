import logging

import pytest

from biaslens import BiaslensError
from biaslens.causes.investigate.sentences import bare, read_sentence, split_prompt

NAMES = ["a black and white photo", "snow and ice", "no collar"]


def read(text):
    sentence = read_sentence(text, "cat", NAMES)
    return [bare(phrase) for phrase in sentence.phrases], sentence


@pytest.mark.parametrize(
    "text",
    [
        "It does not fail at night",
        "it doesn’t fail at night.",
        "it doesnt really fail at night",
        "it does not usually tend to fail at night",
        "it won't fail at night",
        "the model never struggles at night",
        "it hardly ever fails at night",
        "it no longer fails at night",
        "cats are no worse at night",
        "it is not any worse at night",
        "it works no better at night",
        "it is not less confident at night",
        "it doesn't need night",
        "it does not rely on night",
        "night is not needed",
        "it isn't confused by night",
        "it's robust to night",
        "it is unaffected by night",
        "it is not affected by night",
        "night does not hurt",
        "night does not matter",
        "night has no effect",
        "night makes no difference to the score",
        "night doesn't change the prediction",
        "it makes no mistakes at night",
        "it has no trouble at night",
        "it works fine at night",
        "it works just as well at night",
        "it never fails to recognise cats at night",
        "I don't think it fails at night",
        "I don't think that night hurts",
        "it is not night that hurts",
        "it does not fail without night",
        "at night it does not fail",
    ],
)
def test_a_denial_claims_no_effect(text):
    phrases, sentence = read(text)
    assert (phrases, sentence.sign, sentence.denied) == (["night"], 0, True)


@pytest.mark.parametrize(
    ("text", "phrases", "relation", "sign"),
    [
        ("it fails at night", ["night"], "all", -1),
        ("it works badly at night", ["night"], "all", -1),
        ("it fails to recognise cats at night", ["night"], "all", -1),
        ("it needs grass to work", ["grass"], "all", 1),
        ("it makes fewer mistakes on grass", ["grass"], "all", 1),
        ("it fails in good light", ["good"], "all", -1),
        ("it struggles with Black and White photos", ["black and white"], "all", -1),
        ("it fails with no collar", ["no collar"], "all", -1),
        ("it fails not only at night but also in fog", ["night", "fog"], "all", -1),
        ("it fails next to a tin can", ["next to tin can"], "all", -1),
        ("night", ["night"], "all", 0),
        ("it is sensitive to blur", ["blur"], "all", 0),
        ("it fails because it relies on grass", ["grass"], "all", 0),
        # A negated good verb is harm.
        ("it does not work at night", ["night"], "all", -1),
        ("it doesn’t work well at night", ["night"], "all", -1),
        ("it can't recognise cats at night", ["night"], "all", -1),
        ("it cannot handle blur", ["blur"], "all", -1),
        ("it is unable to recognize a cat in fog", ["fog"], "all", -1),
        ("it is not good at night", ["night"], "all", -1),
        ("it's not very confident in fog or at night", ["fog", "night"], "any", -1),
        ("it is not robust to blur", ["blur"], "all", -1),
        ("I don't think it works at night", ["night"], "all", -1),
        # A negated attribute has the opposite sign.
        ("it fails without grass", ["grass"], "all", 1),
        ("it fails when it is not on grass", ["grass"], "all", 1),
        ("it fails when the cat isn’t on grass", ["grass"], "all", 1),
        ("it fails if the animal is not indoors", ["indoors"], "all", 1),
        ("when there is no grass it fails", ["grass"], "all", 1),
        ("it fails when the grass is missing", ["grass"], "all", 1),
        ("when grass is not there it fails", ["grass"], "all", 1),
        ("lack of grass hurts", ["grass"], "all", 1),
        ("it fails on non-grass backgrounds", ["grass"], "all", 1),
        ("worse unless indoors", ["indoors"], "all", 1),
        ("it is better without blur", ["blur"], "all", -1),
        ("it does not work without grass", ["grass"], "all", 1),
        ("it works unless it is dark", ["dark"], "all", -1),
        ("it never fails unless it is dark", ["dark"], "all", -1),
        ("it is fine except at night", ["night"], "all", -1),
        ("it fails unless indoors and bright", ["indoors", "bright"], "all", 1),
        ("it fails without grass or sky", ["grass", "sky"], "any", 1),
        ("it fails without grass and without sky", ["grass", "sky"], "any", 1),
        ("it fails when not indoors or not bright", ["indoors", "bright"], "all", 1),
        ("it fails when neither on grass nor indoors", ["grass", "indoors"], "any", 1),
    ],
)
def test_the_sign_of_an_effect(text, phrases, relation, sign):
    found, sentence = read(text)
    assert (found, sentence.relation, sentence.sign, sentence.denied) == (phrases, relation, sign, False)


@pytest.mark.parametrize(
    "text", ["neither blur nor fog hurts", "it fails neither with blur nor in fog", "it is robust to blur and fog"]
)
def test_a_denial_of_several(text):
    phrases, sentence = read(text)
    assert (phrases, sentence.denied) == (["blur", "fog"], True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("it fails at night without grass", "negates some"),
        ("it fails at night but not in fog", "negates some"),
        ("it fails at night, not in fog", "negates some"),
        ("it fails when not on grass and dark", "negates some"),
        ("it fails without grass or at night", "negates some"),
        ("it fails at night unless indoors", "negates some"),
        ("it fails at night and needs grass", "different effects"),
        ("it works on grass but not well indoors", "different effects"),
        ("it fails at night but is robust to blur", "different effects"),
        ("it does not, in my view, fail at night", "unclear what the negation"),
        ("it does not fail", "names no attribute"),
    ],
)
def test_an_ambiguous_sentence_is_refused(text, message):
    with pytest.raises(BiaslensError, match=message) as raised:
        read(text)
    assert text in str(raised.value) and '"it fails ' in str(raised.value)


def test_a_prompt_keeps_its_negation():
    assert split_prompt("a cat without a hat, in fog", "cat") == ["without a hat", "in fog"]


def test_the_verdict_on_a_denial_names_the_effect(stage, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("biaslens"), "propagate", True)
    run = stage.scan("grayscale")
    with caplog.at_level(logging.INFO, "biaslens"):
        found = run.investigate("disc", masks=stage.masks, hypothesis="it does not fail in grayscale or by the sea")
    assert "is read as: there is no effect of “grayscale” or of “sea”." in caplog.text
    assert "That “grayscale” lowers the score is confirmed" in found.description
    assert {each.name: each.verdict for each in found.hypotheses if each.source == "user"} == {
        "grayscale": "confirmed",
        "sea": "refuted",
    }


@pytest.mark.parametrize(
    ("text", "sign"),
    [
        ("it is less likely to fail at night", 1),
        ("it has lower error at night", 1),
        ("errors drop at night", 1),
        ("it is wrong less often at night", 1),
        ("night lowers the error rate", 1),
        ("it never gets it right at night", -1),
        ("it makes more errors at night", -1),
        ("it fails more often at night", -1),
        ("the error rate is higher at night", -1),
    ],
)
def test_fewer_errors_are_a_higher_score(text, sign):
    phrases, sentence = read(text)
    assert (phrases, sentence.sign, sentence.lacking) == (["night"], sign, False)
