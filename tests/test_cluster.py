"""Ray on loopback, and pools at fsspec URLs."""

import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import fsspec
import numpy as np
import pytest
from pools import write_csv

import biaslens
from biaslens import BiaslensError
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


def test_two_ray_workers_give_one_processs_findings_though_one_dies(pool, tiny_encoder, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("BIASLENS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    caplog.set_level("INFO", "biaslens")
    with (tmp_path / "model.py").open("a") as file:
        file.write(DYING.format(driver=os.getpid()))
    (pool.images / "dog" / "broken.png").write_bytes(b"")
    options = {"model": pool.model, "encoder": tiny_encoder, "precision": "fp32"}
    spread = biaslens.scan(f"file://{pool.images}", **options, engine="ray", workers=2)
    alone = biaslens.scan(pool.images, **options)
    assert (tmp_path / "died").exists() and len(list(tmp_path.glob("worker-*"))) >= 2
    assert spread._contents.records.names.tolist() == sorted(pool.names)
    assert spread.slices and replace(spread.audit, provenance=alone.audit.provenance) == alone.audit

    # A restart makes again only the shard with the unreadable image, which needs no cluster to show.
    def in_this_process(_, __, parts, load, side):
        for start, part in parts.items():
            yield _Worker(load, side)(
                {"start": start, "names": part.names, "labels": part.labels, "files": part.sources}
            )

    monkeypatch.setattr(RayEngine, "_connected", lambda _: nullcontext())
    monkeypatch.setattr(RayEngine, "_results", in_this_process)
    again = biaslens.scan(pool.images, **options, engine="ray", workers=2)
    assert "Reusing 6 of 7 shards" in caplog.text and again.audit == spread.audit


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
    Path(pool.images).rename(tmp_path / "gone")
    assert biaslens.load(run.path).explain(model=pool.model, images=2)["method"] == "occlusion"
