"""What users of a release rely on: its files, its names and the runs that it wrote."""

import inspect
import json
import re
import shlex
import shutil
import subprocess
import sys
import typing
from dataclasses import replace
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

import biaslens
from biaslens.app.cli.arguments import parse
from biaslens.app.options.commands import ServeOptions
from biaslens.app.options.table import COMMANDS, declared
from biaslens.app.web.server import PageServer
from biaslens.core.migration import migrated_origin
from biaslens.core.origin import Origin
from biaslens.models.options import ModelOptions
from biaslens.pipeline.thumbnails import thumbnail

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DOCS = "\n".join(page.read_text() for page in PAGES if page.stem != "measurements")  # which has the benchmarks' flags


def test_a_run_of_format_1_opens_whole(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "runs" / "format-1", tmp_path / "run")
    stored = json.loads((folder / "audit.json").read_text())
    run = biaslens.load(folder)
    exported = json.loads(run.report("json"))
    for part in ("classes", "slices", "causes"):
        assert stored[part] and all(
            old.items() <= new.items() for old, new in zip(stored[part], exported[part], strict=True)
        )
    assert len(set(re.findall(r"data:image/jpeg[^\"]+", run.report()))) == 41
    assert set(run.search(like="cat/000.png", label="cat")[0].members) == set(run.slices[0].members)
    assert [each.status for each in run.compare(run).slices] == ["remains"] * 3


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_stored_run_is_saved_in_todays_format_with_nothing_lost(name, tmp_path):
    old = biaslens.load(shutil.copytree(ROOT / "tests" / "runs" / name, tmp_path / "old"))
    before, table = old.audit, old.to_pandas("images")
    old.save(tmp_path / "new")
    new = biaslens.load(tmp_path / "new")
    assert new.audit == replace(before, format=2)
    assert new.to_pandas("images").equals(table) and new._contents.pictures == old._contents.pictures
    assert (new._contents.records.embeddings == old._contents.records.embeddings).all()


def test_a_stored_run_opens_its_model_as_its_scan_did():
    then = migrated_origin(Origin(model="timm:resnet18", model_options={"weights": "/w.pt"}))
    assert then.model_options == {"weights": "/w.pt", "reads_metadata": False, "takes_first": True}
    now = Origin(model="timm:resnet18", model_options=ModelOptions(weights="/w.pt").stored())
    assert migrated_origin(now) == now
    assert migrated_origin(Origin()).model_options["reads_metadata"]


@pytest.mark.parametrize("stored", [{"size": 100_000}, {"crop": -1}])
def test_a_stored_side_out_of_range_is_refused(stored):
    with pytest.raises(ValueError, match="out of range"):
        ModelOptions().over(stored)


