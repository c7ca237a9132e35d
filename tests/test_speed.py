"""The fast paths give what the plain ones give. Times are measured in benchmarks/speed.py."""

import errno
import re
from dataclasses import replace
from unittest.mock import Mock

import joblib
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.special import expit
from simulated import f1, large_pool

import biaslens
from biaslens import BiaslensError
from biaslens.app.demo import backdrop
from biaslens.core import console
from biaslens.core.devices import BackOff
from biaslens.core.files import cache_folder
from biaslens.core.vectors import unit
from biaslens.embeddings import neighbours
from biaslens.embeddings.compiled import calibration_photos
from biaslens.embeddings.duplicates import near_duplicates
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.inputs.embeddings import read_embeddings
from biaslens.inputs.images.decoding import load_image
from biaslens.inputs.pools.objects import open_pool
from biaslens.inputs.tables.table import Columns
from biaslens.pipeline import reading
from biaslens.pipeline.measures import MEASURES, measure
from biaslens.pipeline.process import process


@pytest.mark.hub
def test_the_compiled_encoder_stays_close_to_float32_whatever_the_batch(siglip):
    photos = [backdrop("brick").convert("RGB"), backdrop("gravel").convert("RGB"), backdrop("coffee").rotate(90)]
    fast = open_encoder(DEFAULT_ENCODER, "int8")
    texts = ["A close-up, at NIGHT!", "été " * 100]
    vectors = fast.embed_images(photos)
    assert (vectors * siglip.embed_images(photos)).sum(axis=1).min() > 0.9
    assert (fast.embed_texts(texts) * siglip.embed_texts(texts)).sum(axis=1).min() > 0.98
    assert fast.fingerprint != siglip.fingerprint
    [compiled] = cache_folder().glob("compiled/*vision.onnx")
    compiled.write_bytes(b"damaged")
    assert np.array_equal(open_encoder(DEFAULT_ENCODER, "int8").embed_images(photos[1:2]), vectors[1:2])


def test_each_precision_has_its_own_cache_and_is_recorded(pool, tiny_encoder):
    runs = [biaslens.scan(pool.images, scores=pool.scores, encoder=tiny_encoder, precision=p) for p in ("fp32", "bf16")]
    assert [run.audit.provenance.precision for run in runs] == ["fp32", "bf16"]
    cosines = np.sum(runs[0]._contents.records.embeddings * runs[1]._contents.records.embeddings, axis=1)
    assert cosines.min() > 0.98 and not np.array_equal(*(run._contents.records.embeddings for run in runs))


@pytest.mark.parametrize(("size", "least"), [(32, 0.98), (112, 0.95)])
def test_clip_compiles_when_asked(size, least, tiny_encoder, tmp_path):
    """From 196 patches, tokens are merged."""
    from transformers import CLIPConfig, CLIPModel, CLIPProcessor

    config, processor = CLIPConfig.from_pretrained(tiny_encoder), CLIPProcessor.from_pretrained(tiny_encoder)
    config.vision_config.image_size, config.vision_config.num_hidden_layers = size, 12
    processor.image_processor = type(processor.image_processor)(size={"shortest_edge": size}, crop_size=size)
    torch.manual_seed(0)
    CLIPModel(config).save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    photos = [backdrop(name).convert("RGB").resize((150, 211)) for name in ("brick", "coffee", "gravel")]
    fast, exact = (open_encoder(str(tmp_path), precision) for precision in ("int8", "fp32"))
    ours, theirs = (unit(each - each.mean(axis=0)) for each in (fast.embed_images(photos), exact.embed_images(photos)))
    assert (ours * theirs).sum(axis=1).min() > least
    assert np.allclose(fast.embed_texts(["a cat"]), exact.embed_texts(["a cat"]))
    assert open_encoder(str(tmp_path)).precision != "int8"
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(BiaslensError, match="takes a SigLIP or CLIP"):
        open_encoder(str(tmp_path), "int8").embed_images(photos)


def test_batches_halve_when_memory_runs_out():
    sizes = []

    def model(batch):
        sizes.append(len(batch))
        if len(batch) > 5:
            raise torch.OutOfMemoryError
        return np.array(batch)

    assert BackOff().run(model, list(range(18))).tolist() == list(range(18))
    assert sizes == [18, 9, 4, 4, 4, 4, 2]


def test_embeddings_are_read_alike_in_any_order_and_under_any_joblib_settings(pool):
    opened = replace(open_pool(pool.images, None, Columns()), ordered=True)
    vectors = np.random.default_rng(0).normal(size=(len(opened), 300)).astype(np.float32)
    with joblib.parallel_config(prefer="processes"):
        by_columns, _ = read_embeddings(np.asfortranarray(vectors), opened)
    assert np.array_equal(by_columns, read_embeddings(vectors, opened)[0])


