"""How often a finding is found again without a fifth of the images, by its p-value."""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd

import biaslens
from biaslens.core.stats import figure
from biaslens.reports.formatting import share

DRAWS = 3


def found_again(pool):
    """Each top-level slice's p-value, and whether a slice with an F1 of a half with it is in each smaller scan."""
    table = pd.read_csv(next(pool.glob("**/scores.csv")))
    labels = pd.read_csv(next(each for each in (pool / "labels.csv", pool / "attributes.csv") if each.exists()))
    table = table.assign(label=table.file_name.map(labels.set_index("file_name").label))
    run = biaslens.scan(scores=table, embeddings=pool / "embeddings.npz")
    for draw in range(DRAWS):
        part = table.sample(frac=0.8, random_state=draw)
        again = biaslens.scan(scores=part, embeddings=pool / "embeddings.npz")
        for found in (each for each in run.slices if each.parent is None):
            ours = set(found.members) & set(part.file_name)
            theirs = [set(each.members) for each in again.slices if each.direction == found.direction]
            yield (
                found.p_value,
                any(4 * len(ours & each) >= len(ours) + len(each) for each in theirs),
                f"{pool}{found.id}",
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", type=Path, nargs="+", help="single-label ones, each with embeddings and scores")
    logging.getLogger("biaslens").setLevel(logging.ERROR)
    p, again, slices = map(
        np.array, zip(*(e for pool in parser.parse_args().pools for e in found_again(pool)), strict=True)
    )
    for low, high in ((0, 0.002), (0.002, 0.01), (0.01, 0.05)):
        if (rows := (p > low) & (p <= high)).any():
            print(f"p from {low} to {high}: {share(figure(again[rows], slices[rows]))}")
