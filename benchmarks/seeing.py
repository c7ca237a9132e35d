"""What the judge and the regions cost, and how well the subject's share follows true masks.

The judge is asked about the commonest objects of a pool with tags, such as COCO's, as compiled and by transformers.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.stats import spearmanr
from sklearn.metrics import average_precision_score, f1_score

import biaslens
from biaslens.core.devices import on_threads
from biaslens.seeing.judge import question
from biaslens.seeing.judges.choice import DEFAULT_JUDGE, local_backend
from biaslens.seeing.judges.pretrained import PretrainedModel

OBJECTS = 8
SLOW_IMAGES = 3


def judge(pool, count):
    rows = pd.read_csv(pool / "tags.csv", keep_default_na=False)[-count:]
    tags = [set(filter(None, each.split(";"))) for each in rows.tags]
    objects = [tag for tag, _ in Counter(tag for own in tags for tag in sorted(own)).most_common(OBJECTS)]
    truth = np.array([[tag in own for tag in objects] for own in tags])
    images = [Image.open(pool / "images" / name).convert("RGB") for name in rows.file_name]
    questions = [question(f"a {tag}") for tag in objects]
    model = local_backend(DEFAULT_JUDGE).load()

    def timed(work, items):
        start = time.perf_counter()
        return on_threads(work, items), (time.perf_counter() - start) / len(items)

    features, seeing = timed(model.encode, images)
    answers, asking = timed(lambda each: model.answers(each, questions), features)
    _, describing = timed(model.caption, features[:8])
    print(f"An image {seeing:.2f} s, {OBJECTS} questions {asking:.2f} s, a caption {describing:.2f} s")
    precision, f1 = average_precision_score(truth, answers), f1_score(truth, np.array(answers) > 0, average="micro")
    print(f"Average precision {precision:.2f} and F1 {f1:.2f}, for {OBJECTS} objects in {count} photos")
    plain = PretrainedModel(DEFAULT_JUDGE)
    start = time.perf_counter()
    theirs = [plain.answers(image, questions) for image in images[:SLOW_IMAGES]]
    agreement = np.corrcoef(np.ravel(theirs), np.ravel(answers[:SLOW_IMAGES]))[0, 1]
    print(
        f"transformers: {(time.perf_counter() - start) / SLOW_IMAGES:.1f} s for the same; correlation {agreement:.2f}"
    )


def size(pool):
    run = biaslens.scan(pool / "images", scores=min((pool / "settings").iterdir()) / "scores.csv", judge="none")
    records, shares = run._contents.records, run._queries._shares
    masks = [next((pool / "masks").glob(f"{Path(name).with_suffix('')}.*")) for name in records.names]
    true = np.array([np.mean(np.asarray(Image.open(mask).convert("L")) > 127) for mask in masks])
    found = ~np.isnan(shares)
    print(
        f"Subject found in {found.sum()} of {len(found)}. Mean share {shares[found].mean():.2f} against "
        f"{true[found].mean():.2f} in the masks; rank correlation {spearmanr(shares[found], true[found])[0]:.2f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tagged", type=Path, help="a pool with images/ and tags.csv")
    parser.add_argument("masked", type=Path, help="a pool with images/, masks/ and settings/")
    parser.add_argument("--images", type=int, default=100)
    given = parser.parse_args()
    judge(given.tagged, given.images)
    size(given.masked)


if __name__ == "__main__":
    main()
