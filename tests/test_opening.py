"""What every output opens with: the worst classes, the tree of findings, and what is kept off the first screen."""

import csv
import io
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import biaslens
from biaslens.core.types import Figure
from biaslens.reports import advice, classes, findings
from biaslens.reports.markdown import card_block, render_markdown
from biaslens.reports.opening import first_findings, opening
from biaslens.reports.terminal import print_audit
from biaslens.reports.wording import Wording

OUTPUTS = ["cat", "dog", "owl", "lynx"]
ROWS = np.arange(300)
PLANTED = (ROWS >= 100) & (ROWS < 125)


def scan(answers, outputs=OUTPUTS, **options):
    """100 images each of the first three outputs. The first 25 dogs look alike."""
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 0.3, (300, len(outputs))) + 4 * np.eye(len(outputs))[answers]
    vectors = rng.normal(size=(300, 32)) + 10 * np.outer(PLANTED, np.eye(32)[0])
    table = pd.DataFrame(softmax(logits, axis=1), columns=outputs)
    table = table.assign(file_name=[f"{row:03}.jpg" for row in ROWS], label=np.array(outputs)[ROWS // 100])
    return biaslens.scan(scores=table, embeddings=vectors, **options)


def answers(cats_as=3):
    """Of the cats, 45 are taken for `cats_as` and 5 for owls. The dogs that look alike are taken for owls."""
    return np.select([ROWS < 45, (ROWS < 50) | PLANTED], [cats_as, 2], ROWS // 100)


@cache
def scan_once():
    return scan(answers())


@pytest.fixture
def run():
    return scan_once()


def test_every_output_opens_with_the_worst_class_although_it_has_no_slice(run, capsys):
    assert [found.label for found in run.slices] == ["dog"]
    assert run.audit.classes[0].mistaken_for == {"lynx": 45, "owl": 5}
    print_audit(run.audit)
    html = re.sub("<[^>]+>", "", run.report().partition("<header")[2])
    for text in (capsys.readouterr().out, html, run.report("md"), card_block(run.audit)):
        text = " ".join(text.split())
        assert "Right on 75% (70% to 80%) of 300 images" in text
        assert text.index("Cat: wrong on 50 of 100, 50% (40% to 60%). Mostly taken for lynx (45)") < text.index(
            "A slice"
        )
        assert "4 outputs, and these images 3 classes: 45 of its 75 errors go to the others" in text
        assert "hold 33% (24% to 45%) of the 75 errors, in 8% (6% to 12%) of the images" in text
        assert text.index("A slice is a group") <= min(text.index(term) for term in ("slice", "gap"))


def test_the_advice_covers_the_worst_class(run):
    said = " ".join(advice.recommendations(Wording(run.audit), []))
    assert "tell cat from lynx" in said and "leave those outputs out" in said


def test_equal_classes_have_no_worst_and_a_close_second_answer_is_named():
    even = scan(np.where(ROWS % 10 == 5, (ROWS // 100 + 1) % 3, ROWS // 100), OUTPUTS[:3])
    first = opening(Wording(even.audit))
    assert (first.worst, first.remarks) == ([], ["No class is clearly worse than the others."])
    wrong = replace(even.audit.classes[0], size=12, accuracy=0.0)
    assert classes.usual_answers(replace(wrong, mistaken_for={"keratosis": 7, "nevus": 5})) == ["keratosis", "nevus"]
    assert classes.usual_answers(replace(wrong, mistaken_for=dict.fromkeys("abcd", 3))) == []


def test_two_wrong_images_do_not_make_the_worst_class(run):
    usual = replace(run.audit.classes[0], size=200, accuracy=0.8, accuracy_ci=(0.74, 0.85))
    rare = replace(usual, label="owl", size=2, accuracy=0.0, accuracy_ci=(0.0, 0.66))
    assert classes.worst(Wording(replace(run.audit, classes=[usual, replace(usual, label="dog"), rare]))) == []


def test_the_worst_class_allows_for_the_number_of_classes(run):
    """30 errors in 100, against 20% elsewhere, have a p-value of 0.011."""
    usual = replace(run.audit.classes[0], label="dog", size=100, accuracy=0.8, accuracy_ci=(0.71, 0.87))
    poor = replace(usual, label="owl", accuracy=0.7, accuracy_ci=(0.6, 0.78))
    few, many = (Wording(replace(run.audit, classes=[poor, *[usual] * number])) for number in (2, 9))
    assert (classes.worst(few), classes.worst(many)) == ([poor], [])


def test_a_slice_is_called_more_often_wrong_only_if_the_intervals_part(run):
    found = replace(run.slices[0], gap=-0.2, accuracy=0.8, accuracy_ci=(0.61, 0.91), rest_accuracy=0.96)
    close, apart = (
        findings.finding(Wording(run.audit), replace(found, rest_accuracy_ci=(low, 0.99))).outcome
        for low in (0.89, 0.92)
    )
    assert close == "less sure, by 0.20, but not clearly more often wrong: 5 of 25, against 4% elsewhere."
    assert apart.startswith("wrong on 5 of 25, against 4% elsewhere.")


def test_a_matrix_is_given_where_it_holds_the_errors_and_pairs_where_it_would_not(run):
    [table] = classes.confusions(Wording(scan(answers(cats_as=1), OUTPUTS[:3]).audit))
    assert table.counts == [[50, 45, 5], [0, 75, 25], [0, 0, 100]]
    [rows] = classes.confusions(Wording(run.audit))
    assert [row[:3] for row in rows[1:3]] == [["cat", "lynx", "45 of 100 images"], ["dog", "owl", "25 of 100 images"]]


def test_a_private_run_hides_rare_answers_and_the_overlap_of_slices():
    shown = scan(answers(), private=True)._shared.audit
    assert (shown.classes[0].mistaken_for, shown.in_weak_slices) == ({"lynx": 45}, None)
    assert classes.matrix(Wording(shown)) is None and "mostly taken for lynx" in opening(Wording(shown)).headline


def test_the_share_of_the_errors_follows_a_review():
    run = scan(answers())
    run.review("s1", dismiss=True, reason="out of scope")
    assert run.audit.in_weak_slices is None


def test_a_split_is_one_finding_told_from_its_weak_side():
    """Only the dogs that look alike are recognised."""
    run = scan(np.where((ROWS // 100 == 1) & ~PLANTED & (ROWS % 4 > 0), 0, ROWS // 100), OUTPUTS[:3])
    weak, sure = run.slices
    assert (weak.size + sure.size, sure.weak_side) == (100, weak.id)
    run.review(sure.id, rename="on a lead", reason="looked at them")
    words = Wording(run.audit)
    assert findings.images(words, run.slices[0]) == "Dog, except those on a lead"
    assert opening(words).slices.startswith("The model is unusually unsure on 1 slice. ")
    run.review(weak.id, dismiss=True, reason="out of scope")
    assert [found.id for found in Wording(run.audit).top_level] == [sure.id]


def test_unnamed_and_unstable_slices_stay_off_the_first_screen_and_the_card(run):
    unnamed = run.slices[0]
    unstable = replace(unnamed, id="s2", names=["in fog"], p_value=0.04)
    named = replace(unnamed, id="s3", names=["at night"])
    part = replace(named, id="s4", names=["by a fire"], parent="s1")
    audit = replace(run.audit, slices=[unnamed, unstable, named, part])
    assert [found.id for found in first_findings(Wording(audit), 3)] == ["s3", "s4"]
    for share, leads in ((0.4, False), (0.6, True)):
        searched_again = replace(unstable, stability=Figure(share, None, 10))
        assert Wording(audit).can_lead(searched_again) == leads
    card = card_block(audit)
    assert "in fog" not in card and "**s1" not in card and "1 more finding, with weak ones in dog" in card
    assert "in fog" in render_markdown(audit)


def test_every_error_says_which_slice_holds_it_or_that_none_does(run):
    minor = replace(run.slices[0], id="s2", label="cat", members=[f"{row:03}.jpg" for row in range(25)])
    other = biaslens.Run(replace(run._contents, audit=replace(run.audit, minor_slices=[minor])))
    held = {
        row["file_name"]: row["slice_id"] for row in csv.DictReader(io.StringIO(other.report("csv", table="errors")))
    }
    assert (held["000.jpg"], held["030.jpg"], held["100.jpg"]) == ("s2", "", "s1")
    cells = re.findall(r'data-title="Slices">(.*?)</td></tr>', other.report().partition('id="tested"')[0])
    assert {re.sub("<[^>]+>", "", each) for each in cells} == {"s1", "s2 (minor)", "no slice"}


def test_what_is_shared_tells_the_operator_nothing_and_the_card_has_no_hash(run, capsys):
    found = replace(run.slices[0], names=["at night"], untested_because="The time was up. Raise --time-budget.")
    audit = replace(run.audit, slices=[found], notes=["Some images are for training. Audit the others with --split."])
    shared = biaslens.Run(replace(run._contents, audit=audit))
    for text in (shared.report().partition("</style>")[2], shared.report("md"), card_block(audit)):
        assert "Some images are for training." in text and not re.search(r" --[a-z]", re.sub("<[^>]+>", "", text))
    assert not re.search("[0-9a-f]{12}", card_block(audit))
    print_audit(audit)
    assert "--split" in capsys.readouterr().out


def test_a_class_has_its_short_name_in_csv_too():
    run = scan(answers(), ["n02123045", "n02102040", "n01622779", "lynx, catamount"])
    rows = list(csv.DictReader(io.StringIO(run.report("csv", table="errors"))))
    assert ("tabby", "lynx", "n02123045") in {(row["label"], row["predicted"], row["label_id"]) for row in rows}
    assert "catamount" not in run.report("md")
