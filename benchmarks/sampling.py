"""Measure --sample: its intervals and false alarms by simulation, and its findings and time on a real pool."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from calibration import share
from simulated import World
from speed import compiled_only, plain_loop, timed

import biaslens
from biaslens.core.stats import gap_estimate
from biaslens.discover.findings import discover
from biaslens.pipeline import sampling


def sample_of(whole, size, seed):
    drawn = sampling.draw(whole, whole.image_of, size, seed)
    rows = np.flatnonzero(np.isin(whole.image_of, drawn.rows))
    chances = drawn.chances[np.searchsorted(drawn.rows, whole.image_of[rows])]
    return sampling.weighted(whole.take(rows), chances, whole), rows


def simulate(runs):
    """A tenth of 6,000 images is embedded. The truth is each figure in the whole pool."""
    alarms, errors = [], []
    covered = {"gap": [], "size": [], "accuracy": []}
    for run in range(runs):
        world = World.make([6, run], classes=2, size=3000, shares=(0.2, 0.03, 0.08))
        easier = (0, 1.5)[run % 2]
        whole = world.records(easier)
        found = discover(sample_of(whole, 600, run)[0], whole=whole, seed=run)
        alarms.append(bool(found.slices or found.minor_slices))

        truth = world.has[:, run % 3] & (world.classes == 0)
        whole = world.records(easier - np.linspace(1.5, 5, 5)[run % 5] * truth)
        records, rows = sample_of(whole, 600, run)
        for each in discover(records, whole=whole, seed=run).slices:
            members = records.mask(each)
            if 2 * np.sum(members & truth[rows]) >= 0.95 * (members.sum() + truth[rows].sum()):
                gap = gap_estimate(whole.confidence, truth, whole.classes, whole.units).value
                errors.append(each.gap - gap)
                covered["gap"].append(each.ci[0] <= gap <= each.ci[1])
                covered["size"].append(each.size_ci[0] <= truth.sum() <= each.size_ci[1])
                covered["accuracy"].append(each.accuracy_ci[0] <= whole.correct[truth].mean() <= each.accuracy_ci[1])
    print(f"False alarms: {share(alarms)}")
    for name, hits in covered.items():
        print(f"Intervals that cover the pool's {name}: {share(hits)}")
    print(f"The gap's error: mean {np.mean(errors):+.3f}, standard deviation {np.std(errors):.3f}")


def agreement(full, sampled):
    """For each main slice of the full run, the sampled run's most alike, judged on the images that both hold."""
    embedded = set(sampled.to_pandas("images")["file_name"])
    for ours in full.slices:
        members = set(ours.members) & embedded
        same_side = [each for each in sampled.slices if each.direction == ours.direction]
        f1s = [2 * len(members & set(each.members)) / (len(members) + len(each.members)) for each in same_side]
        line = f"{ours.id} {ours.label}, {ours.names[0]}: {ours.size} images, {ours.gap:+.2f}"
        if max(f1s, default=0) < 0.5:
            print(f"{line}; missed")
        else:
            theirs = same_side[int(np.argmax(f1s))]
            print(f"{line}; F1 {max(f1s):.2f} with {theirs.names[0]}: {theirs.size} images, {theirs.gap:+.2f}")


def real(pool, scores, full, size):
    files = sorted(pool.glob("*/*"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        cache = compiled_only(folder)
        timed("search", full, "a hat", cache=cache)  # the encoder is compiled once on a machine
        timed("search", full, "--like", files[0], cache=cache)
        before = plain_loop(files[:64])
        seconds, _ = timed("scan", pool, "--scores", scores, "--sample", size, "--out", folder / "run", cache=cache)
        plain = len(files) * 2 / (before + plain_loop(files[-64:]))
        print(f"--sample {size}: {seconds:.0f} s. A plain loop: {plain:.0f} s, {plain / seconds:.1f} times as long")
        agreement(biaslens.load(full), biaslens.load(folder / "run"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--real", nargs=3, type=Path, metavar=("POOL", "SCORES", "RUN"), help="RUN is its full scan")
    parser.add_argument("--sample", type=int, default=1500)
    options = parser.parse_args()
    real(*options.real, options.sample) if options.real else simulate(options.runs)
