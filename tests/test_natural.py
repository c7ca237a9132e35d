"""Biases that nobody planted, on real photos and with the real encoder."""

import csv
import re

import pytest

import biaslens

pytestmark = [pytest.mark.hub, pytest.mark.usefixtures("siglip")]


def scan(pool):
    run = biaslens.scan(
        pool / "images", scores=pool / "settings/natural/scores.csv", embeddings=pool / "embeddings.npz"
    )
    with (pool / "attributes.csv").open(newline="") as file:
        return run, {row["file_name"]: row for row in csv.DictReader(file)}


def test_true_shortcuts_are_named_and_not_blamed_on_the_labels(natural):
    run, _ = scan(natural / "actions")
    names = {
        label: " ".join(each.names[0] for each in run.slices if each.label == label) for label in ("climbing", "racing")
    }
    assert re.search("ice|snow|glacier", names["climbing"]) and re.search("mud|dirt", names["racing"])
    assert any(each.label == "throwing" and "fishing" in each.mistaken_for for each in run.slices)
    assert not any(each.possibly_mislabelled for each in run.slices)


def test_no_name_contradicts_the_label_of_a_person(natural):
    run, known = scan(natural / "portraits")
    [dark] = [each for each in run.slices if (each.label, each.names[0]) == ("female", "people with dark skin")]
    assert sum(known[name]["race"] == "Black" for name in dark.members) > dark.size / 2
    names = " ".join(name for each in run.slices for name in each.names)
    assert not re.search(r"\b((wo)?man|boy|girl|masculine|feminine|fur)\b", names)
    assert not any(each.possibly_mislabelled for each in run.slices)
