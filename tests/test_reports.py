import csv
import io
import json
import re
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import jsonschema
import pytest
from markdown_it import MarkdownIt
from pools import write_pool

import biaslens
from biaslens.core import store
from biaslens.reports.exports import json_schema
from biaslens.reports.html import render_html
from biaslens.reports.terminal import print_matches

SCHEMA = Path(__file__).parents[1] / "docs" / "audit.schema.json"
HOSTILE = "=1+1|<script>*a*[b](c)\x1b[31m"


@cache
def scan_once(folder):
    """The pool is deleted afterwards: no output may need it."""
    pool = write_pool(folder)
    path = biaslens.scan(pool.images, **pool.given, out=folder / "run").path
    shutil.rmtree(pool.images)
    return path


@pytest.fixture
def run(tmp_path_factory, tmp_path):
    return biaslens.load(shutil.copytree(scan_once(tmp_path_factory.getbasetemp() / "reports"), tmp_path / "run"))


def test_the_json_follows_the_published_schema(run, cli):
    schema = json.loads(SCHEMA.read_text())
    assert schema == json.loads(json_schema()), "run scripts/write_schema.py"
    exported = json.loads(cli("report", run.path, "--format", "json")[1])
    jsonschema.validate(exported, schema)
    assert exported == json.loads((run.path / "audit.json").read_text())


def test_every_format_tells_the_same_without_the_pool(run, cli, tmp_path):
    (run.path / "report.html").unlink()
    for suffix in ("html", "md", "csv"):
        assert cli("report", run.path, "--out", tmp_path / f"r.{suffix}")[0] == 0
    [found] = run.slices
    [row] = csv.DictReader((tmp_path / "r.csv").read_text().splitlines())
    assert (float(row["gap"]), int(row["size"]), row["name"]) == (found.gap, found.size, found.names[0])
    assert [
        each["file_name"] for each in csv.DictReader((tmp_path / "r.members.csv").read_text().splitlines())
    ] == found.members
    for path in (tmp_path / "r.html", tmp_path / "r.md", run.path / "report.html"):
        assert f"{found.gap:+.2f} ({found.ci[0]:+.2f} to {found.ci[1]:+.2f})" in path.read_text()


def test_users_text_stays_text(tmp_path, cli):
    pool = write_pool(tmp_path, classes=(HOSTILE, "dog"))
    status, terminal, _ = cli(*pool.arguments(tmp_path / "run"))
    run = biaslens.load(tmp_path / "run")
    shown = HOSTILE.replace("\x1b", "\\x1b")
    assert (status, run.slices[0].label) == (0, HOSTILE)
    assert shown in terminal
    run.card(tmp_path / "card.md", metadata=True)
    rendered = [
        MarkdownIt().enable("table").render(text)
        for text in (run.report("md"), (tmp_path / "card.md").read_text().split("\n---\n")[1])
    ]
    for page in (run.report("html"), *rendered):
        assert f">{shown.replace('<', '&lt;').replace('>', '&gt;')}</td>" in page
        assert "<script" not in page and "\x1b" not in page + terminal
    for table in ("slices", "members"):
        assert next(csv.DictReader(io.StringIO(run.report("csv", table=table))))["label"] == f"'{shown}"


@pytest.mark.parametrize("reason", ["whole class", "too few", "unclear"])
def test_matches_without_a_gap_are_called_neither_sure_nor_unsure(reason, run, capsys):
    found = replace(run.slices[0], id="q1", source="query", no_gap_because=reason, gap=None, ci=None, p_value=None)
    print_matches(run.audit, [found])
    for text in (capsys.readouterr().out, re.sub("<[^>]+>", "", run._linked([found])[0]._repr_html_())):
        assert "matches 17 images in cat" in text and not re.search(r"sure|None|[-+]0\.\d\d", text)


def test_the_report_stays_small_however_much_was_found(run):
    contents = store.read(run.path)
    noise = dict.fromkeys(contents.pictures, bytes(16_000))  # more than a thumbnail of pure noise takes
    many = replace(contents.audit, slices=run.slices * 5000, classes=contents.audit.classes * 500)
    assert len(render_html(replace(contents, audit=many, pictures=noise))) < 8_000_000


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("audit.json", None, "is not a run"),
        ("audit.json", lambda data: data[:200], "audit.json is damaged"),
        ("audit.json", lambda data: data.replace(b'"gap"', b'"gone"'), "gap"),
        ("audit.json", lambda data: re.sub(rb'"format": \d+', b'"format": 99', data), "Upgrade biaslens"),
        ("records.npz", lambda data: data[:200], "missing or damaged"),
        ("embeddings.npy", None, "missing or damaged"),
    ],
)
def test_a_missing_damaged_or_newer_run_exits_2(file, change, message, run, cli):
    [path] = run.path.rglob(file)
    if change:
        path.write_bytes(change(path.read_bytes()))
    else:
        path.unlink()
    status, out, err = cli("report", run.path, "--format", "md")
    assert (status, out) == (2, "")
    assert message in err
