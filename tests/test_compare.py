import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from simulated import NOISE, World

import biaslens

WORLD = World.make(0, classes=2)
WIDER = World.make(1, classes=2, size=500)
IN_B = np.arange(1000) % 2 == 1
THREE = World.make(2, classes=3, size=200)
THREE_LOGITS = THREE.rng.normal(size=(600, 3)) + 2.2 * np.eye(3)[THREE.classes]
CLASSES = np.array(["cat", "dog", "owl"])
SITES = np.where(np.arange(600) % 7 == 0, "east", "west")


def scan(out, weak, labels=WORLD.classes):
    """A model with its own noise that fails in class 0 on the given attributes."""
    logits = 2 + WORLD.rng.normal(0, NOISE, len(labels)) - 3.5 * WORLD.has[:, weak].any(axis=1) * (WORLD.classes == 0)
    return biaslens.scan(labels=labels, scores=expit(logits), embeddings=WORLD.vectors, out=out).path


def scan_part(rows, weak, **options):
    """As `scan`, of some images of a larger pool. Any two parts number theirs alike."""
    noise = np.random.default_rng(weak).normal(0, 0.5, 1000)
    logits = WIDER.logits + noise - 3.5 * WIDER.has[:, weak].any(axis=1) * (WIDER.classes == 0)
    given = {"labels": WIDER.classes[rows], "scores": expit(logits)[rows], "embeddings": WIDER.vectors[rows]}
    return biaslens.scan(**given | options)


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


def scan_all(rows=slice(None), scale=1.0, fall=0.0, **options):
    """Of three classes, with every class's score. `scale` changes no answer; `fall` is in the true class's logit."""
    logits = scale * (THREE_LOGITS - np.eye(3)[THREE.classes] * np.reshape(fall, (-1, 1)))
    names = pd.Series(np.arange(len(logits)).astype(str), name="file_name")
    scores = pd.DataFrame(softmax(logits, axis=1), columns=CLASSES).join(names)[rows]
    labels = pd.DataFrame({"label": CLASSES[THREE.classes], "site": SITES}).join(names)[rows]
    return biaslens.scan(labels=labels, scores=scores, embeddings=THREE.vectors[rows], **options)


def test_a_sharper_model_that_is_wrong_more_often_fails(cli, tmp_path):
    a, b = scan_all(scale=0.3, out=tmp_path / "a"), scan_all(scale=3, fall=1.2, out=tmp_path / "b")
    result = a.compare(b)
    whole = result.checks[0]
    assert (whole.label, whole.worse_in) == (None, ["errors"]) and whole.change > 0 > whole.accuracy_ci[1]
    assert whole.accuracy_b.value == pytest.approx(1 - b.audit.error_rate.value)
    status, out, _ = cli("compare", a.path, b.path, "--fail-on", "regression", "--junit", tmp_path / "j.xml")
    assert status == 1 and f"{whole.accuracy_a.value:.0%}" in out
    assert ElementTree.parse(tmp_path / "j.xml").findall(".//failure")


def test_a_softer_model_is_told_from_one_that_is_wrong_more_often(cli, tmp_path):
    a, b = scan_all(out=tmp_path / "a").path, scan_all(scale=0.4, out=tmp_path / "b").path
    statuses = [cli("compare", a, b, "--fail-on", on)[0] for on in ("regression", "confidence", "errors")]
    assert statuses == [1, 1, 0] and "nowhere clearly wrong more often" in cli("compare", a, b)[1]


def test_a_certain_fall_counts_only_from_the_tolerance_and_its_p_value_allows_for_both_families():
    a, b = scan_all(), scan_all(fall=0.03)
    slight = a.compare(b)
    assert not slight.regressed and a.compare(b, tolerance=0.001).worse_in == ["confidence"]
    assert slight.checks[0].p_value == pytest.approx(2 / 5000), "no draw of 4,999 reaches it, at half of alpha"


def test_more_errors_in_a_known_group_fail_though_the_rest_improves():
    a, b = (scan_all(fall=fall, attribute="site") for fall in (0, np.where(SITES == "east", 3, -1)))
    worse = [each for each in a.compare(b).checks if "errors" in each.worse_in]
    assert worse and all("east" in each.name for each in worse)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (THREE.classes != 2, 'B has no image of "owl"'),
        (np.arange(600) % 8 == 0, "B lacks 525 of A's 600 images"),
        ((THREE.classes != 2) | (np.arange(600) % 2 == 0), 'too many of "owl"'),
    ],
)
def test_the_gate_does_not_pass_on_what_it_could_not_see(rows, message, cli, tmp_path):
    a, b = scan_all(out=tmp_path / "a").path, scan_all(rows, out=tmp_path / "b").path
    status, out, _ = cli("compare", a, b, "--fail-on", "errors", "--junit", tmp_path / "j.xml")
    assert status == 1 and message in " ".join(out.split())
    assert ElementTree.parse(tmp_path / "j.xml").findall(".//failure")


def test_missing_errors_of_a_good_model_and_a_missing_group_fail():
    assert scan_all(fall=-6).compare(scan_all(np.arange(600) % 67 > 0, fall=-6)).missing
    a, b = (scan_all(rows, attribute="site") for rows in (slice(None), SITES == "west"))
    assert 'a group of "site"' in a.compare(b, tolerance=0.9).missing[0]


