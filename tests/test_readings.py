"""Labels and scores in the forms that users bring give the clean form's values, or a refusal that names the cause."""

import json
import logging
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from pools import write_csv

import biaslens
from biaslens import BiaslensError
from biaslens.inputs.intake import open_inputs, take_in
from biaslens.inputs.tables.table import Columns

CLASSES = np.array(["ant", "bee", "cow", "doe"])
RNG = np.random.default_rng(0)
TRUTH = np.arange(80) % 4
LOGITS = RNG.normal(0, 1.5, (80, 4)) + 2.5 * np.eye(4)[TRUTH]
PROBABILITIES = np.exp(LOGITS) / np.exp(LOGITS).sum(axis=1, keepdims=True)
RANKS = np.argsort(-PROBABILITIES)
SORTED = np.take_along_axis(PROBABILITIES, RANKS, 1)
NAMES = [f"{row:03}.jpg" for row in range(80)]
LABELS = pd.DataFrame({"file_name": NAMES, "label": CLASSES[TRUTH]})
OWN = PROBABILITIES[np.arange(80), TRUTH]


def table(**columns):
    return pd.DataFrame({"file_name": NAMES, **columns})


def per_class(values):
    return table(**dict(zip(CLASSES, values.T, strict=True)))


def read(scores, labels=LABELS, classes=None, **columns):
    columns = Columns(**columns)
    pool = open_inputs(None, labels, scores, columns, classes)
    nothing = {"embeddings": None, "group": None, "attribute": (), "split": None}
    return take_in(pool, scores=scores, classes=classes, mapping={}, columns=columns, **nothing)


def doubted(*given):
    return " ".join(f"{each.problem} {each.remedy}" for each in read(*given).doubts)


def ranked(k, class_title, score_title, classes=CLASSES, first=0):
    ranks = {class_title.format(rank + first): classes[RANKS[:, rank]] for rank in range(k)}
    return table(**ranks, **{score_title.format(rank + first): SORTED[:, rank] for rank in range(k)})


def test_two_lines_say_how_they_were_read(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("biaslens"), "propagate", True)
    with caplog.at_level(logging.INFO, "biaslens"):
        assert read(per_class(LOGITS)).scores.confidence == pytest.approx(OWN)
    labels, scores = dict.fromkeys(caplog.messages)  # pytest listens to this logger and to the root
    assert labels.startswith("Labels: one an image") and 'the column "label"' in labels
    assert scores.startswith('Scores: logits for "ant", "bee"')


@pytest.mark.parametrize(
    ("scores", "classes"),
    [
        (ranked(4, "label_{}", "prob_{}"), None),
        (ranked(4, "top{}_class", "top{}_score", first=1), None),
        (ranked(4, "index_{}", "prob_{}", np.arange(4)), CLASSES.tolist()),
        (table(label=list(map(str, CLASSES[RANKS].tolist())), prob=list(map(str, SORTED))), None),
    ],
)
def test_ranks_are_not_classes(scores, classes):
    found = read(scores, classes=classes).scores
    assert found.confidence == pytest.approx(OWN, abs=1e-6) and list(found.predicted) == list(CLASSES[RANKS[:, 0]])


def test_the_output_of_a_transformers_pipeline(tmp_path):
    answers = [[{"label": CLASSES[c], "score": PROBABILITIES[row, c]} for c in RANKS[row]] for row in range(80)]
    lines = (json.dumps({"image": name, "output": each}) for name, each in zip(NAMES, answers, strict=True))
    (tmp_path / "scores.jsonl").write_text("\n".join(lines))
    assert read(tmp_path / "scores.jsonl").scores.confidence == pytest.approx(OWN)


def test_a_true_class_outside_the_top_k_gets_an_even_share_and_is_counted():
    intake = read(ranked(2, "label_{}", "prob_{}"))
    listed = (RANKS[:, :2] == TRUTH[:, None]).any(axis=1)
    assert intake.scores.confidence[listed] == pytest.approx(OWN[listed])
    left = 1 - SORTED[~listed, :2].sum(axis=1)
    assert intake.scores.confidence[~listed] == pytest.approx(left / 2)  # two classes are not listed
    assert f"For {np.sum(~listed)} of 80 images" in " ".join(intake.scores.notes)


