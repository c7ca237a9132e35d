"""Scans, as ratios to plain loops. `cpu` needs no model, `gpu` is for an accelerator, and `audit` has all defaults."""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image
from speed import plain_loop

import biaslens
from biaslens.core.devices import best_device, cpu_threads
from biaslens.embeddings.encoders import DEFAULT_ENCODER
from biaslens.inputs.images.decoding import USUAL_SIDE
from biaslens.inputs.pools.objects import open_pool
from biaslens.inputs.tables.table import Columns
from biaslens.pipeline.process import process

MODEL = "resnet18.a1_in1k"
BATCH = 256


def photos(pool, folder, count):
    """JPEGs of 500 x 375, each cut a little differently so that no two are the same file; and their classes."""
    sources = list(islice(cycle(np.random.default_rng(0).permutation(sorted(pool.glob("*/*")))), count))
    files = [folder / f"{number}.jpg" for number in range(count)]
    for number, (source, file) in enumerate(zip(sources, files, strict=True)):
        image = Image.open(source).convert("RGB")
        image.resize((500, 375), box=(number / count, 0, *image.size)).save(file, quality=90)
    return files, [source.parent.name for source in sources]


def seconds(work, clock=time.perf_counter):
    started = clock()
    work()
    return clock() - started


def cpu(files, labels):
    """CPU time an image, as the difference between all the files and a sixth of them."""
    rng = np.random.default_rng(0)
    scores, vectors = rng.uniform(0.5, 1, len(files)), rng.normal(size=(len(files), 768))
    works = {
        "A plain decode and resize": lambda n: [
            Image.open(each).convert("RGB").resize((224, 224)) for each in files[:n]
        ],
        "The pass": lambda n: process(open_pool(files[:n], labels[:n], Columns()), None, None, USUAL_SIDE),
        "A whole scan": lambda n: biaslens.scan(
            files[:n], labels=labels[:n], scores=scores[:n], embeddings=vectors[:n]
        ),
    }
    plain = None
    for name, work in works.items():
        work(48)
        few, many = (seconds(lambda: work(n), time.process_time) for n in (len(files) // 6, len(files)))  # noqa: B023
        each = 1000 * (many - few) / (len(files) - len(files) // 6)
        plain = plain or each
        print(f"{name}: {each:.1f} ms an image, {each / plain:.1f} times the plain loop")


def gpu(files, labels):
    """A scan beside a DataLoader loop over the same two models, and beside the models alone."""
    import timm
    import torch
    from torch.utils.data import DataLoader
    from torchvision import transforms
    from transformers import AutoModel

    device = best_device()
    kind = torch.float32 if device == "cpu" else torch.float16
    encoder = AutoModel.from_pretrained(DEFAULT_ENCODER).vision_model.to(device, kind).eval()
    classifier = timm.create_model(MODEL, pretrained=True).to(device, kind).eval()
    prepare = transforms.Compose([transforms.Resize((224, 224)), transforms.PILToTensor()])

    def run(batches):
        with torch.inference_mode():
            for batch in batches:
                pixels = batch.to(device, non_blocking=True).to(kind) / 127.5 - 1
                encoder(pixel_values=pixels).pooler_output.cpu(), classifier(pixels).cpu()

    def load(paths):
        return torch.stack([prepare(Image.open(each).convert("RGB")) for each in paths])

    run([ready := load(files[:BATCH])])
    loader = DataLoader(files, BATCH, num_workers=cpu_threads(), collate_fn=load, multiprocessing_context="fork")
    works = {
        "The models alone": lambda: run(ready[: len(files) - start] for start in range(0, len(files), BATCH)),
        "A DataLoader loop": lambda: run(loader),
        "A whole scan, without a judge": lambda: biaslens.scan(
            files, labels=labels, model=f"timm/{MODEL}", judge="none"
        ),
    }
    for name, work in works.items():
        print(f"{name}, on {device}: {len(files) / seconds(work):.1f} images a second")


def audit(pool, scratch):
    """From an empty cache, against a plain loop's time for the pool. That is timed on a part, before and after."""
    files = sorted(pool.glob("*/*"))
    before = plain_loop(files[::12])
    command = [sys.executable, "-m", "biaslens", "scan", pool, "--model", f"timm/{MODEL}", "--out", scratch / "run"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as scan:
        [found] = [time.perf_counter() - started for line in scan.stderr if line.startswith("Found ")]
    named = time.perf_counter() - started
    plain = 2 * len(files) / (before + plain_loop(files[::12]))
    print(f"A plain float32 loop embeds the pool in {plain:.0f} s")
    for name, taken in {"The findings are printed": found, "They are named": named}.items():
        print(f"{name} after {taken:.0f} s, {taken / plain:.2f} times that")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["cpu", "gpu", "audit"])
    parser.add_argument("pool", type=Path, help="class folders that are named by ImageNet ids")
    parser.add_argument("--images", type=int, help="default: 1,200 for cpu, and 20,000 for gpu")
    options = parser.parse_args()
    logging.getLogger("biaslens").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BIASLENS_CACHE"] = scratch
        if options.kind == "audit":
            audit(options.pool, Path(scratch))
        else:
            work, count = {"cpu": (cpu, 1200), "gpu": (gpu, 20_000)}[options.kind]
            work(*photos(options.pool, Path(scratch), options.images or count))
