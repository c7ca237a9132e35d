import pytest

import biaslens


@pytest.mark.hub
def test_the_demo_finds_its_planted_shortcut(siglip, cli, tmp_path):
    status, out, _ = cli("demo", "--out", tmp_path)
    found = biaslens.load(tmp_path).slices[0]
    assert status == 0
    assert (found.label, found.direction) == ("three", "low")
    assert {"a dark photo", "an underexposed photo"} & set(found.names)
    assert "report.html" in out