@pytest.mark.parametrize("titles", [("predicted", "confidence"), ("label", "confidence"), ("top_class", "prob")])
def test_the_confidence_of_the_answer_is_not_that_of_the_true_class(titles):
    scores = table(**dict(zip(titles, (CLASSES[RANKS[:, 0]], SORTED[:, 0]), strict=True)))
    with pytest.raises(BiaslensError, match="add --top-k"):
        read(scores)
    right = RANKS[:, 0] == TRUTH
    confidence = read(scores, top_k=True).scores.confidence
    assert confidence[right] == pytest.approx(OWN[right]) and confidence[~right].max() < 0.5


def test_a_lone_confidence_that_never_falls_to_chance_is_doubted():
    assert "No confidence falls below one in 4" in doubted(table(confidence=SORTED[:, 0]))
    assert not doubted(table(confidence=OWN))
    assert not doubted(table(true_class_probability=SORTED[:, 0]))


@pytest.mark.parametrize("scores", [per_class(SORTED), SORTED])
def test_sorted_rows_are_refused(scores):
    with pytest.raises(BiaslensError, match="sorted in descending order"):
        read(scores, classes=CLASSES.tolist())


def test_columns_in_another_order_are_doubted():
    assert "no better than chance" in doubted(per_class(RNG.dirichlet([1] * 4, 80)))
    sure = np.eye(4)[TRUTH] * 0.8 + 0.05
    assert 'The order that would fit is "ant,bee,doe,cow"' in doubted(per_class(sure[:, [0, 1, 3, 2]]))
    one_class_lost = np.eye(4)[np.minimum(TRUTH, 2)] * 0.8 + 0.05  # a real failure, which no order mends
    assert not doubted(per_class(one_class_lost))


@pytest.mark.parametrize("top_k", [False, True])
@pytest.mark.parametrize("threshold", [0.5, 0.8])
def test_a_sigmoid_called_confidence_is_known_by_its_predictions(threshold, top_k):
    truth, sigmoid = TRUTH % 2, 1 / (1 + np.exp(LOGITS[:, 0] - 3 * (TRUTH % 2)))
    scores = table(predicted=(sigmoid > threshold).astype(int), confidence=sigmoid)
    found = read(scores, table(label=truth), top_k=top_k).scores
    assert found.confidence == pytest.approx(np.where(truth, sigmoid, 1 - sigmoid))
    assert list(found.predicted) == list(scores["predicted"].astype(str))


def test_a_weak_sigmoid_is_doubted():
    sigmoid = np.where(TRUTH % 2, 0.9, np.where(np.arange(80) < 50, 0.2, 0.7))
    assert 'wrong on most images that are not "1"' in doubted(sigmoid, table(label=TRUTH % 2))


def test_an_unsure_answer_is_not_the_true_class_either():
    unsure = table(predicted=CLASSES[RANKS[:, 0]], confidence=np.minimum(SORTED[:, 0], 0.45))
    assert "No confidence falls below one in 4" in doubted(unsure)


def test_positions_are_named_by_classes_that_are_numbers():
    scores = ranked(4, "index_{}", "p{}", np.arange(4))
    assert read(scores, table(label=TRUTH + 1), list("1234")).scores.confidence == pytest.approx(OWN)


def test_one_hot_labels_with_a_hole_are_doubted():
    labels = per_class(np.char.mod("%e", np.eye(4)[TRUTH]))  # as np.savetxt writes them
    assert read(per_class(PROBABILITIES), labels).task == "single-label"
    labels.loc[0, "ant"] = ""
    assert "sum to one as a softmax's do" in " ".join(read(per_class(PROBABILITIES), labels).notes)


def test_a_class_of_one_image_among_large_ones():
    rng = np.random.default_rng(0)
    given = {"labels": ["ant"] * 120 + ["zebra"], "scores": rng.random(121), "embeddings": rng.normal(size=(121, 8))}
    assert [len(biaslens.scan(**given, seed=seed).audit.classes) for seed in range(4)] == [2] * 4
    assert not read(per_class(PROBABILITIES)).notes


