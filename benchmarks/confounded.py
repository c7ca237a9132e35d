"""Parts of the benchmark's pets in which a background goes with a class, as in Waterbirds."""

import csv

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
    rng, animals = np.random.default_rng(seed), sorted({row["subject"] for row in rows})
    chosen = set(rng.permutation(animals)[: round(share * len(animals))])
    part, seen = [], dict.fromkeys((row["label"] for row in rows), 0)
    for row in (rows[index] for index in rng.permutation(len(rows))):
        if row["subject"] in chosen:
            conflict = (row["background"] == background) != (row["label"] == label)
            seen[row["label"]] += conflict
            if not conflict or seen[row["label"]] <= conflicts:
                part.append(row)
    return part, [row for row in rows if row["subject"] not in chosen]
