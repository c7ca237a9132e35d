import csv
import json

import pytest
from pools import write_pool

import biaslens
from biaslens.app.cli.arguments import parse
from biaslens.core import store
from biaslens.embeddings.bank import load_bank
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.search.queries import Queries

LABEL = "<img src=x onerror=alert(1)>"


class Phrasebook:
    """Knows only the bank's captions, and so needs no model."""

    name = DEFAULT_ENCODER
    fingerprint = "phrasebook"
    bank = load_bank(open_encoder(DEFAULT_ENCODER))

    def embed_texts(self, texts):
        prompts = [caption.prompt for caption in self.bank.captions]
        return self.bank.vectors[[prompts.index(text) if text in prompts else 0 for text in texts]]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    pool = write_pool(tmp_path_factory.mktemp("pool"), classes=(LABEL, "dog"), size=90)
    return None, biaslens.scan(pool.images, **pool.given, out=pool.images.parent / "run"), pool


def test_a_query_is_cut_blind_to_the_scores_and_reported_significant_or_not(served):
    _, run, pool = served
    across, weak, fine = Queries(store.read(run.path), Phrasebook()).by_text("a dark photo", None)
    assert (across.label, across.size, set(weak.members)) == (None, pool.dark.sum(), pool.truth)
    assert weak.ci[0] < -0.6 < weak.ci[1] < 0 and fine.ci[0] < 0 < fine.ci[1]
    assert weak.p_value < 0.001 and fine.p_value > 0.05


def test_search_by_a_pool_image_from_the_command_line(served, cli):
    _, run, pool = served
    status, out, _ = cli("search", run.path, "--like", "dog/090.png", "--label", LABEL, "--json")
    assert (status, set(json.loads(out)["slices"][0]["members"])) == (0, pool.truth)
    assert "not corrected for the others" in cli("search", run.path, "--like", "dog/090.png")[1]


@pytest.mark.hub
def test_out_of_focus_finds_blurred_buildings(bench, siglip):
    pool = bench / "scenes"
    run = biaslens.scan(pool / "images", scores=pool / "settings/blur/scores.csv", embeddings=pool / "embeddings.npz")
    edits = {
        row["file_name"]: row["edit"] for row in csv.DictReader((pool / "attributes.csv").read_text().splitlines())
    }
    [found] = run.search("out of focus", label="buildings")
    assert sum(edits[name] == "blur" for name in found.members[:20]) >= 18


def test_the_text_may_follow_an_option():
    assert parse(["search", "run", "--label", "a", "snow"]) == parse(["search", "run", "snow", "--label", "a"])
