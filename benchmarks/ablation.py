"""What each part of discovery earns: the figures of three benchmarks, with one part taken out at a time.

Each benchmark is a folder of pools with its own score.py. Every pool is scanned once, into RUNS, for its records.
"""

import argparse
import contextlib
import csv
import hashlib
import importlib.util
import io
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import mean
from unittest.mock import patch

import numpy as np

import biaslens
from biaslens.core import response
from biaslens.discover import selection
from biaslens.discover.findings import discover
from biaslens.discover.propose.clusters import Clusters, density_nodes, ward_nodes
from biaslens.discover.propose.measures import measure_candidates
from biaslens.discover.propose.phrases import phrase_candidates
from biaslens.discover.propose.proposers import ALL, Proposers
from biaslens.discover.search import Search
from biaslens.discover.test import scopes
from biaslens.embeddings.bank import load_bank
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder


def with_clusters(**changes):
    def changed(proposers):
        return [replace(each, **changes) if isinstance(each, Clusters) else each for each in proposers]

    return Proposers(*map(changed, vars(ALL).values()))


PROPOSERS = {
    "The whole method": ALL,
    "No HDBSCAN seeds": with_clusters(trees=(ward_nodes,)),
    "No Ward seeds": with_clusters(trees=(density_nodes,)),
    "One round of refining": with_clusters(rounds=(1,)),
    "No clusters of each class": replace(ALL, of_a_small_class=()),
    "No captions": replace(ALL, of_each_scope=(measure_candidates,)),
    "No pixel measures": replace(ALL, of_each_scope=(phrase_candidates,)),
}
PATCHES = {
    "No weight for separation": patch.object(scopes.Scope, "log_weight", property(lambda self: 0 * self.separation)),
    "No ranks in the statistic": patch.object(response, "ranks", lambda values, *_: values),
    "No second family": patch.object(Search, "_carried", lambda *_: []),
    "No parts": patch.object(selection.Selection, "_add_parts", lambda *_: None),
    "No weak side of a sure split": patch.object(selection.Selection, "_errs_more", lambda *_: False),
}
PROPOSED = {}


def remembered(proposer):
    """Candidates do not depend on the scores, so a pool's settings share them."""

    def propose(material, fit):
        key = repr(proposer), hashlib.sha256(fit.tobytes() + material.records.embeddings[:, 0].tobytes()).digest()
        if key not in PROPOSED:
            PROPOSED[key] = proposer(material, fit)
        return PROPOSED[key]

    return propose


def scorer(root):
    spec = importlib.util.spec_from_file_location(root.name, root / "score.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def records_of(pool, runs):
    if not (runs / pool.name).exists():
        scores = min(pool.rglob("scores.csv"))
        labels = {"labels": pool / "labels.csv"} if scores.parent == pool else {}
        biaslens.scan(
            pool / "images", scores=scores, embeddings=pool / "embeddings.npz", out=runs / pool.name, **labels
        )
    return biaslens.load(runs / pool.name)._contents.records


def rescored(records, path):
    """Those that the table lists, with its scores."""
    with path.open(newline="") as file:
        rows = {row["file_name"]: row for row in csv.DictReader(file)}
    records = records.take(np.flatnonzero(np.isin(records.names, list(rows))))
    values = np.array([[float(rows[name][label]) for label in records.class_labels] for name in records.names])
    predicted = np.array(records.class_labels)[values.argmax(axis=1)]
    return replace(records, confidence=values[np.arange(len(values)), records.classes], predicted=predicted)


def figures(proposers, given, bank):
    proposers = Proposers(*([*map(remembered, each)] for each in vars(proposers).values()))
    wide, natural, bench = map(scorer, (given.wide, given.natural, given.bench))

    def slices(records):
        return [vars(each) for each in discover(records, bank, proposers=proposers).slices]

    row = {}
    for truth in sorted(given.wide.glob("*/groups.json")):
        pool, found = wide.Pool(truth.parent), slices(records_of(truth.parent, given.runs))
        row[truth.parent.name] = mean(wide.match(pool, each, found)[0] for each in wide.json.loads(truth.read_text()))
    once = cache(lambda pool: slices(records_of(pool, given.runs)))
    planted = [records_of(each.parent, given.runs) for each in sorted(given.bench.glob("*/settings"))]

    def of_a_setting(pool, scores, _):
        name = np.load(pool / "embeddings.npz")["file_name"][0]
        return slices(rescored(next(each for each in planted if name in each.row_of), scores))

    with contextlib.redirect_stdout(io.StringIO()):
        row["natural"] = natural.evaluate(given.natural, scan=lambda pool, *_: once(pool))["f1"]
        found = bench.evaluate(given.bench, 0, of_a_setting)
    return row | {kind: found[f"{kind}_f1"] for kind in ("low", "high", "rare")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("wide", "natural", "bench", "runs"):
        parser.add_argument(name, type=Path, metavar=name.upper())
    given = parser.parse_args()
    bank = load_bank(open_encoder(DEFAULT_ENCODER))
    for name in [*PROPOSERS, *PATCHES]:
        with PATCHES.get(name, contextlib.nullcontext()):
            row = figures(PROPOSERS.get(name, ALL), given, bank)
        if name == next(iter(PROPOSERS)):
            print("| |", " | ".join(row), "|")
        print(f"| {name} |", " | ".join(f"{value:.2f}" for value in row.values()), "|", flush=True)
