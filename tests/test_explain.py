import json

import numpy as np
import pytest
import timm
import torch
from networks import Wrapped, colour_reader, write_squares
from PIL import Image
from torchvision import transforms

import biaslens
from biaslens import BiaslensError
from biaslens.edits.sources import SourceImages
from biaslens.explain.groups import group_table
from biaslens.explain.interventions import INTERVENTIONS
from biaslens.explain.saliency import GradCam
from biaslens.models.classifier import TorchClassifier


def scanned(folder, model):
    write_squares(folder)
    return biaslens.scan(folder / "images", model=model, embeddings=folder / "embeddings.npz", out=folder / "run")


@pytest.mark.parametrize("gradients", [True, False])
@pytest.mark.parametrize(("channel", "reads"), [(1, "subject"), (-1, "background")])
def test_a_model_that_reads_the_subject_is_told_from_one_that_reads_the_background(channel, reads, gradients, tmp_path):
    network = model = colour_reader(channel)
    if not gradients:
        model = type("Opaque", (), {"classes": network.classes, "__call__": lambda _, images: network(images)})()
    run = scanned(tmp_path, model)
    run.explain(masks=tmp_path / "masks")
    stored = json.loads((run.path / "audit.json").read_text())["explanations"]
    flips = [stored["interventions"][name]["flip_rate"]["value"] for name in ("foreground_mask", "background_mask")]
    assert (stored["reads"], stored["method"]) == (reads, "grad-cam" if gradients else "occlusion")
    assert flips == ([0.5, 0] if reads == "subject" else [0, 0.5])
    assert stored["flat_attention_bias"]["value"] == 0.75
    assert (stored["attention_bias"]["ci"][0] > 0.75) == (reads == "background")
    assert f"The model reads mainly the {reads}:" in biaslens.load(run.path).report()
    assert network.module.training and all(each.grad is None for each in network.module.parameters())


@pytest.mark.parametrize(
    ("mask", "message"),
    [(None, "has no mask for"), (Image.new("L", (32, 32)), "is empty"), (Image.new("L", (32, 20), 255), "32×20")],
)
def test_a_bad_mask_is_named(mask, message, tmp_path):
    run = scanned(tmp_path, colour_reader(1))
    path = tmp_path / "masks" / "warm" / "17.png"
    if mask:
        mask.save(path)
    else:
        path.unlink()
    with pytest.raises(BiaslensError, match=message) as raised:
        run.explain(masks=tmp_path / "masks", images=4)
    assert "warm/17.png" in str(raised.value) and not biaslens.load(run.path).audit.explanations


def segment(monkeypatch, share_of):
    """Automatic masks that cover `share_of(row)` of the frame; the true square where that is None."""

    def mask(_, row):
        if (share := share_of(row)) is None:
            return np.pad(np.ones((16, 16), bool), 8)
        return (np.arange(32 * 32) < share * 32 * 32).reshape(32, 32)

    monkeypatch.setattr(SourceImages, "_mask", mask)


def test_automatic_masks_are_used_and_failed_ones_left_out(tmp_path, monkeypatch):
    run = scanned(tmp_path, colour_reader(1))
    segment(monkeypatch, lambda row: {0: 0.002, 1: 0.9}.get(row % 5))
    explained = run.explain()
    assert (explained["subject"], explained["left_out"], explained["reads"]) == ("automatic masks", 16, "subject")
    assert (explained["flat_attention_bias"].value, explained["accuracy"].count) == (0.75, 24)
    flips = explained["interventions"]["background_mask"].flip_rate
    assert (flips.value, flips.count, len(explained["overlays"])) == (0, 24, 8)
    assert sum(cell.accuracy.count for cell in explained["groups"].cells) == 40
    assert "Subjects were found automatically, leaving out 16 images" in biaslens.load(run.path).report()


