"""What lets a finding be defended to someone else: label noise, rare errors, privacy and review."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from pools import write_csv, write_pool
from scipy.special import softmax
from simulated import World
from staged import PHRASES, SHAPES, Model

import biaslens
from biaslens.core.vectors import unit
from biaslens.discover.describe.domain import bank_warnings
from biaslens.embeddings.bank import load_bank
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder


def outputs(run, folder):
    run.card(folder / "card.md", metadata=True)
    texts = {kind: run.report(kind) for kind in ("html", "md", "json", "csv")}
    return texts | {"card": (folder / "card.md").read_text()}


def taken_for_squares(misfiled, classes=Model.classes):
    """Filed as discs: squares by the sea if `misfiled`, and else discs by the sea, where nearly all squares are."""
    rng = np.random.default_rng(0)
    rows = np.arange(300)
    group = rows < 30
    square = (rows >= 150) | (group & misfiled)
    vectors = rng.normal(0, 0.04, (300, 768)) + SHAPES[square.astype(int)]
    vectors += 2 * np.outer(group | (rows >= 160), PHRASES["by the sea"])
    logits = 4 * np.eye(2)[(square | group).astype(int)] + rng.normal(size=(300, 2))
    labels = np.repeat(classes, 150)
    return group, biaslens.scan(
        labels=labels, scores=softmax(logits, axis=1), classes=classes, embeddings=vectors, encoder=DEFAULT_ENCODER
    )


@pytest.mark.parametrize("misfiled", [True, False])
def test_a_misfiled_group_is_flagged_and_a_shortcut_is_not(misfiled, tmp_path):
    group, run = taken_for_squares(misfiled)
    found = run.slices[0]
    assert (found.label, found.size, found.possibly_mislabelled) == ("disc", 30, misfiled)
    suspects = {int(row["file_name"]) for row in csv.DictReader(io.StringIO(run.report("csv", table="suspects")))}
    assert suspects <= set(np.flatnonzero(group)) and (len(suspects) > 0.8 * group.sum()) == misfiled
    texts = outputs(run, tmp_path)
    assert all(("possibly mislabelled" in texts[kind]) == misfiled for kind in ("html", "md", "card"))
    assert not any("not bias" in text for text in texts.values())


def test_a_review_clears_the_doubt():
    _, run = taken_for_squares(True)
    run.review("s1", accept=True, reason="The labels are right")
    assert not run.slices[0].suspects and "mislabelled" not in run.report("md")


def test_a_label_of_gender_is_never_doubted():
    _, run = taken_for_squares(True, ("disc female", "square male"))
    assert (run.slices[0].size, run.slices[0].possibly_mislabelled) == (30, False)


def test_suspects_are_kept_out_of_a_repair(pool, tmp_path):
    run = biaslens.scan(pool.images, model=pool.model, embeddings=pool.embeddings)
    flagged = replace(run.slices[0], possibly_mislabelled=True, suspects=sorted(pool.truth))
    run._store(replace(run.audit, slices=[flagged]))
    run.repair(tmp_path / "fixed")
    rows = csv.DictReader((tmp_path / "fixed" / "image_weights.csv").read_text().splitlines())
    assert {row["file_name"] for row in rows if float(row["weight"]) == 0} == pool.truth


def test_less_sure_is_told_from_more_often_wrong_and_a_lone_error_is_shown(tmp_path, cli):
    pool = write_pool(tmp_path, gap=0.19)
    pool.scores.write_text(
        pool.scores.read_text().replace("dog/099.png,", "dog/099.png,0.9,0.1\n#,").rpartition("#")[0]
    )
    _, out, _ = cli(*pool.arguments(tmp_path / "run"))
    run = biaslens.load(tmp_path / "run")
    assert run.slices[0].more_often_wrong is False and "not clearly more often wrong" in run.report()
    assert [each.file for each in run.audit.errors] == ["dog/099.png"]
    assert all("dog/099.png" in text for text in (run.report(), run.report("md"), run.report("csv", table="errors")))
    assert "Right on 99.0% (94.6% to 99.8%) of 100 images" in " ".join(out.split())


def test_a_private_run_shows_no_picture_file_or_small_group(tmp_path, cli):
    pool = write_pool(tmp_path, stem="SECRET")
    (pool.images / "cat" / "SECRET-broken.png").write_bytes(b"")
    wards = ["RAREWARD"] * 3 + ["north", "south", "east"] * 32 + ["east"]
    rows = [*zip(pool.names, pool.labels, (f"SECRET{row}" for row in range(100)), wards, strict=True)]
    labels = write_csv(
        tmp_path / "SECRET.csv",
        [("file_name", "label", "patient", "ward"), *rows, ("cat/SECRET-broken.png", "cat", "", "")],
    )
    path = tmp_path / "run"
    model = ["--model", pool.model]
    scan = (
        "scan",
        pool.images,
        *model,
        "--embeddings",
        pool.embeddings,
        "--labels",
        labels,
        "--group",
        "patient",
        "--private",
    )
    printed = [cli(*scan, "--attribute", "ward", "--out", path)]
    printed += [cli("explain", path, *model, "--masks", pool.write_masks(), "--images", 12)]
    printed += [cli("search", path, "a dark photo", "--label", "dog", "--json"), cli("compare", path, path, "--json")]
    printed += [
        cli("repair", path, *model, "--out", tmp_path / "fixed"),
        cli("report", path, "--out", tmp_path / "fixed" / "r.csv"),
    ]
    run = biaslens.load(path)
    files = [path / "audit.json", path / "report.html", *(tmp_path / "fixed").iterdir()]
    texts = [*outputs(run, tmp_path).values(), run.report("csv", table="groups"), *(out for _, out, _ in printed)]
    for text in [*texts, *(file.read_text() for file in files)]:
        assert not any(word in text for word in ("SECRET", "RAREWARD", "image/jpeg"))
    # The dark dogs are all of ward east's but one, whom a search would give away. This model has no layer to refit.
    assert [status for status, _, _ in printed] == [0, 0, 2, 0, 2, 0] and "single out" in printed[2][2]
    assert len(set(run.slices[0].members) & pool.truth) > 14 and "ward = east" in run.report()
    assert [cli(*each)[0] for each in (("serve", path), ("report", path, "--format", "csv", "--table", "members"))] == [
        2,
        2,
    ]
    assert cli(*scan, "--attribute", "patient", "--out", tmp_path / "other")[0] == 2


def test_reviews_are_honoured_and_recorded(pool, cli, tmp_path):
    run = biaslens.scan(pool.images, **pool.given, out=tmp_path / "run")
    assert cli("review", run.path, "s1", "--rename", "night shift", "--reason", "All from one <camera>")[0] == 0
    assert all(
        "night shift" in text and "All from one" in text for text in outputs(biaslens.load(run.path), tmp_path).values()
    )
    cli("review", run.path, "s1", "--dismiss", "--reason", "Out of scope")
    dismissed = biaslens.load(run.path)
    texts = outputs(dismissed, tmp_path)
    assert not dismissed.slices and not any("is associated with" in text for text in texts.values())
    assert all("Out of scope" in text for text in texts.values())
    status, _, err = cli("review", run.path, "s9", "--accept", "--reason", "x")
    assert (status, 'It has "s1"' in err, biaslens.load(run.path).audit) == (2, True, dismissed.audit)
    dismissed.review("s1", accept=True, reason="In scope after all")
    assert (dismissed.slices[0].members, len(dismissed.audit.reviews)) == (run.slices[0].members, 3)


@pytest.mark.parametrize("decision", [{"accept": True}, {"rename": "plain words"}, {"dismiss": True}])
def test_a_demographic_name_reaches_a_card_only_when_accepted(decision, pool, tmp_path):
    run = biaslens.scan(pool.images, **pool.given)
    run._store(replace(run.audit, slices=[replace(run.slices[0], names=["an old person"], category="demographic")]))
    before = outputs(run, tmp_path)
    assert "an old person" in before["html"] and "an old person" not in before["card"]
    run.review("s1", reason="Looked at it", **decision)
    assert ("an old person" in outputs(run, tmp_path)["card"]) == ("accept" in decision)


def test_provenance_pins_the_options_scores_and_bank(pool):
    first = json.loads(biaslens.scan(pool.images, **pool.given, alpha=0.1).report("json"))["provenance"]
    assert first["options"] == {"scores": "scores.csv", "embeddings": "embeddings.npz", "alpha": 0.1}
    second = biaslens.scan(pool.images, model=pool.model, embeddings=pool.embeddings).audit.provenance
    assert (second.scores_hash != first["scores_hash"], second.bank_hash) == (True, first["bank_hash"])


def test_a_bank_that_fits_badly_is_warned_of():
    bank = load_bank(open_encoder(DEFAULT_ENCODER))
    records = World.make(0).records()
    mixtures = np.random.default_rng(0).normal(size=(450, 12))
    everyday, foreign = (mixtures @ axes for axes in (bank.directions[::90], np.eye(768)[:12]))
    assert not bank_warnings(replace(records, embeddings=unit(everyday)), bank)
    assert "--captions" in bank_warnings(replace(records, embeddings=unit(foreign)), bank)[0]


def test_a_private_run_does_not_let_a_small_group_be_worked_out_or_claim_all_clear(pool):
    files = [pool.images / name for name in pool.names]
    sex = ["x", *["f", "m"] * 49, "f"]
    run = biaslens.scan(files, **pool.given, attribute={"sex": sex}, private=True, min_group=18)
    shown = json.loads(run.report("json"))
    assert 50 - sum(each["size"] for each in shown["attributes"] if each["label"] == "cat") >= 18
    assert not shown["slices"] and "1 slice passed the test, and 1 cannot be shown" in run.report("md")


def test_explanations_and_comparisons_follow_a_review(pool):
    run = biaslens.scan(pool.images, model=pool.model, embeddings=pool.embeddings)
    run.explain(masks=pool.write_masks(), images=2)
    run.review("s1", rename="night shift", reason="r")
    assert run.audit.explanations["groups"].worst.value == "s1 night shift"
    assert "night shift" in [each.name for each in run.compare(run).checks]
    run.review("s1", dismiss=True, reason="r")
    assert "s1 night shift" not in run.report("md")
