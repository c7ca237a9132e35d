"""How often `compare --fail-on regression` fails two equally good models, and how often it catches a new weak slice."""

import argparse
from types import SimpleNamespace

from calibration import share
from simulated import NOISE, World

from biaslens.core.store import Contents
from biaslens.discover.compare import compare_runs


def run_of(world, weak):
    """A model that shares each image's difficulty with the other, adds noise of its own, and fails on `weak`."""
    shift = world.rng.normal(0, NOISE, len(world.classes)) - 2.5 * world.has[:, weak].any(axis=1) * (world.classes == 0)
    audit = SimpleNamespace(
        slices=[], titles={}, provenance=SimpleNamespace(alpha=0.05, seed=0, candidates=0, min_group=None)
    )
    return Contents(audit, world.records(shift), None, {})


def regressed(seed, weak_before, weak_after):
    world = World.make([6, seed], classes=2)
    return compare_runs(run_of(world, weak_before), run_of(world, weak_after), None, tolerance=0.02).regressed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs = parser.parse_args().runs
    print("Equally good models fail:", share([regressed(seed, [0], [0]) for seed in range(runs)]))
    print("A weak slice traded for another fails:", share([regressed(seed, [2], [0]) for seed in range(runs // 5)]))
