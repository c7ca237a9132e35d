"""How often `compare --fail-on regression` fails two equally good models, and how often it catches a worse one.

Both models have a weak slice. They share each image's difficulty, and each adds noise of its own.
"""

import argparse
from typing import NamedTuple

import numpy as np
from calibration import share
from simulated import NOISE, World

from biaslens.core.origin import Origin
from biaslens.core.results import Audit, Provenance
from biaslens.core.store import Contents
from biaslens.discover.compare.comparison import compare_runs
from biaslens.discover.findings import discover

SIZE = 150  # images of each of two classes, in a run
DROP = 2.5  # of a weak slice's logits


class Model(NamedTuple):
    weak: int = 0  # the attribute on which it is. Of the first class, the three hold 30, 15 and 45 images on average
    fall: float = 0.0  # of all its logits
    scale: float = 1.0  # of its logits, which makes it sharper or softer and changes no answer


CHANGES = {
    "equally good": (Model(), Model()),
    "a weak slice traded for another of 30 images": (Model(weak=2), Model()),
    "a weak slice traded for another of 15 images": (Model(weak=2), Model(weak=1)),
    "a little worse everywhere": (Model(), Model(fall=0.4)),
    "sharper, and wrong more often": (Model(scale=0.3), Model(fall=0.8, scale=3)),
    "as accurate, and softer": (Model(), Model(scale=0.5)),
    "as accurate, and sharper": (Model(scale=0.5), Model()),
}


def run_of(world, model, rows):
    logits = world.logits + world.rng.normal(0, NOISE, len(world.classes)) - model.fall
    logits -= DROP * world.has[:, model.weak] * (world.classes == 0)
    records = world.records(model.scale * logits - world.logits).take(np.flatnonzero(rows))
    found = discover(records)
    counts = {"images": len(records), "observations": len(records), "candidates": found.candidates}
    facts = Provenance(version="", pool_hash="", model="", encoder=None, seed=0, alpha=0.05, **counts)
    return Contents(Audit(data="", provenance=facts, classes=found.classes, slices=found.slices), records, Origin(), {})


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


def compared(pools, seed, before, after):
    world, in_a, in_b = POOLS[pools](seed)
    return compare_runs(run_of(world, before, in_a), run_of(world, after, in_b), None, 0.02)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="of equally good models; the others get half as many")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--pools", nargs="+", choices=POOLS, default=list(POOLS))
    given = parser.parse_args()
    for pools in given.pools:
        for name, change in list(CHANGES.items())[: 1 if pools == "mix" else None]:
            seeds = given.first_seed + np.arange(given.runs if name == "equally good" else given.runs // 2)
            results = [compared(pools, seed, *change) for seed in seeds]
            print(f"{pools}, {name}: fails", share([each.regressed for each in results]))
            print("  for errors", share(["errors" in each.worse_in for each in results]))
            print("  for what is missing", share([bool(each.missing) for each in results]), flush=True)
