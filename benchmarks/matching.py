"""How well `match` finds a slice's own members when they are held out, and how little it finds in unrelated pools.

Each pool is scanned once, into FOLDER. A fifth of its images at a time is taken out of the run and matched as a new
pool. A slice that cannot be matched counts with an F1 of zero.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import biaslens
from biaslens.discover.match.matcher import Images
from biaslens.discover.match.matches import PoolPass, match_pool
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.pools.unscored import UnscoredPool

SETTINGS = {
    "actions": "natural",
    "portraits": "natural",
    "skin": "natural",
    "scenes": "blur",
    "pets": "forest",
    "styles": "cartoon",
}
# The pets are pasted on scenes, and styles has dogs as pets has.
RELATED = [{"pets", "scenes"}, {"pets", "styles"}]
FOLDS = 5


def scanned(name, natural, bench, folder):
    root = (natural if SETTINGS[name] == "natural" else bench) / name
    if not (folder / name / "audit.json").exists():
        scores = root / "settings" / SETTINGS[name] / "scores.csv"
        biaslens.scan(root / "images", scores=scores, embeddings=root / "embeddings.npz", out=folder / name)
    return biaslens.load(folder / name)._contents


def matched(run, slices, other, labelled):
    names = other.names.tolist()
    pool = UnscoredPool(Pool("the pool", names, other.labels.tolist() if labelled else [""] * len(names)), None, [])
    images = Images(other.embeddings, other.measures, other.patches)
    return match_pool(run, slices, PoolPass(pool, images, None, other.duplicate_ids, []))


def held_out(run, labelled):
    """For each slice: the F1, the matches for each member, and the mean of what `match` said that it recovers."""
    records = run.records
    fold = np.random.default_rng(1).permutation(records.duplicate_ids.max() + 1)[records.duplicate_ids] % FOLDS
    found = {each.id: set() for each in run.audit.slices}
    claimed = {key: [] for key in found}
    for number in range(FOLDS):
        kept = records.take(np.flatnonzero(fold != number))
        slices = [replace(s, members=[name for name in s.members if name in kept.row_of]) for s in run.audit.slices]
        result = matched(replace(run, records=kept), slices, records.take(np.flatnonzero(fold == number)), labelled)
        for each in result.slices:
            found[each.id] |= set(result.matches[each.id])
            claimed[each.id].append(each.recovered.value)
    return np.array(
        [
            [
                2 * len(found[each.id] & set(each.members)) / (len(found[each.id]) + each.size),
                len(found[each.id]) / each.size,
                np.mean(claimed[each.id]),
            ]
            for each in run.audit.slices
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("natural", "bench", "folder"):
        parser.add_argument(argument, type=Path)
    parser.add_argument("--pools", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    given = parser.parse_args()
    runs = {name: scanned(name, given.natural, given.bench, given.folder) for name in given.pools}
    for name, run in runs.items():
        for labelled in (True, False):
            f1, ratio, claimed = held_out(run, labelled).T
            print(
                f"{name}, {'labelled' if labelled else 'unlabelled'}: F1 {f1.mean():.2f}, 0.8 or more in "
                f"{np.sum(f1 >= 0.8)} of {len(f1)} slices; claimed {claimed.mean():.2f}; "
                f"{ratio.mean():.2f} matches a member. Each: {' '.join(f'{each:.2f}' for each in f1)}",
                flush=True,
            )
        for other in (each for each in runs if each != name and {each, name} not in RELATED):
            result = matched(run, run.audit.slices, runs[other].records, labelled=False)
            sizes = {key: len(names) for key, names in result.matches.items() if names}
            print(f"  {len(set().union(*result.matches.values()))} of {result.images} in {other}", sizes or "")
