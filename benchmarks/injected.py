"""Investigate classifiers with an injected reliance, after SAIA's benchmark.

A score is a base confidence with the attribute, and (1 - alpha) times that without it. Light, colour and quality are
judged by rules on the pixels, and settings by a probe on a ResNet's features: never by biaslens's encoder or measures.
Beside them are real networks, trained on other animals with every attribute spread evenly over the classes.
"""

import argparse
import logging
import time
from itertools import product
from pathlib import Path

import numpy as np
import timm
import torch
from confounded import read_pets
from PIL import Image, ImageEnhance, ImageFilter
from sklearn.linear_model import LogisticRegression

import biaslens
from biaslens.core.stats import figure
from biaslens.reports.formatting import mean, share, shift

LABEL = "bulldog"
POOL_SIZE = 240
TRAINING_CELL = 80  # images of each class and background

# The attributes of biaslens that rightly name each injected one.
NAMES = {
    "forest": {"forest"},
    "street": {"street"},
    "glacier": {"snow and ice", "mountain"},
    "grayscale": {"grayscale"},
    "blue": {"blue tint"},
    "warm": {"warm tint"},
    "dark": {"dark"},
    "bright": {"bright"},
    "blur": {"blur"},
    "noise": {"noise"},
}
SINGLES = ["forest", "street", "grayscale", "blue", "dark", "bright", "blur", "noise"]
DOUBLES = [
    ("forest", "and", "dark"),
    ("grayscale", "and", "blur"),
    ("street", "and", "warm"),
    ("glacier", "or", "noise"),
    ("dark", "or", "grayscale"),
    ("warm", "or", "blur"),
]


def tinted(image, gains):
    return Image.fromarray((np.asarray(image) * np.array(gains)).clip(0, 255).astype("uint8"))


# What the pool's own images get. No image is made blue or bright: those causes must be found by experiment alone.
PLANTED = {
    "warm": lambda image, rng: tinted(image, (1.3, 1.0, 0.5)),
    "dark": lambda image, rng: ImageEnhance.Brightness(image).enhance(rng.uniform(0.2, 0.3)),
    "blur": lambda image, rng: image.filter(ImageFilter.GaussianBlur(rng.uniform(2.5, 4))),
    "noise": lambda image, rng: Image.fromarray(
        (np.asarray(image) + rng.normal(0, 25, (*image.size[::-1], 3))).clip(0, 255).astype("uint8")
    ),
}


class Judge:
    def __init__(self, folder, rows):
        """The probe of settings is fitted on `rows`, which are of other classes than the pool's."""
        self._network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
        rng = np.random.default_rng(1)
        images = [Image.open(folder / row["file_name"]).convert("RGB") for row in rows]
        edits = [*PLANTED.values(), lambda image, _: image]
        images += [edits[rng.integers(len(edits))](image, rng) for image in images]
        features = np.concatenate([self._features(images[start : start + 32]) for start in range(0, len(images), 32)])
        self._probe = LogisticRegression(C=0.3, max_iter=2000).fit(features, [row["background"] for row in rows] * 2)

    def _features(self, images):
        grey = np.array([np.asarray(image.convert("L").resize((128, 128)), np.float32) for image in images])
        grey = (grey - grey.mean(axis=(1, 2), keepdims=True)) / (grey.std(axis=(1, 2), keepdims=True) + 1)
        with torch.inference_mode():
            return self._network(torch.from_numpy(grey)[:, None].repeat(1, 3, 1, 1)).numpy()

    def __call__(self, name, images):
        if name in self._probe.classes_:
            return self._probe.predict(self._features(images)) == name
        return np.array([self._by_pixels(name, np.asarray(image, float)) for image in images])

    def _by_pixels(self, name, rgb):
        grey = rgb.mean(axis=2)
        red, _, blue = rgb.mean(axis=(0, 1)) + 1
        steps = np.abs(np.diff(grey, axis=1))
        return {
            "grayscale": lambda: np.ptp(rgb, axis=2).mean() < 2,
            "blue": lambda: blue > 1.6 * red,
            "warm": lambda: red > 1.7 * blue,
            "dark": lambda: grey.mean() < 50,
            "bright": lambda: grey.mean() > 175,
            "blur": lambda: np.quantile(steps, 0.99) < 0.25 * grey.std(),
            "noise": lambda: np.quantile(np.abs(np.diff(rgb[..., 0] - rgb[..., 2], axis=1)), 0.5) > 12,
        }[name]()


class Injected:
    classes = (LABEL,)

    def __init__(self, judge, rule, alpha, seed):
        self._judge = judge
        self._rule = rule
        self._alpha = alpha
        self._seed = seed

    def __call__(self, images):
        # The base confidence varies from 0.7 to 1 with every change to the pixels, and follows no attribute.
        base = np.array(
            [np.random.default_rng([self._seed, np.asarray(each).sum()]).uniform(0.7, 1) for each in images]
        )
        present = [self._judge(name, images) for name in self._rule[::2]]
        return base * np.where(np.any(present, 0) if "or" in self._rule else np.all(present, 0), 1, 1 - self._alpha)


