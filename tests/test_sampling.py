"""A scan with --sample embeds some of the images, and its figures are those of the whole pool."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit
from simulated import World

import biaslens
from biaslens import BiaslensError
from biaslens.edits.sources import SourceImages
from biaslens.pipeline import recorder, sampling


@pytest.fixture(scope="module")
def large():
    world = World.make(1, classes=2, size=2000, shares=(0.15,))
    weak = world.has[:, 0] & (world.classes == 0)
    confidence = expit(world.logits + 1 - 3.5 * weak)
    scores = np.where(np.eye(2)[world.classes], confidence[:, None], 1 - confidence[:, None])
    given = {"labels": np.array(["cat", "dog"])[world.classes], "scores": scores, "classes": ["cat", "dog"]}
    return given | {"embeddings": world.vectors, "attribute": {"ward": np.arange(4000) % 2}}


def test_the_figures_are_those_of_the_whole_pool(large, tmp_path):
    full, run = biaslens.scan(**large), biaslens.scan(**large, sample=600, out=tmp_path)
    ours, theirs = biaslens.load(tmp_path).slices[0], full.slices[0]
    assert ours.size_ci[0] < theirs.size < ours.size_ci[1] and ours.size + ours.rest_size == 2000
    assert ours.gap == pytest.approx(theirs.gap, abs=0.05) and ours.accuracy == pytest.approx(theirs.accuracy, abs=0.1)
    assert len(ours.members) > 1.5 * 0.15 * theirs.size, "low scores are drawn more often"
    facts = run.audit.provenance
    assert (facts.images, facts.sample, len(run.to_pandas("images"))) == (4000, 600, 600)
    exact = [
        (audit.error_rate.value, [(c.size, c.accuracy) for c in audit.classes], [g.gap for g in audit.attributes])
        for audit in (run.audit, full.audit)
    ]
    assert exact[0] == exact[1]
    run.card(tmp_path / "card.md")
    assert "estimates for the whole pool" in (tmp_path / "card.md").read_text()
    for text in (run.report(), run.report("md"), run._repr_html_()):
        assert "estimates for the whole pool" in text and f"About {ours.size} (" in text
    with pytest.raises(BiaslensError, match="Scan again without sample="):
        full.compare(run)


def test_weights_add_up_and_samples_nest():
    whole = World.make(0, classes=30, size=40).records()
    smaller, larger = (sampling.draw(whole, np.arange(1200), size, 0) for size in (40, 300))
    assert len(smaller.rows) == 40 and set(smaller.rows) < set(larger.rows)
    for drawn in (smaller, larger):
        records = sampling.weighted(whole.take(drawn.rows), drawn.chances, whole)
        assert records.weights.min() >= 1 and np.bincount(records.classes, records.weights).tolist() == [40] * 30
    with pytest.raises(BiaslensError, match="the pool has 30 classes"):
        sampling.draw(whole, np.arange(1200), 25, 0)


def test_the_chance_of_an_image_follows_its_evidence_and_is_what_the_draw_says():
    whole = World.make(0, classes=1, size=600).records()
    draws = [sampling.draw(whole, np.arange(600), 100, seed) for seed in range(200)]
    drawn = np.bincount(np.concatenate([each.rows for each in draws]), minlength=600) / len(draws)
    by_score = drawn[np.argsort(whole.confidence)]
    assert by_score[:20].mean() > 5 * by_score[250:350].mean() > 0
    assert np.mean([np.sum(1 / each.chances) for each in draws]) == pytest.approx(600, rel=0.03)


def test_a_larger_sample_embeds_only_the_rest(pool, tiny_encoder, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("BIASLENS_CACHE", str(tmp_path / "cache"))
    scan = "scan", pool.images, "--model", pool.model, "--encoder", tiny_encoder, "--overwrite", "--out", tmp_path / "r"
    printed = [cli(*scan, "--sample", size)[2] for size in (40, 70, 500)]
    for text, fresh, cached in zip(printed, (40, 30, 30), (0, 40, 70), strict=True):
        assert f"Embedded {fresh} images; {cached} came from the cache" in text
    assert biaslens.load(tmp_path / "r").audit.provenance.sample is None


def test_a_long_wait_is_foretold(pool, tiny_encoder, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("BIASLENS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(recorder, "_LONG", 0)
    scan = "scan", pool.images, "--scores", pool.scores, "--encoder", tiny_encoder, "--out"
    assert ["add --sample" in cli(*scan, tmp_path / out)[2] for out in ("first", "cached")] == [True, False]


def test_a_multi_label_sample_stores_each_embedding_once(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.random((400, 6)) < 0.3
    given = {"labels": truth.astype(int), "classes": list("abcdef"), "embeddings": rng.normal(size=(400, 16))}
    for sample, stored in ((None, 400), (100, 100)):
        scores = expit(rng.normal(4 * truth - 2))
        run = biaslens.scan(**given, scores=scores, sample=sample, out=tmp_path, overwrite=True)
        assert np.load(tmp_path / run.audit.data / "embeddings.npy").shape == (stored, 16)
        records = biaslens.load(tmp_path)._contents.records
        assert np.allclose(records.embeddings, run._contents.records.embeddings, atol=1e-3)
        assert len(records.in_pool(slice(None))) == 2400


def test_a_run_of_format_2_opens_whole(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "runs" / "format-2", tmp_path / "run")
    run = biaslens.load(folder)
    stored = json.loads((folder / "audit.json").read_text())["slices"][0]
    assert (run.slices[0].size, len(run.slices[0].to_pandas())) == (stored["size"], len(stored["members"]))
    assert run.slices[0].size > len(run.slices[0].members) and "estimates for the whole pool" in run.report()


def test_known_groups_are_tested_on_the_whole_pool(large):
    rare = np.arange(4000) < 60
    scores = large["scores"][np.arange(4000), (large["labels"] == "dog").astype(int)] * np.where(rare, 0.75, 1)
    run = biaslens.scan(**large | {"scores": scores, "classes": None, "attribute": {"rare": rare}}, sample=100)
    assert min(each.p_value or 1 for each in run.audit.attributes if each.size == 60) < 0.01


def test_near_duplicates_count_once_or_the_sample_is_refused():
    whole = World.make(0, classes=2, size=100).records()
    given = {"labels": whole.labels, "scores": whole.confidence, "embeddings": whole.embeddings}
    run = biaslens.scan(**{name: np.repeat(array, 5, axis=0) for name, array in given.items()}, sample=300)
    assert run.audit.provenance.observations == 200
    with pytest.raises(BiaslensError, match="too narrow"):
        sampling.refuse_unseen_duplicates(run._contents.records, whole)
    sampling.refuse_unseen_duplicates(whole, whole)


def test_images_that_are_drawn_for_edits_stand_for_the_pool(large):
    run = biaslens.scan(**large, sample=1000)
    records = run._contents.records
    drawn = SourceImages(records, None, None, 0, {}).draw(np.ones(1000, bool), 1000)
    assert records.correct.mean() < 1 - run.audit.error_rate.value - 0.08
    assert records.correct[drawn].mean() == pytest.approx(1 - run.audit.error_rate.value, abs=0.03)
