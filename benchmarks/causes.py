"""Run confirm on the benchmark's true low slices, and compare the generators on the four measures of quality."""

import argparse
import csv
import json
import re
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import biaslens
from biaslens.reports import accounts


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def true_low_slices(setting, run):
    """Each true low slice of a setting, with the reported slice that is most like it."""
    rows = read_rows(setting.parents[1] / "attributes.csv")
    for truth in json.loads((setting / "truth.json").read_text()):
        wanted = {
            row["file_name"] for row in rows if (row["label"], row[truth["column"]]) == (truth["label"], truth["value"])
        }
        if truth["direction"] == "low":
            yield (
                truth,
                max(run.slices, key=lambda found: len(wanted & set(found.members)) / len(wanted | set(found.members))),
            )


def main(bench, pools, masks):
    hits = []
    impostors = 0
    figures = defaultdict(list)
    for setting in (setting for pool in pools for setting in sorted((bench / pool).glob("settings/*"))):
        pool = setting.parents[1]
        started = time.monotonic()
        run = biaslens.scan(pool / "images", scores=setting / "scores.csv", embeddings=pool / "embeddings.npz")
        matches = list(true_low_slices(setting, run))
        model = f"{bench / 'models.py'}:{pool.name}_{setting.name.replace('-', '_')}"
        run.confirm(model=model, slices=[found.id for _, found in matches], masks=pool / "masks" if masks else None)
        for truth, found in matches:
            causes = [cause for cause in run.causes if found.id in cause.slice_ids]
            added = [cause for cause in causes if cause.verdict == "confirmed" and not cause.part]
            confirmed = [name for cause in added for name in cause.attributes]
            right = [bool(re.search(truth["name_pattern"], name)) for name in confirmed]
            hits.append(any(right))
            impostors += right.count(False)
            told = "; ".join(
                f"{accounts.name(c)} {c.verdict} {accounts.share(c)} on {c.pairs}" for c in causes if c.pairs
            )
            print(
                f"{pool.name}/{setting.name} {truth['label']} {truth['value']} (gap {found.gap:+.2f}): {told}",
                flush=True,
            )
        for cause in run.causes:
            for key, figure in (item for measure in cause.quality.values() for item in measure.items()):
                if isinstance(figure, dict):
                    figures[cause.generator, key].append(figure["value"])
        print(f"  {time.monotonic() - started:.0f} s", flush=True)
    print(f"Planted attribute confirmed for {sum(hits)} of {len(hits)} slices; {impostors} others confirmed")
    for (generator, key), values in sorted(figures.items()):
        print(f"{generator} {key}: median {np.median(values):.3f} of {len(values)} experiments")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path, help="the benchmark's folder")
    parser.add_argument("pools", nargs="+", help="such as pets, scenes and styles")
    parser.add_argument("--masks", action="store_true", help="use the pool's own masks")
    main(**vars(parser.parse_args()))
