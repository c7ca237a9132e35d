"""A name must be true of the pictures. Here each embedding is made of the phrases that are true of it."""

import json
import re

import numpy as np
import pytest
from chat_server import KEY, reply
from PIL import Image, ImageDraw
from pools import write_pool
from simulated import f1
from staged import ANY_TEXT, BANK, PHRASES, Encoder

import biaslens
from biaslens.core.errors import BiaslensError
from biaslens.core.stats import figure
from biaslens.core.vectors import unit
from biaslens.discover.describe.naming import Name
from biaslens.embeddings.encoders import DEFAULT_ENCODER
from biaslens.embeddings.people import A_PERSON, AGE, GENDER, SKIN
from biaslens.inputs.captions import Caption

SIZE = 300
ROWS = np.arange(SIZE)
WEAK = ROWS < 45
UNSPOKEN = unit(np.random.default_rng(1).normal(size=768))


def scan(parts, weak=WEAK, labels=("dog",) * SIZE, noise=0.04, **options):
    """`parts` pairs a vector with the images that have it."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(0, noise, (SIZE, 768)) + ANY_TEXT / 2 + sum(np.outer(has, vector) for vector, has in parts)
    scores = rng.uniform(0.7, 0.99, SIZE) - 0.5 * weak
    return biaslens.scan(labels=list(labels), scores=scores, embeddings=vectors, encoder=DEFAULT_ENCODER, **options)


def members(found, size=SIZE):
    return np.isin(np.arange(size), list(map(int, found.members)))


def test_a_phrase_from_beyond_the_bank_names_a_slice_with_its_share():
    assert "with a javelin" not in [each.text for each in BANK.captions]
    run = scan([(PHRASES["with a javelin"], WEAK)])
    [found] = run.slices
    assert found.names[0] == "with a javelin"
    assert (found.name_share.value > 0.9, found.rest_name_share.value < 0.1) == (True, True)
    assert "“with a javelin” holds of" in run.report("md")


def test_in_a_sample_a_share_is_counted_on_the_images_that_were_judged():
    [found] = scan([(PHRASES["with a javelin"], WEAK)], sample=150).slices
    assert found.name_share.count == len(found.members) < found.size
    assert 0 < found.rest_name_share.count <= 150 - len(found.members)


def test_a_phrase_that_few_members_show_is_no_name():
    """The slice's mean leans its way, and that of the rest does not."""
    [found] = scan([(1.5 * UNSPOKEN, WEAK), (0.6 * PHRASES["with a javelin"], ROWS < 9)]).slices
    assert (f1(members(found), WEAK) > 0.9, found.names, found.name_share) == (True, ["unnamed"], None)


def test_a_phrase_that_the_whole_class_shows_is_no_name():
    [found] = scan([(UNSPOKEN, WEAK), (PHRASES["with a javelin"], 1 + 0.2 * WEAK)]).slices
    assert found.names == ["unnamed"]


def test_a_slice_is_named_by_what_it_lacks():
    [found] = scan([(PHRASES["with a javelin"], ~WEAK), (UNSPOKEN, WEAK)]).slices
    assert found.names[0] == "without a javelin"


def test_without_the_text_model_slices_are_found_and_the_report_says_why_they_have_no_words(monkeypatch, caplog):
    def refuse(self, texts):
        raise BiaslensError("It cannot be downloaded.")

    monkeypatch.setattr(Encoder, "embed_texts", refuse)
    monkeypatch.setattr(Encoder, "fingerprint", "absent")
    run = scan([(PHRASES["with a javelin"], WEAK)])
    assert [each.names for each in run.slices] == [["unnamed"]]
    assert "No phrase names a slice" in run.report("md") and "It cannot be downloaded." in caplog.text


def looks(trait, level):
    return 3 * unit(BANK.of_people(trait.levels[level]).mean(axis=0) - BANK.of_people(A_PERSON).mean(axis=0))


@pytest.mark.parametrize("labels", [("female", "male"), ("0", "1"), ("isFemale", "isMale"), ("smiling", "serious")])
def test_people_are_grouped_by_their_looks_but_never_against_their_label(labels, tmp_path):
    """The weak slice has dark skin, and the encoder also takes it for masculine."""
    run = scan(
        [
            (6 * BANK.of_people(A_PERSON[:2]).mean(axis=0), ROWS >= 0),
            (looks(SKIN, "with dark skin"), ROWS % 150 < 45),
            (looks(SKIN, "with light skin"), ROWS % 150 >= 45),
            (looks(GENDER, "masculine-presenting"), WEAK | (ROWS >= 150)),
            (looks(GENDER, "feminine-presenting"), ~WEAK & (ROWS < 150)),
            (looks(AGE, "younger adults"), ROWS >= 0),
        ],
        labels=np.repeat(labels, 150),
        noise=0.1,
    )
    [found] = run.slices
    assert (found.label, found.category, f1(members(found), WEAK) > 0.9) == (labels[0], "demographic", True)
    assert any("dark skin" in name for name in found.names)
    words = " ".join(found.names)
    assert labels[0] == "smiling" or "masculine" not in words
    assert "emale" not in labels[0] or not re.search(r"\bman\b|moustache|beard", words)
    run.card(tmp_path / "card.md")
    assert "encoder's impression" in run.report("md") and found.names[0] not in (tmp_path / "card.md").read_text()


