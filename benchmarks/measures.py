"""What each pixel measure earns in discovery: mean F1s, with one measure made constant at a time.

The pools are NATURAL's, as ablation.py scans them into RUNS, and rare.py's changed photos.
"""

import argparse
import contextlib
import io
import logging
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import rare
from ablation import records_of, remembered, scorer

from biaslens.discover.findings import discover
from biaslens.discover.propose.measures import measure_candidates
from biaslens.discover.propose.phrases import phrase_candidates
from biaslens.discover.propose.proposers import ALL, Proposers
from biaslens.embeddings.bank import load_bank
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.pipeline.measures import MEASURES

PROPOSERS = Proposers(
    [*map(remembered, ALL.of_the_pool)],
    [*map(remembered, ALL.of_a_small_class)],
    [remembered(phrase_candidates), measure_candidates],
)


def figures(without, given, changed, bank):
    """NATURAL's mean F1, and the F1 of each change."""

    def slices(records):
        kept = np.array([each.key not in without for each in MEASURES])
        return discover(replace(records, measures=records.measures * kept), bank, proposers=PROPOSERS).slices

    once = cache(lambda pool: [vars(each) for each in slices(records_of(pool, given.runs))])
    with contextlib.redirect_stdout(io.StringIO()):
        natural = scorer(given.natural).evaluate(given.natural, scan=lambda pool, *_: once(pool))["f1"]
    return natural, np.array([rare.first_low(slices(records), *case)[0] for _, records, case in changed])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("natural", "images", "runs"):
        parser.add_argument(name, type=Path, metavar=name.upper())
    parser.add_argument("--model", required=True, help="the SPEC of a classifier for IMAGES")
    parser.add_argument("--without", nargs="+", help="measures to take out together, in place of each alone")
    parser.add_argument("--seed", type=int, default=10)
    given = parser.parse_args()
    logging.getLogger("biaslens").setLevel(logging.ERROR)
    bank = load_bank(open_encoder(DEFAULT_ENCODER))
    scans = rare.scans(given.images, given.model, [given.seed])
    changed = [(name, run._contents.records, (label, truth)) for _, name, label, truth, run in scans]
    natural, whole = figures([], given, changed, bank)
    print(f"With all: NATURAL {natural:.2f}, changes {whole.mean():.2f}")
    for without in [given.without] if given.without else [[each.key] for each in MEASURES]:
        natural, f1s = figures(without, given, changed, bank)
        lost = [f"{case[0]} {a:.2f} to {b:.2f}" for case, a, b in zip(changed, whole, f1s, strict=True) if b < a - 0.05]
        print(f"No {', '.join(without)}: NATURAL {natural:.2f}, changes {f1s.mean():.2f}", *lost, sep="; ", flush=True)
