"""Every command replaces its own earlier output, another file only if asked, and never an input or a run."""

import os
import shutil
from functools import cache

import pytest
from PIL import Image
from pools import write_csv, write_pool

import biaslens
from biaslens import BiaslensError
from biaslens.core.outputs import Kind, Writer

ANY = Kind("ours", lambda _: True)


@cache
def scan_once(folder):
    pool = write_pool(folder)
    return pool, biaslens.scan(pool.images, **pool.given, out=folder / "run").path


@pytest.fixture
def scanned(tmp_path_factory):
    return scan_once(tmp_path_factory.getbasetemp() / "outputs")


@pytest.fixture
def pool(scanned):
    """Shared by all the tests here, none of which may change it."""
    return scanned[0]


@pytest.fixture
def run(scanned, tmp_path):
    return shutil.copytree(scanned[1], tmp_path / "run")


@pytest.fixture
def commands(run, pool):
    """Each lacks only the name of its output."""
    return {
        "report": ("report", run, "--format", "csv", "--out"),
        "card": ("card", run, "--into"),
        "compare": ("compare", run, run, "--junit"),
        "match": ("match", run, pool.images, "--embeddings", pool.embeddings, "--out"),
    }


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_no_output_replaces_an_input_or_a_run_even_with_overwrite(commands, run, pool, cli, tmp_path):
    other = shutil.copytree(run, tmp_path / "other")
    (tmp_path / "link.csv").symlink_to(pool.scores)
    os.link(pool.scores, tmp_path / "hard.csv")
    targets = [pool.scores, pool.embeddings, pool.images / pool.names[0], tmp_path / "link.csv", tmp_path / "hard.csv"]
    targets += [run / "audit.json", other / "audit.json", other / "report.html", *run.glob("data-*/origin.json")]
    before = contents(tmp_path) | contents(pool.images.parent)
    assert {cli(*command, target, "--overwrite")[0] for command in commands.values() for target in targets} == {2}
    assert contents(tmp_path) | contents(pool.images.parent) == before


@pytest.mark.parametrize(("name", "suffix"), [("report", "csv"), ("card", "csv"), ("compare", "xml"), ("match", "csv")])
def test_another_file_is_replaced_only_if_asked_and_its_own_freely(name, suffix, commands, cli, tmp_path):
    (target := tmp_path / f"notes.{suffix}").write_text("a,b\n1,2\n")
    status, _, err = cli(*commands[name], target)
    assert (status, target.name in err, "--overwrite" in err) == (2, True, True)
    assert target.read_text() == "a,b\n1,2\n"
    assert cli(*commands[name], target, "--overwrite")[0] == 0 and target.read_text() != "a,b\n1,2\n"
    assert cli(*commands[name], target)[0] == 0


@pytest.mark.parametrize("suffix", ["html", "md", "json", "csv"])
def test_a_report_replaces_an_earlier_one(suffix, run, cli, tmp_path):
    assert [cli("report", run, "--out", tmp_path / f"r.{suffix}")[0] for _ in range(2)] == [0, 0]


def test_a_side_file_is_guarded_and_nothing_is_written_without_it(run, cli, tmp_path):
    (tmp_path / "x.members.csv").write_text("name,joined\nAda,2020\n")
    Image.new("RGB", (300, 200)).save(tmp_path / "README.slices.jpg")
    before = contents(tmp_path)
    report = "report", run, "--out", tmp_path / "x.csv"
    card = "card", run, "--into", tmp_path / "README.md", "--pictures"
    assert "x.members.csv" in cli(*report)[2] and "README.slices.jpg" in cli(*card)[2]
    assert contents(tmp_path) == before
    assert [cli(*each, *more)[0] for each in (report, card) for more in (["--overwrite"], [])] == [0] * 4


def test_repair_deletes_no_file_that_it_did_not_write(pool, cli, tmp_path):
    run = biaslens.scan(pool.images, model=pool.model, embeddings=pool.embeddings, out=tmp_path / "run").path
    (out := tmp_path / "fixed").mkdir()
    (out / "config.json").write_text('{"mine": true}')
    repair = "repair", run, "--model", pool.model, "--out", out
    assert cli(*repair)[0] == 2
    status, said, _ = cli(*repair, "--overwrite")
    assert (status, "not from this repair" in " ".join(said.split())) == (0, True)
    assert (out / "config.json").read_text() == '{"mine": true}'


def test_an_export_does_not_land_in_the_pool(run, pool, cli):
    status, _, err = cli("export", run, "--slice", "s1", "--out", pool.images / "weak")
    assert status == 2 and not (pool.images / "weak").exists(), err


def test_the_folder_of_a_table_is_not_the_pool(cli, tmp_path):
    pool = write_pool(tmp_path)
    rows = [(f"images/{name}", label) for name, label in zip(pool.names, pool.labels, strict=True)]
    table = write_csv(tmp_path / "l.csv", [("file_name", "label"), *rows])
    run = biaslens.scan(table, scores=pool.confidence, embeddings=pool.vectors, out=tmp_path / "run").path
    (tmp_path / "notes.md").write_text("mine")
    assert cli("export", run, "--slice", "s1", "--out", tmp_path / "exported")[0] == 0
    targets = tmp_path / "notes.md", table, pool.images / pool.names[0]
    assert [cli("report", run, "--format", "md", "--overwrite", "--out", each)[0] for each in targets] == [0, 2, 2]


def test_a_private_report_leaves_no_earlier_list_of_members(pool, run, tmp_path):
    biaslens.load(run).report("csv", out=tmp_path / "o.csv")
    biaslens.scan(pool.images, **pool.given, private=True).report("csv", out=tmp_path / "o.csv")
    assert not (tmp_path / "o.members.csv").exists()


def test_no_file_is_replaced_before_all_are_whole_and_leftovers_go(tmp_path):
    (tmp_path / "a").write_text("old")
    (tmp_path / ".a.0123abcd.tmp").write_text("of a writer that was killed")
    with pytest.raises(BiaslensError, match="cannot be written"):
        Writer().write((tmp_path / "a", ANY, "new"), (tmp_path / "a" / "b", ANY, "in no folder"))
    assert contents(tmp_path) == {tmp_path / "a": b"old"}
