"""A reading is used only if the data rule out the others. Otherwise the scan names the option that settles it."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import expit, softmax

import biaslens
from biaslens import BiaslensError
from biaslens.inputs.pools.groups import known_groups
from biaslens.inputs.pools.objects import open_pool
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.tables.table import Columns, Table
from biaslens.models.scorer import Scorer

CLASSES = ["cat", "dog", "owl", "fox"]
ROWS = np.arange(120)
NAMES = [f"{row:03}.jpg" for row in ROWS]
LABELS = np.array(CLASSES)[ROWS % 4]
LOGITS = np.random.default_rng(0).normal(0, 1.5, (120, 4)) + 3 * np.eye(4)[ROWS % 4]
TRUE = softmax(LOGITS, axis=1)
OFFSETS = np.random.default_rng(1).normal(0, 1, (120, 1))
VECTORS = np.random.default_rng(2).normal(size=(120, 16))


def scores(values=TRUE, titles=CLASSES, **more):
    return pd.DataFrame(values, columns=titles).assign(file_name=NAMES, **more)


def scan(table=None, columns=(), **options):
    labels = pd.DataFrame({"file_name": NAMES, "label": LABELS, **dict(columns)})
    return biaslens.scan(labels=labels, scores=scores() if table is None else table, embeddings=VECTORS, **options)


def read(run):
    return run._contents.records.confidence


IMAGES = [Image.new("RGB", (8, 8), (row, 0, 0)) for row in ROWS.tolist()]


def model_of(values):
    return lambda images: values[[image.getpixel((0, 0))[0] % 120 for image in images]]


def by_a_model(values):
    return Scorer(model_of(values), "", CLASSES, CLASSES, {})(IMAGES, LABELS.tolist()).confidence


@pytest.mark.parametrize(
    "values",
    [TRUE, 100 * TRUE, np.rint(255 * TRUE), 5 * TRUE, np.log(TRUE), LOGITS, 24 + LOGITS + OFFSETS],
    ids=["probabilities", "percentages", "bytes", "five folds", "log", "logits", "CLIP's logits"],
)
def test_numbers_that_prove_themselves_are_read_alike_from_tables_and_models(values):
    assert read(scan(scores(values))) == pytest.approx(TRUE[ROWS, ROWS % 4], abs=0.003)
    assert by_a_model(values) == pytest.approx(TRUE[ROWS, ROWS % 4], abs=0.003)


def test_names_and_the_option_settle_what_the_numbers_leave_open():
    values = 50 + LOGITS + OFFSETS
    with pytest.raises(BiaslensError, match=r"percentages or logits.*score_type"):
        scan(scores(values))
    for run in (scan(scores(values), score_type="logits"), scan(scores(values, [f"{c}_logit" for c in CLASSES]))):
        assert read(run) == pytest.approx(TRUE[ROWS, ROWS % 4])
    summing_to_100 = 25 + LOGITS - LOGITS.mean(axis=1, keepdims=True)
    assert read(scan(scores(summing_to_100, [f"logit_{c}" for c in CLASSES]))) == pytest.approx(TRUE[ROWS, ROWS % 4])


@pytest.mark.parametrize("name", ["problem", "distracted", "mucosa"])
def test_the_name_of_a_class_says_nothing_of_the_numbers(name):
    for values in (LOGITS, 12 + LOGITS + OFFSETS):
        table = scores(values, [f"score_{each}" for each in [*CLASSES[:3], name]])
        run = scan(table, {"label": np.where(ROWS % 4 == 3, name, LABELS)})
        assert read(run) == pytest.approx(TRUE[ROWS, ROWS % 4])


def test_an_exact_sum_proves_even_nearly_uniform_probabilities():
    flat = softmax(LOGITS / 100, axis=1)
    assert by_a_model(flat) == pytest.approx(flat[ROWS, ROWS % 4])


def test_a_cell_beyond_the_titles_is_an_index_only_if_every_row_has_it(tmp_path):
    (path := tmp_path / "t.csv").write_text("file_name,label,note\n1,a.jpg,cat,x\n2,b.jpg,dog,\n")
    assert Table.read(path, "").texts(2) == ["cat", "dog"]
    for text in ("file_name,confidence,\na.jpg,0,9\nb.jpg,0,8\n", "id,confidence\n1,1\n2,0,8\n"):
        path.write_text(text)
        with pytest.raises(BiaslensError, match="decimal comma"):
            Table.read(path, "")


@pytest.mark.parametrize("level", [0.25, 0.7, 0])
def test_similarities_need_the_option_and_keep_their_scale_for_later_commands(level):
    values = level + LOGITS / 100
    live = {"labels": LABELS, "model": model_of(values), "classes": CLASSES, "embeddings": VECTORS}
    for attempt in (lambda: scan(scores(values)), lambda: biaslens.scan(IMAGES, **live)):
        with pytest.raises(BiaslensError, match="similarities"):
            attempt()
    run = biaslens.scan(IMAGES, **live, score_type="similarities")
    confidence = read(run)[np.argsort(run._contents.records.names.astype(int))]
    assert np.corrcoef(confidence, TRUE[ROWS, ROWS % 4])[0, 1] > 0.95
    assert run.audit.error_rate.value == np.mean(LOGITS.argmax(axis=1) != ROWS % 4)
    assert biaslens.System(run, "cat")._scorer.scale == run._contents.origin.score_scale


@pytest.mark.parametrize(
    "values",
    [
        np.where(ROWS[:, None] == 0, 0.01, 0.2 + LOGITS / 100),
        0.25 + (LOGITS - LOGITS.mean(axis=1, keepdims=True)) / 100 + OFFSETS / 1000,
        np.rint(255 * TRUE) - 128,
    ],
    ids=["one cosine near zero", "cosines that sum to about one", "int8"],
)
def test_numbers_that_only_resemble_a_scale_are_asked_about(values):
    with pytest.raises(BiaslensError, match="score_type"):
        scan(scores(values))


def test_a_lone_score_of_one_sign_is_no_logit_and_hard_predictions_do_not_displace_probabilities():
    ones = expit(LOGITS[:, 0] - 1.5)
    table = pd.DataFrame({"file_name": NAMES, "label": (ROWS % 4 == 0).astype(int)})
    with pytest.raises(BiaslensError, match="score_type"):
        biaslens.scan(scores=table.assign(score=10 * ones), embeddings=VECTORS)
    run = biaslens.scan(scores=table.assign(pred=(ones > 0.5).astype(int), p1=ones), embeddings=VECTORS)
    assert read(run) == pytest.approx(np.where(ROWS % 4 == 0, ones, 1 - ones))


def test_a_long_table_keeps_what_it_says_of_each_image():
    rows = [
        (NAMES[row], CLASSES[at], TRUE[row, at], LABELS[row], row // 2, row < 80) for row in ROWS for at in range(4)
    ]
    table = pd.DataFrame(rows, columns=["image", "class", "prob", "true_label", "patient_id", "is_valid"])
    run = biaslens.scan(scores=table, embeddings=VECTORS)
    assert read(run) == pytest.approx(TRUE[ROWS, ROWS % 4][:80]) and run.audit.provenance.observations == 40


def test_a_train_is_not_always_a_split():
    labels = pd.DataFrame({"file_name": NAMES, "train": ROWS % 4 == 0, "car": ROWS % 4 < 2}).astype(
        {"train": int, "car": int}
    )
    table = scores(0.05 + 0.9 * labels[["train", "car"]].to_numpy(), ["train", "car"])
    assert biaslens.scan(labels=labels, scores=table, embeddings=VECTORS).audit.provenance.images == 120
    columns = {"test": ROWS % 2, "background": np.where(ROWS < 60, "train", "valley")}
    assert scan(columns=columns, attribute="test").audit.provenance.images == 120
    with pytest.raises(BiaslensError, match="has training images"):
        scan(columns={"set": np.array(["train", "val", "unused"])[ROWS % 3]})


def test_independent_sigmoids_are_probabilities():
    assert read(scan(scores(expit(LOGITS)))) == pytest.approx(expit(LOGITS)[ROWS, ROWS % 4])


@pytest.mark.parametrize("listed", [4, 3])
def test_a_row_for_each_image_and_class(listed):
    rows = [(NAMES[row], CLASSES[at], TRUE[row, at]) for row in ROWS for at in np.argsort(-TRUE[row])[:listed]]
    assert read(scan(pd.DataFrame(rows, columns=["image", "label", "score"]))) == pytest.approx(TRUE[ROWS, ROWS % 4])


@pytest.mark.parametrize("title", ["prediction", "y_pred"])
def test_a_lone_column_of_predictions_scores_the_label_1(title):
    ones = expit(LOGITS[:, 0] - 1.5)
    table = pd.DataFrame({"file_name": NAMES, "label": (ROWS % 4 == 0).astype(int), title: ones})
    run = biaslens.scan(scores=table, embeddings=VECTORS)
    assert read(run) == pytest.approx(np.where(ROWS % 4 == 0, ones, 1 - ones))


@pytest.mark.parametrize(
    ("title", "train", "other"),
    [
        ("is_valid", False, True),
        ("is_training_image", 1, 0),
        ("split", 0, 2),
        ("Usage", "Training", "PublicTest"),
        ("set", "train2017", "val2017"),
    ],
)
@pytest.mark.parametrize("where", ["labels", "scores"])
def test_training_rows_are_left_out_however_they_are_marked(title, train, other, where):
    column = {title: np.where(ROWS < 40, other, train)}
    run = scan(columns=column) if where == "labels" else scan(scores(**column))
    assert run._contents.records.names.tolist() == NAMES[:40]


def test_numbered_splits_that_do_not_say_which_is_for_training_are_asked_about():
    with pytest.raises(BiaslensError, match='"split" of the label table numbers its splits'):
        scan(columns={"split": ROWS // 60})
    sizes = [scan(columns={"split": ROWS // 60}, split=name).audit.provenance.images for name in ("1", "all")]
    assert sizes == [60, 120]


def test_a_column_of_patients_groups_the_images():
    columns = {"lesion_id": ROWS // 2, "PatientID": ROWS // 4, "patient_age": ROWS // 30}
    facts = scan(columns=columns).audit.provenance
    assert (facts.group, facts.observations) == ("PatientID", 30)
    assert scan(scores(video=ROWS // 4)).audit.provenance.group == "video"
    assert scan(columns=columns, group="none").audit.provenance.group is None
    assert scan(columns={"patient_id": ROWS}).audit.provenance.group is None
    assert scan(columns={"patient_id": np.where(ROWS < 60, "NA", ROWS // 2)}).audit.provenance.observations == 90
    with pytest.raises(BiaslensError, match="cut across each other"):
        scan(columns={"subject": ROWS // 4, "video_id": ROWS % 40})


def test_a_lone_folder_of_images_is_no_class(tmp_path):
    (tmp_path / "images").mkdir()
    Image.new("RGB", (8, 8)).save(tmp_path / "images" / "a.png")
    assert open_pool(tmp_path, None, Columns()).labels == [""]


def test_known_groups_have_one_spelling_and_numbers_stay_numbers():
    def groups(values):
        return known_groups(Pool("", NAMES, list(LABELS), columns={"x": list(values)}), "x")

    assert set(groups(["New York", "new  york", "New York", "Süd", "Su\u0308d", "Süd"] * 20)) == {"New York", "Süd"}
    ages = groups(["unknown", "N/A", "90+", *(str(20.5 + row / 2) for row in range(117))])
    assert ages[:3].tolist() == ["", "", "90+"] and len(set(ages[3:])) == 4


def labels_of(tmp_path, name, content, **columns):
    (path := tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return open_pool(None, path, Columns(**columns)).labels


def test_a_prediction_is_never_the_label(tmp_path):
    nested = [{"filepath": "a.jpg", "ground_truth": "cat", "prediction": {"label": "dog", "score": 0.6}}]
    assert labels_of(tmp_path, "a.json", nested) == ["cat"]
    assert labels_of(tmp_path, "a.csv", "file,label,true_label\na.jpg,dog,cat\n") == ["cat"]
    with pytest.raises(BiaslensError, match='either "class" or "target"'):
        labels_of(tmp_path, "a.csv", "file,target,class\na.jpg,0,cat\nb.jpg,1,cat\n")
    nested = [{"filepath": "a.jpg", "class": "cat", "response": {"label": "dog"}}]
    assert labels_of(tmp_path, "a.json", nested) == ["cat"]
    with pytest.raises(BiaslensError, match='either "label" or "target"'):
        labels_of(tmp_path, "a.csv", "file,label,target\na.jpg,dog,cat\nb.jpg,dog,dog\n")


@pytest.mark.parametrize(
    "text",
    [
        "file_name,label,\n0.jpg,cat,a note\n1.jpg,cat,\n",
        'file_name,label,note\n0.jpg,cat,"one\ntwo\nthree\nfour"\n1.jpg,cat,"five\nsix\nseven"\n',
        "file_name,label\n" + "".join(f"{row}.jpg,cat{',,,' * (row > 55)}\n" for row in range(60)),
    ],
    ids=["an untitled column", "cells of several lines", "late trailing commas"],
)
def test_untidy_tables(text, tmp_path):
    assert set(labels_of(tmp_path, "a.csv", text)) == {"cat"}


def test_exports_with_several_controls_or_labels(tmp_path):
    def task(name, **chosen):
        results = [{"from_name": control, "value": value} for control, value in chosen.items()]
        return {"data": {"image": name}, "annotations": [{"result": results}]}

    two = [task("a.jpg", animal={"taxonomy": [["pet", "dog"]]}, quality={"choices": ["blurry"]})]
    assert labels_of(tmp_path, "a.json", two, label="animal") == ["dog"]
    assert labels_of(tmp_path, "a.json", two) == [""]  # which a scan then asks about
    empty = [task("a.jpg", tags={"choices": ["car", "dog"]}), task("b.jpg")]
    assert labels_of(tmp_path, "a.json", empty) == ["car; dog", ""]
    several = {"_cls": "Classifications", "classifications": [{"label": "car"}, {"label": "dog"}]}
    assert labels_of(tmp_path, "a.json", {"samples": [{"filepath": "a.jpg", "ground_truth": several}]}) == ["car; dog"]


def test_odd_file_names_do_not_change_the_separator(tmp_path):
    names = [f"a;b|{row};'x'.jpg" for row in range(30)]
    (path := tmp_path / "a.csv").write_text("file_name,label\n" + "".join(f"{name},cat\n" for name in names))
    assert Table.read(path, "").texts(0) == names


@pytest.mark.parametrize("label", ["厄歹哺赋", "Süd", "53 ℃, 32 µm"])
def test_utf_8_is_never_taken_for_another_encoding(label, tmp_path):
    records = [{"file_name": "cat/é a.jpg", "label": label, "site": "Süd"}, {"file_name": "b.jpg", "label": "cat"}]
    (path := tmp_path / "a.jsonl").write_bytes("\n".join(json.dumps(e, ensure_ascii=False) for e in records).encode())
    assert Table.read(path, "").texts(1) == [label, "cat"]


def test_a_chart_in_front_of_a_workbook_is_passed_over(tmp_path):
    from openpyxl import Workbook
    from openpyxl.chart import BarChart

    book = Workbook()
    for row in (["file_name", "label"], ["a.jpg", "cat"]):
        book.active.append(row)
    book.create_chartsheet(index=0).add_chart(BarChart())
    book.save(tmp_path / "a.xlsx")
    assert Table.read(tmp_path / "a.xlsx", "").texts(1) == ["cat"]
