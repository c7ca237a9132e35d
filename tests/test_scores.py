from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pools import write_csv

from biaslens import BiaslensError
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.scores.arrays import scores_from_array
from biaslens.inputs.scores.tables import scores_from_table
from biaslens.inputs.tables import formats
from biaslens.inputs.tables.table import Table
from biaslens.models.scorer import Scorer
from biaslens.pipeline.process import process

POOL = Pool("the pool", ["cat/a.jpg", "cat/é.jpg", "dog/c.jpg"], ["cat", "cat", "dog"])
CLEAN = "file_name,cat,dog\ncat/a.jpg,0.9,0.1\ncat/é.jpg,0.2,0.8\ndog/c.jpg,0.25,0.75\n"
CATS = np.array([0.9, 0.2, 0.25])


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", pool=POOL):
        (tmp_path / "scores.csv").write_bytes(text.encode(encoding))
        return scores_from_table(Table.read(tmp_path / "scores.csv", ""), pool, {})

    return read


def table(**columns):
    return pd.DataFrame({"file_name": POOL.names, **columns}).to_csv(index=False)


def assert_clean(scores):
    assert scores.confidence == pytest.approx([0.9, 0.2, 0.75])
    assert scores.predicted.tolist() == ["cat", "dog", "dog"]


SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("0.", "0,"),
    "tabs": CLEAN.replace(",", "\t"),
    "other case": CLEAN.upper(),
    "empty rows": "\n,,\n" + CLEAN.replace("\n", "\r\n,,\r\n"),
    "a title": "Scores of model 7\nexported,2024-01-02\n\n" + CLEAN,
    "an index": pd.DataFrame({"file_name": POOL.names, "cat": CATS, "dog": 1 - CATS}).to_csv(),
    "trailing commas": CLEAN.replace("\n", ",\n").replace("dog,\n", "dog\n"),
    "backslashes": CLEAN.replace("cat/", ".\\cat\\"),
    "absolute paths": CLEAN.replace("cat/", "/data/images/cat/"),
    "bare names": CLEAN.replace("cat/", "").replace("dog/", ""),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "a repeated row": CLEAN + "cat/a.jpg,0.9,0.1\n",
    "script names": CLEAN.replace("file_name,cat,dog", "Photo ref,prob_cat,P(dog)"),
    "percent signs": table(cat=["90%", "20 %", "25%"], dog=["10%", "80%", "75%"]),
    "other columns": table(age=[31, 5, 60], cat=CATS, dog=1 - CATS, label=POOL.labels, note=["x", "", "y"]),
    "confidence": table(confidence=[0.9, 0.2, 0.75], predicted=["Cat", "dog", "dog"]),
}


@pytest.mark.parametrize("form", SAVED)
def test_tables_as_people_save_them(form, read):
    assert_clean(read(SAVED[form]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding, read):
    assert_clean(read(CLEAN, encoding))


@pytest.mark.parametrize(
    ("columns", "note"),
    [
        ({"cat": np.log(CATS) + 3, "dog": np.log(1 - CATS) + 3}, "logits"),
        ({"cat": 100 * CATS, "dog": 100 - 100 * CATS}, "percentages"),
        ({"dog": 1 - CATS}, 'probability of "dog"'),
        ({"cat": np.log(CATS / (1 - CATS))}, "sigmoid"),
    ],
)
def test_other_scales_are_converted_and_said(columns, note, read):
    scores = read(table(**columns))
    assert_clean(scores)
    assert note in scores.notes[0]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "xlsx", "frame"])
def test_other_formats(suffix, tmp_path):
    frame = pd.DataFrame({"file_name": POOL.names, "cat": CATS, "dog": 1 - CATS})
    path = tmp_path / f"scores.{suffix}"
    writers = {
        "jsonl": lambda to: frame.to_json(to, orient="records", lines=True),
        "parquet": frame.to_parquet,
        "xlsx": frame.to_excel,
    }
    if suffix in writers:
        writers[suffix](path)
    assert_clean(
        scores_from_table(Table.read(path if suffix in writers else frame.set_index("file_name"), ""), POOL, {})
    )


def test_classes_that_the_pool_lacks_still_count(read):
    others = {f"class {number}": [0, 0.5 * (number == 7), 0] for number in range(998)}
    scores = read(table(cat=[0.9, 0.2, 0.25], dog=[0.1, 0.3, 0.75], **others))
    assert scores.predicted.tolist() == ["cat", "class 7", "dog"]


def test_a_column_of_other_numbers_is_no_class(read):
    scores = read(table(cat=[3.5, -1, -2], dog=[-1, 2.5, 0], fox=[0, 0, 4.5], age=[31, 5, 60]))
    assert scores.predicted.tolist() == ["cat", "dog", "fox"]


def test_only_an_unreadable_image_may_lack_a_score(read):
    text, picture = CLEAN.replace("cat/é.jpg,0.2,0.8\n", ""), Image.new("L", (8, 8))
    scores = read(text, pool=replace(POOL, sources=[picture, b"damaged", picture]))
    assert scores.confidence == pytest.approx([0.9, np.nan, 0.75], nan_ok=True)
    with pytest.raises(BiaslensError, match="no row for"):
        read(text, pool=replace(POOL, sources=[b"damaged", picture, picture]))