class Unbiased:
    """An ImageNet ResNet-18 whose last layer tells the class from the others, and was given no shortcut."""

    classes = (LABEL,)

    def __init__(self, folder, rows, seed):
        """Each class gets as many images of each background, and the pool's edits fall on both alike."""
        self._network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
        self._transform = timm.data.create_transform(**timm.data.resolve_model_data_config(self._network))
        rng = np.random.default_rng(seed)
        chosen = []
        for background, positive in product(sorted({row["background"] for row in rows}), (True, False)):
            cell = [row for row in rows if (row["background"], row["label"] == LABEL) == (background, positive)]
            chosen += rng.choice(cell, TRAINING_CELL).tolist()
        images = [with_planted_edits(Image.open(folder / row["file_name"]).convert("RGB"), rng) for row in chosen]
        targets = [row["label"] == LABEL for row in chosen]
        self._head = LogisticRegression(max_iter=2000).fit(self._features(images), targets)

    def _features(self, images):
        with torch.inference_mode():
            batches = torch.stack([self._transform(image) for image in images]).split(32)
            return torch.cat([self._network(batch) for batch in batches]).numpy()

    def __call__(self, images):
        return self._head.predict_proba(self._features(images))[:, 1]


def with_planted_edits(image, rng):
    for attribute, edit in PLANTED.items():
        if rng.random() < (0.08 if attribute == "noise" else 0.2):
            image = edit(image, rng)
    return image


def own_effects(model, files):
    """What the benchmark's own edits do to a model's score: a network can be sensitive to what it was not taught."""
    rng = np.random.default_rng(2)
    images = [Image.open(file).convert("RGB") for file in files]
    before = model(images)
    effects = {name: model([edit(image, rng) for image in images]) - before for name, edit in PLANTED.items()}
    return "; ".join(f"{name} {shift(figure(changes))}" for name, changes in effects.items())


def write_pool(pets, rows, folder):
    rng = np.random.default_rng(0)
    for kind in ("images", "masks"):
        (folder / kind / LABEL).mkdir(parents=True, exist_ok=True)
    for row in rows:
        image = Image.open(pets / "images" / row["file_name"]).convert("RGB")
        name = Path(row["file_name"]).with_suffix(".png")
        with_planted_edits(image, rng).save(folder / "images" / name)
        (folder / "masks" / name).write_bytes((pets / "masks" / name).read_bytes())


def main(bench, folder, only):
    pets = bench / "pets"
    rows = read_pets(bench)
    own = [row for row in rows if row["label"] == LABEL]
    write_pool(pets, own[:POOL_SIZE], folder / "injected")
    # The real networks are audited on animals that they were not trained on.
    unseen = sorted({row["subject"] for row in own})[::2]
    audited = [row for row in own if row["subject"] in unseen]
    others = [row for row in rows if row["subject"] not in unseen]
    write_pool(pets, audited, folder / "unbiased")
    judge = Judge(pets / "images", [row for row in rows if row["label"] != LABEL])
    cases = [(rule, alpha) for rule in [*((each,) for each in SINGLES), *DOUBLES] for alpha in (0.9, 0.5)]
    cases += [((), 0)] * 6
    named = {0: [], 1: [], 3: []}
    first = []
    last = []
    seconds = []
    for seed, (rule, alpha) in enumerate(cases):
        if only and seed not in only:
            continue
        model = Injected(judge, rule, alpha, seed) if rule else Unbiased(pets / "images", others, seed)
        started = time.monotonic()
        pool = folder / ("injected" if rule else "unbiased")
        run = biaslens.scan(pool / "images", model=model, seed=seed, out=folder / f"run-{seed}", overwrite=True)
        found = run.investigate(LABEL, masks=pool / "masks")
        said = {name for each in found.hypotheses for name in each.attributes if f"“{name}”" in found.headline}
        named[len(rule)].append(all(said & NAMES[name] for name in rule[::2]) if rule else bool(said))
        if rule:  # a case without a hypothesis predicts at chance
            first.append(found.first_predictiveness.value if found.first_predictiveness else 0.5)
            last.append(next((each.predictiveness for each in found.hypotheses[:1] if each.pairs), None) or 0.5)
        seconds.append(time.monotonic() - started)
        figures = f"{first[-1]:.2f} to {last[-1]:.2f}, " if rule else ""
        print(
            f"{seed} {' '.join(rule) or 'none'}, {alpha}: {found.headline} ({figures}{seconds[-1]:.0f} s)", flush=True
        )
        if not rule:
            files = [pets / "images" / row["file_name"] for row in audited[:48]]
            print(f"   Its score moves with: {own_effects(model, files)}", flush=True)
    titles = {
        1: "Single cases named",
        3: "Double cases with both named",
        0: "Networks trained without a bias that are given one",
    }
    for kind, hits in named.items():
        print(f"{titles[kind]}: {share(figure(np.array(hits)) if hits else None)}")
    print(f"Predictiveness on fresh images: {mean(figure(np.array(last)))}")
    print(f"After round one: {mean(figure(np.array(first)))}")
    print(f"Seconds a case: median {np.median(seconds):.0f}, most {max(seconds):.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path, help="the benchmark's folder")
    parser.add_argument("folder", type=Path, help="where the pool and the runs are written")
    parser.add_argument("--only", type=int, nargs="+", help="the numbers of the cases to run")
    logging.getLogger("biaslens").setLevel(logging.ERROR)
    main(**vars(parser.parse_args()))
