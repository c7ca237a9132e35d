import copy
import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from networks import Wrapped, write_squares
from pools import write_csv
from safetensors.torch import load_file
from simulated import World
from test_explain import tiny_transformers
from torchvision.models import resnet18

import biaslens
from biaslens import BiaslensError
from biaslens.models.options import ModelOptions
from biaslens.models.specs import open_classifier
from biaslens.repair import refit
from biaslens.repair.held_out import held_out
from biaslens.repair.shortcuts import shortcuts
from biaslens.repair.training import Trainer


def confounded(seed, conflicts):
    """Two classes that differ a little, and an attribute that differs a lot and goes with one of them."""
    rng = np.random.default_rng(seed)
    classes = np.arange(400) % 2
    has = (classes == 1) != (np.arange(400) < 2 * conflicts)
    features = rng.normal(size=(400, 64))
    features[:, :2] += np.c_[3 * classes, 8 * has]
    return refit.Problem(features, classes, has[:, None], np.arange(400))


def test_the_refit_does_without_the_attribute():
    fitted = confounded(0, 12)
    new = confounded(1, 200)
    plain = refit.Problem(fitted.features, fitted.classes, fitted.has[:, :0], fitted.units)
    right = [
        np.mean((new.features @ w.T + b).argmax(1) == new.classes)
        for w, b in (refit.fit(p, 2) for p in (plain, fitted))
    ]
    assert right[0] < 0.6 and right[1] > 0.8


def test_counterfactuals_help_where_the_attribute_was_not_found():
    problem = confounded(0, 40)
    pairs = refit.Counterfactuals(np.tile(8 * np.eye(64)[1], (50, 1)), np.arange(100).reshape(50, 2))
    assert refit.counterfactuals_help(
        refit.Problem(problem.features, problem.classes, problem.has[:, :0], problem.units, pairs), 2, 0
    )


def test_counterfactuals_that_move_the_class_itself_do_not_help():
    problem = confounded(0, 40)
    pairs = refit.Counterfactuals(np.tile(30 * np.eye(64)[0], (50, 1)), np.arange(100).reshape(50, 2))
    assert not refit.counterfactuals_help(replace(problem, counterfactuals=pairs), 2, 0)


def test_a_last_layer_with_one_input_is_refitted():
    problem = confounded(0, 100)
    logits = refit.cross_fitted(replace(problem, features=problem.features[:, :1]), 2, 0)
    assert np.mean(logits.argmax(axis=1) == problem.classes) > 0.85


def test_no_image_is_scored_by_a_fit_that_saw_its_group():
    rng = np.random.default_rng(0)
    twins = np.repeat(np.arange(100), 2)
    problem = refit.Problem(
        rng.normal(size=(100, 400))[twins], rng.integers(2, size=100)[twins], np.zeros((200, 0), bool), twins
    )
    assert np.mean(refit.cross_fitted(problem, 2, 0).argmax(axis=1) == problem.classes) < 0.65


def test_a_shortcut_is_found_though_too_few_images_conflict_to_make_a_slice():
    world = World.make(0, classes=2, size=150)
    conflict = np.arange(300) % 150 < 10
    has = (world.classes == 1) != conflict
    world.vectors[:, -1] += 2 * has
    records = world.records(-2.5 * conflict)
    [found, *_] = shortcuts(records, [], None, lambda _: "unnamed").values()
    assert abs(np.mean(found == has) - 0.5) > 0.47


def test_a_group_that_was_chosen_by_its_errors_shows_no_gain_on_noise():
    """The old model errs at random, and the group is the worst of 200 random ones."""
    world = World.make(0, classes=2, size=150)
    rng = np.random.default_rng(0)
    wrong = rng.random(300) < 0.3
    records = replace(world.records(np.zeros(300)), confidence=1.0 - wrong)
    groups = rng.random((300, 200)) < 0.1

    def worst(scores):
        return groups[:, [np.argmin(scores.confidence @ groups / groups.sum(axis=0))]]

    problem = refit.Problem(world.vectors, records.classes, worst(records), np.arange(300))
    _, inside = held_out(records, problem, worst, problem.has[:, 0], 0)
    assert wrong[problem.has[:, 0]].mean() > 0.45 and wrong[inside].sum() < 0.5 * wrong[problem.has[:, 0]].sum()


@pytest.mark.parametrize("library", ["timm", "torchvision", "transformers"])
def test_the_repaired_folder_is_a_model_and_the_source_is_untouched(library, tmp_path, cli):
    write_squares(tmp_path)
    torch.manual_seed(0)
    if library == "transformers":
        from transformers import ViTImageProcessor

        tiny_transformers()[2].save_pretrained(tmp_path / "source")
        ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(tmp_path / "source")
        model = open_classifier(str(tmp_path / "source"), ModelOptions(classes=["cool", "warm"]))
    else:
        module = timm.create_model("resnet10t", num_classes=3) if library == "timm" else resnet18(num_classes=3)
        model = Wrapped(module.eval(), ["warm", "other", "cool"])
    before = copy.deepcopy(model.module.state_dict())
    given = {"embeddings": tmp_path / "embeddings.npz"}
    run = biaslens.scan(tmp_path / "images", model=model, **given, trust_scores=True)  # it is untrained
    result = run.repair(tmp_path / "fixed")
    assert result.model and result.before.accuracy.value < 0.9 < result.after.accuracy.value
    assert all(torch.equal(tensor, model.module.state_dict()[name]) for name, tensor in before.items())
    assert {path.suffix for path in (tmp_path / "fixed").iterdir()} == {".json", ".safetensors", ".csv"}
    assert biaslens.scan(tmp_path / "images", model=tmp_path / "fixed", **given).audit.error_rate.value == 0
    assert run.repair(tmp_path / "fixed").model  # over its own earlier output


