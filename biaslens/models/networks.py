"""Classifiers from timm, torchvision and transformers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image

from biaslens.core.errors import BiaslensError, explained, listing
from biaslens.models.classifier import ModelOptions, TorchClassifier, normaliser


def from_timm(name: str, options: ModelOptions) -> TorchClassifier:
    import timm
    from timm.data import ImageNetInfo, create_transform, infer_imagenet_subset, resolve_model_data_config

    if options.weights:
        module = _with_weights(lambda count: timm.create_model(name, num_classes=count), options.weights)
        config = module.pretrained_cfg
        defaults = ModelOptions(mean=options.mean or config["mean"], std=options.std or config["std"])
        return _own_network(module, defaults, options.size or config["input_size"][-1], options.classes)
    module = timm.create_model(name, pretrained=True)
    config = resolve_model_data_config(module)
    config |= {key: value for key, value in (("mean", options.mean), ("std", options.std)) if value}
    config |= {"input_size": (3, options.size, options.size)} if options.size else {}
    names = module.pretrained_cfg.get("label_names")
    if not names and (subset := infer_imagenet_subset(module)):
        names = ImageNetInfo(subset).label_descriptions()
    names = options.classes or names or [str(index) for index in range(module.num_classes)]
    return TorchClassifier(module, create_transform(**config), names)


def from_torchvision(architecture: str, options: ModelOptions) -> TorchClassifier:
    from torchvision.models import get_model, get_model_weights

    if options.weights:
        module = _with_weights(lambda count: get_model(architecture, num_classes=count), options.weights)
        return _own_network(module, options, options.size or 224, options.classes)
    weights = get_model_weights(architecture).DEFAULT
    overrides = {"mean": options.mean, "std": options.std, "crop_size": options.size, "resize_size": options.size}
    transform = weights.transforms(**{key: value for key, value in overrides.items() if value})
    return TorchClassifier(
        get_model(architecture, weights=weights), transform, options.classes or weights.meta["categories"]
    )


def from_torchvision_folder(folder: Path, config: dict[str, Any]) -> TorchClassifier:
    from timm.data import create_transform
    from torchvision.models import get_model

    weights = str(folder / "model.safetensors")
    module = _with_weights(lambda count: get_model(config["torchvision"], num_classes=count), weights)
    return TorchClassifier(module, create_transform(**config["preprocessing"]), config["label_names"])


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
    overrides = {key: value for key, value in (("image_mean", options.mean), ("image_std", options.std)) if value}
    processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False, **overrides)
    if options.size:
        raise BiaslensError(
            f'--size does not apply to "{name}", whose preprocessor_config.json sets the size. Leave it out.'
        )

    def preprocess(image: Image.Image) -> Any:
        return processor(images=image, return_tensors="pt")["pixel_values"][0]

    names = [module.config.id2label[index] for index in range(module.config.num_labels)]
    return TorchClassifier(module, preprocess, options.classes or names)


def _own_network(module: Any, options: ModelOptions, size: int, classes: list[str] | None) -> TorchClassifier:
    import torch

    normalise = normaliser(options, (size, size))
    classifier = TorchClassifier(module, lambda image: torch.from_numpy(normalise(image)), classes or [])
    classifier.classes = classes or [str(index) for index in range(classifier([Image.new("RGB", (8, 8))]).shape[1])]
    return classifier


def _with_weights(build: Callable[[int], Any], path: str) -> Any:
    """Build the network with as many outputs as the checkpoint's last layer has, and load every weight."""
    state = _state_dict(path)
    # The last layer is the one whose shape follows the number of classes. Wrappers put a prefix before its name.
    shapes = [{key: tensor.shape for key, tensor in build(count).state_dict().items()} for count in (1, 2)]
    head = next(key for key in reversed(shapes[0]) if shapes[0][key] != shapes[1][key])
    prefix = next((key.removesuffix(head) for key in state if key.endswith(head)), "")
    state = {key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)}
    module = build(len(state[head]) if head in state else 2)
    with explained(f"{path} does not fit that architecture", "Check ARCH against the code that trained it."):
        module.load_state_dict(state)
    return module


def _state_dict(path: str) -> dict[str, Any]:
    import torch
    from safetensors.torch import load_file

    if not Path(path).is_file():
        raise BiaslensError(f"{path} is not there. Check the path of --weights.")
    try:
        state = load_file(path) if path.endswith(".safetensors") else torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # torch's own message advises unpickling
        raise BiaslensError(
            f"{path} is damaged, or holds Python objects beside its weights; loading those could run code. "
            "Save model.state_dict() alone, as .safetensors or with torch.save."
        ) from error
    inner: Any = next((state[key] for key in ("state_dict", "model_state_dict", "model") if key in state), state)
    return {key: value for key, value in inner.items() if isinstance(value, torch.Tensor)}
