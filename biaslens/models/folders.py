"""Write a classifier as a folder that holds no code: a known architecture, its weights and its preprocessing."""

import json
import tempfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.errors import BiaslensError
from biaslens.models.networks import torchvision_builder
from biaslens.models.options import ModelOptions
from biaslens.models.specs import open_classifier
from biaslens.models.weights import AUXILIARY

CONFIG = "config.json"
MODEL_FILES = CONFIG, "model.safetensors"

_SAME_SCORE = 0.02


class NotWritable(Exception):
    """The model cannot be written as a folder. The message is the reason."""


def declared_preprocessing(preprocess: Any, sample: Sequence[Image.Image]) -> dict[str, Any]:
    """The settings of timm's transform that come nearest to what `preprocess` does with the sample."""
    from timm.data import create_transform

    black, white = (np.asarray(preprocess(Image.new("RGB", (256, 256), colour))) for colour in ("black", "white"))
    if black.ndim != 3 or len(black) != 3 or np.any(white <= black):
        raise NotWritable("its preprocessing is not a resizing and normalisation of RGB pixels")
    std = 1 / (white - black).mean(axis=(1, 2))
    base = {
        "input_size": black.shape,
        "mean": (-black.mean(axis=(1, 2)) * std).round(5).tolist(),
        "std": std.round(5).tolist(),
    }
    targets = [np.asarray(preprocess(image.copy())) for image in sample[:3]]
    crops = [1.0, 0.95, 0.9, 0.875, *(black.shape[-1] / (black.shape[-1] + more + 0.01) for more in (6, 8, 12, 16, 32))]

    def distance(config: dict[str, Any]) -> float:
        transform = create_transform(**config)
        return sum(np.abs(transform(image).numpy() - each).mean() for image, each in zip(sample, targets, strict=False))

    options = product(("squash", "center"), crops, ("bicubic", "bilinear", "lanczos", "nearest"))
    return min((base | {"crop_mode": m, "crop_pct": c, "interpolation": i} for m, c, i in options), key=distance)


def model_files(model: Any, sample: Sequence[Image.Image]) -> dict[str, bytes]:
    """A TorchClassifier's folder, once that has been loaded again and has given its scores on the sample."""
    with tempfile.TemporaryDirectory() as scratch:
        _save(Path(scratch), model, sample)
        try:
            again = open_classifier(scratch, ModelOptions())(list(sample))
        except BiaslensError as error:
            raise NotWritable("it differs from the architecture that it is named after") from error
        if np.abs(again - model(list(sample))).max() > _SAME_SCORE:
            raise NotWritable("its preprocessing cannot be declared as a resize, a crop and a normalisation")
        # config.json goes last: it is what makes the folder a model.
        paths = sorted(Path(scratch).iterdir(), key=lambda path: path.name == CONFIG)
        return {path.name: path.read_bytes() for path in paths}


def _save(folder: Path, model: Any, sample: Sequence[Image.Image]) -> None:
    from safetensors.torch import save_model

    module = model.module
    classes = list(model.classes)
    if hasattr(module, "save_pretrained"):
        from transformers import AutoImageProcessor

        module.config.id2label = dict(enumerate(classes))
        module.config.label2id = {name: index for index, name in enumerate(classes)}
        module.config.problem_type = None  # the scores to reproduce are a softmax
        module.save_pretrained(folder)
        try:
            AutoImageProcessor.from_pretrained(module.name_or_path, trust_remote_code=False).save_pretrained(folder)
        except OSError as error:
            raise NotWritable("its image processor cannot be found") from error
        return
    config = {"num_classes": len(classes), "label_names": classes}
    preprocessing = declared_preprocessing(model.preprocess, sample)
    if architecture := getattr(module, "pretrained_cfg", {}).get("architecture"):
        config |= {"architecture": architecture, "pretrained_cfg": preprocessing | {"num_classes": len(classes)}}
    else:
        config |= {"torchvision": _torchvision_name(module, len(classes)), "preprocessing": preprocessing}
    save_model(module, str(folder / "model.safetensors"))
    (folder / CONFIG).write_text(json.dumps(config, indent=1))


def _torchvision_name(module: Any, classes: int) -> str:
    import torch
    from torchvision import models

    def shapes(network: Any) -> dict[str, Any]:
        return {name: tensor.shape for name, tensor in network.state_dict().items() if not name.startswith(AUXILIARY)}

    family = type(module).__module__
    for name in models.list_models(models):
        if models.get_model_builder(name).__module__ == family:
            with torch.random.fork_rng():
                if shapes(torchvision_builder(name)(classes)) == shapes(module):
                    return name
    raise NotWritable("it is not an architecture of timm, torchvision or transformers")
