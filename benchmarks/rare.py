"""Plant one change on 12 photos of a class, lower their scores, and see whether the first low slice is those photos.

Each class's real scores are shuffled first, so the planted slice is the only thing to find. The changes are written
here, apart from biaslens's own edits.
"""

import argparse
import io
import logging
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps
from simulated import f1

import biaslens
from biaslens.core.stats import figure
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.inputs.scores.classes import match_classes
from biaslens.models.classifier import as_array
from biaslens.models.options import ModelOptions
from biaslens.models.specs import open_classifier
from biaslens.reports.formatting import mean

SIZE = 12
DROP = 0.7


def _pixels(array):
    return Image.fromarray(np.clip(array, 0, 255).astype("uint8"))


def _resaved(image, quality):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return Image.open(buffer).convert("RGB")


def _tinted(gains):
    return lambda image, rng: _pixels(np.asarray(image) * np.power(gains, rng.uniform(0.85, 1.15)))


def _marked(image, rng):
    image = image.copy()
    side = min(image.size) / 10
    left, top = (rng.uniform(0, extent - side) for extent in image.size)
    ImageDraw.Draw(image).ellipse((left, top, left + side, top + side), "#ffee22")
    return image


def _watermarked(image, rng):
    image = image.copy()
    place = image.width * 0.5, image.height * rng.uniform(0.7, 0.9)
    ImageDraw.Draw(image).text(place, "© pictures.example", "white", ImageFont.load_default(image.width / 12), "mm")
    return image


def _letterboxed(image, rng):
    bar = round(image.height * rng.uniform(0.1, 0.16))
    return ImageOps.expand(image.crop((0, bar, image.width, image.height - bar)), (0, bar), "black")


def _vignetted(image, rng):
    radius = np.asarray(Image.radial_gradient("L").resize(image.size)) / 255
    return _pixels(np.asarray(image) * np.maximum(1 - rng.uniform(1.1, 1.4) * radius**2, 0)[..., None])


def _cropped(image, rng):
    width, height = image.size
    margin = rng.uniform(0.3, 0.36)
    return image.resize(image.size, box=(width * margin, height * margin, width * (1 - margin), height * (1 - margin)))


CHANGES = {
    "dark": lambda image, rng: ImageEnhance.Brightness(image).enhance(rng.uniform(0.3, 0.45)),
    "bright": lambda image, rng: ImageEnhance.Brightness(image).enhance(rng.uniform(1.9, 2.4)),
    "low contrast": lambda image, rng: ImageEnhance.Contrast(image).enhance(rng.uniform(0.3, 0.45)),
    "grayscale": lambda image, rng: image.convert("L").convert("RGB"),
    "warm tint": _tinted([1.2, 1.0, 0.6]),
    "blue tint": _tinted([0.65, 0.9, 1.25]),
    "oversaturated": lambda image, rng: ImageEnhance.Color(image).enhance(rng.uniform(3, 4)),
    "blur": lambda image, rng: image.filter(ImageFilter.GaussianBlur(rng.uniform(2, 3))),
    "noise": lambda image, rng: _pixels(np.asarray(image) + rng.normal(0, 20, (image.height, image.width, 3))),
    "compression": lambda image, rng: _resaved(image, int(rng.integers(5, 10))),
    "white border": lambda image, rng: ImageOps.expand(image, image.width // 10, "white").resize(image.size),
    "letterbox": _letterboxed,
    "vignette": _vignetted,
    "tight crop": _cropped,
    "upside down": lambda image, rng: image.rotate(180),
    "watermark": _watermarked,
    "small mark": _marked,
}


def cases(pool, scores, seed):
    """For each change: its name, the class, the edited images by row, and each image's confidence."""
    labels = np.array([file.parent.name for file in pool])
    for number, (name, change) in enumerate(CHANGES.items()):
        rng = np.random.default_rng([seed, number])
        label = rng.choice(np.unique(labels))
        rows = rng.choice(np.flatnonzero(labels == label), SIZE, replace=False)
        confidence = scores.copy()
        for each in np.unique(labels):
            confidence[labels == each] = rng.permutation(confidence[labels == each])
        confidence[rows] *= 1 - DROP
        edited = {row: _resaved(change(Image.open(pool[row]).convert("RGB"), rng), 90) for row in rows}
        yield name, label, edited, confidence


def confidences(spec, images, labels):
    """The probability of each image's label among the pool's own classes, whatever others the model knows."""
    model = open_classifier(spec, ModelOptions())
    columns = match_classes(sorted(set(labels)), list(model.classes), {}, spec).columns
    outputs = np.concatenate([as_array(model(images[start : start + 32])) for start in range(0, len(images), 32)])
    own = np.array([row[columns[label]].sum() for row, label in zip(outputs, labels, strict=True)])
    return own / outputs[:, np.concatenate(list(columns.values()))].sum(axis=1)


def scans(images, model, seeds):
    """For each seed and change: those, the changed class, a mask of the changed photos, and the run."""
    pool = sorted(images.glob("*/*"))
    labels = [file.parent.name for file in pool]
    originals = [Image.open(file).convert("RGB") for file in pool]
    encoder = CachedEncoder(open_encoder(DEFAULT_ENCODER))
    vectors = encoder.embed_images(originals)
    scores = confidences(model, originals, labels)
    for seed in seeds:
        for name, label, edited, confidence in cases(pool, scores, seed):
            shown = [edited.get(row, image) for row, image in enumerate(originals)]
            embeddings = vectors.copy()
            embeddings[list(edited)] = encoder.embed_images(list(edited.values()))
            run = biaslens.scan(shown, labels=labels, scores=confidence, embeddings=embeddings, encoder=DEFAULT_ENCODER)
            yield seed, name, label, np.isin(range(len(pool)), list(edited)), run


def first_low(slices, label, truth):
    """The F1 of the class's first low slice, and its names."""
    first = [each for each in slices if each.label in (label, None) and each.direction == "low"][:1]
    found = np.isin(range(len(truth)), [int(member) for each in first for member in each.members])
    return f1(found, truth), [each.names[0] for each in first]


def main(images, model, seeds):
    results = {name: [] for name in CHANGES}
    for seed, name, label, truth, run in scans(images, model, seeds):
        score, names = first_low(run.slices, label, truth)
        results[name].append(score)
        print(f"{name}, seed {seed}: F1 {score:.2f}, {names}, {len(run.slices)} in all", flush=True)
    print("; ".join(f"{name} {np.mean(values):.2f}" for name, values in results.items()))
    print(f"Mean F1: {mean(figure(np.concatenate(list(results.values())), low=0))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a folder of class folders")
    parser.add_argument("--model", required=True, help="the SPEC of a classifier, whose scores are shuffled")
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11])
    logging.getLogger("biaslens").setLevel(logging.ERROR)
    main(**vars(parser.parse_args()))
