"""Open the classifier that a SPEC names."""

import json
import os
from pathlib import Path
from typing import Any

from biaslens.core.console import log
from biaslens.core.doubts import Doubt
from biaslens.core.errors import BiaslensError, explained
from biaslens.core.hub import cached_first
from biaslens.core.user_code import defined_in
from biaslens.models import networks
from biaslens.models.checkpoints import refuse_torchscript
from biaslens.models.classifier import Classifier, ModuleClassifier, TorchClassifier
from biaslens.models.onnx_files import OnnxClassifier
from biaslens.models.options import ModelOptions

_REMEDY = (
    "Check the name and the network. A model is a Hugging Face or timm name, a model folder, an .onnx file, "
    "torchvision:ARCH or timm:ARCH with --weights, or file.py:name."
)


def is_code(spec: str) -> bool:
    return spec.endswith(".py") or spec.rpartition(":")[0].endswith(".py")


def absolute(spec: str) -> str:
    """The SPEC as it reads from any folder."""
    file = spec.rpartition(":")[0] if is_code(spec) else spec
    return str(Path(file).absolute()) + spec.removeprefix(file) if file and Path(file).exists() else spec


def classifier_of(model: Any, options: ModelOptions) -> Any:
    """The classifier that `model=` gives as a SPEC, as a module with a transform, or as itself."""
    if isinstance(model, str | os.PathLike) and options.transform is None:
        model = open_classifier(os.fspath(model), options)
        for note in notes_of(model):
            log.info("%s", note)
    elif not notes_of(model):
        _refuse_preprocessing(options)
    return model if options.transform is None else ModuleClassifier(model, options)


def notes_of(model: Any) -> list[str]:
    """How the model was read and how it is fed. There are none for the user's own code."""
    return model.notes if isinstance(model, TorchClassifier | OnnxClassifier) else []


def doubts_of(model: Any) -> list[Doubt]:
    """What suggests that the model was not loaded as it was trained."""
    return model.doubts if isinstance(model, TorchClassifier) else []


def open_classifier(spec: str, options: ModelOptions) -> Classifier:
    options.check()
    scheme, _, architecture = spec.partition(":")
    if options.weights and scheme not in ("timm", "torchvision"):
        raise BiaslensError(
            f'--weights does not apply to "{spec}". Name the architecture as timm:ARCH or torchvision:ARCH.'
        )
    with explained(f'The model "{spec}" cannot be loaded', _REMEDY):
        if is_code(spec):
            _refuse_preprocessing(options)
            if spec.endswith(".py"):
                raise BiaslensError(f"{spec} names a file but not the classifier in it. Write {spec}:name.")
            return defined_in(spec, "Name a callable from a list of PIL images to scores.")
        if spec.lower().endswith(".onnx"):
            return OnnxClassifier(Path(spec), options)
        if scheme == "torchvision":
            return networks.from_torchvision(architecture, options)
        if scheme == "timm":
            return cached_first(lambda: networks.from_timm(architecture, options))
        if Path(spec).is_file():
            refuse_torchscript(spec)
            raise BiaslensError(
                f"{spec} does not say which network it is for. Give it as --weights, with --model timm:ARCH or "
                "torchvision:ARCH. Export any other kind of model to ONNX, or load it in file.py:name."
            )
        if "/" not in spec and not Path(spec).is_dir():
            return cached_first(lambda: networks.from_timm(spec, options))
        return cached_first(lambda: _from_config(spec, options))


def _from_config(spec: str, options: ModelOptions) -> Classifier:
    from huggingface_hub import hf_hub_download

    local = Path(spec).is_dir()
    config = Path(spec, "config.json") if local else Path(hf_hub_download(spec, "config.json"))
    if "torchvision" in (content := json.loads(config.read_bytes())) and local:
        return networks.from_torchvision_folder(Path(spec), content, options)
    if "model_type" in content or "architecture" not in content:
        return networks.from_transformers(spec, options)
    return networks.from_timm(f"{'local-dir' if local else 'hf-hub'}:{spec}", options)


def _refuse_preprocessing(options: ModelOptions) -> None:
    if options.crops or options.pixel_range:
        raise BiaslensError(
            "--resize, --crop and --pixel-range do not apply to given scores, or to your own code, which gets each "
            "image as it is. Leave them out."
        )
