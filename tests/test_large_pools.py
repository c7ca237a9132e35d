"""Rare slices in many images, and tables with a column for each of many classes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from simulated import World, f1

from biaslens import BiaslensError
from biaslens.core.vectors import single
from biaslens.discover.findings import discover
from biaslens.inputs.intake import open_inputs, take_in
from biaslens.inputs.tables.table import Columns, Table


@pytest.mark.parametrize(("classes", "size", "rare"), [(3, 10_000, 24), (300, 50, 10)])
def test_rare_slices_are_found_however_large_the_pool(classes, size, rare):
    world = World.make(0, classes=classes, size=size)
    truths = [(world.classes == label) & (np.arange(classes * size) % size < rare) for label in range(3)]
    for truth in truths:
        world.vectors[truth] += 0.13 * world.rng.normal(size=world.vectors.shape[1])
    records = world.records(1.5 - 7 * np.any(truths, axis=0))
    found = discover(records).slices
    assert [each.label for each in sorted(found, key=lambda each: each.label)] == ["c00", "c01", "c02"]
    assert all(max(f1(records.mask(each), truth) for each in found) > 0.85 for truth in truths)

    unrelated = world.records(1.5 - 7 * (world.rng.random(classes * size) < 0.05))
    assert not discover(unrelated).slices


def test_every_finite_half_is_widened_exactly():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)]
    assert np.array_equal(single(halves), halves.astype(np.float32))


def read(scores):
    pool = open_inputs(None, None, scores, Columns(), None)
    nothing = {"classes": None, "embeddings": None, "group": None, "attribute": (), "split": None}
    return take_in(pool, scores=scores, mapping={}, columns=Columns(), **nothing)


@pytest.mark.parametrize("form", ["csv", "decimal commas", "parquet", "frame"])
def test_a_wide_table_keeps_its_values_and_its_labels(form, tmp_path):
    rng = np.random.default_rng(0)
    truth = np.arange(240) % 120
    scores = softmax(rng.normal(size=(240, 120)) + 6 * np.eye(120)[truth], axis=1)
    table = pd.DataFrame(scores, columns=[f"{each:03}" for each in range(120)])
    table.insert(0, "file_name", [f"{row}.jpg" for row in range(240)])
    table["label"] = [f"{each:03}" for each in truth]
    table = pd.concat([table, table[:1]])  # a repeat of a row that is kept as text
    given = table
    if form == "parquet":
        table.to_parquet(given := tmp_path / "scores.parquet", index=False)
    elif form != "frame":
        style = {"sep": ";", "decimal": ","} if form == "decimal commas" else {}
        table.to_csv(given := tmp_path / "scores.csv", index=False, **style)
    intake = read(given)
    assert intake.pool.labels == table["label"].tolist()[:240]
    assert intake.scores.confidence == pytest.approx(scores[np.arange(240), truth], abs=1e-6)

    table.iloc[200, 60] = np.nan
    with pytest.raises(BiaslensError, match=r'"200.jpg"\): "059" is blank'):
        read(table)


@pytest.mark.parametrize("form", ["frame", "joined files"])
def test_ids_and_codes_in_the_middle_of_a_wide_table_stay_as_written(form, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).dirichlet(np.ones(120), 120)).rename(columns=str)
    table.insert(0, "file_name", [f"{row}.jpg" for row in range(120)])
    columns = {"patient": 20_000_001 + np.arange(120), "site": ["007", "000"] * 60}
    if form == "frame":
        columns["flag"] = [True, False] * 60
    given = pd.concat([table.iloc[:, :40], pd.DataFrame(columns), table.iloc[:, 40:]], axis=1)
    if form == "joined files":
        (path := tmp_path / "scores.csv").write_text(given[:60].to_csv(index=False) + given[60:].to_csv(index=False))
        given = path
    ours = Table.read(given, "the table")
    assert {name: ours.texts(ours.named(name)) for name in columns} == {
        name: list(map(str, values)) for name, values in columns.items()
    }
    assert len(Table.read(pd.concat([table[:60], table.columns.to_frame().T, table[60:]]), "the table")) == 120