def test_rows_of_other_images_are_left_out_and_errors_name_the_files_own_row(read):
    text = CLEAN.replace("\n", "\nowl/z.jpg,,\n", 1)
    assert_clean(read(text))
    with pytest.raises(BiaslensError, match=r'row 4 \("cat/é.jpg"\)'):
        read(text.replace("0.2,", ","))


def test_a_detector_needs_only_its_confidence(read):
    scores = read(table(confidence=CATS), pool=Pool("", POOL.names, ["dog"] * 3))
    assert scores.predicted.tolist() == ["dog", "not dog", "not dog"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.2,", "nan,"), r'scores.csv row 3 \("cat/é.jpg"\): "cat" is "nan"'),
        (CLEAN.replace("0.2,", ","), r'row 3 .* "cat" is blank'),
        (CLEAN.replace("0.2,", "2.0,"), r"row 3 .* the score 2 is not valid"),
        (CLEAN.replace("cat/é.jpg,0.2,0.8\n", ""), 'no row for "cat/é.jpg"'),
        (CLEAN + "cat/a.jpg,0.8,0.2\n", 'rows 2 and 5 give "cat/a.jpg" different scores'),
        (CLEAN.replace("0.", "0,"), "decimal comma"),
        (CLEAN.replace("cat,dog", "cat,cat"), 'column "cat" twice'),
        (CLEAN.replace("cat,dog", "cat,dgo"), '"dog" matches no class.*"dgo"'),
        (CLEAN.split("\n", 1)[1], "no header"),
        (table(score=CATS), 'cannot tell what "score" is the score of'),
        (table(confidence=[0.9, 0.8, 0.75], predicted=["dog", "fox", "cat"]), "of the predicted class.*--top-k"),
        ("", "is empty"),
    ],
)
def test_bad_scores_name_their_cause(text, message, read):
    with pytest.raises(BiaslensError, match=message):
        read(text)


def test_a_table_past_the_limits_is_refused(read, monkeypatch):
    monkeypatch.setattr(formats, "MAX_CELLS", 8)
    with pytest.raises(BiaslensError, match="over the limit"):
        read(CLEAN)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text("aé0 ,;\"'|=NA", min_size=1).map(str.strip).filter(bool), min_size=3, max_size=8))
def test_any_label_is_kept_as_written(tmp_path_factory, labels):
    rows = [("file_name", "label"), *((f"{row}.jpg", label) for row, label in enumerate(labels))]
    assert Table.read(write_csv(tmp_path_factory.mktemp("table") / "t.csv", rows), "").texts(1) == labels


def top_of(scores, row):
    names, probabilities = scores.top["top_classes"][row], scores.top["top_probabilities"][row]
    return [(name.decode(), round(float(value), 4)) for name, value in zip(names, probabilities, strict=True)]


def test_the_top_predictions_follow_the_pools_order_and_name_classes_that_it_lacks(read):
    header = "file_name,cat,dog,élan,fox"
    scores = read(f"{header}\ndog/c.jpg,.05,.5,.3,.15\ncat/a.jpg,.7,.2,.04,.06\ncat/é.jpg,.02,.08,.3,.6\n")
    assert top_of(scores, 0) == [("cat", 0.7), ("dog", 0.2), ("fox", 0.06)]
    assert top_of(scores, 1) == [("fox", 0.6), ("élan", 0.3), ("dog", 0.08)]
    assert top_of(read(CLEAN), 2) == [("dog", 0.75), ("cat", 0.25)]


def test_a_label_that_stands_for_several_classes_is_one_top_prediction():
    pool = Pool("", ["a", "b"], ["dog", "cat"], ordered=True)
    values = [[0.3, 0.3, 0.35, 0.05], [0.1, 0.05, 0.6, 0.25]]
    scores = scores_from_array(values, pool, ["pug", "collie", "cat", "fox"], {"dog": ["pug", "collie"]}, None)
    assert top_of(scores, 0) == [("dog", 0.6), ("cat", 0.35), ("fox", 0.05)]


@pytest.mark.parametrize("labels", [["cat", "dog"], ["", ""]], ids=["labelled", "unlabelled"])
def test_a_live_model_gives_its_top_predictions_to_the_pass(labels):
    pool = Pool("", ["a", "b"], labels, [Image.new("RGB", (32, 32))] * 2)
    task = "single-label" if any(labels) else "unlabelled"
    scorer = Scorer(lambda images: [[0.2, 0.7, 0.1]] * len(images), "", labels, ["cat", "dog", "fox"], {}, task)
    arrays = process(pool, None, scorer, None).arrays
    assert arrays["top_classes"].tolist() == [[b"dog", b"cat", b"fox"]] * 2
    assert arrays["top_probabilities"][1] == pytest.approx([0.7, 0.2, 0.1])


def test_a_table_of_confidences_has_no_top_predictions(read):
    text = table(confidence=[0.9, 0.2, 0.75], predicted=["cat", "dog", "cat"])
    assert read(text, pool=Pool("", POOL.names, ["cat"] * 3)).top == {}
    assert read(table(confidence=CATS)).top == {}
