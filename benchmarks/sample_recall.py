"""How many of a full scan's large findings come again in --sample's third of the images, and in a random nine tenths.

The second shows how much the findings change by themselves, whenever a few images do.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sampling import sample_of
from simulated import f1

import biaslens
from biaslens.core.stats import figure
from biaslens.discover.findings import discover
from biaslens.embeddings.bank import load_bank
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.reports.formatting import share

LARGE = 100


def a_third(whole, seed):
    return sample_of(whole, len(whole.first_rows) // 3, seed)


def nine_tenths(whole, seed):
    rows = np.flatnonzero(np.random.default_rng(seed).random(len(whole.first_rows))[whole.image_of] < 0.9)
    return whole.take(rows), rows


def found_again(run, bank, seeds):
    """For each large top-level slice, draw and seed: whether some slice has an F1 of a half with it."""
    whole = biaslens.load(run)._contents.records
    wanted = [s for s in discover(whole, bank).slices if s.parent is None and not s.weak_side and s.size >= LARGE]
    for draw in (a_third, nine_tenths):
        for seed in range(seeds):
            records, rows = draw(whole, seed)
            again = discover(records, bank, seed=seed)
            for found in wanted:
                among = (records.labels == found.label) | (found.label is None)
                # A slice of the other direction counts by what it leaves out.
                theirs = [
                    among & (records.mask(each) == (each.direction == found.direction))
                    for each in [*again.slices, *again.minor_slices]
                    if each.label in (found.label, None) or found.label is None
                ]
                ours = whole.mask(found)[rows]
                yield {
                    "draw": draw.__name__.replace("_", " "),
                    "run": run.name,
                    "slice": f"{run.name} {found.id}",
                    "is_first": found is wanted[0],
                    "again": any(f1(each, ours) >= 0.5 for each in theirs),
                }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", help="full scans, with the default encoder")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    bank = load_bank(open_encoder(DEFAULT_ENCODER))
    table = pd.DataFrame([row for run in options.runs for row in found_again(run, bank, options.seeds)])
    for name, own in [*table.groupby("run"), ("Each run's first", table[table.is_first]), ("All", table)]:
        for draw, rows in own.groupby("draw"):
            print(f"{name}, {draw}: {share(figure(rows.again.to_numpy(), rows.slice.to_numpy(str)))}")
