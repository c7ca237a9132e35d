"""Parts of the benchmark's pets in which a background goes with a class, as in Waterbirds."""

import argparse
import csv
from pathlib import Path

import numpy as np


def read_pets(bench):
    """Each image's label, background and animal."""
    with (bench / "pets" / "attributes.csv").open() as truth, (bench / "pets" / "labels.csv").open() as labels:
        subjects = {row["file_name"]: row["subject"] for row in csv.DictReader(labels)}
        return [row | {"subject": subjects[row["file_name"]]} for row in csv.DictReader(truth)]


def write_table(path, rows, columns):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def hard_part(rows, background, label, seed, conflicts=12, share=0.6):
    """A part in which `background` goes with `label` but for a few images a class, and all images of other animals."""
    rng = np.random.default_rng(seed)
    animals = sorted({row["subject"] for row in rows})
    chosen = set(rng.permutation(animals)[: round(share * len(animals))])
    part = []
    seen = dict.fromkeys((row["label"] for row in rows), 0)
    for row in (rows[index] for index in rng.permutation(len(rows))):
        if row["subject"] in chosen:
            conflict = (row["background"] == background) != (row["label"] == label)
            seen[row["label"]] += conflict
            if not conflict or seen[row["label"]] <= conflicts:
                part.append(row)
    return part, [row for row in rows if row["subject"] not in chosen]


def waterbirds_like(rows, seed=0):
    """Two classes on two kinds of place: 95% confounded in training, and as they come in validation and test."""
    rng = np.random.default_rng(seed)
    table = []
    splits = {
        each: rng.choice(["train", "val", "test"], p=[0.6, 0.15, 0.25])
        for each in sorted({row["subject"] for row in rows})
    }
    for row in (each for each in rows if each["label"] != "bulldog"):
        table.append(
            row
            | {"split": splits[row["subject"]], "place": "town" if row["background"] in ("street", "sea") else "wild"}
        )
    conflicts = [
        row for row in table if row["split"] == "train" and (row["place"] == "town") != (row["label"] == "bengal")
    ]
    usual = sum(row["split"] == "train" for row in table) - len(conflicts)
    dropped = [conflicts[index] for index in rng.permutation(len(conflicts))[round(usual * 5 / 95) :]]
    return [row for row in table if row not in dropped]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a 95%-confounded table of labels for the benchmark's pets.")
    parser.add_argument("bench", type=Path, help="the benchmark's folder")
    parser.add_argument("out", type=Path, help="the CSV file to write")
    options = parser.parse_args()
    write_table(
        options.out, waterbirds_like(read_pets(options.bench)), ["file_name", "label", "place", "split", "subject"]
    )
