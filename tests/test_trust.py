"""Scores that look wrong are refused before the slow work. Taken on trust, every output says so first."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import staged
from scipy.special import expit, softmax

import biaslens
from biaslens import BiaslensError
from biaslens.inputs.scores.agreement import agreement, multi_label_agreement
from biaslens.inputs.scores.probabilities import Scores


def doubt(seed, classes, size, skill, order=None, shares=None):
    """About a model whose logit of the true class is `skill` above the others' noise."""
    rng = np.random.default_rng(seed)
    names = np.array([f"c{each}" for each in range(classes)])
    truth = rng.choice(classes, size, p=shares)
    values = softmax(rng.normal(size=(size, classes)) + skill * np.eye(classes)[truth], axis=1)[:, order or slice(None)]
    binary = ("c1", "c0") if classes == 2 else None
    scores = Scores(values[np.arange(size), truth], names[values.argmax(axis=1)], binary=binary, outputs=list(names))
    return agreement(scores, names[truth]).doubt


@pytest.mark.parametrize(
    "model",
    [(2, 300, 0.6), (2, 40, 1.5), (3, 24, 1), (10, 400, 0.8), (100, 300, 2), (3, 300, 1.5, None, [0.94, 0.04, 0.02])],
)
def test_a_weak_model_is_seldom_doubted(model):
    assert sum(bool(doubt(seed, *model)) for seed in range(50)) <= 2


@pytest.mark.parametrize(("classes", "size"), [(2, 200), (3, 120), (10, 200), (100, 500)])
def test_noise_is_refused(classes, size):
    assert sum("chance" in (found.problem if (found := doubt(s, classes, size, 0)) else "") for s in range(30)) >= 27


@pytest.mark.parametrize("order", [[1, 0], [1, 2, 0], [0, 1, 2, 3, 4, 5, 7, 6]])
def test_the_order_that_would_fit_is_named(order):
    assert ",".join(f"c{each}" for each in order) in doubt(0, len(order), 40 * len(order), 3, order).remedy


def test_a_shift_that_ends_outside_the_pool_is_refused_and_a_near_twin_is_not():
    names = np.array(list("abcdefghij"))
    truth = np.arange(400) % 8

    def doubt_of(answers):
        return agreement(Scores(np.ones(400), names[answers], outputs=list(names)), names[truth]).doubt

    assert "wrong order" in doubt_of(truth + (truth > 1)).problem
    assert doubt_of(truth + ((truth > 5) & (np.arange(400) % 3 > 0))) is None


def test_a_stray_class_does_not_hide_chance():
    labels = np.array(["cat", "dog"] * 200 + ["owl"])
    assert (
        "chance" in agreement(Scores(np.ones(401), np.random.default_rng(0).permutation(labels)), labels).doubt.problem
    )


def test_a_stored_warning_about_the_scores_comes_first(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "runs" / "format-1", tmp_path / "run")
    assert biaslens.load(run).audit.caveat is None
    stored = json.loads((run / "audit.json").read_text())
    (run / "audit.json").write_text(json.dumps(stored | {"notes": ["The model's accuracy is near chance: 2%."]}))
    assert "may be false" in biaslens.load(run).report("md")[:300]


def test_several_labels_an_image():
    rng = np.random.default_rng(0)
    answers = (rng.random((300, 4)) < [0.5, 0.3, 0.2, 0.05]).astype(int)
    values = expit(rng.normal(-4, 1, (300, 4)) + 2 * answers)  # hardly any reaches a half

    def problem(values):
        found = multi_label_agreement(Scores(values, None), answers, list("abcd")).doubt
        return found and found.problem

    assert problem(values) is None
    assert "named in the wrong order" in problem(values[:, [1, 0, 2, 3]])
    assert "rank the images in the wrong order" in problem(1 - values)
    assert "no better than chance" in problem(rng.permutation(values))


def test_a_wrong_order_is_refused_before_any_image_is_embedded(pool, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(staged.Encoder, "embed_images", lambda *_: pytest.fail("embedded"))
    pool.scores.write_text(pool.scores.read_text().replace("cat,dog", "dog,cat", 1))
    for given in (("--model", pool.model, "--classes", "dog,cat"), ("--scores", pool.scores)):
        status, _, err = cli("scan", pool.images, *given, "--out", tmp_path / "run")
        assert status == 2 and re.search('would fit is "cat,dog".*--trust-scores', " ".join(err.split()))
    assert not (tmp_path / "run" / "audit.json").exists()


def test_scores_that_change_between_two_calls_are_refused(pool):
    rng = np.random.default_rng(0)

    def model(images):
        redness = [np.subtract(*np.asarray(image).mean(axis=(0, 1))[::2]) / 30 for image in images]
        return np.c_[redness, rng.normal(0, 0.5, len(images))]

    with pytest.raises(BiaslensError, match=r"different scores for the same image.*\.eval\(\)"):
        biaslens.scan(pool.images, model=model, classes=["cat", "dog"], embeddings=pool.embeddings)


def test_every_output_of_a_trusted_run_says_so_before_any_finding(pool, cli, tmp_path):
    run, card = tmp_path / "run", tmp_path / "README.md"
    given = "--model", pool.model, "--classes", "dog,cat", "--embeddings", pool.embeddings, "--trust-scores"
    commands = [
        ("scan", pool.images, *given, "--out", run),
        ("report", run, "--format", "md"),
        ("card", run, "--into", card),
        ("compare", run, run, "--junit", tmp_path / "j.xml"),
        ("search", run, "a dark photo"),
        ("match", run, pool.images, "--embeddings", pool.embeddings),
    ]
    texts = [cli(*command)[1] for command in commands]
    opened = biaslens.load(run)
    texts += [card.read_text(), opened.report("csv").splitlines()[1]]
    texts += [
        re.sub(r"(?s)<head>.*</head>|<style>.*</style>", "", html) for html in (opened.report(), opened._repr_html_())
    ]
    for text in texts:
        before, found, _ = " ".join(text.replace("\\", "").split()).partition("Scanned with --trust-scores")
        assert found and not re.search(r"\d%|\bcat\b", before), text
    assert "--trust-scores" in (tmp_path / "j.xml").read_text()
    assert "wrong order" in json.loads(opened.report("json"))["caveat"] and opened.to_pandas().columns[0] == "caveat"
