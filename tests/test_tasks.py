"""Audits other than that of one label an image: several labels, none, known groups alone, and one split."""

import csv
import io
import json
import shutil
from itertools import compress

import numpy as np
import pandas as pd
import pytest
from pools import write_csv
from scipy.special import expit
from simulated import World, f1
from sklearn.metrics import accuracy_score, roc_auc_score

import biaslens
from biaslens import BiaslensError
from biaslens.inputs.images.decoding import load_image


@pytest.fixture
def several(tmp_path):
    """Cars are rare, and the model sees one wherever the first attribute is."""
    world = World.make(0, classes=1, size=800)
    truth = world.rng.random((800, 2)) < [0.05, 0.4]
    planted = world.has[:, 0] & ~truth[:, 0]
    scores = expit(world.rng.normal(0, 1, (800, 2)) + 5 * truth - 3 + np.c_[3.5 * planted, np.zeros(800)]).round(5)
    names = np.array([f"{row:03}.jpg" for row in range(800)])
    write_csv(tmp_path / "scores.csv", [("file_name", "car", "dog"), *zip(names, *scores.T, strict=True)])
    np.savez(tmp_path / "embeddings.npz", file_name=names, embedding=world.vectors)
    return names, truth, scores, planted, {"scores": tmp_path / "scores.csv", "embeddings": tmp_path / "embeddings.npz"}


@pytest.mark.parametrize("form", ["columns", "lists", "array", "coco"])
def test_a_false_positive_slice_among_several_labels(form, several, tmp_path):
    names, truth, scores, planted, given = several
    lists = [np.array(["car", "dog"])[row].tolist() for row in truth]
    if form == "array":
        given = {
            "labels": truth,
            "scores": scores,
            "classes": ["car", "dog"],
            "embeddings": np.load(given["embeddings"])["embedding"],
        }
        names = np.arange(800).astype(str)
    elif form == "coco":
        marks = [{"image_id": int(row), "category_id": int(column)} for row, column in np.argwhere(truth)]
        images = [{"id": row, "file_name": name} for row, name in enumerate(names)]
        content = {
            "images": images,
            "annotations": marks,
            "categories": [{"id": 0, "name": "car"}, {"id": 1, "name": "dog"}],
        }
        (tmp_path / "instances.json").write_text(json.dumps(content))
        given |= {"labels": tmp_path / "instances.json", "multi_label": True}
    else:
        header, cells = (
            (("car", "dog"), truth.T.astype(int)) if form == "columns" else (("labels",), [map(";".join, lists)])
        )
        given["labels"] = write_csv(tmp_path / "labels.csv", [("file_name", *header), *zip(names, *cells, strict=True)])
    biaslens.scan(**given, threshold=0.3, out=tmp_path / "run")
    run = biaslens.load(tmp_path / "run")
    [found] = run.slices
    car = run.audit.rates[0]
    assert (found.label, found.direction, found.more_often_wrong, run.audit.provenance.images) == (
        "not car",
        "low",
        True,
        800,
    )
    assert f1(np.isin(names, found.members), planted) >= 0.9
    assert car.false_positive_rate.value == pytest.approx(np.mean(scores[~truth[:, 0], 0] >= 0.3))
    assert car.false_negative_rate.value == pytest.approx(np.mean(scores[truth[:, 0], 0] < 0.3))
    assert car.auroc.ci[0] < car.auroc.value == pytest.approx(roc_auc_score(truth[:, 0], scores[:, 0]))
    assert {row["label"] for row in csv.DictReader(io.StringIO(run.report("csv", table="members")))} == {"not car"}
    assert "AUROC" in run.report("md") and not run.compare(run).regressed


def test_unknown_labels_are_left_out_and_a_label_without_positives_is_named(several, tmp_path):
    names, truth, _, _, given = several
    cars = np.where(np.arange(800) < 100, ["", "-1"] * 400, truth[:, 0].astype(int))
    labels = write_csv(
        tmp_path / "labels.csv", [("file_name", "car", "dog"), *zip(names, cars, [0] * 800, strict=True)]
    )
    audit = biaslens.scan(labels=labels, **given).audit
    assert [each.auroc.count for each in audit.rates] == [700]
    assert any('has the label "dog"' in note for note in audit.notes)
    write_csv(labels, [("file_name", "car", "dog"), *((name, 0, 0) for name in names)])
    with pytest.raises(BiaslensError, match='has the label "car", "dog"'):
        biaslens.scan(labels=labels, **given)


