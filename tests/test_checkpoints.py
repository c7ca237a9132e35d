"""The files in which people save a model, and the scores that the model itself gives."""

import json
from argparse import Namespace
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import pytest
import timm
import torch
from onnx import TensorProto, helper
from PIL import Image
from safetensors.torch import save_file
from torchvision import models
from torchvision import transforms as T

import biaslens
from biaslens import BiaslensError
from biaslens.app.demo import backdrop
from biaslens.models.options import ModelOptions
from biaslens.models.scorer import Scorer
from biaslens.models.specs import open_classifier

IMAGES = [backdrop("chelsea").convert("RGB").resize((90, 60)), backdrop("coffee").convert("RGB").resize((50, 70))]
CLASSES = ["red", "green", "blue"]
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
ULTRALYTICS = {"author": "Ultralytics", "task": "classify", "names": str(dict(enumerate(CLASSES)))}


class Settings(dict):
    pass


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def tiny(**options):
    return timm.create_model("test_resnet", num_classes=3, **options).eval()


def fed(*steps, pixels=IMAGENET):
    return T.Compose([*steps, T.ToTensor(), T.Normalize(*pixels)])


def scores(network, transform):
    with torch.no_grad():
        return pytest.approx(network.eval()(torch.stack(list(map(transform, IMAGES)))).softmax(1).numpy(), abs=1e-6)


@pytest.fixture
def opened(tmp_path):
    def open_saved(content, spec="timm:test_resnet", **options):
        torch.save(content, tmp_path / "w.pth")
        return open_classifier(spec, ModelOptions(weights=str(tmp_path / "w.pth"), **options))

    return open_saved


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: {"net": state, "best": np.float64(0.9), "history": defaultdict(list, loss=[1]), "dir": Path()},
        lambda state: {"ema": state, "student": {f"_orig_mod.module.{k}": v for k, v in state.items()}},
        lambda state: {"state_dict": tiny().state_dict(), "state_dict_ema": state},
        lambda state: {"state_dict": {f"model.{k}": v for k, v in state.items()}, "hyper_parameters": Settings(a=1)},
        lambda state: {key.replace("fc.", "fc.1."): value for key, value in state.items()},
    ],
)
def test_weights_are_found_wherever_they_lie(wrap, opened):
    network = tiny()
    found = opened(wrap(network.state_dict()), resize=40, crop=32, mean=[0.5], std=[0.2])
    assert found(IMAGES) == scores(network, fed(T.Resize(40), T.CenterCrop(32), pixels=(0.5, 0.2)))


def test_a_head_of_several_layers_is_not_guessed(opened):
    network = tiny()
    network.fc = torch.nn.Sequential(torch.nn.Linear(network.num_features, 3), torch.nn.ReLU(), torch.nn.Linear(3, 3))
    with pytest.raises(BiaslensError, match=r'lacks "fc.weight".*also has "fc.0.weight".*file\.py:name'):
        opened(network.state_dict())


def test_pickled_code_is_not_run(opened, tmp_path):
    for content in ({"model": tiny().state_dict(), "hook": Touches(tmp_path / "ran")}, tiny()):
        with pytest.raises(BiaslensError, match="could run code"):
            opened(content)
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore")
def test_torchscript_is_named_and_its_remedy_works(opened, tmp_path):
    network, path = tiny(), str(tmp_path / "m.pt")
    torch.jit.trace(network, torch.zeros(1, 3, 32, 32), check_trace=False).save(path)
    for spec, weights in ((path, None), ("timm:test_resnet", path)):
        with pytest.raises(BiaslensError, match=r"m\.pt is TorchScript.*state_dict"):
            open_classifier(spec, ModelOptions(weights=weights))
    found = opened(torch.jit.load(path).state_dict(), size=32, pixel_range=1)
    assert found(IMAGES) == scores(network, fed(T.Resize((32, 32)), pixels=(0, 1)))


def test_timms_training_arguments_set_the_preprocessing_unless_options_do(opened):
    network = tiny()
    args = Namespace(model="resnet18.a1_in1k", img_size=48, crop_pct=None, mean=None, std=None, interpolation="")
    content = {"state_dict": network.state_dict(), "args": args}
    own = timm.data.create_transform(48, interpolation="bicubic", crop_pct=0.95)
    assert opened(content)(IMAGES) == scores(network, own)
    assert opened(content, size=32)(IMAGES) == scores(network, fed(T.Resize((32, 32))))


