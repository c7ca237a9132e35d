"""Ray on loopback, and pools at fsspec URLs."""

import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import fsspec
import numpy as np
import pytest
from pools import MODEL, write_csv
from scipy.special import expit
from simulated import f1, large_pool

import biaslens
from biaslens import BiaslensError
from biaslens.core import scratch
from biaslens.pipeline.ray_engine import RayEngine, _Worker

# Notes the process that scores each batch. The first worker to score a second one dies before it can answer.
DYING = """
import os, pathlib
here, batches = pathlib.Path(__file__).parent, []

class Dying(Model):
    def __call__(self, images):
        if images[0].width == 32 and os.getpid() != {driver}:
            batches.append(None)
            (here / f"worker-{{os.getpid()}}").touch()
            if len(batches) == 2 and not (here / "died").exists():
                (here / "died").touch()
                os._exit(1)
        return super().__call__(images)

model = Dying()
"""


@pytest.fixture
def ray_on_loopback(tmp_path, monkeypatch):
    """Without a cluster's configuration at home, Ray asks the clouds' metadata services where it is running."""
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")


@pytest.mark.usefixtures("ray_on_loopback")
def test_two_ray_workers_give_one_processs_findings_though_one_dies(pool, tmp_path, monkeypatch):
    """The embeddings are given, so that no worker has to import torch."""
    from ray._private import services

    monkeypatch.setattr(services, "start_ray_process", start := Mock(wraps=services.start_ray_process))
    with (tmp_path / "model.py").open("a") as file:
        file.write(DYING.format(driver=os.getpid()))
    options = {"model": pool.model, "embeddings": pool.embeddings}
    spread = biaslens.scan(f"file://{pool.images}", **options, engine="ray", workers=2)
    alone = biaslens.scan(pool.images, **options)
    started = {call.args[1] for call in start.call_args_list}
    assert "raylet" in started and "dashboard" not in started  # the process that asks the clouds
    assert (tmp_path / "died").exists() and len(list(tmp_path.glob("worker-*"))) >= 2
    assert spread._contents.records.names.tolist() == sorted(pool.names)
    assert spread.slices and replace(spread.audit, provenance=alone.audit.provenance) == alone.audit


def test_a_restart_reuses_the_shards_that_are_whole_and_of_the_same_models(pool, tiny_encoder, tmp_path, monkeypatch):
    """The workers run in this process, on what Ray would send them."""
    from ray import cloudpickle

    def in_this_process(_, __, parts, of_worker):
        made.append(len(parts))
        worker = _Worker(*cloudpickle.loads(cloudpickle.dumps(of_worker)))
        for start, part in parts.items():
            yield worker({"start": start, "names": part.names, "labels": part.labels, "files": part.sources})

    made = []
    monkeypatch.setenv("BIASLENS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(RayEngine, "_connected", lambda _: nullcontext())
    monkeypatch.setattr(RayEngine, "_results", in_this_process)
    (pool.images / "dog" / "broken.png").write_bytes(b"")
    options = {"model": pool.model, "encoder": tiny_encoder, "precision": "fp32"}
    first, again = (biaslens.scan(pool.images, **options, engine="ray") for _ in range(2))
    alone = biaslens.scan(pool.images, **options)
    assert first.slices and first.audit == again.audit == replace(alone.audit, provenance=first.audit.provenance)
    (tmp_path / "model.py").write_text(MODEL.replace("* 8", "* 7"))
    biaslens.scan(pool.images, **options, engine="ray")
    assert made == [7, 1, 7]


def test_a_pool_that_is_mapped_from_disk_gives_the_same_findings(tmp_path, monkeypatch):
    labels, vectors, has, logits = large_pool(9000, 2, 0, width=256)
    truth = has & (labels == 0)
    given = {"labels": labels, "scores": expit(logits - 2 * truth), "embeddings": vectors}
    given["attribute"] = {"site": np.arange(len(labels)) % 3}
    in_memory = biaslens.scan(**given)
    monkeypatch.setattr(scratch, "_MOST_IN_MEMORY", 10_000)
    mapped = biaslens.scan(**given, out=tmp_path / "run")
    assert isinstance(mapped._contents.records.embeddings.base, np.memmap)
    assert f1(np.isin(range(len(labels)), list(map(int, mapped.slices[0].members))), truth) > 0.9
    assert biaslens.load(mapped.path).slices == in_memory.slices


def test_an_array_that_neither_memory_nor_disk_can_hold(monkeypatch, tmp_path):
    monkeypatch.setenv("BIASLENS_CACHE", str(tmp_path))
    with pytest.raises(BiaslensError, match=r"too full\. Set BIASLENS_CACHE"):
        scratch.zeros((10**13, 768), np.float16)


def test_ray_needs_files():
    with pytest.raises(BiaslensError, match="needs a pool of files"):
        biaslens.scan(np.zeros((4, 8, 8), "uint8"), labels=["a"] * 4, scores=[0.5] * 4, engine="ray")


@pytest.mark.parametrize("table", [False, True])
def test_a_pool_at_a_url(table, pool, tmp_path):
    if table:
        write_csv(pool.images / "metadata.csv", [("file_name", "label"), *zip(pool.names, pool.labels, strict=True)])
    url = f"memory://{tmp_path.name}/pool"
    fsspec.filesystem("memory").put(f"{pool.images}/", url, recursive=True)
    run = biaslens.scan(url, model=pool.model, embeddings=pool.embeddings, out=tmp_path / "run")
    assert set(run.slices[0].members) == pool.truth
    assert run.slices == biaslens.scan(pool.images, model=pool.model, embeddings=pool.embeddings).slices
    masks = pool.write_masks()
    Path(pool.images).rename(tmp_path / "gone")
    assert biaslens.load(run.path).explain(model=pool.model, masks=masks, images=2)["method"] == "occlusion"