@pytest.mark.parametrize("writer", ["numpy.save", "biaslens.core.limits.write_arrays"])
def test_a_writer_that_fails_on_its_thread_leaves_the_earlier_run(pool, tmp_path, monkeypatch, writer):
    def files():
        return {each: each.read_bytes() for each in (tmp_path / "run").rglob("*") if each.is_file()}

    options = {"model": pool.model, "embeddings": pool.embeddings, "out": tmp_path / "run", "overwrite": True}
    biaslens.scan(pool.images, **options)
    before = files()
    monkeypatch.setattr(writer, Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    with pytest.raises(BiaslensError, match="No space left"):
        biaslens.scan(pool.images, **options, seed=1)
    assert files() == before


def test_processes_read_what_threads_do(pool, monkeypatch):
    (pool.images / "cat" / "broken.png").write_bytes(b"")
    opened = open_pool(pool.images, None, Columns())
    by_threads = process(opened, None, None, 448)
    monkeypatch.setattr(reading, "_PROCESSES_FROM", (1, 1))
    monkeypatch.setattr(reading, "ThreadPoolExecutor", None)
    by_processes = process(opened, None, None, 448)
    assert by_processes.skipped == by_threads.skipped != []
    assert all(np.array_equal(by_processes.arrays[name], each) for name, each in by_threads.arrays.items())


def test_cached_images_are_not_announced_as_being_embedded(pool, tiny_encoder, monkeypatch, caplog):
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setenv("BIASLENS_CACHE", str(pool.images.parent / "cache"))
    caplog.set_level("INFO", "biaslens")
    for task in ("Embedding", "Reading"):
        caplog.clear()
        biaslens.scan(pool.images, scores=pool.scores, encoder=tiny_encoder)
        assert set(re.findall(r"(\w+) images: \d+ of", caplog.text)) == {task}


@pytest.mark.hub
def test_bytes_normalised_on_the_device_give_the_processors_vectors(siglip):
    other = open_encoder(siglip.name, "fp32")
    other._parts, other._takes_bytes = siglip._parts, True
    photos = calibration_photos()[:2]
    assert np.sum(siglip.embed_images(photos) * other.embed_images(photos), axis=1).min() > 0.999


def test_each_image_is_decoded_once_and_again_only_for_the_report(pool, tiny_encoder, monkeypatch):
    decoded = []
    monkeypatch.setattr(reading, "load_image", lambda source, *how: decoded.append(source) or load_image(source, *how))
    pictured = len(biaslens.scan(pool.images, model=pool.model, encoder=tiny_encoder)._contents.pictures)
    assert 0 < pictured < 50 and len(decoded) - pictured == len(set(decoded)) == len(pool.names)


@pytest.mark.parametrize("sees_detail", [False, True])
def test_large_jpegs_are_reduced_unless_the_model_would_notice(sees_detail, tmp_path):
    def model(images):
        widths.append(images[0].width)
        return [0.9 - 0.3 * (sees_detail and image.width < 2000) for image in images]

    files = [tmp_path / f"{row}.jpg" for row in range(4)]
    widths = []
    rng = np.random.default_rng(0)
    for file in files:
        Image.effect_noise((20, 10), 50).resize((2000, 1000)).save(file)
    run = biaslens.scan(files, labels=["a"] * 4, model=model, classes=["a"], embeddings=rng.normal(size=(4, 8)))
    assert widths[-1] == (2000 if sees_detail else 1000)
    size = [each.key for each in MEASURES].index("size")
    assert run._contents.records.measures[0, size] == measure(load_image(files[0])[0])[size]


@pytest.mark.parametrize(("classes", "group"), [(4, None), (300, None), (4, 40), (4, 11_000)])
def test_a_large_pool(classes, group, tmp_path):
    labels, vectors, has, logits = large_pool(12_000, classes, 0, width=128)
    truth = has & ((labels == 0) | (classes > 4))
    groups = group and np.arange(len(labels)) % group
    run = biaslens.scan(labels=labels, scores=expit(logits - 2 * truth), embeddings=vectors, group=groups, out=tmp_path)
    [found] = biaslens.load(tmp_path).slices
    assert f1(run._contents.records.mask(found)[np.argsort(np.argsort(np.arange(12_000).astype(str)))], truth) >= 0.8


def test_in_a_large_pool_a_small_gap_without_errors_is_folded_away():
    labels, vectors, has, logits = large_pool(12_000, 1, 0, width=128)
    run = biaslens.scan(labels=labels, scores=0.9 + 0.01 * logits - 0.02 * has, embeddings=vectors)
    assert (len(run.slices), len(run.audit.minor_slices)) == (0, 1)
    assert "Minor slices, with a small gap: 1." in run.report()


def test_a_large_pool_with_skewed_scores_raises_few_false_alarms(monkeypatch):
    from biaslens.core.records import Records
    from biaslens.discover.findings import discover

    labels, vectors, _, _ = large_pool(6000, 2, 0, width=48)
    monkeypatch.setattr("biaslens.discover.search.MOST_FITTED", 400)  # so that the classes are sampled
    rows = np.arange(6000)
    alarms = 0
    records = Records(
        names=rows.astype(str),
        labels=labels.astype(str),
        confidence=rows,
        predicted=None,
        embeddings=unit(vectors),
        duplicate_ids=rows,
    )
    for seed in range(20):
        findings = discover(
            replace(records, confidence=expit(np.random.default_rng(seed).normal(5, 3, 6000))), seed=seed
        )
        alarms += bool(findings.slices or findings.minor_slices)
    assert alarms <= 2


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_near_duplicates_in_a_large_pool(platform, monkeypatch):
    monkeypatch.setattr(neighbours.sys, "platform", platform)
    rng = np.random.default_rng(0)
    vectors = unit(large_pool(8000, 5, 0, width=128)[1])
    vectors[:500] = unit(vectors[500:1000] + rng.normal(0, 0.01, (500, 128)))
    duplicate_ids = near_duplicates(vectors.astype(np.float16), None, rng)
    assert np.mean(duplicate_ids[:500] == duplicate_ids[500:1000]) > 0.8 and len(set(duplicate_ids[500:])) == 7500
