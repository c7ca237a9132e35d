"""`confirm --train`: how common each slice is among the images that the model was trained on."""

import json
import shutil

import numpy as np
import pytest
from staged import draw

import biaslens
from biaslens import BiaslensError


@pytest.fixture
def train(stage):
    """The sea is behind 5% of the discs, and 70% of the squares."""
    rng = np.random.default_rng(7)
    for label, at_sea in (("disc", 3), ("square", 42)):
        (folder := stage.folder / "train" / label).mkdir(parents=True)
        for number in range(60):
            draw(label, number < at_sea, rng)[0].save(folder / f"{number}.png")
    return stage.folder / "train"


def test_each_class_has_its_share_without_a_model_and_every_output_says_it(stage, train, cli):
    run = stage.scan("sea")
    shutil.copy(stage.folder / "drawn" / "square" / "001.png", train / "square" / "copy.png")
    status, out, _ = cli("confirm", run.path, "--train", train)
    stored = biaslens.load(run.path)
    shares = stored.slices[0].training
    assert status == 0 and not stored.causes and "square/001.png" in stored.audit.also_in_training
    assert len(stored.audit.also_in_training) <= 2
    assert (shares["disc"].count, shares["square"].count) == (60, 61)
    assert (shares["disc"].value, shares["square"].value) == pytest.approx((0.05, 0.7), abs=0.03)
    stored.card(stage.folder / "card.md")
    card = (stage.folder / "card.md").read_text()
    for text in (" ".join(out.split()), stored.report("md"), stored.report("html"), card):
        assert "of 60 disc images, against" in text.replace("\\", "") and "Associated only" in text
    assert any(f"the training set has {planted} in 60" in card for planted in (3, 4))
    assert "001.png" in out and "001.png" not in card


def test_edits_keep_the_shares_and_a_private_run_names_no_copy(stage, train):
    shutil.copy(stage.folder / "drawn" / "square" / "001.png", train / "square" / "copy.png")
    run = stage.scan("sea", private=True)
    run.confirm(train=train, masks=stage.masks, slices="s1", trials=0)
    assert run.slices[0].verdict == "confirmed" and run.slices[0].training
    assert list(json.loads(run.report("json"))["slices"][0]["training"]) == ["square"]  # a few discs are too few
    assert ".png" not in run.report("json") + run.report("html")


@pytest.mark.parametrize(("fault", "message"), [("classes", "has one of the run's classes"), ("missing", "nowhere")])
def test_a_pool_that_is_not_the_training_set_is_refused(stage, train, fault, message):
    run = biaslens.load(stage.scan("sea").path)
    for label, other in (("disc", "cat"), ("square", "dog")):
        (train / label).rename(train / other)
    with pytest.raises(BiaslensError, match=message):
        run.confirm(train=train if fault == "classes" else stage.folder / "nowhere")
    assert not biaslens.load(run.path).slices[0].training
