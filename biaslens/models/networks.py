"""Classifiers from timm, torchvision and transformers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from biaslens.core.errors import BiaslensError, listing
from biaslens.models.checkpoints import Checkpoint, read_checkpoint
from biaslens.models.classifier import TorchClassifier, numbered
from biaslens.models.metadata import Metadata
from biaslens.models.options import ModelOptions
from biaslens.models.preprocessing import Preprocessing, Size, normalisation_text
from biaslens.models.weights import Fitted, fit, unused_weights

_OWN = "the model's own"
_FROM_PRETRAINING = (".pooler.", "mask_token", "position_ids", "position_index", "num_batches_tracked")
_WITH_AUXILIARY_HEADS = ("googlenet", "inception_v3")
_TRANSFORM_INPUT = (
    "A checkpoint does not say whether this network had transform_input, as it has when it starts from torchvision's "
    "weights. With it, ImageNet's normalisation amounts to a mean and std of 0.5; give --mean and --std accordingly."
)


def from_timm(name: str, options: ModelOptions) -> TorchClassifier:
    import timm
    from timm.data import ImageNetInfo, infer_imagenet_subset, resolve_model_data_config

    def build(size: Size | None, **arguments: Any) -> Any:
        # timm builds a network of fixed input size, such as a ViT, for the size in its configuration.
        overlay = {"input_size": (3, size[1], size[0])} if size else None
        return timm.create_model(name, pretrained_cfg_overlay=overlay, **arguments)

    if options.weights:
        checkpoint, metadata = _read(options.weights, name, options)
        config = build(None).pretrained_cfg
        side = config["input_size"][-1]
        default = Preprocessing(resize=(side, side), mean=config["mean"], std=config["std"])
        size = metadata.preprocessing(default).with_options(options).size
        fitted = fit(lambda count: build(size, num_classes=count), checkpoint, takes_first=options.takes_first)
        return _trained(fitted, default, metadata, options)
    side = options.crop or options.size or options.resize
    module = build((side, side) if side else None, pretrained=True)
    names = module.pretrained_cfg.get("label_names")
    if not names and (subset := infer_imagenet_subset(module)):
        names = ImageNetInfo(subset).label_descriptions()
    names = options.classes or names or numbered(module.num_classes)
    return _configured(module, resolve_model_data_config(module), names, options)


def from_torchvision(architecture: str, options: ModelOptions) -> TorchClassifier:
    from torchvision.models import get_model, get_model_weights

    if options.weights:
        return _from_torchvision_checkpoint(architecture, options.weights, options)
    weights = get_model_weights(architecture).DEFAULT
    own = weights.transforms()
    side = options.size or own.crop_size[0]
    steps = Preprocessing(
        resize=options.size or own.resize_size[0],
        crop=(side, side),
        interpolation=own.interpolation.value,
        mean=own.mean,
        std=own.std,
        geometry_from="given" if options.size else _OWN,
        pixels_from=_OWN,
    ).with_options(options if options.crops else replace(options, size=None))
    names = options.classes or weights.meta["categories"]
    return TorchClassifier(get_model(architecture, weights=weights), steps, names, [steps.note])


def from_torchvision_folder(folder: Path, config: dict[str, Any], options: ModelOptions) -> TorchClassifier:
    preprocessing = config["preprocessing"]
    build = torchvision_builder(config["torchvision"], preprocessing["input_size"][-1])
    fitted = fit(build, read_checkpoint(str(folder / "model.safetensors")))
    cropping = ModelOptions(resize=options.resize, crop=options.crop)
    classifier = _configured(fitted.module, preprocessing, config["label_names"], cropping)
    classifier.doubts += fitted.doubts
    return classifier


def torchvision_builder(architecture: str, side: int = 224) -> Callable[[int], Any]:
    """A function from a number of classes to an untrained network, without the heads that only training uses."""
    from torchvision.models import get_model

    arguments: dict[str, Any] = {"image_size": side} if architecture.lower().startswith("vit_") else {}
    if architecture.lower() in _WITH_AUXILIARY_HEADS:
        arguments = {"aux_logits": False, "init_weights": False}
    return lambda count: get_model(architecture, num_classes=count, **arguments)


def from_transformers(name: str, options: ModelOptions) -> TorchClassifier:
    import torch
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    module, report = AutoModelForImageClassification.from_pretrained(
        name, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
    )
    if untrained := sorted(key for key in report["missing_keys"] if not key.endswith("num_batches_tracked")):
        raise BiaslensError(
            f'"{name}" has no weights for {listing(untrained, 2)}, so its scores would be random. '
            "Give a checkpoint that was trained to classify."
        )
    if options.size:
        raise BiaslensError(
            f'--size does not apply to "{name}", whose preprocessor_config.json sets the size. Leave it out.'
        )
    overrides = {f"image_{key}": (3 * values)[:3] for key, values in options.normalisation().items()}
    if options.pixel_range:
        overrides |= {"do_rescale": True, "do_normalize": True}
    if options.crops:
        overrides |= {"do_resize": False, "do_center_crop": False}
    processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False, **overrides)
    steps = Preprocessing().with_options(options)

    def preprocess(image: Image.Image) -> Any:
        return processor(images=steps.cut(image) if options.crops else image, return_tensors="pt")["pixel_values"][0]

    said = [steps.geometry_text()] if options.crops else []
    said.append("the model's own image processor")
    if getattr(processor, "do_normalize", False):
        said[-1] += f", with {normalisation_text(processor.image_mean, processor.image_std)}"
    names = options.classes or [module.config.id2label[index] for index in range(module.config.num_labels)]
    sigmoid = options.reads_metadata and module.config.problem_type == "multi_label_classification"
    unused = [key for key in report["unexpected_keys"] if not any(part in f".{key}" for part in _FROM_PRETRAINING)]
    notes = [f"Preprocessing: {'; '.join(said)}."]
    return TorchClassifier(module, preprocess, names, notes, sigmoid, unused_weights(sorted(unused)))


def _from_torchvision_checkpoint(architecture: str, path: str, options: ModelOptions) -> TorchClassifier:
    checkpoint, metadata = _read(path, architecture, options)
    inception = architecture.lower() == "inception_v3"
    default = Preprocessing(resize=(299, 299)) if inception else Preprocessing()
    side = metadata.preprocessing(default).with_options(options).size[0]
    fitted = fit(torchvision_builder(architecture, side), checkpoint, takes_first=options.takes_first)
    if architecture.lower() in _WITH_AUXILIARY_HEADS:
        fitted.notes.append(_TRANSFORM_INPUT)
        # Most start from torchvision's weights. A GoogLeNet that does has lost its auxiliary heads.
        if inception or not fitted.auxiliary:
            default = replace(default, mean=[0.5], std=[0.5])
    return _trained(fitted, default, metadata, options)


def _read(path: str, architecture: str, options: ModelOptions) -> tuple[Checkpoint, Metadata]:
    checkpoint = read_checkpoint(path)
    return checkpoint, Metadata(checkpoint.entries if options.reads_metadata else {}, architecture)


def _trained(fitted: Fitted, default: Preprocessing, metadata: Metadata, options: ModelOptions) -> TorchClassifier:
    """A classifier of the user's own weights. Options come before the file's metadata, and that before the default."""
    if fitted.grey:
        default = replace(default, grey=True, mean=[0], std=[1])
    names = options.classes or metadata.classes(fitted.outputs) or numbered(fitted.outputs)
    steps = metadata.preprocessing(default).with_options(options)
    return TorchClassifier(fitted.module, steps, names, [steps.note, *fitted.notes], doubts=fitted.doubts)


def _configured(module: Any, config: dict[str, Any], names: Sequence[str], options: ModelOptions) -> TorchClassifier:
    """A classifier that is fed by timm's transform with these settings, unless the options crop."""
    from timm.data import create_transform

    steps = Preprocessing(mean=config["mean"], std=config["std"], pixels_from=_OWN).with_options(options)
    if options.crops:
        return TorchClassifier(module, steps, names, [steps.note])
    _, height, width = config["input_size"]
    note = (
        f"Preprocessing: timm's {config['interpolation']} resize to {width}x{height}, with crop_mode "
        f"{config['crop_mode']} and crop_pct {config['crop_pct']:.3g}; "
        f"{normalisation_text(steps.mean, steps.std)} ({steps.pixels_from})."
    )
    return TorchClassifier(module, create_transform(**config | options.normalisation()), names, [note])
