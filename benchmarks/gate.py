"""How often `compare --fail-on regression` fails two equally good models, and how often it catches a worse one.

Both models have a weak slice. They share each image's difficulty, and each adds noise of its own.
"""

import argparse
from types import SimpleNamespace

import numpy as np
from calibration import share
from simulated import NOISE, World

from biaslens.core.store import Contents
from biaslens.discover.compare.comparison import compare_runs

SIZE = 150  # images of each of two classes, in a run
DROP = 2.5  # of a weak slice's logits
# The attribute on which A is weak, that on which B is, and how far all of B's logits fall. Of the first class, the
# attributes hold 30, 15 and 45 images on average.
CHANGES = {
    "equally good": (0, 0, 0.0),
    "a weak slice traded for another of 30 images": (2, 0, 0.0),
    "a weak slice traded for another of 15 images": (2, 1, 0.0),
    "a little worse everywhere": (0, 0, 0.4),
}


def run_of(world, weak, fall, rows):
    shift = world.rng.normal(0, NOISE, len(world.classes)) - DROP * world.has[:, weak] * (world.classes == 0) - fall
    facts = SimpleNamespace(alpha=0.05, seed=0, candidates=0, min_group=None, private=False, encoder=None)
    audit = SimpleNamespace(slices=[], titles={}, provenance=facts)
    return Contents(audit, world.records(shift).take(np.flatnonzero(rows)), SimpleNamespace(attributes=[]), {})


def same_images(seed):
    world = World.make([6, seed], classes=2, size=SIZE)
    return world, *np.ones((2, 2 * SIZE), bool)


def other_images(seed):
    world = World.make([7, seed], classes=2, size=2 * SIZE)
    in_b = np.arange(4 * SIZE) % 2 == 1
    return world, ~in_b, in_b


def another_mix(seed):
    """B's pool is the smaller, and the attribute on which equally good models are weak is about thrice as common."""
    world = World.make([8, seed], classes=2, size=2 * SIZE)
    in_b = world.rng.random(4 * SIZE) < np.where(world.has[:, 0], 0.55, 0.2)
    return world, ~in_b, in_b


POOLS = {"same": same_images, "other": other_images, "mix": another_mix}


def regressed(pools, seed, before, after, fall):
    world, in_a, in_b = POOLS[pools](seed)
    return compare_runs(run_of(world, before, 0.0, in_a), run_of(world, after, fall, in_b), None, 0.02).regressed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="of equally good models; the others get half as many")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--pools", nargs="+", choices=POOLS, default=list(POOLS))
    given = parser.parse_args()
    for pools in given.pools:
        for name, change in list(CHANGES.items())[: 1 if pools == "mix" else None]:
            seeds = given.first_seed + np.arange(given.runs if name == "equally good" else given.runs // 2)
            print(f"{pools}, {name}: fails", share([regressed(pools, seed, *change) for seed in seeds]), flush=True)
