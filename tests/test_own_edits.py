"""The user's own functions and overlays."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from test_accounts import Costs, marked, scan

import biaslens
from biaslens import BiaslensError
from biaslens.edits.generator import Edit, Job
from biaslens.edits.own import OwnEdits
from biaslens.inputs.images.decoding import STORED_SIZE


def add_mark(image):
    ImageDraw.Draw(image).rectangle((39, 3, 44, 8), "#ff1010")
    return image


def remove_mark(image):
    image.paste(image.crop((31, 3, 37, 9)), (39, 3))
    return image


def own(run, name):
    return [cause for cause in run.causes if cause.attributes == [name]]


@pytest.mark.parametrize("cost", [0.6, -0.6])
def test_an_overlay_is_tested_in_both_directions(stage, tmp_path, cost):
    Image.new("RGB", (6, 6), "#ff1010").save(tmp_path / "token.png")
    run = scan(stage, Costs(lambda image: {"always": True} | Costs().seen(image), always=max(-cost, 0), mark=cost))
    run.confirm(overlay=tmp_path / "token.png", label="disc")
    [cause] = own(run, "token.png")
    assert (cause.verdict, cause.slice_ids, cause.share) == ("confirmed", [], None)
    assert cause.effect == pytest.approx(-cost, abs=0.05)


@pytest.mark.parametrize(("function", "effect"), [(add_mark, -0.6), (remove_mark, 0.6)])
def test_a_function_that_adds_or_removes_what_a_slice_has_explains_it(stage, function, effect):
    run = scan(marked(stage), Costs(mark=0.6))
    run.confirm(edits={"mine": function}, masks=stage.masks, label="disc", slices="s1", trials=0)
    [cause] = own(run, "mine")
    assert (cause.verdict, cause.slice_ids, cause.part) == ("confirmed", ["s1"], None)
    assert (cause.effect, cause.share) == pytest.approx((effect, 1), abs=0.1)


def test_an_edit_with_an_effect_does_not_explain_a_slice_that_it_has_nothing_to_do_with(stage):
    run = scan(stage, Costs(sea=0.3, mark=0.5))
    run.confirm(edits={"mine": add_mark}, label="disc", forbid=["background", "subject"])
    [cause] = own(run, "mine")
    assert (cause.verdict, cause.slice_ids, run.slices[0].explained) == ("confirmed", [], 0)


def test_investigate_takes_a_function_from_a_file(stage, tmp_path):
    (tmp_path / "mine.py").write_text("from test_own_edits import add_mark as stamp\n")
    found = scan(stage, Costs(mark=0.6)).investigate(
        "disc", edit=f"{tmp_path}/mine.py:stamp", masks=stage.masks, rounds=1
    )
    assert found.headline == "The model is less sure of disc with “stamp”."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edits": {"mine": lambda image: None}}, '"mine" returned NoneType'),
        ({"edits": {"mine": lambda image: 1 / 0}}, '"mine" failed.*division by zero'),
        ({"edits": {"mine": 3}}, '"mine" cannot be called'),
        ({"edits": [add_mark]}, "edits is .*Give a dict"),
        ({"edit": "mine.py"}, "file.py:name"),
        ({"edit": "absent.py:f"}, "absent.py:f.* cannot be loaded"),
        ({"overlay": "absent.png"}, "absent.png cannot be read"),
        ({"overlay": "clear.png"}, "clear.png is wholly transparent"),
    ],
)
def test_a_bad_edit_is_named(options, message, pool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGBA", (4, 4)).save("clear.png")
    run = biaslens.scan(pool.images, model=pool.model, embeddings=pool.embeddings)
    with pytest.raises(BiaslensError, match=message):
        run.confirm(**options)


@pytest.mark.parametrize("mode", ["RGBA", "P", "LA"])
def test_an_overlay_of_the_whole_frame_keeps_its_place_and_its_transparency(mode, tmp_path):
    frame = Image.new("RGBA", (100, 100))
    frame.paste("white", (0, 80, 20, 100))
    frame.convert(mode).save(tmp_path / "frame.png")
    edits = OwnEdits({}, (), tmp_path / "frame.png")
    result = edits.apply(Job(0, "", 0), Image.new("RGB", (200, 150), "navy"), [Edit(edits.attributes[0], 1)]).image
    white = np.asarray(result).min(axis=2) > 200
    assert white[125:, :35].all() and white.mean() < 0.05


def test_a_logo_keeps_its_size_against_a_photo_that_was_reduced(tmp_path):
    logo = Image.new("RGBA", (400, 400))
    logo.paste("white", (0, 0, 390, 390))
    logo.save(tmp_path / "logo.png")
    photo = Image.new("RGB", (1000, 700))
    photo.info[STORED_SIZE] = 3000, 2100
    edits = OwnEdits({}, (), tmp_path / "logo.png")
    result = edits.apply(Job(0, "", 0), photo, [Edit(edits.attributes[0], 1)]).image
    assert np.mean(np.asarray(result) > 128) == pytest.approx(390**2 / 3000 / 2100, rel=0.05)
