"""The one sentence of a finding, and the advice that follows from it."""

from dataclasses import replace
from pathlib import Path

import pytest

import biaslens
from biaslens.core.types import Figure
from biaslens.reports import advice, findings
from biaslens.reports.terminal import print_audit
from biaslens.reports.wording import Wording

STORED = biaslens.load(Path(__file__).parent / "runs" / "format-1").audit
SLICE = replace(
    STORED.slices[0],
    label="throwing",
    names=["beside water"],
    size=16,
    accuracy=0.0,
    accuracy_ci=(0.0, 0.19),
    rest_size=100,
    rest_accuracy=0.86,
    rest_accuracy_ci=(0.78, 0.91),
    mistaken_for={"fishing": 11, **dict.fromkeys("abcde", 1)},
    verdict="confirmed",
    explained=0.6,
)
CAUSE = replace(STORED.causes[0], slice_ids=[SLICE.id], part="background", share=0.6, share_ci=(0.4, 0.8))


def words(*causes):
    return Wording(replace(STORED, slices=[SLICE], causes=list(causes)))


def test_it_says_what_how_often_instead_of_what_and_why():
    told = findings.finding(words(replace(CAUSE, verdict="confirmed")), SLICE)
    assert told.lead == "Throwing, beside water: wrong on 16 of 16, against 14% elsewhere. Mostly taken for fishing."
    assert told.cause == "The background causes 60% (40% to 80%) of the gap." and "60% (40% to 80%)" in told.all_figures
    assert findings.images(words(), replace(SLICE, names=["throwing a javelin"])) == "Throwing a javelin"


def test_untested_refuted_and_undecided_causes_read_differently():
    tested = [[], *([replace(CAUSE, verdict=each)] for each in ("untested", "refuted", "inconclusive"))]
    said = [findings.finding(words(*causes), SLICE).cause for causes in tested]
    assert len(set(said)) == 4 and all(each.startswith("Associated only") for each in said)


def test_mistaken_for_accounts_for_every_error():
    assert findings.mistaken_for(words(), SLICE) == "fishing 11, a 1, b 1, c 1, d 1, other classes 1"


@pytest.mark.parametrize(
    ("cause", "changes", "openings"),
    [
        ({}, {}, ["Augment: exchange backgrounds", "Until then, have a person check each answer of “fishing”"]),
        ({"part": "subject"}, {}, ["Collect more training images like s1 (throwing, beside water)", "Until then"]),
        ({"verdict": "refuted"}, {"verdict": "inconclusive"}, ["Collect", "Until then"]),
        ({"verdict": "refuted"}, {"possibly_mislabelled": True}, ["Relabel"]),
    ],
)
def test_the_advice_follows_from_the_cause(cause, changes, openings):
    found = replace(SLICE, **changes)
    audit = replace(STORED, classes=[], slices=[found], causes=[replace(CAUSE, **{"verdict": "confirmed"} | cause)])
    said = advice.recommendations(Wording(audit), [found])
    assert [text[: len(opening)] for text, opening in zip(said, openings, strict=True)] == openings


def test_a_remedy_is_said_once_for_all_its_slices():
    many = [replace(SLICE, id=f"s{number}", verdict="untested") for number in (1, 2, 3)]
    collect, check = advice.recommendations(Wording(replace(STORED, classes=[], slices=many, causes=[])), many)
    assert all(found.id in collect for found in many) and check.count("fishing") == 1


def test_nobody_is_advised_to_check_every_answer():
    both = [replace(SLICE, mistaken_for={each.label: 16}, verdict="untested") for each in STORED.classes]
    words = Wording(replace(STORED, slices=both, causes=[]))
    assert "check each answer" in " ".join(advice.recommendations(words, both[:1]))
    said = " ".join(advice.recommendations(words, both))
    assert "check each answer" not in said and "Do not rely" in said


def test_an_effect_has_one_sign_in_the_sentence_and_in_its_figures():
    cause = replace(CAUSE, verdict="confirmed", on_members=Figure(-0.42, (-0.6, -0.2), 24))
    told = findings.finding(words(cause), SLICE)
    assert "score 0.42 lower than" in told.cause and "-0.42" in told.cause_figures


def test_many_findings_fit_one_screen(capsys):
    many = [replace(SLICE, id=f"s{number}") for number in range(1, 31)]
    print_audit(replace(STORED, slices=many, causes=[]), ["Report: run/report.html", "Next: biaslens confirm run"])
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 100 and lines[-1] == "Next: biaslens confirm run"


def test_advice_without_labels_does_not_take_the_answer_for_the_class():
    facts = replace(STORED.provenance, task="unlabelled")
    [said] = advice.recommendations(Wording(replace(STORED, provenance=facts, classes=[], slices=[SLICE])), [SLICE])
    assert said.startswith("Label:") and "16 images of s1" in said and "training images" not in said
