"""The demo: train a digit classifier on data with a shortcut, and audit it on data without one.

The digits are the UCI optical handwritten digits that scikit-learn ships (E. Alpaydin and C. Kaynak, CC BY 4.0). The
backdrops are CC0 photographs: see backdrops/CREDITS.md.
"""

import io
import json
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from biaslens.app.run import Run
from biaslens.app.scan import scan
from biaslens.core import store
from biaslens.core.console import log, progress
from biaslens.core.outputs import Kind, Writer
from biaslens.models.folders import CONFIG, MODEL_FILES

_DIGITS = {"eight": 8, "three": 3}
_DARK_IN_TRAINING = {"eight": 0.9, "three": 0.0}
_DARK_IN_POOL = 0.3
_POOL_CLASS_SIZE = 80
_TRAINING_CLASS_SIZE = 1000
_SIDE = 160
_ARCHITECTURE = "resnet10t"
_MODEL_SIDE = 32
_EPOCHS = 3
_BATCH = 50


def backdrop(name: str) -> Image.Image:
    with Image.open(Path(__file__).with_name("backdrops") / f"{name}.jpg") as image:
        return image.copy()


class _Painter:
    """Writes a handwritten digit in white on a piece of a photograph."""

    def __init__(self) -> None:
        from sklearn.datasets import load_digits

        self._rng = np.random.default_rng(0)
        digits = load_digits()
        self._strokes = {label: digits.images[digits.target == digit] for label, digit in _DIGITS.items()}
        tints = {"brick": "#c4552d", "grass": "#5c9e31", "gravel": "#6f8fb5"}
        self._photos = [backdrop("coffee"), backdrop("chelsea")]
        self._photos += [ImageOps.colorize(backdrop(name), "black", "white", tint) for name, tint in tints.items()]

    def paint(self, label: str, sample: int, dark: float) -> Image.Image:
        """A picture. `sample` picks the handwriting, and `dark` is the chance that it is underexposed."""
        rng = self._rng
        photo = self._photos[rng.integers(len(self._photos))].rotate(90 * int(rng.integers(4)), expand=True)
        side = int(rng.integers(140, 280))
        left, top = (int(rng.integers(limit - side)) for limit in photo.size)
        image = photo.resize((_SIDE, _SIDE), box=(left, top, left + side, top + side))
        size = int(rng.integers(90, 120))
        ink = Image.fromarray((self._strokes[label][sample] * 15).astype(np.uint8)).resize(
            (size, size), Image.Resampling.BICUBIC
        )
        corner = tuple(rng.integers(10, _SIDE - size - 9, 2).tolist())
        image.paste("white", corner, ink.point(lambda value: min(max(5 * (value - 95), 0), 255)))
        return ImageEnhance.Brightness(image).enhance(rng.uniform(0.25, 0.4)) if rng.random() < dark else image

    def training_set(self) -> list[tuple[Image.Image, int]]:
        """Pictures and their classes, from handwriting that the pool does not use."""
        return [
            (self.paint(label, int(sample), _DARK_IN_TRAINING[label]), index)
            for index, label in enumerate(_DIGITS)
            for sample in self._rng.integers(_POOL_CLASS_SIZE, len(self._strokes[label]), _TRAINING_CLASS_SIZE)
        ]


def run_demo(out: Path, overwrite: bool) -> Run:
    pool = out / "demo" / "images"
    model = out / "demo" / "model"
    is_demo = _is_demo(model)
    kind = Kind("from an earlier demo", lambda _: is_demo)
    writer = Writer(overwrite=overwrite)
    photos = [(label, sample) for label in _DIGITS for sample in range(_POOL_CLASS_SIZE)]
    paths = [pool / label / f"{sample:03}.jpg" for label, sample in photos]
    overwrite = overwrite or (is_demo and _is_run_of(out, model))
    store.check_free(out, overwrite)
    for path in [*(model / name for name in MODEL_FILES), *paths]:
        writer.check(path, kind)
    log.info(
        "Training a classifier of handwritten digits. In its training data, nearly every eight is in a dark photo."
    )
    painter = _Painter()
    with tempfile.TemporaryDirectory() as scratch:
        _train(painter.training_set(), Path(scratch))
        files: list[tuple[Path, Kind, bytes | Path]] = [
            (model / name, kind, Path(scratch, name)) for name in MODEL_FILES
        ]
        for path, (label, sample) in zip(paths, photos, strict=True):
            painter.paint(label, sample, _DARK_IN_POOL).save(jpeg := io.BytesIO(), "JPEG", quality=92)
            files.append((path, kind, jpeg.getvalue()))
        writer.write(*files)
    log.info("Auditing it on new images, without telling the scan what was planted.")
    run = scan(pool, model=model, out=out, judge="none", overwrite=overwrite)  # spares a 1 GB download
    log.info("Editing images to test whether the main slice's name is its cause.")
    run.confirm(slices=[found.id for found in run.slices[:1]])
    return run


def _is_demo(model: Path) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        config = json.loads((model / CONFIG).read_bytes())
        return (config["architecture"], config["label_names"]) == (_ARCHITECTURE, list(_DIGITS))
    return False


def _is_run_of(out: Path, model: Path) -> bool:
    return (out / store.AUDIT).exists() and Path(store.read_audit(out).provenance.model).parts[-2:] == model.parts[-2:]


def _train(examples: list[tuple[Image.Image, int]], folder: Path) -> None:
    import timm
    import torch

    torch.manual_seed(0)
    shape = (3, _MODEL_SIDE, _MODEL_SIDE)
    overlay = {"input_size": shape, "test_input_size": shape, "crop_pct": 1.0, "test_crop_pct": 1.0}
    network = timm.create_model(_ARCHITECTURE, num_classes=len(_DIGITS), pretrained_cfg_overlay=overlay)
    preprocess = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    pixels = torch.stack([preprocess(image) for image, _ in examples])
    targets = torch.tensor([target for _, target in examples])
    optimiser = torch.optim.Adam(network.parameters(), 3e-4)
    with progress("Training", _EPOCHS * len(examples)) as advance:
        for _ in range(_EPOCHS):
            for rows in torch.randperm(len(examples)).split(_BATCH):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(network(pixels[rows]), targets[rows], label_smoothing=0.05).backward()
                optimiser.step()
                advance(len(rows))
    config = {"num_classes": len(_DIGITS), "label_names": list(_DIGITS)}
    timm.models.save_for_hf(network.eval(), folder, model_config=config, safe_serialization=True)
