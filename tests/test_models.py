from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
import torchvision
from hub import download_or_skip
from safetensors.torch import save_file
from torchvision import transforms as T

from biaslens import BiaslensError
from biaslens.app.demo import backdrop
from biaslens.inputs.scores.classes import match_classes, read_class_map, read_class_names
from biaslens.models.options import ModelOptions
from biaslens.models.preprocessing import Preprocessing
from biaslens.models.scorer import Scorer
from biaslens.models.specs import open_classifier

IMAGES = [backdrop(name).convert("RGB").resize((32, 32)) for name in ("chelsea", "coffee", "brick")]
PIXELS = torch.tensor(np.array(IMAGES) / 255).permute(0, 3, 1, 2).float()
CLASSES = ["a", "b", "c"]


def confidence(spec, **options):
    options = ModelOptions(**options)
    return Scorer(open_classifier(str(spec), options), "model", CLASSES, options.classes, {})(
        IMAGES, CLASSES
    ).confidence


def expected(network, pixels=PIXELS):
    with torch.no_grad():
        output = network.eval()(pixels)
    return pytest.approx(getattr(output, "logits", output).softmax(1).diagonal().numpy(), abs=1e-4)


def test_torchvision_with_a_wrapped_checkpoint(tmp_path):
    network = torchvision.models.resnet18(num_classes=3)
    torch.save({"epoch": 3, "state_dict": torch.nn.DataParallel(network).state_dict()}, tmp_path / "w.pt")
    found = confidence(
        "torchvision:resnet18", weights=str(tmp_path / "w.pt"), classes=CLASSES, mean=[0.5], std=[0.25], size=32
    )
    assert found == expected(network, (PIXELS - 0.5) / 0.25)
    with pytest.raises(BiaslensError, match="does not fit"):
        confidence("torchvision:resnet34", weights=str(tmp_path / "w.pt"))


def test_timm_with_safetensors_and_as_a_folder(tmp_path):
    shape = {"input_size": (3, 32, 32), "test_input_size": (3, 32, 32), "crop_pct": 1, "mean": [0] * 3, "std": [1] * 3}
    network = timm.create_model("resnet10t", num_classes=3, pretrained_cfg_overlay=shape)
    save_file(network.state_dict(), tmp_path / "w.safetensors")
    timm.models.save_for_hf(network, tmp_path / "model", model_config={"label_names": CLASSES}, safe_serialization=True)
    options = {"weights": str(tmp_path / "w.safetensors"), "classes": CLASSES, "mean": [0], "std": [1], "size": 32}
    assert confidence("timm:resnet10t", **options) == expected(network)
    assert confidence(tmp_path / "model") == expected(network)


def test_a_transformers_folder_and_one_without_a_head(tmp_path):
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    network = ViTForImageClassification(ViTConfig(image_size=32, id2label=dict(enumerate(CLASSES)), **sizes))
    network.save_pretrained(tmp_path)
    ViTImageProcessor(size=32, do_normalize=False).save_pretrained(tmp_path)
    assert confidence(tmp_path) == expected(network)
    network.vit.save_pretrained(tmp_path)
    with pytest.raises(BiaslensError, match="would be random"):
        confidence(tmp_path)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_onnx_with_a_fixed_batch_size(tmp_path):
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, 3))
    network[1].bias.data -= 2
    torch.onnx.export(network, (PIXELS[:2],), tmp_path / "m.onnx", dynamo=False)
    assert confidence(tmp_path / "m.onnx", classes=CLASSES, mean=[0], std=[1]) == expected(network)


def test_a_multi_label_transformers_model_gets_a_sigmoid_and_can_be_cropped_for(tmp_path):
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = ViTConfig(image_size=16, num_labels=3, problem_type="multi_label_classification", **sizes)
    network = ViTForImageClassification(config).eval()
    network.save_pretrained(tmp_path)
    ViTImageProcessor(size=16, do_normalize=False).save_pretrained(tmp_path)
    right = network(PIXELS[..., 8:24, 8:24]).logits.sigmoid().detach().numpy()
    assert open_classifier(str(tmp_path), ModelOptions(crop=16))(IMAGES) == pytest.approx(right, abs=1e-5)


