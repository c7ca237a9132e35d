"""How many of a full scan's large findings a scan of a third of the images gives again."""

import argparse
import logging
from pathlib import Path

import pandas as pd

import biaslens
from biaslens.core.stats import figure
from biaslens.reports.formatting import share

LARGE = 100


def inputs(pool):
    scores = next(pool.glob("**/scores.csv"))
    labels = next(each for each in (pool / "labels.csv", pool / "attributes.csv") if each.exists())
    return {"scores": scores, "labels": labels, "embeddings": pool / "embeddings.npz"}


def found_again(pool, seeds):
    """For each large top-level slice and seed, the best F1 of a sampled slice with it, on the sampled images."""
    full = biaslens.scan(**inputs(pool))
    wanted = [each for each in full.slices if each.parent is None and not each.weak_side and each.size >= LARGE]
    for seed in range(seeds):
        run = biaslens.scan(**inputs(pool), sample=full.audit.provenance.images // 3, seed=seed)
        images = run.to_pandas("images")
        for found in wanted:
            among = set(images.file_name[(images.label == found.label) | (found.label is None)])
            ours = set(found.members) & among
            # A slice of the other direction counts by what it leaves out.
            theirs = [
                set(each.members) & among if each.direction == found.direction else among - set(each.members)
                for each in [*run.slices, *run.audit.minor_slices]
                if each.label in (found.label, None) or found.label is None
            ]
            f1 = max((2 * len(ours & each) / (len(ours) + len(each)) for each in theirs), default=0)
            yield {
                "pool": pool.name,
                "slice": f"{pool.name} {found.id}",
                "size": found.size,
                "gap": found.gap,
                "f1": f1,
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", type=Path, nargs="+", help="each with labels, scores and embeddings")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    logging.getLogger("biaslens").setLevel(logging.ERROR)
    table = pd.DataFrame([row for pool in options.pools for row in found_again(pool, options.seeds)])
    print(
        table.groupby("slice", sort=False).agg(
            {"size": "first", "gap": "first", "f1": lambda f: " ".join(map("{:.2f}".format, f))}
        )
    )
    for name, rows in [*table.groupby("pool"), ("All", table)]:
        print(f"{name}: {share(figure((rows.f1 >= 0.5).to_numpy(), rows.slice.to_numpy(str)))}")