def test_a_live_model_with_several_labels_can_be_confirmed(stage):
    from staged import looks

    def model(images):
        return [[8 * seen["square"] - 4.0, 5 * seen["grayscale"] - 4.0] for seen in map(looks, images)]

    files = sorted((stage.folder / "drawn").glob("*/*"))
    labels = [
        list(compress(["square", "ghost"], [file.parent.name == "square", row % 20 == 0]))
        for row, file in enumerate(files)
    ]
    run = biaslens.scan(files, labels=labels, model=model, classes=["square", "ghost"], multi_label=True)
    [cause] = run.confirm(generator="photometric", slices="s1")[:1]
    assert (cause.label, cause.attributes, cause.verdict) == ("not ghost", ["grayscale"], "confirmed")


def test_dicom_is_read_through_its_window():
    from pydicom.dataset import Dataset

    def saved(kind, **tags):
        file = Dataset()
        buffer = io.BytesIO()
        file.set_pixel_data(np.array([[0, 1000, 1050, 4000]], np.uint16), kind, 12)
        file.update({"SOPClassUID": "1.2.840.10008.5.1.4.1.1.7", **tags})
        file.save_as(buffer, enforce_file_format=True)
        return np.asarray(load_image(buffer.getvalue())[0])[0, :, 0]

    window = {"RescaleSlope": 1, "RescaleIntercept": -1000, "WindowCenter": [50, 0], "WindowWidth": [200, 9]}
    assert saved("MONOCHROME2", **window) == pytest.approx([0, 64, 128, 255], abs=1)
    assert saved("MONOCHROME1", **window) == pytest.approx([255, 191, 127, 0], abs=1)
    assert saved("MONOCHROME2") == pytest.approx([0, 62, 65, 249], abs=1)


def test_known_groups_alone_agree_with_fairlearn(tmp_path, cli):
    from fairlearn.metrics import MetricFrame, false_negative_rate, false_positive_rate

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"label": rng.integers(2, size=900), "sex": rng.choice(["f", "m"], 900), "site": rng.choice(["A", "B"], 900)}
    )
    frame.loc[:2, "site"] = "C"
    weak = (frame.sex == "f") & (frame.site == "B")
    frame["score"] = expit((2 * frame.label - 1) * (2 - 2 * weak) + rng.normal(size=900))
    frame.rename_axis("id").to_csv(table := tmp_path / "table.csv")
    status, out, _ = cli(
        "scan",
        "--scores",
        table,
        "--attribute",
        "sex",
        "--attribute",
        "site",
        "--threshold",
        0.4,
        "--out",
        tmp_path / "run",
    )
    audit = biaslens.load(tmp_path / "run").audit
    assert (status, audit.slices[0].names, "too few to judge" in out) == (0, ["sex = f and site = B"], True)
    metrics = {"accuracy": accuracy_score, "fpr": false_positive_rate, "fnr": false_negative_rate}
    for columns in (["sex"], ["site"], ["sex", "site"]):
        theirs = MetricFrame(
            metrics=metrics, y_true=frame.label, y_pred=1 * (frame.score >= 0.4), sensitive_features=frame[columns]
        )
        for value, expected in theirs.by_group.dropna().iterrows():
            name = " × ".join(columns), " × ".join(np.atleast_1d(value))
            [group] = [each for each in audit.attributes if (each.column, each.value, each.label) == (*name, None)]
            [rates] = [each for each in audit.rates if (each.column, each.value) == name]
            ours = [
                each.value if each else 0
                for each in (group.accuracy, rates.false_positive_rate, rates.false_negative_rate)
            ]
            assert ours == pytest.approx(expected.tolist())