@pytest.mark.parametrize("shape", [(61, 40), (33, 70), (20, 21)])
@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"resize": 36, "crop": 31}, [T.Resize(36), T.CenterCrop(31)]),
        ({"resize": 36}, [T.Resize(36), T.CenterCrop(36)]),
        ({"crop": 27}, [T.CenterCrop(27)]),
        ({"size": 36, "crop": 31}, [T.Resize((36, 36)), T.CenterCrop(31)]),
        ({"size": 36}, [T.Resize((36, 36))]),
    ],
)
def test_resize_and_crop_are_torchvisions(options, steps, shape):
    image = IMAGES[0].resize(shape)
    right = T.Compose([*steps, T.ToTensor(), T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])])(image)
    assert np.allclose(Preprocessing().with_options(ModelOptions(**options))(image), right, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "right"),
    [
        ({"pixel_range": 255}, 255 * PIXELS[0]),
        ({"mean": [127.5], "std": [127.5]}, 2 * PIXELS[0] - 1),
        ({"mean": [100]}, 255 * PIXELS[0] - 100),
        ({"mean": [0], "std": [1]}, PIXELS[0]),
    ],
)
def test_pixels_run_to_1_or_to_255(options, right):
    assert np.allclose(Preprocessing().with_options(ModelOptions(size=32, **options))(IMAGES[0]), right, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"mean": [120], "std": [0.2]}, "mix numbers"), ({"std": [0]}, "std is"), ({"resize": 64}, "your own code")],
)
def test_preprocessing_that_cannot_be_meant_is_refused(options, message):
    with pytest.raises(BiaslensError, match=message):
        open_classifier("model.py:model", ModelOptions(**options))


def test_the_image_on_which_a_model_raises_is_named():
    def model(images):
        return [[1 / (image != IMAGES[1]), 0, 0] for image in images]

    with pytest.raises(BiaslensError, match=r"failed on b\.png: division by zero"):
        Scorer(model, "model", CLASSES, CLASSES, {})(IMAGES, CLASSES, ["a.png", "b.png", "c.png"])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: x,
        lambda x: (torch.tensor(0.1), x),
        lambda x: {"logits": x},
        lambda x: SimpleNamespace(logits=x),
        lambda x: x.softmax(1).tolist(),
        lambda x: x.bfloat16(),
    ],
)
def test_any_kind_of_output_gives_the_same_scores(wrap):
    logits = torch.tensor([[2.0, -1, 0], [0, 3, 1], [4, 0, -2]], requires_grad=True)
    scores = Scorer(lambda images: wrap(logits[: len(images)]), "model", CLASSES, CLASSES, {})(IMAGES, CLASSES)
    assert scores.confidence == pytest.approx(logits.softmax(1).diagonal().tolist())
    assert scores.predicted.tolist() == ["a", "b", "a"]


@pytest.mark.hub
def test_a_hub_model_matches_wordnet_ids():
    download_or_skip("timm/resnet18.a1_in1k")
    model = open_classifier("timm/resnet18.a1_in1k", ModelOptions())
    scorer = Scorer(model, "model", ["n07920052", "n02012849", "Shih_tzu"], None, {})
    assert scorer.match.columns == {"n07920052": [967], "n02012849": [134], "Shih_tzu": [155]}
    assert scorer([backdrop("coffee")], ["n07920052"]).predicted.tolist() == ["n07920052"]


def test_labels_match_by_name_or_mapping_and_never_by_shifting(tmp_path):
    (tmp_path / "map.csv").write_text("Class;Label;note\ntabby;pet;x\nGreat Dane;PET;\n")
    match = match_classes(
        ["great_dane", "pet"], ["tabby, tabby cat", "Great Dane"], read_class_map(tmp_path / "map.csv"), "it"
    )
    assert match.columns == {"great_dane": [1], "pet": [0, 1]}
    with pytest.raises(BiaslensError, match=r'"beagel" matches no class.*nearest are "beagle"'):
        match_classes(["beagel"], ["tabby", "beagle"], {}, "it")
    with pytest.raises(BiaslensError, match='"3" matches no class'):
        match_classes(["1", "2", "3"], ["0", "1", "2"], {}, "it")
    with pytest.raises(BiaslensError, match="matches several"):
        match_classes(["crane"], ["crane", "crane"], {}, "it")


@pytest.mark.parametrize(
    ("name", "text"), [("c.txt", "a\r\nb\r\n\r\n"), ("c.json", '{"b": 1, "a": 0}'), ("c.json", '{"1": "b", "0": "a"}')]
)
def test_class_names_from_files(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    assert read_class_names(tmp_path / name) == read_class_names("a, b") == ["a", "b"]
