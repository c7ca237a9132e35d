"""The one sentence of a finding, and the advice that follows from it."""

from dataclasses import replace
from pathlib import Path

import pytest

import biaslens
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
    assert told.cause == "The background causes 60% of the gap." and "60% (40% to 80%)" in told.all_figures
    assert findings.images(words(), replace(SLICE, names=["throwing a javelin"])) == "Throwing a javelin"


def test_untested_refuted_and_undecided_causes_read_differently():
    tested = [[], *([replace(CAUSE, verdict=each)] for each in ("untested", "refuted", "inconclusive"))]
    said = [findings.finding(words(*causes), SLICE).cause for causes in tested]
    assert len(set(said)) == 4 and all(each.startswith("Associated only") for each in said)


def test_mistaken_for_accounts_for_every_error():
    assert findings.mistaken_for(words(), SLICE, most=2) == "fishing 11, a 1, other classes 4"


@pytest.mark.parametrize(
    ("cause", "changes", "opening"),
    [
        ({}, {}, "Augment: train on throwing with backgrounds"),
        ({"part": "subject"}, {}, "Collect"),
        ({"verdict": "refuted"}, {}, "Restrict the use: have a person check the answer “fishing”"),
        ({"verdict": "refuted"}, {"possibly_mislabelled": True}, "Relabel"),
    ],
)
def test_the_advice_follows_from_the_cause(cause, changes, opening):
    text = advice.recommendation(words(replace(CAUSE, **{"verdict": "confirmed"} | cause)), replace(SLICE, **changes))
    assert text.startswith(opening) and "16 " in text


def test_many_findings_fit_one_screen(capsys):
    many = [replace(SLICE, id=f"s{number}") for number in range(1, 31)]
    print_audit(replace(STORED, slices=many, causes=[]), ["Report: run/report.html", "Next: biaslens confirm run"])
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 100 and lines[-1] == "Next: biaslens confirm run"


def test_advice_without_labels_does_not_take_the_answer_for_the_class():
    unlabelled = replace(STORED, provenance=replace(STORED.provenance, task="unlabelled"))
    said = advice.recommendation(Wording(unlabelled), SLICE)
    assert said.startswith("Label:") and "predicted as throwing" in said and "training images" not in said
