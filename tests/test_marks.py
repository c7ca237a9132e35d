"""Correcting a group by marking images, from Python."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import biaslens
from biaslens import BiaslensError
from biaslens.core.store import thumbnail_key

ROWS = np.arange(400)
WEAK, BYSTANDERS = ROWS < 30, (ROWS >= 30) & (ROWS < 50)


def scan(seed=0, **options):
    """Two groups share a look and have one each. Only the first scores low."""
    vectors = np.random.default_rng(0).normal(size=(400, 48))
    vectors[:, :3] += 7 * np.c_[WEAK | BYSTANDERS, WEAK, BYSTANDERS]
    scores = np.random.default_rng(seed).uniform(0.7, 1, 400) - 0.5 * WEAK
    return biaslens.scan(labels=["dog"] * 200 + ["cat"] * 200, scores=scores, embeddings=vectors, **options)


def names(run, rows):
    return [name for name in run._contents.records.names.tolist() if rows[int(name)]]


def lumped(run):
    """As a query's result that has both groups."""
    return replace(run.slices[0], id="q1", source="query", names=["outdoors"], members=names(run, WEAK | BYSTANDERS))


def test_like_images_follow_the_marks_and_the_gap_follows_them():
    run = scan()
    assert run.correct(lumped(run), inside="0").gap == pytest.approx(-0.3, abs=0.03)
    marks = {"inside": names(run, WEAK)[:3], "outside": names(run, BYSTANDERS)[:5]}
    found = run.correct(lumped(run), **marks)
    assert set(found.members) >= set(names(run, WEAK)) and found.size <= 35  # of 45 that are not marked as out
    assert found.gap < -0.42
    assert found.members == (other := scan(seed=1)).correct(lumped(other), **marks).members


def test_a_kept_correction_is_stored_and_used_by_match_and_compare(tmp_path):
    run = scan(out=tmp_path / "run")
    dropped = run.slices[0].members[0]
    once = run.correct(run.slices[0], outside=[dropped, run.slices[0].members[1]])
    twice = run.correct(once, inside=run.slices[0].members[1])
    run.keep(twice, reason="one is a wolf", name="huskies")
    run = biaslens.load(run.path)
    kept = run.slices[-1]
    assert (kept.correction.slice_id, kept.correction.outside, kept.size) == ("s1", [dropped], twice.size)
    assert dropped not in kept.members
    assert next(each for each in run.compare(scan(seed=1)).slices if each.id_a == kept.id).size == kept.size
    records = run._contents.records
    matches = run.match(None, labels=records.labels.tolist(), embeddings=records.embeddings)
    assert len({records.names[int(row)] for row in matches.matches[kept.id]} ^ set(kept.members)) <= 4
    report = run.report()
    assert (
        "marked by hand" in report and report.count("Adjusted p") == 1 and "a kept query allow for no search" in report
    )


@pytest.mark.parametrize("named", [{"category": "demographic"}, {"named_by": "captioner"}])
def test_a_correction_takes_its_slices_place_and_does_not_publish_its_name(named, tmp_path):
    run = scan()
    run = biaslens.Run(
        replace(run._contents, audit=replace(run.audit, slices=[replace(run.slices[0], names=["elderly"], **named)]))
    )
    run.keep(run.correct(run.slices[0], outside=run.slices[0].members[0]), reason="one is wrong")
    run.card(card := tmp_path / "card.md", metadata=True)
    assert "elderly" not in card.read_text() and "**s2." in card.read_text() and "**s1." not in card.read_text()
    run.review("s2", accept=True, reason="checked")
    run.card(card)
    assert "elderly" in card.read_text()


def test_a_slice_that_is_most_of_its_class_keeps_its_gap_when_corrected():
    run = scan()
    most = replace(run.slices[0], members=names(run, (ROWS >= 20) & (ROWS < 200)))
    assert run.correct(most, inside="199").gap > 0.3


def test_a_private_run_keeps_the_marked_names_to_itself(tmp_path):
    run = scan(out=tmp_path / "run", private=True)
    run.keep(run.correct(lumped(run), inside=names(run, WEAK)[:1]), reason="checked")
    assert run.audit.slices[-1].correction.inside
    assert run._shared.audit.slices[-1].correction.inside == []


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ({"inside": "nowhere.jpg"}, 'no image "nowhere.jpg"'),
        ({"inside": "7", "outside": "7"}, "both in and out"),
        ({}, "No image is marked"),
    ],
)
def test_bad_marks_are_refused(marks, message):
    run = scan()
    with pytest.raises(BiaslensError, match=message):
        run.correct(run.slices[0], **marks)


def test_a_slice_kept_while_the_images_are_away_gets_its_pictures_later(pool, tmp_path):
    run = biaslens.scan(pool.images, **pool.given, out=tmp_path / "run")
    dogs = [name for name, dark in zip(pool.names, pool.dark, strict=True) if dark and name.startswith("dog")]
    shutil.move(pool.images, tmp_path / "away")
    run = biaslens.load(run.path)
    kept = run.keep(
        replace(run.slices[0], source="query", label="dog", members=dogs, size=len(dogs), contrast=[]), reason="why"
    )
    key = thumbnail_key(run._contents.records.row_of[kept.members[0]])
    assert key not in run._contents.pictures
    shutil.move(tmp_path / "away", pool.images)
    biaslens.load(run.path).report()
    assert key in biaslens.load(run.path)._contents.pictures
