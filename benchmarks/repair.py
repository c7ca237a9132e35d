"""A hard repair: a background goes with a class, 12 images a class conflict, and other animals are the test."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from confounded import hard_part, read_pets, write_table
from PIL import Image
from sklearn.linear_model import LogisticRegression

import biaslens
from biaslens.core.stats import figure
from biaslens.core.vectors import codes
from biaslens.models import anatomy
from biaslens.models.options import ModelOptions
from biaslens.models.specs import open_classifier
from biaslens.repair.refit import balancing_weights
from biaslens.reports.formatting import share

# Each background, the class that a setting's classifier ties it to, and that setting.
CASES = {
    "street": ("bengal", "street-weak"),
    "forest": ("abyssinian", "forest"),
    "sea": ("bengal", "sea"),
    "glacier": ("abyssinian", "two"),
}


def compare(bench, folder, background, seed, features):
    label, setting = CASES[background]
    pets = bench / "pets"
    spec = f"{bench / 'models.py'}:pets_{setting.replace('-', '_')}"
    part, test = hard_part(read_pets(bench), background, label, seed)
    run = biaslens.scan(
        pets / "images",
        labels=write_table(folder / "part.csv", part, ["file_name", "label", "subject"]),
        scores=pets / "settings" / setting / "scores.csv",
        embeddings=pets / "embeddings.npz",
        group="subject",
    )
    result = run.repair(folder / "model", model=spec, overwrite=True)
    (x, y, has), (new_x, new_y, new_has) = (
        (
            np.array([features[row["file_name"]] for row in rows]),
            codes(np.array([row["label"] for row in rows])),
            np.array([row["background"] == background for row in rows]),
        )
        for rows in (part, test)
    )
    # All these models share one trunk, so their last layers can be applied to its features.
    old, new = (open_classifier(each, ModelOptions()).module.fc for each in (spec, str(folder / "model")))
    scale = x.std()
    weights = balancing_weights(y, has[:, None])
    predictions = {
        "before": (new_x @ old.weight.detach().numpy().T + old.bias.detach().numpy()).argmax(axis=1),
        "plain refit": LogisticRegression(max_iter=2000).fit(x, y).predict(new_x),
        "true groups": LogisticRegression(C=0.001, max_iter=2000).fit(x / scale, y, weights).predict(new_x / scale),
        "repair": (new_x @ new.weight.detach().numpy().T + new.bias.detach().numpy()).argmax(axis=1),
    }
    cells = codes(new_y, new_has.astype(int))
    animals = np.array([row["subject"] for row in test])
    print(f"{background}, seed {seed}: {len(part)} images, balanced over {result.attributes}")
    figures = {}
    for name, predicted in predictions.items():
        right = predicted == new_y
        worst = min((figure(right[cells == c], animals[cells == c]) for c in set(cells)), key=lambda each: each.value)
        print(f"  {name}: worst group {share(worst)}, accuracy {share(figure(right, animals))}", flush=True)
        figures[name] = worst.value, right.mean()
    return figures


def main(bench, seeds):
    model = open_classifier(f"{bench / 'models.py'}:pets_sea", ModelOptions())
    names = [r["file_name"] for r in read_pets(bench)]
    features = {
        name: anatomy.features(model, "fc", [Image.open(bench / "pets" / "images" / name)])[0] for name in names
    }
    with tempfile.TemporaryDirectory() as folder:
        results = {
            each: [compare(bench, Path(folder), each, seed, features) for seed in range(seeds)] for each in CASES
        }
    for background, runs in results.items():
        means = {name: np.mean([run[name] for run in runs], axis=0) for name in runs[0]}
        print(background, "; ".join(f"{name} {worst:.2f} / {overall:.2f}" for name, (worst, overall) in means.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path, help="the benchmark's folder")
    parser.add_argument("--seeds", type=int, default=5, help="how many parts to draw for each background")
    main(**vars(parser.parse_args()))
