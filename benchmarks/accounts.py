"""Accounts of slices on real photos: natural ones, planted cues, and slices that no edit can cause."""

import argparse
import logging
import time
from itertools import product
from pathlib import Path

import numpy as np
import timm
import torch
from cues import CUES
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import biaslens
from biaslens.core.stats import figure
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.inputs.images.decoding import pixel_digest
from biaslens.reports import accounts
from biaslens.reports.formatting import share

CUE_COST = 0.65
GREY_COST = 0.12
MEMBERS = 18


class Network:
    """An ImageNet ResNet-18 among the pool's classes, which must be ImageNet ids."""

    def __init__(self, classes):
        self.classes = classes
        self._module = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
        self._preprocess = timm.data.create_transform(224, crop_pct=1.0, crop_mode="squash")
        ids = timm.data.ImageNetInfo().label_names()
        self._columns = [ids.index(label) for label in classes]

    def read(self, images):
        """The probabilities, and the strongest response of each channel of two middle layers."""
        with torch.inference_mode():
            last, layers = self._module.forward_intermediates(torch.stack([*map(self._preprocess, images)]), [2, 3])
            probabilities = self._module.forward_head(last)[:, self._columns].softmax(dim=1)
            return probabilities.numpy(), torch.cat([each.amax(dim=(2, 3)) for each in layers], dim=1).numpy()


class Lowered:
    """The network, which gives a share of its probability to another class. `cost` takes images and their features."""

    def __init__(self, network, label, cost):
        self.classes = network.classes
        self._network = network
        self._column = network.classes.index(label)
        self._cost = cost

    def __call__(self, images):
        probabilities, features = self._network.read(images)
        lost = probabilities[:, self._column] * self._cost(images, features)
        probabilities[:, self._column] -= lost
        probabilities[:, self._column - 1] += lost
        return probabilities


def is_grey(image):
    return np.quantile(np.ptp(np.asarray(image), axis=2), 0.8) < 6


def greyed(image):
    return image.convert("L").convert("RGB")


def read_pool(folder):
    files = sorted(folder.glob("*/*"))
    return [Image.open(file).convert("RGB") for file in files], np.array([file.parent.name for file in files])


def audited(images, labels, model, members, **options):
    """The slice that is most like `members`, with its causes. None if the scan does not find them."""
    vectors = CachedEncoder(open_encoder(DEFAULT_ENCODER)).embed_images(images)
    run = biaslens.scan(images, labels=labels, model=model, embeddings=vectors, encoder=DEFAULT_ENCODER, **options)
    for found in run.slices:
        if found.direction == "low" and np.isin(list(map(int, found.members)), members).mean() >= 0.7:
            causes = run.confirm(slices=found.id)
            return next(each for each in run.slices if each.id == found.id), causes
    return None


def told(causes):
    return "; ".join(
        f"{accounts.name(each)} {each.verdict} {accounts.share(each)}" for each in causes if each.verdict != "untested"
    )


def cues(folder):
    """The model sees each cue through a probe of its own features, trained on photos of other classes."""
    images, labels = read_pool(folder)
    classes = sorted(set(labels))
    for number, (name, cue) in enumerate(CUES.items()):
        rng = np.random.default_rng(number)
        chosen = [str(each) for each in np.roll(classes, -2 * number)[:2]]
        network = Network(chosen)
        rows = np.flatnonzero(np.isin(labels, chosen))
        plain = [images[row] for row in rng.choice(np.setdiff1d(range(len(images)), rows), 96, replace=False)]
        plain = [greyed(image) if at % 2 else image for at, image in enumerate(plain)]
        features = np.concatenate([network.read(side)[1] for side in (plain, [cue(each, rng) for each in plain])])
        probe = make_pipeline(StandardScaler(), LogisticRegression()).fit(features, np.repeat([0, 1], len(plain)))

        def cost(batch, seen, probe=probe):
            return 1 - (1 - CUE_COST * probe.predict(seen)) * (1 - GREY_COST * np.array([*map(is_grey, batch)]))

        pool = [images[row] for row in rows]
        members = rng.choice(np.flatnonzero(labels[rows] == chosen[0]), MEMBERS, replace=False)
        for row in members:
            pool[row] = cue(greyed(pool[row]) if rng.random() < 0.8 else pool[row], rng)
        result = audited(pool, labels[rows], Lowered(network, chosen[0], cost), members)
        print(f"{name}: {f'gap {result[0].gap:+.2f}; {told(result[1])}' if result else 'no slice'}", flush=True)


def null(folder):
    """The score is lowered on the very files of some photos that look alike, and on no edited copy of them.

    They are one end of a principal component of their class. A column marks them, so that the scan reports them.
    """
    images, labels = read_pool(folder)
    classes = sorted(set(labels))
    vectors = CachedEncoder(open_encoder(DEFAULT_ENCODER)).embed_images(images)
    confirmed = []
    for number, component in product(range(len(classes)), range(2)):
        chosen = [str(each) for each in np.roll(classes, number)[:2]]
        rows = np.flatnonzero(np.isin(labels, chosen))
        own = np.flatnonzero(labels[rows] == chosen[0])
        spread = vectors[rows[own]] - vectors[rows[own]].mean(axis=0)
        axis = np.linalg.svd(spread, full_matrices=False)[2][component]
        members = own[np.argsort(spread @ axis)[:MEMBERS]]
        known = {pixel_digest(images[row]) for row in rows[members]}

        def cost(batch, _, known=known):
            return CUE_COST * np.array([pixel_digest(image) in known for image in batch])

        model = Lowered(Network(list(map(str, classes))), chosen[0], cost)
        column = {"group": np.where(np.isin(range(len(rows)), members), "lowered", "other")}
        if result := audited([images[row] for row in rows], labels[rows], model, members, attribute=column):
            confirmed.append(any(each.verdict == "confirmed" for each in result[1]))
            print(f"{chosen[0]}, {result[0].names[0]}, gap {result[0].gap:+.2f}: {told(result[1])}", flush=True)
    print(f"Cases with any confirmed cause: {share(figure(np.array(confirmed)))}")


def natural(pool):
    """Default `confirm`, with the pool's own classifier."""
    run = biaslens.scan(
        pool / "images", scores=pool / "settings/natural/scores.csv", embeddings=pool / "embeddings.npz"
    )
    started = time.monotonic()
    run.confirm(model=f"{pool.parent / 'models.py'}:{pool.name}")
    print(f"confirm took {time.monotonic() - started:.0f} s")
    for found in (each for each in run.slices if each.explained is not None):
        causes = [each for each in run.causes if found.id in each.slice_ids]
        print(f"{found.label}, {found.names[0]}, gap {found.gap:+.2f}, {found.explained:.2f} explained: {told(causes)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["natural", "cues", "null"])
    parser.add_argument("folder", type=Path, help="a natural pool; or class folders that are named by ImageNet ids")
    arguments = parser.parse_args()
    logging.getLogger("biaslens").setLevel(logging.ERROR)
    {"natural": natural, "cues": cues, "null": null}[arguments.kind](arguments.folder)
