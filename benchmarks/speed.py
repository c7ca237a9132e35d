"""Every figure about speed and scale, with the hardware. Run it on a machine that is doing nothing else."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import pyarrow.csv
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy.special import expit, softmax
from simulated import f1, large_pool
from threadpoolctl import threadpool_limits

import biaslens
from biaslens.app.options.commands import ServeOptions
from biaslens.app.web.server import PageServer
from biaslens.core.devices import cpu_threads
from biaslens.core.records import Records
from biaslens.core.stats import figure
from biaslens.core.vectors import unit
from biaslens.discover.findings import discover
from biaslens.embeddings.bank import load_bank
from biaslens.embeddings.duplicates import near_duplicates
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.reports.formatting import share


def timed(*command, cache=None):
    """The seconds and the peak GiB of a biaslens command, optionally with a cache folder of its own."""
    started = time.perf_counter()
    environment = os.environ | ({"BIASLENS_CACHE": str(cache)} if cache else {})
    # A child starts with its parent's peak, so a small process stands between.
    wrapper = (
        "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL);"
        "_, status, usage = os.wait4(child.pid, 0); print(usage.ru_maxrss); sys.exit(status > 0)"
    )
    arguments = [sys.executable, "-c", wrapper, sys.executable, "-m", "biaslens", *map(str, command)]
    done = subprocess.run(arguments, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - started, int(done.stdout) / 2**20


def compiled_only(folder):
    """A cache with the compiled encoder and no embeddings."""
    cache = Path(tempfile.mkdtemp(dir=folder))
    (folder / "compiled").mkdir(exist_ok=True)
    (cache / "compiled").symlink_to(folder / "compiled")
    return cache


def plain_loop(files):
    """Images a second in a float32 transformers loop, not counting the loading of the model."""
    import torch
    from transformers import AutoModel, AutoProcessor

    model = AutoModel.from_pretrained(DEFAULT_ENCODER).eval()
    processor = AutoProcessor.from_pretrained(DEFAULT_ENCODER)
    torch.set_num_threads(cpu_threads())
    started = time.perf_counter()
    with torch.inference_mode():
        for start in range(0, len(files), 16):
            images = [Image.open(file).convert("RGB") for file in files[start : start + 16]]
            model.get_image_features(**processor(images=images, return_tensors="pt"))
    return len(files) / (time.perf_counter() - started)


def embedding(bench, folder, **_):
    pool = bench / "scenes" / "images"
    scores = bench / "scenes" / "settings" / "dark" / "scores.csv"
    files = sorted(pool.glob("*/*"))
    os.environ["BIASLENS_CACHE"] = str(compiled_only(folder))
    started = time.perf_counter()
    open_encoder(DEFAULT_ENCODER).embed_images([Image.new("RGB", (8, 8))])
    print(f"Compiling the encoder, once: {time.perf_counter() - started:.0f} s")
    before = plain_loop(files[:64])
    seconds, _ = timed("scan", pool, "--scores", scores, "--out", folder / "pixels", cache=compiled_only(folder))
    rate = len(files) / seconds
    plain = (before + plain_loop(files[-64:])) / 2
    print(f"A whole scan from pixels: {len(files):,} images in {seconds:.0f} s, {rate:.1f} a second")
    print(f"The plain loop, before and after it: {plain:.2f} a second. The scan is {rate / plain:.1f} times as fast")
    given = "--embeddings", bench / "scenes" / "embeddings.npz"
    seconds, memory = timed("scan", pool, "--scores", scores, *given, "--out", folder / "given")
    print(f"The same with embeddings given: {seconds:.1f} s, {memory:.2f} GiB")


def large_photos(bench, folder, **_):
    rng = np.random.default_rng(0)
    photos = sorted((bench / "dogs" / "images").glob("*/*"))[:48]
    for name, size in (("small", (400, 300)), ("12-megapixel", (4000, 3000))):
        (pool := folder / name).mkdir()
        grain = rng.integers(-6, 7, (*size[::-1], 1))
        for number, photo in enumerate(photos):
            pixels = np.asarray(Image.open(photo).convert("RGB").resize(size)) + grain
            Image.fromarray(pixels.clip(0, 255).astype("uint8")).save(pool / f"{number}.jpg", quality=90)
        files = sorted(pool.iterdir())
        os.environ["BIASLENS_CACHE"] = str(compiled_only(folder))
        started = time.perf_counter()
        biaslens.scan(files, labels=["dog"] * len(files), scores=rng.random(len(files)))
        megabytes = np.mean([file.stat().st_size for file in files]) / 1e6
        print(f"A scan of {len(files)} {name} JPEGs of {megabytes:.2f} MB: {time.perf_counter() - started:.1f} s")


def faint_cues(bench, **_):
    def marked(image):
        ImageDraw.Draw(image).text((150, 205), "© photo lab", "white", ImageFont.load_default(12))
        return image

    rng = np.random.default_rng(0)
    images = [
        Image.open(file).convert("RGB").resize((224, 224)) for file in sorted((bench / "dogs" / "images").glob("*/*"))
    ]
    kinds = rng.choice(3, len(images), p=[0.76, 0.12, 0.12])
    edits = [lambda image: image, lambda image: image.filter(ImageFilter.GaussianBlur(1.2)), marked]
    images = [edits[kind](image) for kind, image in zip(kinds, images, strict=True)]
    for kind, name in ((1, "Blur of 1.2 pixels"), (2, "A watermark 12 pixels high")):
        scores = expit(rng.normal(2, 1, len(images)) - 3 * (kinds == kind))
        first = biaslens.scan(images, labels=["dog"] * len(images), scores=scores).slices[:1]
        found = np.isin(range(len(images)), [int(name) for each in first for name in each.members])
        print(f"{name}, on {np.sum(kinds == kind)} of {len(images)} photos: F1 {f1(found, kinds == kind):.2f}")


def scale(folder, **_):
    classes = 10
    for rows in (100_000, 1_000_000):
        labels, vectors, has, logits = large_pool(rows, classes, 0)
        truth = has & (labels == 0)
        names = np.char.add(np.arange(rows).astype(str), ".jpg")
        confidence = expit(logits - 2 * truth)
        predicted = np.where(confidence > 0.5, labels, (labels + 1) % classes)
        np.savez(folder / "embeddings.npz", file_name=names, embedding=vectors, encoder=DEFAULT_ENCODER)
        del vectors
        lines = map("{},c{},{:.5f},c{}\n".format, names, labels, confidence, predicted)
        (table := folder / "scores.csv").write_text("file_name,label,confidence,predicted\n" + "".join(lines))
        os.sync()  # or the scan would wait for its own inputs to be written
        given = "--labels", table, "--scores", table, "--embeddings", folder / "embeddings.npz"
        seconds, memory = timed("scan", *given, "--out", folder / "large", "--overwrite")
        slices = json.loads((folder / "large" / "audit.json").read_text())["slices"]
        found = f1(np.isin(names, slices[0]["members"] if slices else []), truth)
        print(
            f"{rows:,} rows, {classes} classes: {seconds:.0f} s, {memory:.1f} GiB, F1 {found:.2f}, {len(slices)} slices"
        )


def imagenet_shape(folder, **_):
    """WordNet ids as labels, and a column of scores for each."""
    from timm.data import ImageNetInfo

    classes = np.array(ImageNetInfo().label_names())
    labels, vectors, has, logits = large_pool(50_000, 1000, 0)
    scores = np.random.default_rng(0).standard_normal((len(labels), 1000), np.float32)
    scores[np.arange(len(labels)), labels] = 7.4 + logits - 2 * has
    names = np.char.add(np.arange(len(labels)).astype(str), ".jpg")
    np.savez(folder / "embeddings.npz", file_name=names, embedding=vectors, encoder=DEFAULT_ENCODER)
    pd.DataFrame({"file_name": names, "label": classes[labels]}).to_csv(folder / "labels.csv", index=False)
    table = pd.DataFrame(softmax(scores, axis=1), pd.Index(names, name="file_name"), classes).reset_index()
    table.to_parquet(folder / "scores.parquet")
    pyarrow.csv.write_csv(pyarrow.table(table), folder / "scores.csv")
    os.sync()
    given = "--labels", folder / "labels.csv", "--embeddings", folder / "embeddings.npz", "--overwrite"
    for name in ("scores.csv", "scores.parquet"):
        seconds, memory = timed("scan", *given, "--scores", folder / name, "--out", folder / "wide")
        found = f1(np.isin(names, biaslens.load(folder / "wide").slices[0].members), has)
        print(f"50,000 rows of 1,000 scores in {name}: {seconds:.0f} s, {memory:.1f} GiB, F1 {found:.2f}")


def _records(labels, vectors, confidence):
    names = np.arange(len(labels)).astype(str)
    embeddings = unit(vectors)
    duplicate_ids = near_duplicates(embeddings, None, np.random.default_rng(0))
    labels = labels.astype(str)
    predicted = np.where(confidence > 0.5, labels, "other")
    return Records(
        names=names,
        labels=labels,
        confidence=confidence,
        predicted=predicted,
        embeddings=embeddings,
        duplicate_ids=duplicate_ids,
    )


def false_alarms(**_):
    alarms = []
    for seed in range(100):
        labels, vectors, _, logits = large_pool(20_000, (2, 10, 200)[seed % 3], seed, width=96)
        # Every other run has a very accurate model, whose scores are far from normal.
        findings = discover(_records(labels, vectors, expit((1 + seed % 2) * (logits + seed % 2))), seed=seed)
        alarms.append(bool(findings.slices or findings.minor_slices))
    print(f"False alarms on 20,000 rows: {share(figure(np.array(alarms)))}")


def against_peer(folder, peer, **_):
    labels, vectors, has, logits = large_pool(100_000, 10, 0)
    confidence = expit(logits - 2 * (has & (labels == 0)))
    bank = load_bank(open_encoder(DEFAULT_ENCODER))
    with threadpool_limits(1):
        started = time.perf_counter()
        records = _records(labels, vectors, confidence)
        middle = time.perf_counter()
        discover(records, bank)
    print(
        f"100,000 rows, one thread: duplicates {middle - started:.1f} s, discovery {time.perf_counter() - middle:.1f} s"
    )
    if peer:
        probabilities = np.where(labels[:, None] == np.arange(10), confidence[:, None], (1 - confidence[:, None]) / 9)
        np.savez(folder / "peer.npz", embeddings=records.embeddings, labels=labels, probabilities=probabilities)
        command = [peer, Path(__file__).with_name("peer.py"), folder / "peer.npz"]
        printed = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, text=True)
        print(f"The peer: {float(printed.split()[-1]):.1f} s")


def queries(bench, **_):
    """On blends of real embeddings, so that the queries have matches to rank and to test."""
    rng = np.random.default_rng(0)
    real = np.concatenate([np.load(bench / pool / "embeddings.npz")["embedding"] for pool in ("pets", "scenes")])
    first, second = rng.integers(len(real), size=(2, 100_000))
    vectors = real[first].astype(np.float32) + 0.3 * real[second]
    records = _records(first % 4, vectors, rng.uniform(size=len(first)))
    template = biaslens.load(Path(__file__).parents[1] / "tests" / "runs" / "format-1")._contents
    contents = replace(template, audit=replace(template.audit, slices=[], causes=[]), records=records)
    places = "by the sea", "in a forest", "on a street", "in the snow", "in the mountains"
    texts = ["a cat", *places, *(f"{what} {where}" for what in ("not", "a dog", "a cat") for where in places)]
    with PageServer(replace(biaslens.Run(contents)._backend(ServeOptions()), find_images=lambda: None), 0) as server:
        seconds, matched = [], 0
        for text in texts:
            started = time.perf_counter()
            answer = build_opener(ProxyHandler({})).open(f"{server.url}api/search?text={quote(text)}").read()
            seconds.append(time.perf_counter() - started)
            matched += json.loads(answer)["slice"] is not None
    times = 1000 * np.array(seconds[1:])
    print(
        f"{len(times)} queries on 100,000 images: median {np.median(times):.0f} ms, slowest {times.max():.0f} ms, "
        f"after {seconds[0]:.0f} s for a first one that loads the encoder and builds the index. {matched} had matches"
    )


def on_ray(bench, folder, **_):
    pool = bench / "dogs" / "images"
    scan = ("scan", pool, "--model", "timm/resnet18.a1_in1k", "--overwrite", "--out", folder / "ray")
    count = len(list(pool.glob("*/*")))
    seconds, _ = timed(*scan, "--engine", "ray", cache=compiled_only(folder))
    print(f"{count} images with a ResNet-18 on {cpu_threads()} Ray workers: {seconds:.0f} s, start-up included")


def hardware():
    facts = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else f"model name: {platform.processor()}"
    flags = [flag for flag in ("avx2", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8") if flag in facts.split()]
    name = re.findall(r"model name\s*: (.*)", facts)[:1]
    print(*name, f"{cpu_threads()} threads", *flags, f"encoder in {open_encoder(DEFAULT_ENCODER).precision}", sep=", ")


PARTS = {
    each.__name__: each
    for each in (
        embedding,
        large_photos,
        faint_cues,
        on_ray,
        scale,
        imagenet_shape,
        against_peer,
        false_alarms,
        queries,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path, help="the benchmark's folder")
    parser.add_argument("--peer", help="the Python of an environment with cleanlab[datalab]")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    hardware()
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.only:
            PARTS[part](bench=options.bench, folder=Path(scratch), peer=options.peer)
