"""On the benchmark's pools: wrong labels must be flagged, true slices must not, and a false-positive slice is found."""

import argparse
import csv
import json
from pathlib import Path

import numpy as np
from scipy.special import expit
from simulated import f1

import biaslens
from biaslens.core.stats import figure
from biaslens.reports.formatting import share


def read(path):
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


class Setting:
    def __init__(self, folder):
        self.name = f"{folder.parents[1].name}/{folder.name}"
        self.columns = read(folder.parents[1] / "attributes.csv")
        scores = read(folder / "scores.csv")
        stored = np.load(folder.parents[1] / "embeddings.npz")
        assert list(scores.pop("file_name")) == list(stored["file_name"]) == list(self.columns["file_name"])
        self.classes = list(scores)
        self.scores = np.column_stack(list(scores.values())).astype(float)
        self.labels = self.columns["label"]
        self.vectors = stored["embedding"]
        self.encoder = str(stored["encoder"])
        self.attributes = [
            self.columns[each["column"]] == each["value"]
            for each in json.loads((folder.parents[1] / "known.json").read_text())
        ]

    def scan(self, labels, scores, classes=None):
        run = biaslens.scan(
            labels=labels, scores=scores, classes=classes or self.classes, embeddings=self.vectors, encoder=self.encoder
        )
        return [(each, np.isin(range(len(labels)), list(map(int, each.members)))) for each in run.slices]

    def shuffled(self, rng):
        """Scores that follow the true class and nothing else."""
        scores = self.scores.copy()
        for label in self.classes:
            scores[self.labels == label] = rng.permutation(scores[self.labels == label])
        return scores


def main(bench):
    flagged = []
    caught = []
    alarms = []
    found = []
    for seed, setting in enumerate(map(Setting, sorted(bench.glob("*/settings/*")))):
        rng = np.random.default_rng(seed)
        labels = setting.labels
        classes = setting.classes
        flagged += [
            each.possibly_mislabelled for each, _ in setting.scan(labels, setting.scores) if each.direction == "low"
        ]

        source, target = rng.permutation(classes)[:2]
        attribute = setting.attributes[seed % len(setting.attributes)]
        group = attribute & (labels == source)
        slices = setting.scan(np.where(group, target, labels), setting.shuffled(rng))
        caught.append(any(each.possibly_mislabelled and f1(members, group) >= 0.5 for each, members in slices))

        for _ in range(2):
            changed = [
                rng.choice([each for each in classes if each != label]) if rng.random() < 0.05 else label
                for label in labels
            ]
            slices = setting.scan(changed, setting.shuffled(rng))
            alarms.append(any(not each.possibly_mislabelled for each, _ in slices))

        present = np.c_[rng.random(len(labels)) < 0.05, labels == source]
        planted = attribute & ~present[:, 0]
        scores = expit(rng.normal(size=present.shape) + 5 * present - 3 + np.c_[3 * planted, 0 * planted])
        slices = [
            members for each, members in setting.scan(present, scores, ["rare", source]) if each.label == "not rare"
        ]
        found.append(f1(slices[0], planted) if slices else 0)
        print(
            f"{setting.name}: {source} as {target} caught {caught[-1]}, alarms {alarms[-2:]}, F1 {found[-1]:.2f}",
            flush=True,
        )
    print(f"A misfiled group is found and flagged: {share(figure(np.array(caught)))}")
    print(f"Low slices flagged although the labels are right: {share(figure(np.array(flagged)))}")
    print(f"Scans with 5% of labels changed that report an unflagged slice: {share(figure(np.array(alarms)))}")
    print(f"False positives at 5% prevalence: mean F1 {np.mean(found):.2f}, least {min(found):.2f}, {len(found)} cases")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path, help="the benchmark's folder")
    main(parser.parse_args().bench)