def commands_in_the_docs():
    text = DOCS.replace("\\\n", " ")
    blocks = re.findall(r"^```(?:sh|yaml)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return re.findall(r"^\W*(?:run: )?biaslens ([^#|>\n]+)", "".join(blocks), re.MULTILINE)


@pytest.mark.parametrize("command", commands_in_the_docs(), ids=lambda command: command[:40].strip())
def test_every_command_that_the_docs_show_is_understood(command):
    words = shlex.split(re.sub(r"[][]", "", command))
    assert parse(words)["command"] == words[0]


def test_every_flag_that_the_docs_show_exists():
    flags = {each.spelling for _, classes in COMMANDS.values() for each in declared(*classes)}
    shown = set(re.findall(r"`(?:biaslens |[a-z]+ )?(--[a-z-]+)", DOCS)) - {"--help", "--version"}
    assert len(shown) > 50 and shown <= flags


def test_every_name_and_argument_that_the_reference_shows_exists():
    table = (ROOT / "docs" / "reference.md").read_text().partition("| Name | Does |")[2].partition("\n\n")[0]
    shown = [name for row in table.splitlines()[2:] for name in re.findall("`(.+?)`", row.split("|")[1])]
    assert len(shown) > 35
    for name in shown:
        path, _, arguments = name.partition("(")
        owner, _, member = path.rpartition(".")
        kind = getattr(biaslens, owner or "Run") if "." in path else biaslens
        found = getattr(biaslens.load(ROOT / "tests/runs/format-1") if kind is biaslens.Run else kind, member)
        if arguments:
            assert set(re.findall(r"(\w+)=", arguments)) <= set(inspect.signature(found).parameters), name


@pytest.mark.hub
def test_the_routes_of_the_first_release_keep_their_answers(pool, siglip):
    run = biaslens.scan(pool.images, **pool.given)
    with PageServer(run._backend(ServeOptions()), 0) as server:

        def get(route):
            try:
                response = build_opener(ProxyHandler({})).open(server.url + route)
            except HTTPError as error:
                response = error
            with response:
                return response.status, response.headers.get_content_type(), response.read()

        assert get("")[:2] == (200, "text/html")
        assert get("image/0") == (200, "image/jpeg", thumbnail(run._images(None)[0]))
        slices = {
            "api/slice?id=s1&page=0": run.slices[0],
            "api/search?text=a+dark+photo&label=cat&page=0": run.search("a dark photo", label="cat")[0],
            "api/search?like=0&label=&page=99": run.search(like="cat/000.png")[0],
        }
        for route, found in slices.items():
            body = json.loads(get(route)[2])
            pages = -(-found.size // 24)
            page = pages - 1 if "page=99" in route else 0
            assert (body["page"], body["pages"], body["pictures"]) == (page, pages, True)
            assert f" {found.size} " in body["summary"]
            rows = [pool.names.index(name) for name in found.members[24 * page :][:24]]
            assert [(each["id"], each["name"], each["confidence"]) for each in body["members"]] == [
                (row, pool.names[row], pytest.approx(pool.confidence[row])) for row in rows
            ]
        refusals = {
            "api/search?text=": 400,
            "api/search?text=dark&label=bird": 404,
            "api/search?like=100": 404,
            "api/slice?id=s9": 404,
            "image/100": 404,
        }
        for route, status in refusals.items():
            answer = get(route)
            assert (answer[0], list(json.loads(answer[2]))) == (status, ["error"])


def test_every_type_that_a_public_call_returns_is_exported():
    owners = biaslens, biaslens.Run, biaslens.System, biaslens.Tools
    calls = [
        member
        for owner in owners
        for name, member in inspect.getmembers(owner, inspect.isfunction)
        if not name.startswith("_")
    ]
    exported = {name: getattr(biaslens, name) for name in biaslens.__all__}
    returned = set()
    for call in calls:
        hint = inspect.signature(call).return_annotation
        returned |= {exported.get(hint)} if isinstance(hint, str) else {hint, *typing.get_args(hint)}
    ours = {kind for kind in returned if getattr(kind, "__module__", "").startswith("biaslens")}
    assert len(ours) >= 10 and ours <= set(exported.values())


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    from zipfile import ZipFile

    from hatchling.builders.wheel import WheelBuilder

    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    files = {path.relative_to(ROOT).as_posix() for path in (ROOT / "biaslens").rglob("*.*") if path.suffix != ".pyc"}
    assert files <= set(ZipFile(wheel).namelist())


@pytest.mark.hub
def test_the_demo_confirms_its_shortcut_and_the_readme_example_runs_under_spawn(siglip, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, _ = cli("demo")
    found = biaslens.load("runs/demo").slices[0]
    assert (status, found.label, found.direction, found.verdict) == (0, "three", "low", "confirmed")
    assert "s1 Three, a dark photo: wrong on" in " ".join(out.split()) and len(out.splitlines()) <= 24
    assert not [each for each in biaslens.load("runs/demo").causes if "fur" in " ".join(each.attributes)]

    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    Path("example.py").write_text(
        f'import multiprocessing\nmultiprocessing.set_start_method("spawn", force=True)\n{example}'
    )
    printed = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True, check=True).stdout
    assert printed.startswith(f"three {found.names[0]} {found.size}")

    # The notebook starts from the demo's files. A cell that ends in an expression shows it.
    names, shown = {}, []
    for cell in json.loads((ROOT / "docs" / "audit.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            *first, last = "".join(cell["source"]).splitlines()
            is_shown = not re.match(r"\w+ = ", last)
            exec("\n".join([*first, f"_ = {last}" if is_shown else last]), names)
            shown += [names["_"]._repr_html_()] if is_shown and hasattr(names["_"], "_repr_html_") else []
    assert ["<img" in each for each in shown] == [True, True, False, True, False]
    assert "confirmed" in shown[-1] and Path("MODEL_CARD.slices.jpg").exists()
