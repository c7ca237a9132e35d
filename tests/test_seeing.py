"""The detector, its regions and its judge, in a drawn world.

Each picture's top left pixel says what it shows. The encoder sees the things only in part, as a real one does.
"""

import json

import numpy as np
import pytest
import staged
from chat_server import reply
from PIL import Image
from simulated import f1
from staged import ANY_TEXT, BANK, PHRASES

import biaslens
from biaslens.core.errors import BiaslensError
from biaslens.core.vectors import unit
from biaslens.discover.describe.caption_phrases import caption_phrases
from biaslens.embeddings import encoders
from biaslens.embeddings.index import PoolIndex
from biaslens.embeddings.windows import ACROSS, WINDOWS, window_masks
from biaslens.search.by_example import ExampleSearch
from biaslens.search.language import without_class
from biaslens.seeing.detector import Detector
from biaslens.seeing.judges import choice

SIZE = 240
ROWS = np.arange(SIZE)
THINGS = "person", "ladder", "small", "unspoken"
SAW, DRILL, UNSPOKEN, PERSON = unit(np.random.default_rng(2).normal(size=(4, 768)))
WORDS = {
    "saw": SAW,
    "drill": DRILL,
    "ladder": PHRASES["with a ladder"],
    "harp": PHRASES["with a harp"],
    "person": PERSON,
}
ANY_PHRASE = BANK.vocabulary.vectors.mean(axis=0)


def shows(image):
    bits, is_drill, _ = image.getpixel((0, 0))
    return {thing for at, thing in enumerate(THINGS) if bits >> at & 1} | {"drill" if is_drill else "saw"}


class Encoder(staged.Encoder):
    """A ladder is in one window and not in the whole image's vector. A person moves that, but not towards the word."""

    fingerprint = "windows"
    has_windows = True
    passes = 0

    def embed_texts(self, texts):
        return unit(
            [ANY_PHRASE + sum([v for word, v in WORDS.items() if word in text] or [ANY_TEXT]) / 2 for text in texts]
        )

    def embed_images(self, images):
        return self.embed_windows(images)[:, 0]

    def embed_windows(self, images):
        Encoder.passes += len(images)
        return unit(list(map(self._windows, images)))

    def _windows(self, image):
        seen = shows(image)
        rng = np.random.default_rng(int(np.asarray(image).sum()))
        vectors = rng.normal(0, 0.03, (1 + WINDOWS, 768)) + UNSPOKEN * bool({"person", "unspoken"} & seen) / 2
        vectors[[0, 1] if "small" in seen else slice(None)] += WORDS["drill" if "drill" in seen else "saw"] / 2
        vectors[6] += WORDS["ladder"] * ("ladder" in seen)
        return vectors


class Judge:
    looks = 0

    def encode(self, image):
        Judge.looks += 1
        return np.array([[thing in shows(image) for thing in THINGS]], np.float32)

    def answers(self, features, questions):
        seen = [thing for thing, has in zip(THINGS, features[0], strict=True) if has]
        return np.array([4.0 if any(thing in each for thing in seen) else -4.0 for each in questions])

    def caption(self, features):
        return "A man is holding a saw" if features[0, 0] else "A saw"


@pytest.fixture(autouse=True)
def drawn_models(no_download, monkeypatch, tmp_path):
    monkeypatch.setenv("BIASLENS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(encoders, "TransformersEncoder", lambda *_: Encoder())
    monkeypatch.setattr(choice, "local_backend", lambda _: choice.Backend("drawn", Judge))


@pytest.fixture
def scan(tmp_path):
    def scanned(weak, labels=("saw",) * SIZE, **given):
        """`given` has the rows that show each thing, and the scan's options."""
        rng = np.random.default_rng(0)
        bits = sum(given.pop(thing, 0 * ROWS) * 2**at for at, thing in enumerate(THINGS))
        for row, label in enumerate(labels):
            pixels = rng.integers(60, 200, (48, 48, 3), np.uint8)
            pixels[0, 0] = bits[row], label == "drill", 0
            (tmp_path / "pool" / label).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / "pool" / label / f"{row:03}.png")
        files = [tmp_path / "pool" / label / f"{row:03}.png" for row, label in enumerate(labels)]
        confidence = rng.uniform(0.7, 0.99, SIZE) - 0.5 * weak
        is_saw = np.array(labels) == "saw"
        scores = np.where(is_saw[:, None], np.c_[confidence, 1 - confidence], np.c_[1 - confidence, confidence])
        return biaslens.scan(files, labels=list(labels), scores=scores, classes=["saw", "drill"], **given)

    return scanned


def mask(found):
    return np.isin(ROWS, [int(name[-7:-4]) for name in found.members])


def test_the_windows_cover_the_image_and_overlap():
    whole, *windows = window_masks(196)
    assert whole.all() and np.any(windows, axis=0).all() and {each.sum() for each in windows} == {25}
    assert (windows[0] & windows[1]).sum() == (windows[0] & windows[ACROSS]).sum() == 10