def test_with_no_usable_mask_a_group_has_no_row_and_a_pool_is_refused(tmp_path, monkeypatch):
    run = scanned(tmp_path, colour_reader(1))
    segment(monkeypatch, lambda row: 0)
    with pytest.raises(BiaslensError, match=r"found in only 0 of .*masks="):
        run.explain()
    segment(monkeypatch, lambda row: 0 if row < 20 else None)
    assert [part.label for part in run.explain()["by_group"]] == ["warm"]


def test_masks_are_needed_without_the_segmenter_and_a_stored_centre_box_is_still_shown(tmp_path, monkeypatch):
    def offline():
        raise OSError("no network")

    run = scanned(tmp_path, colour_reader(1))
    monkeypatch.setattr("biaslens.edits.sources.SubjectFinder", offline)
    with pytest.raises(BiaslensError, match=r"cannot be loaded: no network.*masks="):
        run.explain(images=4)
    run.explain(images=4, masks=tmp_path / "masks")
    stored = json.loads((run.path / "audit.json").read_text())
    stored["explanations"]["subject"] = "centre box"  # which a stored run may have
    del stored["explanations"]["left_out"]
    (run.path / "audit.json").write_text(json.dumps(stored))
    assert "a centre box stands in for the subject" in biaslens.load(run.path).report()


def test_grad_cam_is_its_definition_on_a_resnet():
    torch.manual_seed(0)
    model = Wrapped(timm.create_model("resnet10t", num_classes=2).eval(), "ab", 128)
    image = Image.effect_noise((4, 4), 60).convert("RGB")
    maps = model.module.forward_features(model.preprocess(image)[None])
    [slopes] = torch.autograd.grad(model.module.forward_head(maps).max(), maps)
    expected = (maps * slopes.mean((2, 3), keepdim=True)).sum(1).relu()[0].detach().numpy()
    assert GradCam(model)([image])[0] == pytest.approx(expected, abs=1e-6)


def tiny_transformers():
    from torchvision.models import VisionTransformer
    from transformers import ViTConfig, ViTForImageClassification

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    return [
        timm.models.VisionTransformer(32, 8, num_classes=2, embed_dim=16, depth=2, num_heads=2, reg_tokens=4),
        timm.models.SwinTransformer(32, 4, num_classes=2, embed_dim=8, depths=(1, 1), num_heads=(1, 1), window_size=4),
        ViTForImageClassification(ViTConfig(image_size=32, patch_size=8, **sizes)),
        VisionTransformer(32, 8, 2, 2, 16, 16, num_classes=2).apply(
            lambda m: hasattr(m, "reset_parameters") and m.reset_parameters()
        ),
    ]


def test_grad_cam_on_frozen_transformers_stays_inside_their_crop():
    crop = transforms.Compose([transforms.Resize(32), transforms.CenterCrop(32), transforms.ToTensor()])
    image = Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 128, 3), dtype=np.uint8))
    for module in tiny_transformers():
        cam = GradCam(TorchClassifier(module.requires_grad_(False), crop, "ab"))
        heat = sum(cam([image], [column])[0] for column in (0, 1))
        assert heat[:, 34:94].any() and not heat[:, :30].any() and not heat[:, 98:].any()


def test_interventions_change_only_their_side():
    pixels = np.random.default_rng(0).integers(0, 255, (100, 150, 3), dtype=np.uint8)
    mask = np.pad(np.ones((60, 90), bool), [(20, 20), (30, 30)])
    for name, intervention in INTERVENTIONS.items():
        same = (np.asarray(intervention(Image.fromarray(pixels), mask, np.random.default_rng(0))) == pixels).all(axis=2)
        kept = ~mask if name == "foreground_mask" else mask
        assert same[kept].all() and same[~kept].mean() < 0.1


def test_majority_and_conflict_groups():
    labels = np.repeat(["land", "water"], 4)
    values = np.array(["wood", "wood", "wood", "lake"] * 2)
    right = np.array([1, 1, 1, 0, 1, 0, 0, 1], bool)
    table = group_table(labels, values, right, np.arange(8), "place", {"land": "wood", "water": "lake"})
    assert (table.worst.label, table.worst.value, table.majority.value, table.conflict.value) == (
        "land",
        "lake",
        1,
        0.25,
    )
