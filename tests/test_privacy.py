"""What a private run must not give away, directly or by subtraction."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pools import write_csv, write_pool

import biaslens
from biaslens import BiaslensError
from biaslens.core import disclosure, store
from biaslens.core.identity import identifies_people
from biaslens.core.records import Records
from biaslens.reports.comparison import junit, print_comparison

STORED = store.read(Path(__file__).parent / "runs" / "format-1")
ROWS = np.arange(100)


def records(labels=("a",) * 100, **more):
    given = {"confidence": np.ones(100), "predicted": None, "embeddings": np.zeros((100, 0)), "duplicate_ids": ROWS}
    return Records(names=ROWS.astype(str), labels=np.array(labels), **given, **more)


def between(start, end):
    return (start <= ROWS) & (end > ROWS)


def published(run, tmp_path):
    run.card(tmp_path / "card.md", metadata=True)
    texts = [run.report(kind) for kind in ("html", "md", "json", "csv")]
    return " ".join([*texts, (tmp_path / "card.md").read_text(), run._repr_html_(), run.to_pandas().to_csv()])


def test_no_part_of_a_path_is_published(tmp_path):
    pool = write_pool(tmp_path / "Jane Doe")
    lines = pool.scores.read_text().splitlines()
    scores = pool.scores.with_name("Jane Doe ward 7 scores.csv")
    scores.write_text("\n".join([*lines, lines[-1]]))
    rows = list(zip(pool.names, pool.labels, strict=True))
    labels = write_csv(scores.with_name("ward 7 labels"), [("file_name", "label"), *rows[1:], rows[-1]])
    labels = labels.rename(labels.with_suffix(".csv"))
    embeddings = pool.embeddings.with_name("Jane Doe.npz")
    np.savez(embeddings, file_name=pool.names, embedding=pool.vectors, encoder=str(tmp_path / "Jane Doe"))
    run = biaslens.scan(pool.images, scores=scores, labels=labels, embeddings=embeddings, private=True)
    text = published(run, tmp_path)
    assert "repeated rows" in text and len(run.audit.notes) >= 4
    assert not [word for word in ("Jane", "Doe", "ward 7", tmp_path.name, ".png") if word in text]


def test_the_notes_of_an_earlier_private_run_are_withheld(tmp_path):
    provenance = replace(STORED.audit.provenance, min_group=5)
    audit = replace(STORED.audit, provenance=provenance, notes=["2 repeated rows of Jane Doe.csv count once."])
    run = biaslens.Run(replace(STORED, audit=audit, pictures={}))
    run.save(tmp_path / "run")
    assert "Jane" not in published(biaslens.load(run.path), tmp_path) + (run.path / "audit.json").read_text()


def test_one_patient_is_no_group_and_a_small_class_is_in_no_total(pool, tmp_path):
    patients = np.where(ROWS < 14, 0, ROWS)
    labels = np.where(ROWS >= 97, "okapi", pool.labels)
    ward = np.where(ROWS < 14, "isolation", np.where(ROWS % 2, "east", "west"))
    given = {"labels": labels, "scores": pool.confidence, "embeddings": pool.vectors}
    run = biaslens.scan(**given, group=patients, attribute={"ward": ward}, private=True)
    shown = json.loads(run.report("json"))
    assert shown["provenance"]["images"] == sum(each["size"] for each in shown["classes"]) == 97
    assert {each["value"] for each in shown["attributes"]} == {"east", "west"}
    assert not [word for word in ("isolation", "okapi") if word in published(run, tmp_path)]
    # The cats that are in no listed ward are the patient's 14 images, and those of at least nine other people.
    assert 50 - sum(each["size"] for each in shown["attributes"] if each["label"] == "cat") >= 14 + 9


def test_a_slice_of_many_images_and_few_people_is_suppressed():
    few = records(groups=np.where(ROWS < 30, ROWS % 3, ROWS))
    assert not disclosure.Published(few, few.classes, 10).admit(between(0, 30))
    assert disclosure.Published(few, few.classes, 10).admit(between(0, 37))
    assert disclosure.safe_size(few, 10) == 37


@pytest.mark.parametrize(
    ("earlier", "new", "admitted"),
    [
        ([(0, 30)], (0, 27), False),
        ([(0, 30)], (2, 32), False),
        ([(0, 30)], (0, 15), True),
        ([(0, 30)], (0, 30), True),
        ([(0, 30)], (33, 100), False),
        ([(0, 20), (20, 40)], (0, 44), False),
        ([(0, 20), (20, 40)], (10, 50), True),
    ],
)
def test_no_sum_or_difference_of_published_sets_is_small(earlier, new, admitted):
    sets = disclosure.Published(records(), np.zeros(100, int), 10)
    assert all(sets.admit(between(*each)) for each in earlier)
    assert sets.admit(between(*new)) == admitted


def test_a_stored_small_class_takes_the_next_smallest_with_it():
    assert disclosure.suppressed_classes(records(["a"] * 60 + ["b"] * 37 + ["c"] * 3), 10) == {"b", "c"}
    assert disclosure.suppressed_classes(records(["a"] * 88 + ["b"] * 6 + ["c"] * 6), 10) == {"b", "c"}


def test_a_refused_query_is_not_kept(pool, cli, tmp_path):
    cli(*pool.arguments(tmp_path / "run"), "--private", "--min-group", 18)
    before = (tmp_path / "run" / "audit.json").read_bytes()
    status, _, err = cli("search", tmp_path / "run", "a dark photo", "--label", "dog", "--keep", "why not")
    assert status == 2 and "private" in err and (tmp_path / "run" / "audit.json").read_bytes() == before


def test_a_regression_that_cannot_be_shown_still_fails_the_gate(capsys):
    rng = np.random.default_rng(0)
    labels = np.repeat(["cat", "dog"], [600, 60])
    patients = np.r_[np.arange(600) // 20, 100 + np.arange(60)]
    before = rng.uniform(0.8, 1, 660)
    after = before + np.where(labels == "dog", -0.2, 0.03) + rng.uniform(-0.01, 0.01, 660)
    given = {"labels": labels, "embeddings": rng.normal(size=(660, 32)), "group": patients, "private": True}
    a, b = (biaslens.scan(scores=0.9 * each, **given) for each in (before, after))
    result = a.compare(b)
    assert result.regressed and not any(each.regressed or each.label == "dog" for each in result.checks)
    assert 'failures="1"' in junit(result)
    print_comparison(result)
    assert "B is significantly worse" in capsys.readouterr().out


def test_no_note_names_a_class_that_was_left_out(pool, tmp_path):
    labels = [*pool.labels[:97], "Okapi", "okapi", "okapi"]
    run = biaslens.scan(labels=labels, scores=pool.confidence, embeddings=pool.vectors, private=True)
    assert "okapi" not in published(run, tmp_path).lower()


def test_a_run_without_a_class_to_show_says_so(pool, tmp_path):
    run = biaslens.scan(labels=pool.labels, scores=pool.confidence, embeddings=pool.vectors, private=True, min_group=60)
    text = published(run, tmp_path)
    assert "No class has 60 people" in text and "0 classes" not in text and "can be judged" not in text


def test_a_generator_is_not_named_by_its_path(tmp_path):
    causes = [replace(each, generator="/home/Jane/inpainter + photometric") for each in STORED.audit.causes]
    audit = replace(STORED.audit, provenance=replace(STORED.audit.provenance, min_group=2), causes=causes)
    run = biaslens.Run(replace(STORED, audit=audit, pictures={}))
    assert len(run.to_pandas("causes")) and "Jane" not in published(run, tmp_path)


def ten(pattern):
    return [pattern.format(chr(65 + row % 10), row % 10) for row in range(100)]


@pytest.mark.parametrize(
    ("title", "values"),
    [
        ("patient_name", ten("{}lice")),
        ("patient_family_name", ten("{}ephyr")),
        ("patient_hash", ten("{}")),
        ("labeled_by", ten("{}")),
        ("PatientID", ten("{1}")),
        ("subject", ten("{}")),
        ("name", ten("{}")),
        ("info", ten("{}lice Zephyr")),
        ("contact", ten("{}@example.org")),
        ("tag", ten("P00{1}")),
        ("info", ten("555-12-345{1}")),
        ("note", [chr(97 + row % 25) for row in range(100)]),
    ],
)
def test_a_column_of_identities_is_refused(title, values, pool):
    given = {"labels": pool.labels, "scores": pool.confidence, "embeddings": pool.vectors, "attribute": {title: values}}
    with pytest.raises(BiaslensError, match=f'publish the values of "{title}"') as raised:
        biaslens.scan(**given, private=True)
    assert len(values[0]) < 3 or values[0] not in str(raised.value)


@pytest.mark.parametrize(
    ("title", "values"),
    [
        ("patient_sex", ["F", "M"]),
        ("patient_age", list(map(str, range(18, 90)))),
        ("hospital_name", ["Saint Mary", "General Hospital"]),
        ("skin_tone", ["Very Light", "Very Dark"]),
        ("fitzpatrick", ["Type I", "Type II"]),
        ("has_person", ["yes", "no"]),
        ("stage", ["stage 1", "stage 2", "stage 3"]),
        ("skin_type", ["I", "II", "III", "IV", "V", "VI"]),
    ],
)
def test_what_many_people_share_is_no_identity(title, values):
    assert identifies_people(title, np.array(values), None) is None


def test_the_group_is_refused_under_any_title(pool):
    given = {"labels": pool.labels, "scores": pool.confidence, "embeddings": pool.vectors, "private": True}
    with pytest.raises(BiaslensError, match="same images apart as group"):
        biaslens.scan(**given, group=ROWS % 12, attribute={"site": (ROWS % 12 + 100).astype(str)})


def test_the_identities_in_an_earlier_private_run_are_withheld(pool, tmp_path):
    names = np.where(pool.dark, "Alice Zephyr", "Bob Young")
    given = {"labels": pool.labels, "scores": pool.confidence, "embeddings": pool.vectors}
    contents = biaslens.scan(**given, attribute={"patient_name": names})._contents
    assert "Zephyr" in biaslens.Run(contents).report("md")
    audit = replace(contents.audit, provenance=replace(contents.audit.provenance, min_group=10))
    assert "Zephyr" not in published(biaslens.Run(replace(contents, audit=audit)), tmp_path)


def test_no_histogram_is_published(pool):
    run = biaslens.scan(pool.images, **pool.given, private=True)
    [found] = json.loads(run.report("json"))["slices"]
    assert found["histogram"] == found["rest_histogram"] == []


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_private_run_and_the_cache_are_the_owners_alone(pool, tiny_encoder, tmp_path, monkeypatch):
    def open_to_others(folder):
        return [path.name for path in [folder, *folder.rglob("*")] if path.stat().st_mode & 0o077]

    monkeypatch.setenv("BIASLENS_CACHE", str(tmp_path / "cache"))
    folder = biaslens.scan(pool.images, **pool.given, out=tmp_path / "run").path
    options = {"scores": pool.scores, "encoder": tiny_encoder, "private": True, "overwrite": True}
    run = biaslens.scan(pool.images, **options, out=folder)
    assert not open_to_others(folder)
    assert not [path for path in (tmp_path / "cache").iterdir() if path.stat().st_mode & 0o077]
    for path in [folder, *folder.rglob("*")]:  # as an earlier version left them
        path.chmod(0o755)
    run.report()
    assert not open_to_others(folder)