def test_a_few_missing_images_pass_and_unknown_errors_do_not():
    a = scan_all()
    assert not a.compare(scan_all(np.arange(600) > 1)).regressed
    records = a._contents.records
    lone = biaslens.scan(labels=records.labels, scores=records.confidence, embeddings=records.embeddings)
    result = lone.compare(lone)
    assert result.fails("regression") and "no predictions" in result.errors_unknown and not result.fails("confidence")


def test_an_improvement_and_the_same_run_pass(cli, tmp_path):
    a = scan(tmp_path / "a", [0])
    b = scan(tmp_path / "b", [])
    assert [cli("compare", a, other, "--fail-on", "regression")[0] for other in (a, b)] == [0, 0]
    assert cli("compare", b, a, "--fail-on", "regression")[0] == 1


def test_runs_on_different_images_are_compared_by_matching(cli, tmp_path):
    a = scan_part(~IN_B, [0, 1], out=tmp_path / "a").path
    b = scan_part(IN_B, [1, 2], out=tmp_path / "b").path
    status, out, _ = cli("compare", a, b, "--json", "--fail-on", "regression")
    result = json.loads(out)
    changes = {each["status"]: each for each in reversed(result["slices"])}
    assert (status, result["images"], result["sizes"]) == (1, 0, [500, 500])
    assert changes["fixed"]["ci"][0] > 0 > changes["new"]["ci"][1] and "remains" in changes
    for attribute, outcome in [(0, "fixed"), (2, "new")]:
        has = WIDER.has[:, attribute] & (WIDER.classes == 0)
        sizes = [each["sizes"] for each in result["slices"] if each["status"] == outcome]
        assert pytest.approx([has[~IN_B].sum(), has[IN_B].sum()], abs=4) in sizes
    assert WIDER.has[IN_B, 2][[int(name) for name in result["checks"][0]["examples"]]].all()
    assert "on different images: 500 in A and 500 in B" in cli("compare", a, b)[1]


def test_more_images_of_a_weak_slice_are_no_regression():
    a = scan_part(~IN_B, [0])
    b = scan_part(IN_B & (WIDER.has[:, 0] | (np.arange(1000) % 8 == 1)), [0])
    assert b.audit.classes[0].confidence < a.audit.classes[0].confidence - 0.1
    compared = a.compare(b)
    assert not compared.regressed and compared.slices[0].status == "remains"


def test_runs_that_cannot_be_matched_exit_2(cli, tmp_path):
    a = scan_part(~IN_B, [0], out=tmp_path / "a").path
    b = scan_part(IN_B, [0], labels=WIDER.classes[IN_B] + 7, out=tmp_path / "b").path
    status, _, err = cli("compare", a, b)
    assert (status, "share no image with the same label, and no class" in err) == (2, True)

    names = [f"new{row}" for row in range(500)]
    labels = pd.DataFrame({"file_name": names, "label": WIDER.classes[IN_B]})
    c = scan_part(IN_B, [0], labels=labels, embeddings=WIDER.vectors[IN_B, :32], out=tmp_path / "c").path
    status, _, err = cli("compare", a, c)
    assert (status, "different encoders" in err) == (2, True)


def test_the_report_counts_and_shows_what_was_fixed_and_broken(cli, pool, tmp_path):
    """A fails on the dark cats, and B on the dark dogs."""
    a = biaslens.scan(pool.images, **pool.given, out=tmp_path / "a")
    is_cat = np.array(pool.labels) == "cat"
    own = np.where(pool.dark & ~is_cat, 0.2, 0.9)
    table = pd.DataFrame({"file_name": pool.names, "cat": np.where(is_cat, own, 1 - own)})
    b = biaslens.scan(
        pool.images, scores=table.assign(dog=1 - table.cat), embeddings=pool.embeddings, out=tmp_path / "b"
    )
    result = a.compare(b)
    assert set(result.fixed) == pool.truth and len(result.broken) == 17
    old = next(each for each in result.checks if each.slice_id == "A:s1").flips
    new = next(each for each in result.slices if each.status == "new").flips
    assert (old.fixed, old.broken, new.fixed, new.broken) == (17, 0, 0, 17)
    assert {each.answer for each in new.broken_examples} == {"cat"}
    assert (result.slices[0].accuracy_a.value, result.slices[0].accuracy_b.value) == (0, 1)
    for _ in range(2):  # it replaces its own earlier report
        status, out, _ = cli("compare", a.path, b.path, "--out", tmp_path / "both.html")
        assert status == 0 and "B fixed 17 errors of A's, and broke 17 right answers" in out and "(A:s1)" in out
    page = (tmp_path / "both.html").read_text()
    assert page.count("data:image/jpeg") >= 24 and "B says cat" in page

    private = biaslens.scan(pool.images, **pool.given, private=True)
    hidden = private.compare(b, out=tmp_path / "both.html")
    assert not (hidden.fixed or hidden.broken) and ".png" not in repr(vars(hidden))
    assert not any(each in (tmp_path / "both.html").read_text() for each in ("data:image/jpeg", ".png"))
