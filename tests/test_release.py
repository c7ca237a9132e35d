"""What users of a release rely on: its files, its names and the runs that it wrote."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import biaslens

ROOT = Path(__file__).parents[1]


def test_a_run_of_format_1_opens_whole(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "runs" / "format-1", tmp_path / "run")
    stored = json.loads((folder / "audit.json").read_text())
    run = biaslens.load(folder)
    exported = json.loads(run.report("json"))
    for part in ("classes", "slices", "causes"):
        assert stored[part] and all(
            old.items() <= new.items() for old, new in zip(stored[part], exported[part], strict=True)
        )
    assert run.report().count("data:image/jpeg") == 44
    assert set(run.search(like="cat/000.png", label="cat")[0].members) == set(run.slices[0].members)
    assert [each.status for each in run.compare(run).slices] == ["remains"] * 3


def test_the_public_names():
    assert [name for name in dir(biaslens) if getattr(biaslens, name)] == sorted(biaslens.__all__)
    assert {
        "Audit",
        "BiaslensError",
        "Cause",
        "Run",
        "Slice",
        "System",
        "Tools",
        "load",
        "rationales",
        "scan",
        "train",
    } <= set(biaslens.__all__)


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
    assert "Adding “dark” causes lower confidence in class three" in out

    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    Path("example.py").write_text(
        f'import multiprocessing\nmultiprocessing.set_start_method("spawn", force=True)\n{example}'
    )
    printed = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True, check=True).stdout
    assert printed.startswith(f"three {found.names[0]} {found.size}")
