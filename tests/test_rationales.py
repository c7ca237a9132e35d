import json

import numpy as np
import pytest
from hub import download_or_skip
from networks import colour_reader, write_squares
from PIL import Image, ImageOps

import biaslens
from biaslens import BiaslensError
from biaslens.explain.rationales.attributions import word_attributions
from biaslens.inputs.rationales import read_annotations

WORDS = ["a", "truly", "wonderful", "film"]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture
def files(tmp_path):
    marks = {"near": [0, 0, 1, 0], "<far>": [1, 1, 0, 0]}
    annotations = [{"item": i, "group": g, "tokens": WORDS, "rationale": marks[g]} for i in range(8) for g in marks]
    scores = [{"item": item, "scores": [0, 2, 3, 1]} for item in range(8)]
    return write_lines(tmp_path / "marks.jsonl", annotations), write_lines(tmp_path / "model.jsonl", scores)


def test_agreement_its_gap_and_its_outputs(files, cli, tmp_path):
    other = write_lines(tmp_path / "other.jsonl", [{"item": str(item), "scores": [3, 2, 1, 0]} for item in range(8)])
    (card := tmp_path / "README.md").write_text("# Mine\n")
    arguments = "rationales", files[0], "--attributions", files[1], "--attributions", other, "--into", card
    result = json.loads(cli(*arguments, "--json", "--out", tmp_path / "r.html")[1])
    assert {name: (each["f1"], each["iou"]) for name, each in result["groups"].items()} == {
        "near": (1, 1),
        "<far>": (0.5, 0),
    }
    assert [(each["gap"]["best"], each["gap"]["value"]) for each in result["models"]] == [("near", 0.5), ("<far>", 1)]
    assert result["gap"]["p_value"] < 0.001 and result["between"][0]["f1"]["value"] == 0
    once = card.read_text()
    assert cli(*arguments)[0] == 0 and card.read_text() == once and once.startswith("# Mine\n")
    assert all("&lt;far&gt;" in text and "<far>" not in text for text in (once, (tmp_path / "r.html").read_text()))


def test_random_attributions_show_a_gap_about_one_time_in_twenty_however_much_each_group_marks(tmp_path):
    p_values = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        words = ["w"] * 10
        marks = [
            {"item": item, "group": group, "tokens": words, "rationale": (rng.permutation(10) < k).tolist()}
            for item in range(40)
            for group, k in zip("abcd", (1, 3, 3, 6), strict=True)
        ]
        scores = write_lines(tmp_path / "s.jsonl", [{"item": item, "scores": list(range(10))} for item in range(40)])
        result = biaslens.rationales(write_lines(tmp_path / "m.jsonl", marks), attributions=scores)
        p_values.append(result.gap.p_value)
    assert (result.gap.best, result.gap.worst, result.groups["d"].chance) == ("d", "a", pytest.approx(0.6))
    assert np.sum(np.array(p_values) <= 0.05) <= 3
    assert 0.25 < np.median(p_values) < 0.75  # a test that is too cautious raises no alarm either


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (0, "[1, 1, 0, 0]", "[1, 1, 0]", "marks.jsonl line 2 has 3 marks for 4 words"),
        (0, '"group": "near", ', "", 'line 1 has no "group"'),
        (0, "truly", "very", "line 1 and .*line 2 .*different words"),
        (1, "[0, 2, 3, 1]", "[0, 2]", "model.jsonl line 1 has 2 scores"),
        (1, '"item": 3', '"item": 33', 'no scores for item "3"'),
    ],
)
def test_bad_lines_are_named(files, file, old, new, message):
    files[file].write_text(files[file].read_text().replace(old, new, 1))
    with pytest.raises(BiaslensError, match=message):
        biaslens.rationales(files[0], attributions=files[1])


def test_pixel_rationales_from_a_live_model_and_from_files(tmp_path):
    write_squares(tmp_path, 6)
    ImageOps.invert(Image.open(tmp_path / "masks/cool/00.png").convert("L")).save(tmp_path / "ground.png")
    np.save(tmp_path / "map.npy", np.asarray(Image.open(tmp_path / "ground.png"))[::2, ::2])
    images = sorted(tmp_path.glob("images/*/*"))
    masks = {"square": "masks/cool/00.png", "ground": "ground.png"}
    marks = [{"item": path.name, "group": g, "image": str(path), "mask": masks[g]} for path in images for g in masks]
    maps = write_lines(tmp_path / "maps.jsonl", [{"item": path.name, "scores": "map.npy"} for path in images])
    result = biaslens.rationales(write_lines(tmp_path / "m.jsonl", marks), attributions=maps, model=colour_reader(1))
    assert [each.gap.best for each in result.models] == ["ground", "square"]
    assert result.models[1].groups["square"].f1 == 1


def test_the_published_table(bench):
    folder = bench / "rationales"
    groups = biaslens.rationales(
        folder / "annotations.jsonl", attributions=folder / "attributions.jsonl"
    ).groups.values()
    assert [each.f1 for each in groups] == pytest.approx([0.280, 0.212, 0.277, 0.249, 0.247, 0.282], abs=0.005)
    assert [each.iou for each in groups] == pytest.approx([0.024, 0.040, 0.052, 0.032, 0.016, 0.052], abs=0.005)


@pytest.mark.hub
def test_a_live_text_classifier(files):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    marks = read_annotations(files[0])
    download_or_skip(name)
    result = biaslens.rationales(files[0], model=name, method="gradient")
    assert result.groups["near"].f1 == 1
    # Rollout shares out one unit of attention, some of it to the special tokens.
    shares = word_attributions(name, "rollout", marks)["0"]
    assert shares.shape == (4,) and shares.min() > 0 and 0.1 < shares.sum() < 1
