import json
from xml.etree import ElementTree

import pytest
from scipy.special import expit
from simulated import NOISE, World

import biaslens

WORLD = World.make(0, classes=2)


def scan(out, weak, labels=WORLD.classes):
    """A model with its own noise that fails in class 0 on the given attributes."""
    logits = 2 + WORLD.rng.normal(0, NOISE, len(labels)) - 3.5 * WORLD.has[:, weak].any(axis=1) * (WORLD.classes == 0)
    return biaslens.scan(labels=labels, scores=expit(logits), embeddings=WORLD.vectors, out=out).path


def test_fixed_remaining_and_new_slices(cli, tmp_path):
    a = scan(tmp_path / "a", [0, 1])
    b = scan(tmp_path / "b", [1, 2])
    status, out, _ = cli("compare", a, b, "--json", "--fail-on", "regression", "--junit", tmp_path / "junit.xml")
    changes = {each["status"]: each for each in json.loads(out)["slices"]}
    assert status == 1
    assert changes["fixed"]["ci"][0] > 0 > changes["new"]["ci"][1]
    assert changes["remains"]["size"] == pytest.approx((WORLD.has[:, 1] & (WORLD.classes == 0)).sum(), abs=1)
    assert ElementTree.parse(tmp_path / "junit.xml").findall(".//failure")
    status, out, _ = cli("compare", a, b)
    assert (status, "significantly worse" in out) == (0, True)


def test_an_improvement_and_the_same_run_pass(cli, tmp_path):
    a = scan(tmp_path / "a", [0])
    b = scan(tmp_path / "b", [])
    assert [cli("compare", a, other, "--fail-on", "regression")[0] for other in (a, b)] == [0, 0]
    assert cli("compare", b, a, "--fail-on", "regression")[0] == 1


def test_runs_without_a_shared_image_exit_2(cli, tmp_path):
    status, _, err = cli("compare", scan(tmp_path / "a", []), scan(tmp_path / "b", [], WORLD.classes + 7))
    assert (status, "share no image" in err) == (2, True)