def pictures(change):
    rng = np.random.default_rng(0)
    images = []
    for weak in WEAK:
        smooth = Image.fromarray(rng.integers(70, 190, (5, 5, 3), np.uint8)).resize((96, 96), Image.Resampling.BICUBIC)
        images.append(change(smooth, rng) if weak else smooth)
    return images


def marked(image, rng):
    x, y = rng.integers(5, 80, 2)
    ImageDraw.Draw(image).ellipse((x, y, x + 9, y + 9), "#ffee22")
    return image


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (marked, "with a small yellow mark"),
        (
            lambda image, _: Image.fromarray(np.uint8(np.asarray(image) + np.array([-30, 15, 0]))),
            "less red than the rest",
        ),
    ],
)
def test_what_the_encoder_cannot_see_is_found_and_named_from_the_pixels(change, name):
    found = scan([(UNSPOKEN, ROWS >= 0)], pool=pictures(change)).slices[0]
    assert name in found.names and f1(members(found), WEAK) > 0.9


def patches(colours):
    return [Image.fromarray(np.uint8(each)).resize((96, 96), Image.Resampling.NEAREST) for each in colours]


@pytest.mark.parametrize(
    ("gains", "green"),
    [
        pytest.param((1, 1, 0.6), [], id="yellow"),
        pytest.param((0.6, 1, 1), [], id="cyan"),
        pytest.param((0.7, 1, 0.7), ["greener than the rest"], id="green"),
        pytest.param((1, 0.7, 1), ["less green than the rest"], id="magenta"),
    ],
)
def test_a_tint_is_named_for_green_only_if_green_moves_against_both_red_and_blue(gains, green):
    """Each picture has a white patch, which shows the light, and colours that vary more than the tint moves them."""
    rng = np.random.default_rng(0)
    colours = rng.integers(0, 256, (SIZE, 2, 2, 3))
    colours[:, 0, 0] = rng.integers(235, 256, (SIZE, 3))
    colours[WEAK] = colours[WEAK] * gains
    found = scan([(UNSPOKEN, WEAK)], pool=patches(colours)).slices[0]
    assert f1(members(found), WEAK) > 0.9
    assert [name for name in found.names if "green" in name] == green


def test_neutral_light_among_warm_and_cool_is_neither_greener_nor_less_green():
    rng = np.random.default_rng(0)
    colours = rng.integers(0, 150, (SIZE, 2, 2, 3))
    colours[:, 0, 0] = 200 + np.outer(rng.uniform(-40, 40, SIZE) * ~WEAK, [1, 0, -1])
    found = scan([(UNSPOKEN, WEAK)], pool=patches(colours)).slices[0]
    assert f1(members(found), WEAK) > 0.9
    assert not [name for name in found.names if "green" in name]


def test_a_language_model_proposes_names_that_are_checked_like_any_other(server, tmp_path, monkeypatch):
    pool = write_pool(tmp_path)
    vectors = pool.vectors + 3 * np.outer(pool.dark, UNSPOKEN)
    monkeypatch.setitem(PHRASES, "under a gazebo roof", UNSPOKEN)
    monkeypatch.setitem(PHRASES, "with a young girl", UNSPOKEN)
    monkeypatch.setattr(Encoder, "fingerprint", "with a tarpaulin")
    given = {"scores": pool.scores, "embeddings": vectors, "encoder": DEFAULT_ENCODER, "judge": "none"}
    files = [pool.images / name for name in pool.names]
    for row, file in enumerate(files):  # so that no measure names the slice
        Image.fromarray(np.random.default_rng(row).integers(0, 256, (32, 32, 3), np.uint8)).save(file)
    biaslens.scan(files, **given)
    assert not server.requests

    server.script = [reply(("propose_names", {"phrases": ["on the moon", "with a young girl", "under a gazebo roof"]}))]
    run = biaslens.scan(files, **given, llm=server.url, llm_model="m")
    [found] = run.slices
    assert (found.names[0], found.named_by) == ("under a gazebo roof", "language model")
    assert not {"on the moon", "with a young girl"} & set(found.names)
    assert "data:image/jpeg" in json.dumps(server.requests) and KEY not in run.report("json")


def test_a_language_model_that_fails_costs_only_its_names(server, pool):
    server.script = [(401, {"error": {"message": "no"}})]
    run = biaslens.scan(pool.images, **pool.given, llm=server.url, llm_model="m")
    assert run.slices[0].names[0] == "a dark photo"
    assert "The language model could not be used" in run.report("md")


def test_a_language_model_is_refused_where_its_names_could_not_be_checked(server, pool):
    files = [pool.images / name for name in pool.names]
    with pytest.raises(BiaslensError, match="encoder="):
        biaslens.scan(files, scores=pool.scores, embeddings=pool.vectors, llm=server.url)


def test_wordnet_ids_read_as_words():
    run = scan([(PHRASES["with a javelin"], WEAK)], labels=["n01440764"] * SIZE)
    assert "s1. Tench," in run.report("md") and run.slices[0].label == "n01440764"


@pytest.mark.parametrize(
    ("members", "others", "count", "is_true"), [(8, 3, 12, False), (32, 12, 48, True), (9, 1, 12, True)]
)
def test_a_few_images_need_a_wider_lead_to_name_a_slice(members, others, count, is_true):
    shares = (figure(np.arange(count) < hits) for hits in (members, others))
    assert Name(Caption("with pen marks"), *shares).is_true == is_true
