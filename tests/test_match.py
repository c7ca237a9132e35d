"""A run's slices in another pool, and their export."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import staged
from PIL import Image
from pools import write_csv, write_pool
from scipy.special import expit
from simulated import WIDTH, World, f1

import biaslens
from biaslens import BiaslensError
from biaslens.discover.match.columns import by_columns

WORLD = World.make(0, classes=2, size=400)
AUDITED = np.arange(800) % 2 == 0
PLANTED = WORLD.has[:, 0] & (WORLD.classes == 0)


def scan_world(weak=PLANTED, **options):
    scores = expit(WORLD.logits - 4 * weak)[AUDITED]
    given = {"labels": WORLD.classes[AUDITED], "scores": scores, "embeddings": WORLD.vectors[AUDITED]}
    return biaslens.scan(**given | options)


def mask(result, slice_id="s1"):
    return np.isin(np.arange(result.images), [int(name) for name in result.matches[slice_id]])


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_held_out_members_are_found_with_or_without_labels_and_strangers_are_not():
    run = scan_world()
    for labels in (WORLD.classes[~AUDITED], None):
        result = run.match(None, labels=labels, embeddings=WORLD.vectors[~AUDITED])
        found = result.slices[0]
        assert f1(mask(result), PLANTED[~AUDITED]) >= 0.9 and found.reliable and not result.notes
        assert found.share.count == found.audit_share.count == (400 if labels is None else 200)
        assert found.share.ci[0] < found.audit_share.value < found.share.ci[1]

    # Half of these lie on the members' side of any plane.
    strangers = run.match(None, embeddings=np.random.default_rng(0).normal(size=(500, WIDTH)))
    assert not any(strangers.matches.values()) and "unlike any that was audited" in strangers.notes[0]


def test_a_share_follows_the_slice_and_not_the_mix_of_classes():
    run = scan_world()
    thinned = np.arange(800) % 6 == 1

    def shares(rows):
        found = run.match(None, labels=WORLD.classes[rows], embeddings=WORLD.vectors[rows]).slices[0]
        return found.share, found.audit_share

    here, audit = shares(~AUDITED & (PLANTED | thinned))
    assert here.ci[0] > audit.ci[1]
    here, audit = shares(~AUDITED & ((WORLD.classes == 0) | thinned))
    assert here.ci[0] < audit.value < here.ci[1]


def test_a_slice_that_pictures_do_not_show_is_matched_by_its_column_or_not_at_all():
    night = np.random.default_rng(1).random(800) < 0.25
    frame = pd.DataFrame(
        {"file_name": np.arange(800), "label": WORLD.classes, "shift": np.where(night, "night", "day")}
    )
    weak = night & (WORLD.classes == 0)
    run = scan_world(weak, labels=frame[AUDITED], attribute="shift")
    others = {"embeddings": WORLD.vectors[~AUDITED]}
    listed = run.match(None, labels=frame[~AUDITED], **others)
    assert listed.slices[0].by == "columns"
    assert sorted(map(int, listed.matches["s1"])) == np.flatnonzero(weak & ~AUDITED).tolist()
    blind = run.match(None, labels=WORLD.classes[~AUDITED], **others)
    assert (blind.matches["s1"], blind.slices[0].by, blind.slices[0].share) == ([], None, None)


def test_a_span_of_numbers_takes_the_values_that_fall_in_it():
    ages = np.array(["18 to 34", "36 to 60", "36 to 60"])
    theirs = {"Age": np.array(["34", "35", "60", "61", "", "40,5"])}
    found = by_columns(ages == "36 to 60", np.ones(3, bool), {"age": ages}, theirs)
    assert found.tolist() == [False, True, True, False, False, True]


def test_a_label_among_several_is_matched():
    truth = np.c_[WORLD.classes == 0, WORLD.has[:, 2]]
    scores = expit(np.random.default_rng(0).normal(size=(800, 2)) + 5 * truth - 2.5 - np.c_[4 * PLANTED, 0 * PLANTED])
    run = scan_world(labels=truth[AUDITED], scores=scores[AUDITED], classes=["car", "dog"])
    [found] = [each for each in run.slices if (each.label, each.direction) == ("car", "low")]
    for labels in (truth[~AUDITED], None):
        result = run.match(None, labels=labels, embeddings=WORLD.vectors[~AUDITED])
        assert f1(mask(result, found.id), PLANTED[~AUDITED]) >= 0.9


def test_unlabelled_pictures_are_embedded_matched_and_exported(stage, cli, tmp_path):
    run = stage.scan("sea")
    rng = np.random.default_rng(1)
    (tmp_path / "new").mkdir()
    for row in range(40):
        image, _ = staged.draw(staged.Model.classes[row % 2], row < 20, rng)
        image.convert("L" if row < 20 else "RGB").save(tmp_path / "new" / f"{row:02}.png")
    (tmp_path / "new" / "broken.png").write_text("not a picture")
    shutil.rmtree(tmp_path / "drawn")

    status, out, _ = cli("match", run.path, tmp_path / "new", "--json", "--out", tmp_path / "matches.csv")
    result = json.loads(out)
    assert (status, result["labelled"], result["skipped"][0]["file"]) == (0, 0, "broken.png")
    found = result["matches"]["s1"]
    assert len(found) >= 8 and set(found) <= {f"{row:02}.png" for row in range(0, 20, 2)}
    rows = [row for row in table(tmp_path / "matches.csv") if row["slice_id"] == "s1"]
    assert [row["file_name"] for row in rows] == found

    status, out, _ = cli("export", run.path, "--slice", "s1", "--from", tmp_path / "new", "--out", tmp_path / "out")
    rows = table(tmp_path / "out" / "metadata.csv")
    assert (status, f"Without a label: {len(found)}" in out) == (0, True)
    assert [(row["source"], row["label"]) for row in rows] == [(name, "") for name in found]


def test_a_run_of_format_1_matches_the_most_typical_first(pool, cli, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "runs" / "format-1", tmp_path / "run")
    before = contents(folder)
    run = biaslens.load(folder)
    stored = run._contents.records
    dark = stored.mask(run.slices[0])
    typical, usual = (stored.embeddings[rows].mean(axis=0) for rows in (dark, ~dark))
    vectors = [usual + share * (typical - usual) for share in (0.8, 0, 1, 0.9, 1)]
    assert run.match(None, labels=["Cat"] * 4 + ["dog"], embeddings=vectors).matches["s1"] == ["2", "3", "0"]

    status, out, _ = cli("match", folder, pool.images, "--embeddings", pool.embeddings)
    assert status == 0 and "34% (22% to 48%) of 50" in out
    assert contents(folder) == before


def test_bad_input_exits_2_and_changes_no_file(pool, cli, tmp_path):
    run = biaslens.scan(pool.images, **pool.given, out=tmp_path / "run").path
    np.savez(tmp_path / "narrow.npz", file_name=pool.names, embedding=pool.vectors[:, :8])
    np.savez(tmp_path / "other.npz", file_name=pool.names, embedding=pool.vectors, encoder="another")
    (tmp_path / "empty").mkdir()
    assert cli("export", run, "--slice", "s1", "--out", tmp_path / "earlier")[0] == 0
    Image.new("RGB", (8, 8)).save(pool.images / biaslens.load(run).slices[0].members[-1])
    before = contents(tmp_path)
    match, export = ("match", run, pool.images), ("export", run, "--slice", "s1", "--out")
    for arguments, message in [
        (("match", run, tmp_path / "nowhere"), "nowhere is not there"),
        (("match", run, tmp_path / "empty"), "holds no images"),
        ((*match, "--embeddings", tmp_path / "narrow.npz"), "has 8 dimensions"),
        ((*match, "--embeddings", tmp_path / "other.npz"), 'made by "another"'),
        ((*match, "--out", pool.scores), "one of the inputs"),
        ((*match, "--out", run / "audit.json"), "one of a run's own files"),
        ((*match, "--out", tmp_path / "matches.txt"), "not a .json or .csv"),
        (("export", run, "--slice", "s99", "--out", tmp_path / "out"), 'no slice "s99"'),
        ((*export, tmp_path / "earlier"), "is not empty"),
        ((*export, pool.scores), "is a file"),
        ((*export, tmp_path / "out", "--embeddings", pool.embeddings), "--from"),
        ((*export, tmp_path / "out"), "has changed since the scan"),
    ]:
        status, _, err = cli(*arguments)
        assert status == 2 and message in err, arguments
    assert contents(tmp_path) == before and not (tmp_path / "out").exists()


def test_an_export_keeps_the_bytes_the_order_and_any_label_as_text(tmp_path):
    pool = write_pool(tmp_path)
    run = biaslens.scan(pool.images, **pool.given)
    files = run.export("s1", tmp_path / "members")
    assert [file.relative_to(tmp_path / "members").as_posix() for file in files] == run.slices[0].members
    assert [file.read_bytes() for file in files] == [(pool.images / n).read_bytes() for n in run.slices[0].members]

    label = "=../../1+1"
    names = [f"{row}/{'@photo' if row % 2 else '@PHOTO'}.png" for row in range(100)]
    for old, new in zip(pool.names, names, strict=True):
        (tmp_path / "odd" / new).parent.mkdir(parents=True)
        shutil.copy(pool.images / old, tmp_path / "odd" / new)
    labels = write_csv(
        tmp_path / "labels.csv", [("file_name", "label"), *zip(names, [label] * 50 + ["dog"] * 50, strict=True)]
    )
    run = biaslens.scan(tmp_path / "odd", labels=labels, scores=pool.confidence, embeddings=pool.vectors)
    files = run.export("s1", tmp_path / "out")
    assert len({str(file).casefold() for file in files}) == run.slices[0].size
    assert {file.resolve().parents[1] for file in files} == {(tmp_path / "out").resolve()}
    assert {row["label"] for row in table(tmp_path / "out" / "metadata.csv")} == {f"'{label}"}


def test_a_private_run_gives_away_none_of_its_own_images(pool, tmp_path):
    run = biaslens.scan(pool.images, **pool.given, private=True)
    with pytest.raises(BiaslensError, match="private"):
        run.export("s1", tmp_path / "out")
    with pytest.raises(BiaslensError, match="only its own images"):
        run.match(pool.images, embeddings=pool.embeddings)


def test_a_private_run_knows_its_own_images_under_other_names():
    result = scan_world(private=True).match(None, embeddings=WORLD.vectors[::-1])
    assert result.images == 400 and all(int(name) % 2 == 0 for name in result.matches["s1"])
