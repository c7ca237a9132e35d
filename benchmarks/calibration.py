"""Simulate discovery's guarantees: false alarms, coverage after selection, and slices across small classes."""

import argparse

import numpy as np
from scipy.special import expit
from simulated import NOISE, World, f1

from biaslens.core.stats import gap_estimate, rate_interval
from biaslens.discover.findings import discover


def share(hits):
    hits = np.array(hits)
    low, high = rate_interval(hits, np.arange(len(hits)))
    return f"{hits.sum()} of {len(hits)}, {hits.mean():.1%} ({low:.1%} to {high:.1%})"


def false_alarms(runs):
    worlds = {
        "independent images": lambda world: world,
        "near-duplicate frames": World.with_near_duplicates,
        "uneven groups": World.with_groups,
    }
    for number, (name, change) in enumerate(worlds.items()):
        alarms = [bool(discover(change(World.make([number, run])).records(), seed=run).slices) for run in range(runs)]
        print(f"False alarms, {name}: {share(alarms)}", flush=True)


def after_a_true_slice(runs):
    """The planted slice has a far lower mean and a far wider spread. Any slice that is not mostly it is false."""
    alarms = []
    for run in range(runs):
        world = World.make([3, run])
        truth = world.has[:, 0] & (world.classes == 0)
        records = world.records(-3.0 * truth)
        slices = discover(records, seed=run).slices
        if true := [each for each in slices if f1(records.mask(each), truth) >= 0.8]:
            alarms.append(len(slices) > len(true[:1]))
    print(f"False alarms, after a true slice: {share(alarms)}", flush=True)


def coverage(runs):
    """Effects run from barely detectable, where selection inflates a gap most, to plain."""
    covered = []
    plain_covered = []
    widths = []
    for run in range(runs):
        world = World.make([4, run])
        shift = -np.linspace(0.6, 2.4, 10)[run % 10] * world.has[:, run % 3] * np.array([1, -1, 0.5])[world.classes]
        records = world.records(shift)
        base = world.class_logits[world.classes] + shift
        nodes, weights = np.polynomial.hermite_e.hermegauss(40)
        expected = expit(base[:, None] + NOISE * nodes) @ weights / weights.sum()
        for found in discover(records, seed=run).slices:
            columns = records.mask(found), records.classes, records.units
            truth = gap_estimate(expected, *columns).value
            plain = gap_estimate(records.confidence, *columns).interval()
            covered.append(found.ci[0] <= truth <= found.ci[1])
            plain_covered.append(plain[0] <= truth <= plain[1])
            widths.append(np.ptp(found.ci) / np.ptp(plain))
    print(f"Coverage of reported slices: {share(covered)}; of naive intervals: {share(plain_covered)}")
    print(f"Median width against the naive interval: {np.median(widths):.2f}", flush=True)


def small_classes(runs):
    scores = []
    for run in range(runs):
        world = World.make([5, run], classes=80, size=15)
        records = world.records(-1.5 * world.has[:, 0])
        first = discover(records, seed=run).slices[:1]
        scores.append(f1(records.mask(first[0]), world.has[:, 0]) if first and first[0].label is None else 0)
    print(f"80 classes of 15, first slice: mean F1 {np.mean(scores):.2f}, least {min(scores):.2f}, {runs} runs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    small_classes(max(runs // 15, 1))
    coverage(runs)
    after_a_true_slice(runs)
    false_alarms(runs)