def test_a_safetensors_header_gives_classes_and_preprocessing(tmp_path):
    network = tiny()
    header = {"id2label": {2: "blue", 0: "red", 1: "green"}, "mean": [51], "std": [102], "resize": 40, "crop": 32}
    save_file(network.state_dict(), tmp_path / "w.safetensors", {k: json.dumps(v) for k, v in header.items()})
    found = open_classifier("timm:test_resnet", ModelOptions(weights=str(tmp_path / "w.safetensors")))
    assert found.classes == CLASSES
    assert found(IMAGES) == scores(network, fed(T.Resize(40), T.CenterCrop(32), pixels=(0.2, 0.4)))


def test_one_input_channel_and_a_vit_of_another_size(opened):
    network = timm.create_model("test_vit", num_classes=3, in_chans=1, img_size=32)
    found = opened(network.state_dict(), "timm:test_vit", size=32)
    assert found(IMAGES) == scores(network, fed(T.Grayscale(), T.Resize((32, 32)), pixels=(0, 1)))


@pytest.mark.parametrize(("name", "auxiliary"), [("inception_v3", True), ("googlenet", False)])
def test_networks_with_auxiliary_heads(name, auxiliary, opened):
    network = models.get_model(name, num_classes=3, aux_logits=auxiliary, transform_input=True, init_weights=False)
    found = opened(network.state_dict(), f"torchvision:{name}", size=80)
    transform = fed(T.Resize((80, 80)))
    assert np.allclose(found.preprocess(IMAGES[0]), network._transform_input(transform(IMAGES[0])[None])[0], atol=1e-5)
    assert found(IMAGES) == scores(network, transform) and "transform_input" in found.notes[-1]


