import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from pools import write_csv, write_pool

import biaslens
from biaslens import BiaslensError
from biaslens.embeddings.encoders import open_encoder


def test_the_planted_slice_is_found_named_and_stored(pool, cli, tmp_path):
    status, out, _ = cli(*pool.arguments(tmp_path / "run"))
    audit = json.loads((tmp_path / "run" / "audit.json").read_text())
    [found] = audit["slices"]
    assert status == 0
    assert (found["label"], found["direction"], found["category"]) == ("cat", "low", "technical")
    assert set(found["members"]) == pool.truth
    assert "a dark photo" in found["names"]
    assert found["gap"] == pytest.approx(
        pool.confidence[:50][pool.dark[:50]].mean() - pool.confidence[:50][~pool.dark[:50]].mean()
    )
    assert found["ci"][0] < found["gap"] < found["ci"][1] < 0
    assert (found["accuracy"], found["mistaken_for"], found["verdict"]) == (0, {"dog": 17}, "untested")
    assert found["names"][0] in out
    assert (tmp_path / "run" / "report.html").read_text().count("data:image/jpeg") == 16 + len(pool.truth)  # errors too
    assert biaslens.load(tmp_path / "run").audit == biaslens.scan(pool.images, **pool.given).audit


def test_finding_nothing_says_what_could_have_been_seen(tmp_path, cli):
    status, out, _ = cli(*write_pool(tmp_path, gap=0).arguments(tmp_path / "run"))
    assert status == 0
    assert "No slice passed the test" in out
    assert "in every class, from a gap of 0." in " ".join(out.split())


def test_a_live_model_is_sampled_first_and_a_second_one_embeds_nothing(pool, cli, tmp_path, tiny_encoder, monkeypatch):
    monkeypatch.setenv("BIASLENS_CACHE", str(tmp_path / "cache"))
    _, _, err = cli("scan", pool.images, "--model", pool.model, "--encoder", tiny_encoder, "--out", tmp_path / "a")
    assert err.index("accuracy is") < err.index("Embedded 100 images")
    assert "near chance" not in err
    assert set(biaslens.load(tmp_path / "a").slices[0].members) == pool.truth
    _, _, err = cli("scan", pool.images, "--scores", pool.scores, "--encoder", tiny_encoder, "--out", tmp_path / "b")
    assert "Embedded 0 images; 100 came from the cache" in err


def test_arrays_give_what_files_give(pool):
    expected = biaslens.scan(pool.images, **pool.given).slices[0]
    paths = [pool.images / name for name in pool.names]
    from_paths = biaslens.scan(paths, scores=pool.confidence, embeddings=pool.vectors).slices[0]
    pixels = np.array([np.asarray(Image.open(path)) for path in paths])
    from_pixels = biaslens.scan(pixels, labels=pool.labels, scores=pool.confidence, embeddings=pool.vectors).slices[0]
    assert from_paths.members == expected.members
    assert [pool.names[int(row)] for row in from_pixels.members] == expected.members


def test_without_images_labels_scores_and_embeddings_are_enough(pool, tmp_path):
    labels = write_csv(tmp_path / "labels.csv", [("file_name", "label"), *zip(pool.names, pool.labels, strict=True)])
    run = biaslens.scan(labels=labels, **pool.given, out=tmp_path / "run")
    assert set(run.slices[0].members) == pool.truth
    assert run.slices[0].members[0] in (tmp_path / "run" / "report.html").read_text()


def test_known_groups_are_tested_beside_discovered_slices(pool, tmp_path):
    rows = zip(pool.names, pool.labels, np.where(pool.dark, "night", "day"), range(100), strict=True)
    labels = write_csv(tmp_path / "labels.csv", [("file_name", "label", "shift", "age"), *rows])
    audit = biaslens.scan(pool.images, labels=labels, attribute=["shift", "age"], **pool.given).audit
    assert [(found.names, found.source) for found in audit.slices] == [(["shift = night"], "attribute")]
    groups = {(each.value, each.label): each for each in audit.attributes}
    assert groups["night", "cat"].p_value < 0.01 < 0.2 < groups["night", "dog"].p_value
    assert groups["0 to 24", "cat"].size == 25
    with pytest.raises(BiaslensError, match=r'no column "site".*"shift"'):
        biaslens.scan(pool.images, labels=labels, group="site", **pool.given)


def test_unreadable_images_are_skipped_with_their_reason(pool, cli, tmp_path):
    (pool.images / "dog/098.png").write_bytes((pool.images / "dog/098.png").read_bytes()[:200])
    (pool.images / "dog/unscored.jpg").write_bytes(b"")
    status, out, _ = cli(*pool.arguments(tmp_path / "run"))
    skipped = biaslens.load(tmp_path / "run").audit.skipped
    assert status == 0
    assert [(each.file, each.reason) for each in skipped] == [
        ("dog/098.png", "truncated PNG"),
        ("dog/unscored.jpg", "empty file"),
    ]
    for text in (out, (tmp_path / "run" / "report.html").read_text()):
        assert "99 images used, 2 skipped (truncated PNG: 1; empty file: 1)" in text


@pytest.mark.parametrize("case", ["copies", "one image", "constant scores", "a class of one"])
def test_degenerate_pools_give_no_slice_and_say_why(case, tmp_path):
    rng = np.random.default_rng(1)
    count = 1 if case == "one image" else 50
    vectors = np.ones((count, 8)) if case == "copies" else rng.normal(size=(count, 64))
    scores = np.full(count, 0.5) if case == "constant scores" else rng.random(count)
    labels = ["a"] * (count - 1) + ["b" if case == "a class of one" else "a"]
    run = biaslens.scan(labels=labels, scores=scores, embeddings=vectors, out=tmp_path)
    assert run.slices == []
    assert biaslens.load(tmp_path).audit == run.audit
    assert "too few independent images" in (tmp_path / "report.html").read_text()


def test_neither_model_nor_scores_stops_at_once(pool, cli, tmp_path):
    status, _, err = cli("scan", pool.images, "--out", tmp_path / "run")
    assert (status, (tmp_path / "run").exists()) == (2, False)
    assert "--model SPEC" in err and "--scores FILE" in err


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "biaslens", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.split("|")[-1].strip() for line in lines}


def test_help_imports_nothing_heavy():
    assert not imported("--help") & {"numpy", "rich", "PIL"}


@pytest.mark.hub
def test_ready_embeddings_need_no_torch_once_the_encoder_is_compiled(pool, tmp_path, siglip):
    open_encoder(siglip.name, "int8").embed_texts(["a photo"])
    assert not imported(*pool.arguments(tmp_path / "run")) & {"torch", "transformers"}


@pytest.mark.hub
@pytest.mark.usefixtures("siglip")
def test_real_photos(bench):
    pool = bench / "styles"
    run = biaslens.scan(pool / "images", scores=pool / "settings/sketch/scores.csv", embeddings=pool / "embeddings.npz")
    assert {found.label for found in run.slices[:2]} == {"dog", "elephant"}
    drawings = [each for each in run.slices if "a line drawing" in each.names[:2] and 25 <= each.size <= 28]
    assert {"s1", "s2"} <= {each.parent or each.id for each in drawings}