def test_a_fair_group_gets_a_bound():
    rng = np.random.default_rng(0)
    run = biaslens.scan(labels=["a"] * 2000, scores=rng.uniform(0.5, 1, 2000), attribute={"sex": ["f", "m"] * 1000})
    assert "any gap is below 0.0" in run.report("md") and "too few to judge" not in run.report("md")


@pytest.mark.parametrize("true", [True, False])
def test_a_name_is_checked_against_a_column(true, pool):
    light = np.where(pool.dark if true else np.arange(100) % 2, "dark", "lit")
    light[[0, 1, 2, 4, 5]] = "lit", "dark", "dark", "dark", "dark"
    files = [pool.images / name for name in pool.names]
    run = biaslens.scan(files, **pool.given, attribute={"light": np.where(np.arange(100) % 5 < 2, "", light)})
    [found] = [each for each in run.slices if each.source != "attribute"]
    assert (found.columns[0].value, found.columns[0].named, found.columns[0].agrees) == ("dark", True, true)
    assert ("name not borne out" in run.report()) != true


@pytest.mark.parametrize("live", [False, True])
def test_without_labels_the_top_probability_is_tested(live, stage, tmp_path, cli):
    from staged import Model

    model = Model("grayscale")
    flat = tmp_path / "flat"
    flat.mkdir()
    files = [shutil.copy(path, flat) for path in sorted((tmp_path / "drawn").glob("*/*"))]
    scores = np.array(model([load_image(flat / file)[0] for file in files]))
    table = write_csv(tmp_path / "s.csv", [("file_name", "disc", "square"), *zip(files, *scores.T, strict=True)])
    run = biaslens.scan(flat, **{"model": model} if live else {"scores": table})
    assert [each.size for each in run.audit.classes] == np.bincount(scores.argmax(axis=1)).tolist()
    assert (run.slices[0].label, run.slices[0].accuracy, run.audit.error_rate) == ("square", None, None)
    assert "cannot be seen this way" in run.report("md") and "| Accuracy" not in run.report("md")


def test_training_images_are_audited_only_if_asked_for(pool, tmp_path):
    def scanned(splits, **options):
        rows = zip(pool.names, pool.labels, splits * (100 // len(splits)), strict=True)
        labels = write_csv(tmp_path / "l.csv", [("file_name", "label", "split"), *rows])
        return biaslens.scan(labels=labels, **pool.given, **options).audit

    audit = scanned(["Train", "test"])
    assert audit.provenance.images == 50 and "50 training images are left out." in audit.notes
    audit = scanned(["Train", "test"], split="train,test")
    assert "50 of the 100 images are training images" in " ".join(audit.notes)
    with pytest.raises(BiaslensError, match='split: one of "test", "val"'):
        scanned(["train", "train", "val", "test"])
    assert scanned(["train", "train", "val", "test"], split="val,test").provenance.images == 50


def test_bad_options_leave_the_run(pool, cli, tmp_path):
    run = biaslens.scan(pool.images, **pool.given, out=tmp_path / "run")
    for *options, message in [
        ("--threshold", 1.5, "--threshold is 1.5"),
        ("--attribute", "age", 'no column "age"'),
        ("--split", "test", 'no split "test"'),
        ("--min-group", 5, "goes with --private"),
    ]:
        status, _, err = cli(*pool.arguments(run.path), "--overwrite", *options)
        assert status == 2 and message in err and biaslens.load(run.path).audit == run.audit


def test_a_score_at_the_threshold_is_positive():
    run = biaslens.scan(
        labels=["no", "yes"] * 10, scores=[[0.5, 0.5]] * 20, classes=["no", "yes"], attribute={"a": ["b"] * 20}
    )
    assert (run.audit.rates[0].false_negative_rate.value, run.audit.rates[0].false_positive_rate.value) == (0, 1)


def test_a_scored_label_that_no_image_has_is_named():
    given = {"scores": np.full((20, 3), 0.3), "classes": ["car", "dog", "boat"], "attribute": {"a": ["b"] * 20}}
    assert 'scores for "boat"' in " ".join(
        biaslens.scan(score_type="probabilities", labels=[["car", "dog"], ["dog"]] * 10, **given).audit.notes
    )