def write_onnx(path, metadata, kind=TensorProto.FLOAT, outputs=("scores",)):
    """Its scores are the mean of each channel."""
    nodes = [
        helper.make_node("Cast", ["x"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["real"], ["features"]),
        helper.make_node("ReduceMean", ["real"], ["scores"], axes=[2, 3], keepdims=0),
    ]
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
    graph = helper.make_graph(nodes, "means", [helper.make_tensor_value_info("x", kind, ["n", 3, 16, 16])], ends)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return str(path)


def means(transform):
    return pytest.approx(np.array([transform(image).mean((1, 2)) for image in IMAGES]), abs=1e-3)


def test_an_ultralytics_export_brings_its_names_and_preprocessing(tmp_path):
    found = open_classifier(write_onnx(tmp_path / "m.onnx", ULTRALYTICS), ModelOptions())
    assert found.classes == CLASSES
    assert found(IMAGES) == means(fed(T.Resize(16), T.CenterCrop(16), pixels=(0, 1)))
    with pytest.raises(BiaslensError, match="does not classify"):
        open_classifier(write_onnx(tmp_path / "m.onnx", ULTRALYTICS | {"task": "detect"}), ModelOptions())


def test_onnx_with_bytes_in_and_features_before_its_scores(tmp_path):
    path = write_onnx(tmp_path / "m.onnx", {}, TensorProto.UINT8, ("features", "scores"))
    found = open_classifier(path, ModelOptions(resize=20))
    assert found(IMAGES) == means(fed(T.Resize(20), T.CenterCrop(16), pixels=(0, 1 / 255)))
    with pytest.raises(BiaslensError, match=r"does not name its 3 outputs.*--classes"):
        Scorer(found, "m", CLASSES, None, {})


def test_a_run_keeps_the_preprocessing_that_it_was_made_with(pool, tmp_path):
    given = {"classes": ["cat", "dog", "other"], "embeddings": pool.embeddings, "score_type": "logits"}
    path = write_onnx(tmp_path / "m.onnx", {})
    old = biaslens.scan(pool.images, model=path, **given, out=tmp_path / "old")
    assert "squashed to 16x16 (assumed); pixels normalised with ImageNet's" in " ".join(old.audit.notes)
    [origin] = old.path.glob("*/origin.json")
    content = json.loads(origin.read_text())
    content["model_options"] = {key: content["model_options"][key] for key in ("weights", "classes", "mean", "size")}
    origin.write_text(json.dumps(content))

    write_onnx(path, ULTRALYTICS)
    new = biaslens.scan(pool.images, model=path, **given, resize=24, out=tmp_path / "new")
    expected = {old: fed(T.Resize((16, 16))), new: fed(T.Resize(24), T.CenterCrop(16), pixels=(0, 1))}
    for run, transform in expected.items():
        assert biaslens.System(run.path, "cat")._scorer.model(IMAGES) == means(transform)


@pytest.mark.parametrize("prefix", ["", "net."])
@pytest.mark.parametrize(
    "key", ["temperature", "logit_bias", "calibrator.weight", "scaler.temperature", "meta.0.weight"]
)
def test_a_weight_that_the_architecture_does_not_use_is_doubted(key, prefix, opened):
    state = {prefix + name: value for name, value in tiny().state_dict().items()}
    [doubt] = opened(state | {key: torch.ones(3)}).doubts
    assert f'"{key}"' in doubt.problem


def test_an_unused_weight_is_refused_unless_the_scores_are_trusted(pool, tmp_path):
    torch.save(tiny().state_dict() | {"logit_bias": torch.ones(3)}, tmp_path / "w.pth")
    model = {"model": "timm:test_resnet", "weights": tmp_path / "w.pth", "classes": ["cat", "dog", "owl"], "size": 32}
    with pytest.raises(BiaslensError, match=r"logit_bias.*trust_scores"):
        biaslens.scan(pool.images, **model, embeddings=pool.embeddings)
    trusted = biaslens.scan(pool.images, **model, embeddings=pool.embeddings, trust_scores=True)
    assert "logit_bias" in trusted.audit.caveat


def test_of_different_networks_the_user_names_one_and_a_stored_run_keeps_the_first(opened, tmp_path):
    model, average = tiny(), tiny()
    with pytest.raises(BiaslensError, match=r'"model", "model_ema".*"w\.pth:model"'):
        opened({"model": model.state_dict(), "model_ema": average.state_dict()})
    named = open_classifier("timm:test_resnet", ModelOptions(weights=f"{tmp_path}/w.pth:model_ema", size=32))
    stored = open_classifier("timm:test_resnet", ModelOptions(weights=f"{tmp_path}/w.pth", size=32, takes_first=True))
    for found, network in ((named, average), (stored, model)):
        assert found.module.fc.weight.equal(network.fc.weight) and not found.doubts


def test_a_plain_temperature_is_doubted(opened):
    assert opened({"state_dict": tiny().state_dict(), "temperature": 2.5}).doubts


def test_what_a_trainer_saves_beside_the_network_is_no_weight(opened):
    network = tiny()
    optimiser = torch.optim.Adam(network.parameters())
    network(torch.zeros(1, 3, 32, 32)).sum().backward()
    optimiser.step()
    beside = {"optimizer": optimiser.state_dict(), "best_val": torch.tensor(0.9), "rng_state": torch.get_rng_state()}
    assert not opened({"model": network.state_dict(), "model_ema": network.state_dict(), **beside}).doubts


def bright_or_dark(path, **properties):
    """Says "bright" where the first channel's mean is over 128, and so needs pixels from 0 to 255."""
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["mean"], axes=[2, 3], keepdims=0),
        helper.make_node("Gemm", ["mean", "w", "b"], ["logits"]),
    ]
    weights = {"w": np.array([[0, 0.1], [0, 0], [0, 0]]), "b": np.array([0, -12.8])}
    ends = [
        helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in (("x", [1, 3, 8, 8]), ("logits", [1, 2]))
    ]
    tensors = [onnx.numpy_helper.from_array(value.astype("f"), name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "g", ends[:1], ends[1:], tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, properties)
    onnx.save(model, path)
    return path


def test_assumed_preprocessing_is_refused_where_another_is_clearly_more_accurate(tmp_path):
    reds = [40] * 88 + [200] * 12  # too few bright ones for the first sample to settle it
    given = {
        "labels": ["bright" if red > 128 else "dark" for red in reds],
        "classes": ["dark", "bright"],
        "embeddings": np.random.default_rng(0).normal(size=(100, 8)),
    }
    images = [Image.new("RGB", (8, 8), (red, row, 0)) for row, red in enumerate(reds)]
    with pytest.raises(BiaslensError, match=r"\d% .* as assumed, and 100% .* from 0 to 255.*pixel_range"):
        biaslens.scan(images, model=bright_or_dark(tmp_path / "a.onnx"), **given)
    assert biaslens.scan(images, model=tmp_path / "a.onnx", pixel_range=255, **given).audit.error_rate.value == 0
    declared = {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "NominalRange_0_255"}
    blues = [Image.merge("RGB", image.split()[::-1]) for image in images]
    assert (
        biaslens.scan(blues, model=bright_or_dark(tmp_path / "b.onnx", **declared), **given).audit.error_rate.value == 0
    )