def test_without_a_last_layer_only_the_weights_are_written(pool, cli, tmp_path):
    run = biaslens.scan(pool.images, model=pool.model, embeddings=pool.embeddings, out=tmp_path / "run")
    status, out, _ = cli("repair", run.path, "--model", pool.model, "--out", tmp_path / "fixed")
    assert (status, "no .module and .preprocess" in out) == (0, True)
    weights = {
        r["file_name"]: float(r["weight"]) for r in csv.DictReader((tmp_path / "fixed" / "image_weights.csv").open())
    }
    assert min(weights[name] for name in pool.truth) > 1 == pytest.approx(np.mean(list(weights.values())), abs=1e-4)
    assert not (tmp_path / "fixed" / "config.json").exists()


@pytest.fixture
def options(tmp_path):
    """Of `train`, for a pool in tmp_path / "images" with Waterbirds' table."""
    write_squares(tmp_path)
    files = sorted(path.relative_to(tmp_path / "images").as_posix() for path in (tmp_path / "images").glob("*/*"))
    rows = [(name, int("warm" in name), (0, 0, 1, 2)[row % 4], row // 4 % 2, "x.jpg") for row, name in enumerate(files)]
    write_csv(tmp_path / "images" / "metadata.csv", [("img_filename", "y", "split", "place", "place_filename"), *rows])
    timm.models.save_for_hf(timm.create_model("resnet10t"), tmp_path / "start", safe_serialization=True)
    return {"attribute": "place", "epochs": 3, "size": 32, "architecture": f"local-dir:{tmp_path / 'start'}"}


def test_training_keeps_the_epoch_with_the_best_worst_group(options, tmp_path, monkeypatch):
    """The second epoch has the best worst group, and the third the best accuracy."""
    evaluated = Trainer._evaluated
    script = iter([(0.2, 0.6), (0.7, 0.8), (0.5, 0.9), (0, 0)])
    weights = []

    def scripted(trainer, rows):
        weights.append(copy.deepcopy(trainer._model.module.state_dict()["fc.weight"]))
        worst, overall = next(script)
        real = evaluated(trainer, rows)
        cell = replace(real.groups.worst, accuracy=replace(real.accuracy, value=worst))
        groups = replace(real.groups, cells=[cell], worst=cell)
        return replace(real, accuracy=replace(real.accuracy, value=overall), groups=groups)

    monkeypatch.setattr(Trainer, "_evaluated", scripted)
    assert biaslens.train(tmp_path / "images", out=tmp_path / "a", **options).best_epoch == 2
    written = load_file(tmp_path / "a" / "model.safetensors")["fc.weight"]
    assert [torch.equal(written, each) for each in weights] == [False, True, False, True]  # the last is the test's


def test_an_interrupted_training_ends_as_an_unbroken_one(options, tmp_path, monkeypatch):
    whole = biaslens.train(tmp_path / "images", out=tmp_path / "a", **options)
    epoch = Trainer._epoch

    def interrupted(trainer, optimiser, number):
        if number == 3:
            raise KeyboardInterrupt
        epoch(trainer, optimiser, number)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_epoch", interrupted)
        biaslens.train(tmp_path / "images", out=tmp_path / "b", **options)
    with pytest.raises(BiaslensError, match="other options"):
        biaslens.train(tmp_path / "images", out=tmp_path / "b", **options, seed=1)
    resumed = []
    monkeypatch.setattr(Trainer, "_epoch", lambda *arguments: resumed.append(arguments[-1]) or epoch(*arguments))
    assert biaslens.train(tmp_path / "images", out=tmp_path / "b", **options) == whole
    assert resumed == [3]
    assert (tmp_path / "a" / "model.safetensors").read_bytes() == (tmp_path / "b" / "model.safetensors").read_bytes()
    worst = [each.groups.worst.accuracy.value for each in whole.epochs]
    assert (whole.training_images, whole.test.accuracy.count, worst[whole.best_epoch - 1]) == (20, 10, max(worst))
    assert json.loads((tmp_path / "a" / "config.json").read_text())["label_names"] == ["0", "1"]
    assert (tmp_path / "a" / "training.html").read_text().count("<polyline") == 4


def test_the_folder_of_the_source_weights_is_refused_even_with_overwrite(pool, tmp_path):
    run = biaslens.scan(pool.images, **pool.given)
    with pytest.raises(BiaslensError, match="never changed in place"):
        run.repair(tmp_path, model="timm:resnet18", weights=tmp_path / "model.safetensors", overwrite=True)
