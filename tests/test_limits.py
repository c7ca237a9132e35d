"""Small files that would take much memory or time, damaged runs, and exit statuses."""

import json
import os
import shutil
import subprocess
import sys
import tracemalloc
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from openpyxl import Workbook

import biaslens
from biaslens import BiaslensError
from biaslens.inputs.tables.formats import read_frame


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(Path(__file__).parent / "runs" / "format-1", tmp_path / "run")


@pytest.fixture
def little_memory():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 << 20


def test_records_that_each_have_a_new_key(tmp_path, little_memory):
    (path := tmp_path / "a.jsonl").write_text("\n".join(f'{{"file": "{n}.jpg", "k{n}": 1}}' for n in range(20_000)))
    with pytest.raises(BiaslensError, match="20,001 different keys"):
        read_frame(path)


def test_a_workbook_with_a_stray_cell(tmp_path):
    book = Workbook()
    book.active.append(["file_name", "label"])
    book.active.append(["a.jpg", "cat"])
    book.active["XFD100000"] = " "
    book.save(tmp_path / "a.xlsx")
    assert read_frame(tmp_path / "a.xlsx").size < 20_000


def test_embeddings_that_expand_too_far(pool):
    np.savez_compressed(pool.embeddings, embedding=np.broadcast_to(np.float32(0), (100, 700_000)))
    with pytest.raises(BiaslensError, match="expands to 267 MiB"):
        biaslens.scan(pool.images, **pool.given)


def test_a_closed_pipe_is_not_a_failed_gate(run):
    command = [sys.executable, "-m", "biaslens", "compare", run, run, "--fail-on", "regression"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 141


def test_a_fault_of_our_own_is_not_a_failed_gate(run, cli, monkeypatch):
    monkeypatch.setattr(biaslens.Run, "compare", lambda *_, **__: 1 / 0)
    assert cli("compare", run, run, "--fail-on", "regression")[0] == 3


@pytest.mark.parametrize("keep_header", [False, True])
def test_embeddings_filled_with_zeros(keep_header, run, cli):
    [path] = run.glob("data-*/embeddings.npy")
    data = path.read_bytes()
    path.write_bytes(data[: 128 * keep_header].ljust(len(data), b"\0"))
    status, _, err = cli("compare", run, run)
    assert status == 2 and str(run) in err


@pytest.mark.parametrize(
    "edit", [{"members": ["nothing.jpg"]}, {"names": []}, {"label": "unicorn"}, {"id": "mine"}, {"size": 0}]
)
def test_an_edited_audit(edit, run, cli):
    audit = json.loads((run / "audit.json").read_text())
    audit["slices"][0] |= edit
    (run / "audit.json").write_text(json.dumps(audit))
    status, _, err = cli("compare", run, run)
    assert status == 2 and "audit.json" in err


def test_a_loop_of_links_as_the_output(run, pool, cli, tmp_path):
    (loop := tmp_path / "loop.json").symlink_to(loop)
    commands = [
        pool.arguments(loop),
        ("report", run, "--out", loop / "report.html"),
        ("card", run, "--into", loop / "README.md"),
        ("export", run, "--slice", "s1", "--out", loop),
    ]
    assert [cli(*command)[0] for command in commands] == [2] * len(commands)


def test_a_held_run_confirms_a_slice_that_was_renamed_elsewhere(stage):
    held = stage.scan("grayscale")
    biaslens.load(held.path).review("s1", rename="my own words", reason="clearer")
    assert held.confirm(slices="s1", trials=0, masks=stage.masks) and held.slices[0].names[0] == "my own words"


def zeros_in(path, names, size, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method, compresslevel=1) as archive:
        for name in names:
            with archive.open(name, "w") as file:
                for _ in range(size >> 16):
                    file.write(bytes(1 << 16))


@pytest.mark.parametrize(
    ("name", "members", "size", "method", "message"),
    [
        ("pictures.zip", 1, 200 << 20, zipfile.ZIP_DEFLATED, "unpacks to 200.0 MiB, past the limit"),
        ("pictures.zip", 1000, 1 << 18, zipfile.ZIP_DEFLATED, "unpacks to 250.0 MiB, past the limit"),
        ("pictures.zip", 1, 1 << 20, zipfile.ZIP_DEFLATED, "holds a picture of 1.0 MiB"),
        ("pictures.zip", 1, 1 << 16, zipfile.ZIP_BZIP2, "a method that runs do not use"),
        ("records.npz", 1, 200 << 20, zipfile.ZIP_DEFLATED, "unpacks to 200.0 MiB, past the limit"),
    ],
)
def test_an_archive_of_a_run_is_refused_past_its_limit(name, members, size, method, message, run, little_memory):
    zeros_in(next(run.glob(f"data-*/{name}")), [f"{each}.npy" for each in range(members)], size, method)
    with pytest.raises(BiaslensError, match=message):
        biaslens.load(run).report()


def test_a_huge_audit_is_refused_unread(run, little_memory):
    os.truncate(run / "audit.json", 600 << 20)
    with pytest.raises(BiaslensError, match=r"audit\.json has 600\.0 MiB, past the limit"):
        biaslens.load(run)


def test_a_picture_that_is_shown_over_and_over_counts_each_time(run):
    contents = biaslens.load(run)._contents
    found = contents.audit.slices[0]
    audit = replace(contents.audit, slices=[replace(found, contrast=found.contrast * 100)])
    pictures = dict.fromkeys(contents.pictures, bytes(1 << 18))
    with pytest.raises(BiaslensError, match="past the limit of 64 MiB"):
        biaslens.Run(replace(contents, audit=audit, pictures=pictures)).report()
