"""What a person's marks do to a search. The person is simulated from a pool's tags.

In each of three rounds they look at 12 matches and at the 12 nearest other images. Every other object, from the first,
was in view when the method was chosen. The figures are for the rest.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import biaslens
from biaslens.core.stats import figure
from biaslens.reports.formatting import mean
from biaslens.search import marks

ROUNDS = 3
SEEN = 12


def f1(ours, truth):
    return 2 * len(ours & truth) / (len(ours) + len(truth))


def reviewed(run, found, truth, *, confirms):
    """The F1 with the marked images moved and no others, and with learning."""
    records = run._contents.records
    names = records.names[records.first_rows]
    rng, inside, outside, seen = np.random.default_rng(0), [], [], set()
    for _ in range(ROUNDS):
        score = marks.learnt(records, found, marks.merged(records, found, inside, outside)).score[records.first_rows]
        order = [row for row in np.argsort(-score) if names[row] not in seen]
        matches = rng.permutation([row for row in order if score[row] > 0]).astype(int)
        for row in [*matches[:SEEN], *[row for row in order if score[row] <= 0][:SEEN]]:
            seen.add(name := str(names[row]))
            if confirms or (score[row] > 0) != (name in truth):
                (inside if name in truth else outside).append(name)
    moved = (set(found.members) | set(inside)) - set(outside)
    return f1(moved, truth), f1(set(run.correct(found, inside=inside, outside=outside).members), truth)


def main(pool):
    tags = pd.read_csv(pool / "tags.csv", index_col="file_name").tags.fillna("").str.get_dummies(";")
    table = pd.DataFrame({"file_name": tags.index, "label": "photo", "true_class_probability": 0.9})
    run = biaslens.scan(scores=table, embeddings=pool / "embeddings.npz")
    searched = [(tag, run.search(f"a {tag}", judge="none")) for tag in tags if 30 <= tags[tag].sum() <= 600]
    searched = [(tag, found[0]) for tag, found in searched if found and found[0].size >= 5][1::2]
    cases = [(found, set(tags.index[tags[tag] > 0])) for tag, found in searched]
    print(f"Before: {mean(figure(np.array([f1(set(found.members), truth) for found, truth in cases])))}")
    for confirms in (False, True):
        moved, learnt = np.array([reviewed(run, *case, confirms=confirms) for case in cases]).T
        what = "Every image seen is marked" if confirms else "Only mistakes are marked"
        print(f"{what}: {mean(figure(learnt))}; of which learning gives {mean(figure(learnt - moved))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path, help="a folder with images/, embeddings.npz and tags.csv")
    main(parser.parse_args().pool)
