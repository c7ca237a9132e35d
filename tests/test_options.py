"""One declaration gives an option's flag, its Python argument, its help and its check."""

import inspect
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import biaslens
from biaslens import BiaslensError, Run
from biaslens.app.cli.arguments import parse
from biaslens.app.options.checks import takes
from biaslens.app.options.scan import ScanOptions
from biaslens.app.options.table import COMMANDS, declared
from biaslens.core import store

ONLY_ON_THE_COMMAND_LINE = {"run", "json", "keep", "fail_on", "junit"}


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"demo"}))
def test_each_flag_is_an_argument_with_the_same_default(command):
    call = getattr(biaslens, command, None) if command in biaslens.__all__ else getattr(biaslens.Run, command)
    parameters = inspect.signature(call).parameters
    options = [each for each in declared(*COMMANDS[command][1]) if each.name not in ONLY_ON_THE_COMMAND_LINE]
    assert {each.name for each in options} == parameters.keys() - {"self", "transform", "edits"}
    for each in options:
        assert each.is_required or parameters[each.name].default == each.default
        assert f"`{each.name}`" in call.__doc__


def test_typed_values_arrive_in_their_declared_types():
    typed = "scan p --out r --alpha 0.1 --size 64 --group 7 --attribute a --attribute b --mean 0.1,0.2 0.3 --private"
    given = parse(typed.split())
    assert given == {
        **{"command": "scan", "pool": "p", "out": "r", "alpha": 0.1, "size": 64, "group": "7"},
        **{"attribute": ["a", "b"], "mean": [0.1, 0.2, 0.3], "private": True},
    }
    assert type(given["size"]) is int


def test_numbers_become_pythons_own_and_objects_stay_the_callers():
    groups, classes = np.arange(3), (name for name in "ab")
    options = takes(ScanOptions)(lambda options: options)(
        scores=[1], seed=np.int64(3), sample=50.0, top_k=np.True_, alpha=None, group=groups, classes=classes
    )
    assert repr((options.seed, options.sample, options.top_k, options.alpha)) == "(3, 50, True, 0.05)"
    assert options.group is groups and list(options.classes) == ["a", "b"]
    assert options.recorded == {"seed": 3, "sample": 50, "top_k": True}


@pytest.mark.parametrize("wrong", [{"alpha": float("nan")}, {"size": 5000}, {"engine": "spark"}, {"min_group": 0}])
def test_a_declared_limit_is_checked(wrong):
    with pytest.raises(BiaslensError, match=f"^{next(iter(wrong))} is .*Give"):
        biaslens.scan(scores="no such file", **wrong)


def test_the_help_of_scan_opens_with_the_few_options_that_most_need(cli, capsys):
    with pytest.raises(SystemExit):
        cli("scan", "--help")
    first = capsys.readouterr().out.partition("labels and groups:")[0]
    flags = [line.split()[0] for line in first.splitlines() if line.startswith("  --")]
    assert flags == ["--model", "--scores", "--labels", "--out", "--overwrite"]


def test_a_column_of_arrow_is_a_list_of_groups():
    groups = pa.chunked_array([[1, 2], [3]])
    assert takes(ScanOptions)(lambda options: options)(scores=[1], group=groups).group is groups


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: run.search(5), "^text is 5. Give a string"),
        (lambda run: run.search(like=5), "The example is the number 5"),
        (lambda run: run.keep("s1", reason="why"), "^found is 's1'. Give .* Slice"),
        (lambda run: run.investigate(None), 'no class "None"'),
        (lambda run: run.slices[0].images(), "pool="),
    ],
)
def test_a_wrong_argument_to_a_run_is_named_as_python_has_it(call, message):
    with pytest.raises(BiaslensError, match=message):
        call(Run(store.read(Path(__file__).parent / "runs" / "format-1")))