def test_a_sigmoid_is_not_the_probability_of_the_true_class():
    labels = table(label=TRUTH % 2)
    sigmoid = PROBABILITIES[:, 1::2].sum(axis=1)
    own = np.where(TRUTH % 2, sigmoid, 1 - sigmoid)
    for scores in (sigmoid, table(confidence=sigmoid)):
        with pytest.raises(BiaslensError, match='probability of the class "1"'):
            read(scores, labels)
    for scores, classes in ((sigmoid, ["1"]), (table(score=sigmoid), None), (own, None)):
        assert read(scores, labels, classes).scores.confidence == pytest.approx(own)


@pytest.mark.parametrize("absent", [0, -1])
def test_one_hot_labels_follow_the_scores(absent):
    labels = per_class(np.where(np.eye(4)[TRUTH], 1, absent))
    softmax = read(per_class(PROBABILITIES), labels)
    assert softmax.task == "single-label" and softmax.scores.confidence == pytest.approx(OWN)
    sigmoids = read(per_class(1 / (1 + np.exp(-LOGITS))), labels)
    assert sigmoids.task == "multi-label" and np.array_equal(sigmoids.truth.answers, np.eye(4)[TRUTH])


def test_unknown_labels_are_counted():
    answers = np.eye(4)[TRUTH]
    answers[:7, 0], answers[7:9, 1] = np.nan, -1
    assert "9 of the 320 labels are blank or -1" in " ".join(read(per_class(PROBABILITIES), per_class(answers)).notes)


def test_one_confidence_is_refused_for_several_labels():
    with pytest.raises(BiaslensError, match=r'no scores for "ant", "bee".*a column for each label'):
        read(table(confidence=OWN), table(labels=["ant; bee", "bee"] * 40), task="multi-label")


def test_a_file_of_both_labels_and_scores_is_read_once(tmp_path, monkeypatch):
    per_class(PROBABILITIES).assign(label=CLASSES[TRUTH]).to_csv(path := tmp_path / "both.csv", index=False)
    monkeypatch.setattr(pd, "read_csv", read_csv := Mock(wraps=pd.read_csv))
    intake = read(path, path)
    assert intake.scores.confidence == pytest.approx(OWN) and read_csv.call_count == 1
    assert intake.pool.score_table is None  # or the scan would hold the table to its end


def test_no_finding_is_a_negative_of_every_label():
    texts = ["ant|bee", "bee", "No Finding", "cow|doe"] * 20
    answers = read(per_class(PROBABILITIES), table(labels=texts)).truth.answers
    assert answers[:4].tolist() == [[1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0], [0, 0, 1, 1]]


def label_studio(name, label):
    choice = {"type": "choices", "value": {"choices": [label]}}
    return {"data": {"image": name}, "annotations": [{"result": [choice]}]}


PAIRS = list(zip(NAMES, CLASSES[TRUTH].tolist(), strict=True))
EXPORTS = {
    "val.txt": "".join(f"{name} {label}\n" for name, label in PAIRS),
    "headerless.csv": "".join(f"{name},{label}\n" for name, label in PAIRS),
    "studio.json": json.dumps([label_studio(*pair) for pair in PAIRS]),
    "fiftyone.json": json.dumps({"classes": list(CLASSES), "labels": dict(zip(NAMES, TRUTH.tolist(), strict=True))}),
    "mapping.json": json.dumps(dict(PAIRS)),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_label_lists_and_exports(name, tmp_path):
    (tmp_path / name).write_text(EXPORTS[name])
    assert read(per_class(PROBABILITIES), tmp_path / name).scores.confidence == pytest.approx(OWN)


def test_an_archive_is_called_one(tmp_path, cli):
    write_csv(tmp_path / "photos.zip", [["PK"]])
    status, _, err = cli("scan", tmp_path / "photos.zip", "--scores", "s.csv", "--out", tmp_path / "run")
    assert status == 2 and "is an archive. Unpack it" in err
