import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pools import write_pool

import biaslens
from biaslens.app.cli.arguments import parse
from biaslens.core import store
from biaslens.core.records import Records
from biaslens.core.vectors import unit
from biaslens.embeddings import index
from biaslens.embeddings.bank import load_bank
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.search import language
from biaslens.search.queries import Queries

LABEL = "<img src=x onerror=alert(1)>"
STORED = store.read(Path(__file__).parent / "runs" / "format-1")
VOCABULARY = load_bank(open_encoder(DEFAULT_ENCODER)).vocabulary.vectors
ANY_TEXT = VOCABULARY.mean(axis=0)
THINGS = "cat", "dog", "snow", "collar", "bell", "tiger"
WORDS = dict(zip(THINGS, unit(VOCABULARY[500::1000] - ANY_TEXT), strict=False))


class Encoder:
    """Adds up the words that it knows, and so ignores "not" as a real encoder does."""

    name = DEFAULT_ENCODER
    precision = "fp32"
    fingerprint = "word sums"

    def embed_images(self, images):
        return unit([WORDS[image.info["shows"]] + 0.3 * unit(ANY_TEXT) for image in images])

    def embed_texts(self, texts):
        unknown = unit(np.random.default_rng(0).normal(size=len(ANY_TEXT)))
        return np.array([ANY_TEXT + sum([WORDS[w] for w in WORDS if w in text] or [unknown]) / 2 for text in texts])