def test_a_thing_in_one_window_is_found_in_a_stored_run_and_not_without_the_regions(scan, tmp_path):
    scan(0, ladder=ROWS < 30, out=tmp_path / "run", judge="none")
    [found] = biaslens.load(tmp_path / "run").search("a ladder")
    assert np.array_equal(mask(found), ROWS < 30) and not found.judged
    [regions] = (tmp_path / "run").glob("data-*/regions.npz")
    assert regions.stat().st_size < 10_000 * SIZE
    regions.write_bytes(regions.read_bytes()[:500])
    with pytest.raises(BiaslensError, match=r"regions\.npz is damaged"):
        biaslens.load(tmp_path / "run").search("a ladder")
    regions.unlink()
    assert biaslens.load(tmp_path / "run").search("a ladder") == []


def test_the_judge_finds_what_the_encoder_has_no_word_for_and_nothing_that_is_absent(scan):
    run = scan(ROWS % 2, person=ROWS % 2)
    assert run.search("a person", judge="none") == run.search("a harp") == run.search("the") == []
    [present], [absent] = run.search("a person"), run.search("no person")
    assert f1(mask(present), ROWS % 2 == 1) > 0.95 and np.array_equal(mask(absent), ~mask(present))
    assert present.ci[1] < 0 < absent.ci[0] and 16 < present.judged <= 48


def test_matches_that_only_the_judge_can_see_get_no_gap(scan, monkeypatch):
    """The vectors say nothing of them, so the judge's few verdicts cannot be carried over to the others."""
    monkeypatch.setitem(globals(), "UNSPOKEN", 0 * UNSPOKEN)
    [found] = scan(0, person=ROWS % 3 == 0).search("a person")
    assert found.no_gap_because == "unclear"


def test_a_query_looks_past_the_name_of_the_class(scan):
    run = scan(ROWS < 30, ladder=ROWS < 30, small=ROWS < 30)
    [found] = run.search("a saw on a ladder", label="saw", judge="none")
    assert np.array_equal(mask(found), ROWS < 30) and found.ci[1] < 0


def test_the_judge_is_not_asked_for_the_class_that_the_label_already_gives(scan, monkeypatch):
    run, questions, answers = scan(0, person=ROWS % 2), set(), Judge.answers
    monkeypatch.setattr(Judge, "answers", lambda *given: questions.update(given[2]) or answers(*given))
    run.search("a person using a saw", label="saw")
    assert questions == {"Is there a person using something in this image?"}


def test_errors_across_classes_are_compared_within_each_class(scan):
    """Nearly all ladders are among the saws, on which the model never errs."""
    ladders = (ROWS < 40) | (ROWS == SIZE - 1)
    run = scan((ROWS >= 120) & (ROWS % 2 == 0), labels=["saw"] * 120 + ["drill"] * 120, ladder=ladders, judge="none")
    across = run.search("a ladder")[0]
    assert (across.label, across.accuracy) == (None, 1) and across.rest_accuracy == pytest.approx(1 - 60 / 119 / 41)


def test_a_name_comes_from_captions_and_is_counted_on_other_images(scan, caplog):
    caplog.set_level("INFO")
    run = scan(ROWS < 60, person=ROWS < 60)
    [found] = run.slices
    assert (found.names[0], found.named_by, found.judged) == ("with a person", None, 24)
    assert (found.name_share.value, found.name_share.count, found.rest_name_share.value) == (1, 12, 0)
    assert "as the judge sees them" in run.report("md") and run.audit.provenance.judge == choice.DEFAULT_JUDGE
    assert caplog.text.index("60 images, gap -0.") < caplog.text.index("Loading the judge")


def test_a_name_says_what_a_slice_lacks(scan):
    assert scan(ROWS < 60, person=ROWS >= 60).slices[0].names[0] == "without a person"


def test_a_phrase_that_the_judge_does_not_see_is_no_name(scan, monkeypatch):
    given = {"ladder": ROWS < 60, "unspoken": ROWS < 60}
    assert "ladder" in scan(ROWS < 60, **given).slices[0].names[0]
    monkeypatch.setattr(choice, "local_backend", lambda _: choice.Backend("", staged.Judge))
    assert scan(ROWS < 60, **given).slices[0].names == ["unnamed"]


def test_the_judges_own_words_stay_off_a_card_until_accepted(scan, monkeypatch, tmp_path):
    monkeypatch.setattr(Judge, "caption", lambda _, features: "An unspoken thing" if features[0, 3] else "A saw")
    run = scan(ROWS < 60, unspoken=ROWS < 60)
    run.card(tmp_path / "card.md")
    assert (run.slices[0].names[0], run.slices[0].named_by) == ("with an unspoken thing", "captioner")
    assert "unspoken" not in (tmp_path / "card.md").read_text()
    run.review("s1", dismiss=True, reason="no use")
    run.card(tmp_path / "card.md")
    assert "unspoken" not in (tmp_path / "card.md").read_text()


