"""Whether rare slices are still found as a pool grows. The pools are blends of real embeddings."""

import argparse
import csv
import time
from pathlib import Path

import numpy as np
from calibration import share
from scipy.special import expit
from simulated import f1

from biaslens.core.records import Records
from biaslens.core.vectors import centred, chunks, codes, means_by, unit
from biaslens.discover.findings import discover
from biaslens.embeddings.bank import load_bank
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder

RARE = 24


class Source:
    """A real pool as its classes' means, the shift that each value of `column` brings, and what is left of an image."""

    def __init__(self, folder, column):
        stored = np.load(folder / "embeddings.npz")
        rows = {row["file_name"]: row for row in csv.DictReader((folder / "attributes.csv").open())}
        vectors = unit(stored["embedding"])
        classes = codes(np.array([name.split("/")[0] for name in stored["file_name"]]))
        values = codes(np.array([rows[name][column] for name in stored["file_name"]]))
        self.means = means_by(classes, vectors)
        shifts = means_by(values, centred(vectors, classes))
        usual = np.argmax(np.bincount(values))
        self.shifts = np.delete(shifts - shifts[usual], usual, axis=0)
        self.residuals = centred(vectors, codes(classes, values))

    def blends(self, count, rng):
        picks = rng.integers(len(self.residuals), size=(count, 4))
        return np.concatenate([self.residuals[picks[part]].sum(axis=1) / 2 for part in chunks(count)])


def records_of(classes, vectors, confidence):
    labels = np.char.add("c", np.char.zfill(classes.astype(str), 4))
    return Records(
        names=np.arange(len(labels)).astype(str),
        labels=labels,
        confidence=confidence,
        predicted=np.where(confidence > 0.5, labels, "other"),
        embeddings=unit(vectors),
        duplicate_ids=np.arange(len(labels)),
    )


def judged(records, truths, bank):
    """Whether each true slice is found with an F1 of 0.7, and the number of other low slices."""
    masks = [records.mask(each) for each in discover(records, bank).slices if each.direction == "low"]
    f1s = np.array([[f1(mask, truth) for truth in truths] for mask in masks]).reshape(len(masks), len(truths))
    return (f1s.max(axis=0, initial=0) >= 0.7).tolist(), int(np.sum(f1s.max(axis=1, initial=0) < 0.3))


def rare(source, size, seed, bank):
    """Each attribute is on 24 images of one class. The model errs on a tenth of the others, and on most of these."""
    rng = np.random.default_rng(seed)
    classes = np.arange(size) % len(source.means)
    vectors = source.means[classes] + source.blends(size, rng)
    truths = []
    for number, shift in enumerate(source.shifts):
        rows = np.flatnonzero(classes == number % len(source.means))[number * RARE :][:RARE]
        vectors[rows] += shift
        truths.append(np.isin(np.arange(size), rows))
    confidence = expit(rng.normal(2.2, 1.7, size) - 4.5 * np.any(truths, axis=0))
    return judged(records_of(classes, vectors, confidence), truths, bank)


def many_classes(sources, seed, bank):
    """1,000 classes of 50. In 40 of them, 10 images have an attribute and fail."""
    rng = np.random.default_rng(seed)
    source = sources[seed % len(sources)]
    classes = np.repeat(np.arange(1000), 50)
    means = source.means[rng.integers(len(source.means), size=1000)] + source.blends(1000, rng)
    vectors = means[classes] + source.blends(len(classes), rng)
    truths = [(classes == label) & (np.arange(len(classes)) % 50 < 10) for label in range(40)]
    shifts = np.concatenate([each.shifts for each in sources])
    for truth in truths:  # turned, so that no two classes share an attribute
        vectors[truth] += rng.permutation(shifts[rng.integers(len(shifts))])
    confidence = expit(rng.normal(3.5, 1.3, len(classes)) - 6.5 * np.any(truths, axis=0))
    return judged(records_of(classes, vectors, confidence), truths, bank)


def report(title, results, started):
    found = [hit for hits, _ in results for hit in hits]
    others = sum(count for _, count in results)
    seconds = (time.perf_counter() - started) / len(results)
    print(f"{title}: found {share(found)}, and {others} other slices; {seconds:.0f} s a pool", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", nargs="+", metavar="FOLDER:COLUMN", help="with embeddings.npz and attributes.csv")
    parser.add_argument("--sizes", nargs="*", type=int, default=[4900, 30_000, 100_000])
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    sources = [Source(Path(folder), column) for folder, _, column in (each.rpartition(":") for each in options.pools)]
    bank = load_bank(open_encoder(DEFAULT_ENCODER))
    for size in options.sizes:
        started = time.perf_counter()
        results = [rare(source, size, seed, bank) for source in sources for seed in range(options.seeds)]
        report(f"{size:,} images", results, started)
    started = time.perf_counter()
    report("1,000 classes of 50", [many_classes(sources, seed, bank) for seed in range(options.seeds)], started)