class Pool:
    """Of the cats, 40% are in the snow and score low. Of the dogs, 15% have a collar and three a bell."""

    def __init__(self, folder=None, noise=0.04):
        size = 300
        rng = np.random.default_rng(0)
        place = np.arange(size) / size
        self.shows = {
            "cat": place < 0.5,
            "dog": place >= 0.5,
            "snow": place < 0.2,
            "collar": place >= 0.925,
            "bell": np.isin(np.arange(size), size // 2 + np.arange(3)),
        }
        vectors = sum(shown[:, None] * WORDS[word] for word, shown in self.shows.items())
        labels = np.where(self.shows["cat"], "cat", "dog")
        records = Records(
            names=np.arange(size).astype(str),
            labels=labels,
            confidence=rng.uniform(0.7, 1, size) - 0.5 * self.shows["snow"],
            predicted=np.where(self.shows["snow"], "dog", labels),
            embeddings=unit(vectors + rng.normal(0, noise, vectors.shape)).astype(np.float32),
            duplicate_ids=np.arange(size),
        )
        self.queries = Queries(replace(STORED, records=records), Encoder(), folder)

    def names(self, *words, without=()):
        shown = np.all([*(self.shows[word] for word in words), *(~self.shows[word] for word in without)], axis=0)
        return set(np.flatnonzero(shown).astype(str))


@pytest.fixture(scope="module")
def pets():
    return Pool()


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    pool = write_pool(tmp_path_factory.mktemp("pool"), classes=(LABEL, "dog"), size=90)
    return biaslens.scan(pool.images, **pool.given, out=pool.images.parent / "run"), pool


@pytest.mark.parametrize(
    ("text", "wanted", "unwanted"),
    [
        ("not in the snow", [], ["in the snow"]),
        ("No glasses", [], ["glasses"]),
        ("a dog without a collar or a lead", ["a dog"], ["a collar", "a lead"]),
        ("cats that aren\N{RIGHT SINGLE QUOTATION MARK}t indoors", ["cats"], ["indoors"]),
        ("photos with no people, at night", ["at night"], ["people"]),
        ("no snow, ice or water", [], ["snow", "ice", "water"]),
        ("a man without a hat, glasses, or a beard", ["a man"], ["a hat", "glasses", "a beard"]),
        ("no people, at night or at dusk", ["at night", "at dusk"], ["people"]),
        ("a cat or a dog", ["a cat", "a dog"], []),
        ("a notebook in the north", ["a notebook in the north"], []),
        ('a "no entry" sign', ["a no entry sign"], []),
    ],
)
def test_negation_is_taken_out_of_the_text(text, wanted, unwanted):
    assert language.parse(text) == language.Request(wanted, unwanted)


@pytest.mark.parametrize("text", ["not", "a dog without", " , "])
def test_a_query_that_names_nothing_is_refused(text):
    with pytest.raises(biaslens.BiaslensError, match="does not say what to look for"):
        language.parse(text)


def test_all_that_show_it_are_returned_and_tested_in_their_own_class(pets):
    [snow], [collar] = (pets.queries.by_text(text, None) for text in ("snow", "a collar"))
    assert (snow.label, set(snow.members)) == ("cat", pets.names("snow"))
    assert (collar.label, set(collar.members)) == ("dog", pets.names("collar"))
    assert snow.ci[0] < -0.5 < snow.ci[1] < 0 and collar.ci[0] < 0 < collar.ci[1]


def test_a_negation_returns_the_other_images(pets):
    [cats] = pets.queries.by_text("not in the snow", "cat")
    assert set(cats.members) == pets.names("cat", without=["snow"]) and cats.ci[0] < 0.5 < cats.ci[1]
    [dogs] = pets.queries.by_text("a dog without a collar", None)
    assert set(dogs.members) == pets.names("dog", without=["collar"]) and dogs.no_gap_because is None
    across = pets.queries.by_text("not in the snow", None)[0]
    assert across.label is None and across.ci[0] < 0.5 < across.ci[1] < 1 and not across.unseen


def test_ruling_out_what_was_not_found_is_said(pets):
    assert pets.queries.by_text("a dog without a tiger or a collar", None)[0].unseen == ["a tiger"]
    assert pets.queries.by_text("a dog or a tiger", None)[0].unseen == []


@pytest.mark.parametrize(("text", "label"), [("a tiger", None), ("qqq", None), ("the", None), ("snow", "dog")])
def test_what_is_absent_matches_nothing(pets, text, label):
    assert pets.queries.by_text(text, label) == []


def test_a_whole_class_or_a_few_images_are_shown_without_a_gap(pets):
    for word, reason in ("dog", "whole class"), ("bell", "too few"):
        [found] = pets.queries.by_text(f"a {word}", None)
        assert (set(found.members), found.no_gap_because) == (pets.names(word), reason)
        assert {found.direction, found.gap, found.ci, found.p_value} == {None}


def test_an_example_finds_its_like_and_no_other_class(pets):
    like_snow = set(pets.queries.by_example([0], [], "0", None)[0].members)
    assert pets.names("snow") <= like_snow <= pets.names("cat") and len(like_snow) < 66
    assert set(pets.queries.by_example([100], [], "100", None)[0].members) <= pets.names("cat")


def test_an_example_from_elsewhere_matches_only_if_the_pool_has_its_like():
    pool, example = Pool(noise=0.02), Image.new("RGB", (8, 8))
    example.info["shows"] = "tiger"
    assert pool.queries.by_example([example], [], "a.png", None) == []
    example.info["shows"] = "cat"
    assert set(pool.queries.by_example([example], [], "a.png", None)[0].members) >= pool.names("cat", without=["snow"])


def test_a_large_pool_keeps_an_index_and_replaces_a_damaged_one(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "INDEXED_FROM", 100)
    monkeypatch.setattr(index.sys, "platform", "linux")
    kept = tmp_path / "faiss-index.npz"
    for _ in range(2):
        pool = Pool(folder=tmp_path)
        assert set(pool.queries.by_text("snow", None)[0].members) == pool.names("snow")
        assert kept.stat().st_size > 300 * len(ANY_TEXT) / 2
        kept.write_bytes(kept.read_bytes()[:1000])


def test_darkness_is_read_from_the_pixels_and_reported_significant_or_not(scanned):
    run, pool = scanned
    across, weak, fine = Queries(store.read(run.path), Encoder()).by_text("a dark photo", None)
    assert (across.label, across.size, set(weak.members)) == (None, pool.dark.sum(), pool.truth)
    assert weak.ci[0] < -0.6 < weak.ci[1] < 0 and fine.ci[0] < 0 < fine.ci[1]
    assert weak.p_value < 0.001 and fine.p_value > 0.05


def test_search_by_a_pool_image_from_the_command_line(scanned, cli):
    run, pool = scanned
    status, out, _ = cli("search", run.path, "--like", "dog/090.png", "--label", LABEL, "--json")
    assert (status, set(json.loads(out)["slices"][0]["members"])) == (0, pool.truth)
    assert "not corrected for the others" in " ".join(cli("search", run.path, "--like", "dog/090.png")[1].split())


def test_no_match_is_said_and_is_no_error(scanned, cli):
    path = scanned[0].path
    assert "Nothing here matches “a tiger”" in cli("search", path, "a tiger")[1]
    status, out, _ = cli("search", path, "a tiger", "--json")
    assert (status, json.loads(out)["slices"]) == (0, [])


def test_a_kept_query_is_marked_in_every_output(scanned, cli, tmp_path):
    run = biaslens.load(scanned[0].path)
    run.save(tmp_path / "run")
    arguments = "search", run.path, "a dark photo", "--label", "dog", "--keep", "asked for by the clinic"
    assert cli(*arguments)[0] == 0
    run = biaslens.load(run.path)
    assert (run.slices[-1].label, run.slices[-1].size, run.slices[-1].source) == ("dog", 30, "query")
    run.card(tmp_path / "card.md")
    for text in run.report("html"), run.report("md"), (tmp_path / "card.md").read_text():
        assert "unusually unsure on 1 slice." in text and "does not clearly differ from the rest" in text
        assert "not corrected for the search" in text
    assert [each.id_a for each in run.compare(run).slices] == ["s1"]
    with pytest.raises(biaslens.BiaslensError, match="no clear gap to explain"):
        run.confirm(slices=run.slices[-1].id)
    status, _, err = cli(*arguments)
    assert status == 2 and "already kept" in err


@pytest.mark.hub
def test_out_of_focus_finds_blurred_buildings(bench, siglip):
    pool = bench / "scenes"
    run = biaslens.scan(pool / "images", scores=pool / "settings/blur/scores.csv", embeddings=pool / "embeddings.npz")
    edits = {
        row["file_name"]: row["edit"] for row in csv.DictReader((pool / "attributes.csv").read_text().splitlines())
    }
    [found] = run.search("out of focus", label="buildings")
    assert found.size >= 15 and np.mean([edits[name] == "blur" for name in found.members[:20]]) >= 0.8


def test_the_text_may_follow_an_option():
    assert parse(["search", "run", "--label", "a", "snow"]) == parse(["search", "run", "snow", "--label", "a"])


def test_examples_add_up_and_one_against_rules_its_like_out(pets):
    assert set(pets.queries.by_example([0, 1, 2], [], "three", None)[0].members) == pets.names("snow")
    [cats] = pets.queries.by_example([100, 101, 102], [0], "cats", None)
    assert set(cats.members) == pets.names("cat", without=["snow"])


def test_several_examples_and_a_picture_from_the_command_line(scanned, cli, tmp_path):
    run, pool = scanned
    sheet = tmp_path / "matches.png"
    arguments = "search", run.path, "--like", "dog/090.png", "--like", "dog/093.png", "--unlike", "dog/091.png"
    for _ in range(2):  # it replaces its own picture
        status, out, _ = cli(*arguments, "--json", "--out", sheet)
    [found, *_] = json.loads(out)["slices"]
    assert (status, found["size"]) == (0, pool.dark.sum())
    assert found["names"] == ["like dog/090.png and 1 more, unlike dog/091.png"]
    with Image.open(sheet) as drawn:
        best, others = (np.mean(drawn.crop((10, top, 150, top + 100))) for top in (50, drawn.height - 120))
    assert best < 60 < others
    Image.new("RGB", (8, 8)).save(sheet)
    for extra, cause in ((["--out", sheet], "already there"), (["--out", tmp_path / "a.txt"], "not a .jpg")):
        status, _, err = cli(*arguments, *extra)
        assert status == 2 and cause in err
    assert cli("search", run.path, "--unlike", "dog/091.png")[0] == 2