def test_a_second_scan_runs_neither_model_on_any_image(scan):
    first = scan(ROWS < 60, person=ROWS < 60)
    Judge.looks = Encoder.passes = 0
    assert scan(ROWS < 60, person=ROWS < 60).slices == first.slices
    assert (Judge.looks, Encoder.passes) == (0, 0)


def test_a_small_subject_is_found_named_and_searched_for(scan):
    run = scan(ROWS % 4 == 0, small=ROWS % 4 == 0, judge="none")
    assert (run.slices[0].names[0], f1(mask(run.slices[0]), ROWS % 4 == 0) > 0.95) == ("small in the frame", True)
    assert np.array_equal(mask(run.search("small in the frame")[0]), ROWS % 4 == 0)


def test_a_run_without_regions_says_that_it_cannot_tell_size(pool):
    with pytest.raises(BiaslensError, match="cannot tell the subject's size"):
        biaslens.scan(pool.images, **pool.given, judge="none").search("a small subject")


def test_a_judge_that_fails_costs_only_its_names_unless_it_was_named(scan, monkeypatch):
    def refuse(name):
        raise OSError("no network")

    monkeypatch.setattr(choice, "local_backend", refuse)
    run = scan(ROWS < 60, ladder=ROWS < 60, unspoken=ROWS < 60)
    assert "The judge could not be used" in run.report("md") and run.audit.provenance.judge is None
    assert "ladder" in run.slices[0].names[0] and run.search("a ladder")[0].size == 60
    with pytest.raises(BiaslensError, match=r'The judge "org/typo" cannot be used: no network'):
        run.search("a ladder", judge="org/typo")


def test_pictures_go_to_an_endpoint_only_when_it_is_named_as_the_judge(scan, server):
    run = scan(0, ladder=ROWS < 30)
    with pytest.raises(BiaslensError, match="serves only as the judge"):
        run.search("a ladder", llm=server.url)
    with pytest.raises(BiaslensError, match="Give its endpoint"):
        run.search("a ladder", judge="llm")
    assert not server.requests
    server.script = [reply(("answer", {"answers": [False]}))] * 16
    assert run.search("a ladder", judge="llm", llm=server.url, llm_model="m") == []
    assert "data:image/jpeg" in json.dumps(server.requests) and "Is there a ladder" in json.dumps(server.requests)
    server.script = [reply(("answer", {"answers": []}))] * 16
    with pytest.raises(BiaslensError, match="0 answers to 1 question"):
        run.search("a harp", judge="llm", llm=server.url, llm_model="m")


@pytest.mark.parametrize(
    ("caption", "phrases"),
    [
        ("In this image we can see a dog on a red sofa", ["with a dog", "on a red sofa"]),
        ("An old woman is holding a cup", ["with a person", "with a cup"]),
        ("A group of boys, and he is looking down", ["with a person", "with a group of people"]),
    ],
)
def test_a_caption_gives_phrases_that_say_nothing_of_gender_or_age(caption, phrases):
    assert caption_phrases(caption) == phrases


def test_a_private_scan_tells_neither_its_small_slices_nor_its_own_judge(scan, caplog):
    caplog.set_level("INFO")
    run = scan(ROWS < 30, person=ROWS < 30, private=True, min_group=50, judge="ward7/vlm")
    assert run.audit.provenance.judge == "ward7/vlm" and "30 images" not in caplog.text
    assert "ward7" not in run.report("json")


def test_a_caption_may_not_contradict_the_label_of_a_person(scan, monkeypatch):
    monkeypatch.setattr(Judge, "caption", lambda _, features: "An unspoken beard" if features[0, 3] else "A saw")
    monkeypatch.setattr(Detector, "word", lambda *_: "female")
    assert scan(ROWS < 60, unspoken=ROWS < 60).slices[0].names == ["unnamed"]


@pytest.mark.parametrize(
    ("query", "asked"),
    [
        ("a dog in the snow", "something in the snow"),
        ("a dog bed", "a dog bed"),
        ("two dogs playing", "two things playing"),
        ("a wet dog", "a wet thing"),
    ],
)
def test_the_judge_is_asked_in_whole_phrases_without_the_class(query, asked):
    assert without_class("dog", query) == asked


def test_an_example_among_the_frames_of_a_film_is_not_every_frame():
    rng = np.random.default_rng(0)
    kinds = np.arange(600) % 10
    vectors = unit(100 * rng.normal(size=64) + 7 * rng.normal(size=(10, 64))[kinds] + 2 * rng.normal(size=(600, 64)))
    found = ExampleSearch(PoolIndex(vectors, None)).matches(vectors[:1], vectors[:0], None, np.arange(600))
    assert np.median(vectors @ vectors[0]) > 0.98 and np.array_equal(found.inside, kinds == 0)
